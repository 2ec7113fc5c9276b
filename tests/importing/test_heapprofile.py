import gzip
import json
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.command import truestack
from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.pipeline.importing.load import load


def site(name, size=0, children=(), url="file:///my%20app/a.js", **fields):
    call = {"functionName": name, "url": url, "lineNumber": 4 if url else -1, "columnNumber": 0}
    return {"callFrame": call, "selfSize": size, **fields, "children": list(children)}


def document(*sites, samples=()):
    listed = [{"size": 1, "nodeId": each, "ordinal": at} for at, each in enumerate(samples)]
    return {"head": site("(root)", 0, sites, url=""), "samples": listed}


SMALL = document(
    site("", 100, [site('le"a]f', 2000, url="/a/node_modules/b.js", id=3)], id=2),
    site("(PARSER)", 30, url="", id=4),
    samples=[3, 2, 3, 4],
)
SIZES = {"(anonymous)": 100, '(anonymous);le"a]f': 2000, "(PARSER)": 30}


def sizes(profile):
    totals = Counter()
    for node, size in profile.samples[["stack", "weight_ns"]].tolist():
        totals[";".join(frame.function.name for frame in profile.stack(node))] += size
    return totals


def test_sizes_places_owners_and_doubts(tmp_path):
    profile = imported(tmp_path, json.dumps(SMALL))
    assert (profile.metric, sizes(profile)) == (Metric.RETAINED, SIZES)
    assert folded(profile)['(anonymous);le"a]f'] == 2
    assert [frame.function[1:6] for frame in frames(profile, 1)] == [
        ("js", "own", "/my app/a.js", 5, 1),
        ("js", "dependency", "/a/node_modules/b.js", 5, 1),
    ]
    assert all("inlined" in frame.unsure and frame.line is None for frame in frames(profile, 1))
    assert [(each.function.owner, each.unsure) for each in frames(profile, 2)] == [
        ("compiler", None)
    ]


def test_a_function_of_a_collected_script_is_no_builtin(tmp_path):
    gone, builtin = site("gone", 1, url=""), site("push", 1, url="")
    gone["callFrame"]["scriptId"], builtin["callFrame"]["scriptId"] = "75", "0"
    profile = imported(tmp_path, json.dumps(document(gone, builtin)))
    assert [frames(profile, n)[0].function.kind for n in (0, 1)] == ["js", "builtin"]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(json.dumps(SMALL).encode()),
        json.dumps(SMALL, indent=2).encode("utf-8-sig"),
        json.dumps(SMALL).encode("utf-16"),
        json.dumps({"id": 1, "result": {"profile": SMALL}}),
        json.dumps({"head": SMALL["head"]}),
        json.dumps({"samples": SMALL["samples"] * 9000, "head": SMALL["head"]}),
    ],
    ids=["gzip", "bom", "utf-16", "reply", "no samples", "samples first"],
)
def test_other_spellings(tmp_path, content):
    assert sizes(imported(tmp_path, content)) == SIZES


def test_a_cut_file_gives_only_what_is_whole(tmp_path):
    text, seen = json.dumps(SMALL), set()
    for length in range(text.index("[") + 1, len(text)):
        profile = imported(tmp_path, text[:length])
        assert (+sizes(profile)).items() <= SIZES.items()
        assert ["cut short" in each for each in profile.run.warnings] == [True]
        seen.add(sizes(profile).total())
    assert seen == {0, 100, 2100, 2130}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (json.dumps(document(site("f", -1))), "not a sound .heapprofile"),
        (json.dumps(document(site("f", float("nan")))), "not a sound .heapprofile"),
        (json.dumps(document(site("f", 1, [7]))), "not a sound .heapprofile"),
        ('{"selfSize": 1}', "not a sound .heapprofile"),
        ('{"head": {"selfSize": 1', "cut short"),
        ('{"head":' + '{"selfSize":1,"children":[' * 200_000, "nested more deeply"),
        ('{"snapshot": {"meta": {}}}', "heap snapshot"),
    ],
    ids=["negative", "nan", "no node", "no tree", "cut", "deep", "snapshot"],
)
def test_what_is_refused(tmp_path, text, complaint):
    with pytest.raises(FormatError, match=complaint):
        imported(tmp_path, text)


@given(st.integers(0, 600), st.text('{}[]",:\\-.e019a', max_size=4), st.integers(0, 20))
def test_damage_gives_a_profile_or_a_format_error(tmp_path_factory, at, junk, dropped):
    text = json.dumps(SMALL)
    try:
        profile = imported(tmp_path_factory.getbasetemp(), text[:at] + junk + text[at + dropped :])
    except FormatError:
        return
    assert profile.metric is Metric.RETAINED
    assert sizes(profile).total() == profile.samples["value"].sum() >= 0


@pytest.mark.parametrize("command", [["report"], ["report", "--json"], ["export", "-f", "html"]])
@pytest.mark.parametrize("content", [SMALL, document()], ids=["some", "none"])
def test_commands_read_it(tmp_path, command, content):
    (tmp_path / "a").write_text(json.dumps(content))
    result = truestack(*command, "a", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_heading_counts_its_samples(tmp_path):
    count = imported(tmp_path, json.dumps(SMALL)).samples["count"].sum()
    (tmp_path / "a").write_text(json.dumps(SMALL))
    assert count > 1
    assert f"{count} samples (heapprofile)" in truestack("report", "a", cwd=tmp_path).stdout


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_a_profile_that_node_wrote(tmp_path, major):
    script = tmp_path / "keep.js"
    script.write_text(
        "globalThis.kept = [flat];\n"
        "function flat() { for (let i = 0; i < 40; i++) kept.push(new Array(1e5)) }\n"
        "function deep(n) { if (n) deep(n - 1); else kept.push(new Array(2e6)) }\n"
        "flat(); deep(300)"
    )
    flags = ["--heap-prof", "--heap-prof-interval=32768"]
    subprocess.run([machine.node(major), *flags, script], cwd=tmp_path, check=True)
    [path] = tmp_path.glob("*.heapprofile")
    profile = load([path])
    assert f".{profile.processes[0].pid}." in path.name
    found = Counter()
    for node, size, end in profile.samples[["stack", "weight_ns", "end"]].tolist():
        for function in {frame.function for frame in profile.stack(node)}:
            found[function.name, function.line, end] += size
    assert found["flat", 2, End.ROOT] == pytest.approx(40 * 8e5, rel=0.05)
    assert found["deep", 3, End.NOT_RECORDED] == pytest.approx(16e6, rel=0.05)
