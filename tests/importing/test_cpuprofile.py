import json
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError
from truestack.model.profile import End
from truestack.pipeline.importing.load import load


def node(number, name, children=(), url="file:///my%20app/a.js", **fields):
    call = {"functionName": name, "url": url, "lineNumber": number, "columnNumber": 0}
    return {"id": number, "callFrame": call, "children": list(children), **fields}


NODES = [
    node(1, "(root)", [2, 4], url=""),
    node(2, "", [3], hitCount=1),
    node(3, "leaf", url="/a/node_modules/b.js", hitCount=2),
    node(4, "(garbage collector)", url="", hitCount=1),
]


def document(nodes=NODES, samples=(3, 2, 3, 4), deltas=None):
    deltas = deltas or [1000] * len(samples)
    times = {"startTime": 5, "endTime": 5005, "samples": samples, "timeDeltas": deltas}
    return json.dumps({"nodes": nodes, **times})


def test_names_places_and_owners(tmp_path):
    profile = imported(tmp_path, document())
    assert folded(profile) == {"(anonymous);leaf": 2, "(anonymous)": 1, "(garbage collector)": 1}
    assert [frame.function[:6] for frame in frames(profile)] == [
        ("(anonymous)", "js", "own", "/my app/a.js", 3, 1),
        ("leaf", "js", "dependency", "/a/node_modules/b.js", 4, 1),
    ]
    assert frames(profile, 3)[0].function.owner == "gc"


def test_a_negative_delta_reorders_and_does_not_drift(tmp_path):
    profile = imported(tmp_path, document(deltas=[1000, 2000, -1000, 2000]))
    assert profile.samples["time_ns"].tolist() == [0, 1_000_000, 2_000_000, 3_000_000]
    assert profile.samples["weight_ns"][:3].tolist() == [1_000_000] * 3
    assert [frames(profile, n)[-1].function.name for n in range(3)] == [
        "leaf",
        "leaf",
        "(anonymous)",
    ]


def test_position_ticks_become_lines(tmp_path):
    ticks = [{"line": 7, "ticks": 9}, {"line": 8, "ticks": 1}]
    nodes = [node(1, "(root)", [2], url=""), node(2, "f", hitCount=10, positionTicks=ticks)]
    profile = imported(tmp_path, document(nodes, [2] * 10))
    assert Counter(frames(profile, n)[0].line for n in range(10)) == {7: 9, 8: 1}


def test_the_old_tree_with_only_hit_counts(tmp_path):
    leaf = {"functionName": "f", "url": "a.js", "lineNumber": 5, "hitCount": 4, "children": []}
    old = {"head": {"functionName": "(root)", "children": [leaf]}, "startTime": 1, "endTime": 3}
    profile = imported(tmp_path, json.dumps(old))
    assert folded(profile) == {"f": 4}
    assert frames(profile)[0].function.line == 5
    assert profile.samples["weight_ns"].sum() == 2e9


def test_the_inspectors_reply_and_odd_names(tmp_path):
    name = 'a\n;"<b>\\😀'
    nodes = [node(1, "(root)", url=""), node(2, name, parent=1), node(3, "\ud83d", parent=2)]
    profile = imported(tmp_path, f'{{"profile": {document(nodes, [3])}}}')
    assert [frame.function.name for frame in frames(profile)] == [name, "?"]


@pytest.mark.parametrize(("root", "limit"), [("main", 240), ("f", 128)])
def test_a_stack_near_v8s_depth_limit_is_not_called_whole(tmp_path, root, limit):
    """V8 drops its stubs from the 255 frames that it keeps, and a root with callers is suspect."""
    nodes = [node(1, "(root)", [2], url=""), node(2, root, [3])]
    nodes += [node(2, "f", [n + 1]) | {"id": n} for n in range(3, 10_002)]
    profile = imported(tmp_path, document(nodes, [limit, limit + 1, 10_001]))
    assert profile.samples["end"].tolist() == [End.ROOT, End.NOT_RECORDED, End.NOT_RECORDED]
    assert [len(frames(profile, n)) for n in range(3)] == [limit - 1, limit + 1, 10_001]


def test_every_cut_keeps_what_is_whole(tmp_path):
    text = document()
    for size in range(text.index("startTime"), len(text)):
        profile = imported(tmp_path, text[:size])
        assert folded(profile) == folded(imported(tmp_path, text))
        assert len(profile.run.warnings) == 1


def test_a_cycle_or_a_missing_node_loses_no_sample(tmp_path):
    profile = imported(tmp_path, document([node(1, "a", [2]), node(2, "b", [1])], [1, 9]))
    assert folded(profile) == {"(truncated)": 2}
    assert "outside its tree" in profile.run.warnings[0]


def test_refusals(tmp_path):
    with pytest.raises(FormatError, match="nested more deeply"):
        imported(tmp_path, '{"head":' + '{"functionName":"f","children":[' * 100_000)
    with pytest.raises(FormatError, match=r"\$\.samples\[0\]"):
        imported(tmp_path, document(samples=[None]))


@given(st.integers(0, len(document())), st.text('{}[],:"-9e.', max_size=3), st.integers(0, 3))
def test_damage_gives_a_profile_or_a_format_error(tmp_path_factory, at, junk, dropped):
    text = document()
    try:
        profile = imported(tmp_path_factory.getbasetemp(), text[:at] + junk + text[at + dropped :])
    except FormatError:
        return
    assert folded(profile).total() == profile.samples["count"].sum()
    assert (profile.samples["weight_ns"] >= 0).all()


def test_a_profile_that_node_wrote(tmp_path):
    script = tmp_path / "hot.js"
    script.write_text(
        "function hot() {\n for (let i = 0, s = 1; i < 1e8; i++) s = s * 3 | 0 }\nhot()"
    )
    subprocess.run([machine.node(), "--cpu-prof", script], cwd=tmp_path, check=True)
    [path] = tmp_path.glob("*.cpuprofile")
    raw = json.loads(path.read_text())
    names = {each["id"]: each["callFrame"]["functionName"] for each in raw["nodes"]}
    profile = load([path])
    leaves = [frames(profile, n)[-1] for n in range(len(profile.samples))]
    hot = [leaf for leaf in leaves if leaf.function.name == "hot"]
    assert len(hot) == sum(names[each] == "hot" for each in raw["samples"]) > 0
    assert {leaf.function[2:6] for leaf in hot} == {("own", str(script), 1, 13)}
    assert f".{profile.processes[0].pid}." in path.name


def test_a_script_may_choose_a_url_that_is_not_well_formed(tmp_path):
    profile = imported(tmp_path, document([node(1, "f", url="file://[name]/a.js")], [1]))
    assert frames(profile)[0].function.file == "/a.js"


@pytest.mark.parametrize("value", ["1" + "0" * 400, "NaN", "3.9e15", "[" * 100_000], ids=len)
def test_an_absurd_time_is_refused(tmp_path, value):
    text = json.dumps(json.loads(document()) | {"endTime": "?"}).replace('"?"', value)
    with pytest.raises(FormatError, match="cannot read"):
        imported(tmp_path, text)
