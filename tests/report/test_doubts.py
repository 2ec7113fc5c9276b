"""Whatever a view or an export hides or merges, a gap stays in its place and a doubt in sight."""

import gzip
import io
import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.profiles import GAP, builtin, doubtful_stacks, js, named_stacks, profile_of
from truestack import api, store
from truestack.analysis.folding import fold, fold_entry, fold_internals
from truestack.analysis.totals import function_totals
from truestack.cli.main import truestack as commands
from truestack.formats.pprof_schema import new_profile
from truestack.model.frames import UNRESOLVED, Owner
from truestack.views.exports.catalog import FORMATS, writer
from truestack.views.exports.preparation import prepare

UNNAMED = UNRESOLVED.function.name
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def outline(names):
    """The program's own functions and the gaps among them, which no view may drop or reorder."""
    names = [UNNAMED if name == GAP.function.name else name for name in names]
    return [name for name in names if name in ("a", "b", "(truncated)", UNNAMED)]


def outline_of(stack):
    return outline(frame.function.name for frame in stack)


def is_unsure(stack):
    return any(frame.unsure for frame in stack)


@settings(seeded, max_examples=300)
@given(st.lists(doubtful_stacks(), min_size=1, max_size=6, unique=True))
def test_folding_keeps_each_stack_s_gaps_and_doubt(stacks):
    # Stacks that share their start must not catch each other's doubt.
    stacks = list(dict.fromkeys([*stacks, *(stack[:-1] for stack in stacks if stack[1:])]))
    profile = profile_of(dict.fromkeys(stacks, 1))
    for folding in (fold, fold_entry, fold_internals):
        folded = folding(profile)
        for stack, node in zip(stacks, folded.samples["stack"], strict=True):
            assert outline_of(folded.stack(node)) == outline_of(stack)
            assert is_unsure(folded.stack(node)) == is_unsure(stack)
    unsure = api.Profile(profile).samples()["unsure"]
    assert all(doubt for stack, doubt in zip(stacks, unsure, strict=True) if stack[-1].unsure)


def test_a_hidden_doubt_goes_to_the_nearest_frame_and_moves_no_time():
    stub = builtin("LoadIC", internal=True)._replace(unsure="its caller is a guess")
    folded = fold(profile_of({("a", stub, "b", "c"): 1, ("a", "b", stub): 2, ("a", "b"): 4}))
    stacks = [folded.stack(node) for node in folded.samples["stack"][[0, 1, 3]]]
    told = "a folded frame beside it is unsure: its caller is a guess"
    assert [[frame.unsure for frame in stack] for stack in stacks] == [
        [None, told, None],
        [None, told],
        [None, None],
    ]
    assert named_stacks(folded) == {"a;b;c": 1, "a;b": 6}
    assert function_totals(folded)[0].self.samples == 6


# Each reader takes an export of one stack, and gives its names and whether it shows a doubt.


def by_names(names):
    return names, bool({"(unsure)", UNNAMED} & set(names))


def read_folded(data):
    return by_names(data.decode().rpartition(" ")[0].split(";"))


def read_speedscope(data):
    document = json.loads(data)
    (stack,) = document["profiles"][0]["samples"]
    return by_names([document["shared"]["frames"][number]["name"] for number in stack])


def read_cpuprofile(data):
    return by_names([node["callFrame"]["functionName"] for node in json.loads(data)["nodes"]])


def read_jsonl(data):
    frames = json.loads(data)["frames"]
    return [frame["name"] for frame in frames], any(frame["unsure"] for frame in frames)


def read_pprof(data):
    message = new_profile()
    message.ParseFromString(gzip.decompress(data))
    (sample,), texts = message.sample, [text.decode() for text in message.string_table]
    functions = {
        each.id: message.function[each.line[0].function_id - 1] for each in message.location
    }
    names = [texts[functions[location].name] for location in reversed(sample.location_id)]
    return names, "unsure" in [texts[label.key] for label in sample.label]


def read_firefox(data):
    document = json.loads(data)
    shared, categories = document["shared"], document["meta"]["categories"]
    table, frames = shared["frameTable"], shared["stackTable"]["frame"]
    names = [shared["stringArray"][shared["funcTable"]["name"][table["func"][i]]] for i in frames]
    details = [
        categories[table["category"][i]]["subcategories"][table["subcategory"][i]] for i in frames
    ]
    return names, "unsure" in details


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"html"}))
@seeded
@given(stack=doubtful_stacks(), internals=st.booleans())
def test_every_export_shows_gaps_and_doubt(name, stack, internals):
    out = io.BytesIO()
    profile = profile_of({stack: 1})
    writer(name, profile)(prepare(profile, name, internals=internals, source=False), out)
    names, shows_doubt = globals()[f"read_{name}"](out.getvalue())
    assert (outline(names), shows_doubt) == (outline_of(stack), is_unsure(stack))


def run(*words):
    result = CliRunner().invoke(commands, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


@settings(seeded, max_examples=40)
@given(doubtful_stacks(), st.sampled_from([(), ("--internals",)]), st.booleans())
def test_every_report_shows_gaps_and_doubt(tmp_path_factory, stack, options, focuses):
    path = tmp_path_factory.getbasetemp() / "doubts.truestack"
    store.save(profile_of({stack: 5}), path)
    options += ("--focus", stack[-1].function.name) * focuses
    for view, step in (("--top-down", 1), ("--bottom-up", -1)):
        rows = json.loads(run("report", path, view, "--json", *options))["tree"][::step]
        assert outline(row["name"] for row in rows) == outline_of(stack)
        assert any(row["unsure"] for row in rows) == is_unsure(stack)
    for words in (
        *(("report", path, view) for view in ("--top-down", "--bottom-up", "--functions")),
        ("diff", path, path, "--all"),
    ):
        text = run(*words, *options)
        assert ("  unsure" in text) == is_unsure(stack)
        assert (UNNAMED in text or GAP.function.name in text) == (UNNAMED in outline_of(stack))
    for words in (("report", path), ("diff", path, path)):
        rows = json.loads(run(*words, "--json", *options))["functions"]
        assert any(row["unsure"] for row in rows) == is_unsure(stack)


@pytest.mark.parametrize("view", ["--top-down", "--bottom-up"])
def test_merged_recursion_counts_a_sample_as_unsure_once(tmp_path, view):
    doubted = js("a", unsure="it may be stale")
    stacks = {("a", doubted, "a", doubted): 1, ("a", doubted, "a"): 1, ("a", "a"): 2}
    store.save(profile_of(stacks), tmp_path / "p")
    assert run("report", tmp_path / "p", view).splitlines()[1].endswith("recursive  50% unsure")


def test_the_summary_marks_a_row_whose_time_may_be_another_s(tmp_path):
    timers = js("processTimers", file="node:timers", owner=Owner.RUNTIME)
    store.save(profile_of({(timers, "a", GAP): 3, (timers, GAP, "b"): 1}), tmp_path / "p")
    summary = run("report", tmp_path / "p")
    assert re.search(r" a +/app/app.js:1  unsure  100% in \(unresolved function\)\n", summary)
    assert re.search(r" b +/app/app.js:1\n", summary)
