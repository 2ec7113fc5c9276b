"""Allocated and retained bytes, against programs that count their own or whose sizes are known."""

import shutil
import signal

import pytest

from tests.node.test_official_build import NODE as OFFICIAL_NODE
from tests.support import machine
from tests.support.allocations import (
    KEPT_BYTES,
    PROGRAMS,
    allocated,
    by_line,
    bytes_in,
    errors_of_sites,
    readings,
    retained,
    run,
)
from tests.support.command import truestack
from tests.support.machine import NODE_MAJORS
from tests.support.recording import line_of
from truestack import api
from truestack.model.metrics import ROUTE, Metric
from truestack.model.profile import End
from truestack.pipeline.record import Windowing, recording

SITES, KEEPS = PROGRAMS / "sites.js", PROGRAMS / "keeps.js"
NEWEST = NODE_MAJORS[-1]

exhaustive = pytest.mark.exhaustive


def codes(profile):
    return {each.code for each in profile.run.notes + profile.run.warnings}


def check_sites(folder, node, options=()):
    profile, printed = run(folder, node, SITES, 8, options=options)
    rows = allocated(profile)
    total_error, share_error = errors_of_sites(rows, printed)
    assert abs(total_error) < 0.05
    assert share_error < 0.03
    assert {row.end for row in rows} == {End.ROOT}
    # The function is inlined, but for its first calls. Sparkplug's code may have no lines.
    for row in (row for row in rows if row.has("small")):
        leaf = row.script[-1]
        is_right = leaf.function.name == "point" and leaf.line in (None, line_of(SITES, "in small"))
        assert is_right or leaf.unsure or leaf.tier != "turbofan" or leaf is not row.frames[-1]
    return rows


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_bytes_by_site(tmp_path, major):
    rows = check_sites(tmp_path, machine.node(major))
    inlined = [row for row in rows if row.has("point") and row.script[-1].inlined]
    assert inlined or major == 20


@exhaustive
def test_the_official_build_under_ptrace(tmp_path):
    machine.require_sampler("ptrace")
    check_sites(tmp_path, OFFICIAL_NODE, ["--sampler", "ptrace"])


@exhaustive
def test_a_stripped_build(tmp_path):
    shutil.copy(OFFICIAL_NODE, node := tmp_path / "node")
    assert machine.succeeds(machine.program("strip"), node)
    check_sites(tmp_path, node)


@exhaustive
@pytest.mark.parametrize("major", [22, NEWEST])
def test_a_leak_among_garbage_ranks_first_and_grows(tmp_path, major):
    profile, _ = run(tmp_path, machine.node(major), KEEPS, "leak", 800)
    place, size = by_line(retained(profile)).most_common(1)[0]
    assert place == ("keep", line_of(KEEPS, "kept[place]"))
    assert size == pytest.approx(KEPT_BYTES, rel=0.3)
    levels = readings(profile)
    assert sum(0.2 < level / KEPT_BYTES < 0.8 for level in levels) >= 3
    assert "retained-not-read-at-end" not in codes(profile)


@exhaustive
@pytest.mark.parametrize(("ending", "status"), [("exit", 3), ("throw", 1)])
def test_a_cache_that_has_filled_stays_level(tmp_path, ending, status):
    profile, _ = run(tmp_path, machine.node(22), KEEPS, "cache", 800, ending, status=status)
    levels = readings(profile)
    assert levels[-1] == pytest.approx(KEPT_BYTES, rel=0.3)
    assert levels[-4:] == pytest.approx([levels[-1]] * 4, rel=0.05)


@exhaustive
def test_what_a_cache_has_dropped_is_not_counted(tmp_path):
    profile, _ = run(tmp_path, machine.node(NEWEST), KEEPS, "lru", 500)
    assert sum(row.value for row in allocated(profile) if row.has("keep")) > 4 * KEPT_BYTES
    assert 0.7 < max(readings(profile)) / KEPT_BYTES < 1.3


@exhaustive
def test_both_survive_a_kill(tmp_path):
    command = machine.node(NEWEST), "--expose-gc", KEEPS, "leak", 500, "kill"
    profile, _ = run(tmp_path, *command, status=-signal.SIGKILL)
    assert bytes_in(allocated(profile), "garbage") == pytest.approx(500e6, rel=0.05)
    assert bytes_in(retained(profile), "keep") == pytest.approx(KEPT_BYTES, rel=0.3)
    assert "retained-not-read-at-end" in codes(profile)


@exhaustive
def test_both_survive_running_out_of_memory(tmp_path):
    script = "const all = []; (function hoard() { for (;;) all.push(new Array(119)); })()"
    command = machine.node(NEWEST), "--max-old-space-size=64", "--max-semi-space-size=1"
    profile, _ = run(tmp_path, *command, "-e", script, status=-signal.SIGABRT)
    for rows in allocated(profile), retained(profile):
        assert bytes_in(rows, "hoard") == pytest.approx(64e6, rel=0.3)


@exhaustive
def test_a_kill_before_any_full_collection_is_told(tmp_path):
    profile, _ = run(
        tmp_path, machine.node(), "-e", "process.kill(process.pid, 9)", status=-signal.SIGKILL
    )
    assert Metric.RETAINED not in profile.metrics
    assert "retained-never-read" in codes(profile)


@exhaustive
def test_a_signal_to_itself_ends_nothing(tmp_path):
    script = """process.kill(process.pid, "SIGWINCH");
        (function after() { globalThis.kept = Array.from(Array(2500), () => new Array(994)); })();
        process.exit();"""
    profile, _ = run(tmp_path, machine.node(), "-e", script)
    assert bytes_in(retained(profile), "after") == pytest.approx(20e6, rel=0.15)


@exhaustive
@pytest.mark.parametrize("major", [NODE_MAJORS[0], NEWEST])
def test_workers_and_children(tmp_path, major):
    profile, _ = run(tmp_path, machine.node(major), PROGRAMS / "family.js")
    for rows in allocated(profile), retained(profile):
        for name in "inMain", "inWorker", "inChild":
            assert bytes_in(rows, name) == pytest.approx(40e6, rel=0.1)
    assert Metric.AWAITED not in profile.metrics


@exhaustive
def test_a_deep_stack_is_whole(tmp_path):
    script = """(function descend(depth) {
        if (depth) return descend(depth - 1) + 1;
        for (let n = 0; n < 10000; n++) globalThis.last = new Array(119);
    })(5000)"""
    profile, _ = run(tmp_path, machine.node(), "-e", script)
    depths = [sum(x.function.name == "descend" for x in row.frames) for row in allocated(profile)]
    assert depths.count(5001) > 20


@exhaustive
def test_bytes_have_routes(tmp_path):
    profile, _ = run(tmp_path, machine.node(NEWEST), PROGRAMS / "routes.js", options=["--async"])
    for name in "keeps", "drops":
        rows = [row for row in allocated(profile) if row.has(name)]
        assert {row.labels.get(ROUTE) for row in rows} == {f"GET /{name}"}
        assert bytes_in(rows, name) == pytest.approx(20e6, rel=0.15)
    kept = [row for row in retained(profile) if row.labels.get(ROUTE) == "GET /keeps"]
    assert bytes_in(kept, "keeps") == pytest.approx(20e6, rel=0.15)
    assert bytes_in(retained(profile), "drops") < 1e6


@exhaustive
def test_folded_neighbours_are_marked(tmp_path):
    script = """const sink = [];
        function pair(n) {
            const first = { n };
            const second = { first, a: n, b: n, c: n };
            return second;
        }
        function alone(n) { return [n, n]; }
        for (const make of [pair, alone]) for (let n = 0; n < 3e6; n++) sink[0] = make(n);"""
    command = machine.node(22), "--no-turbo-inlining", "--no-concurrent-recompilation"
    profile, _ = run(tmp_path, *command, "-e", script)
    folded = [row for row in allocated(profile) if row.labels.get("folded")]
    assert bytes_in(folded, "pair") > 0.8 * bytes_in(allocated(profile), "pair")
    assert bytes_in(folded, "alone") == 0
    assert any("pair" in note for note in profile.run.notes if note.code == "allocations-folded")


@exhaustive
def test_survivors_keep_their_stacks_across_windows():
    script = """globalThis.kept = [];
        (function early() { for (let n = 0; n < 2500; n++) kept.push(new Array(994)); })();
        setTimeout(() => {}, 2500);"""
    windows = []
    command, windowing = [machine.node(), "-e", script], Windowing(0.3, windows.append)
    with recording(command, allocations=True, windowing=windowing) as (last, _):
        windows.append(last)
    assert sum(bytes_in(allocated(each), "early") for each in windows) == pytest.approx(
        20e6, rel=0.15
    )
    read = [each for each in windows if Metric.RETAINED in each.metrics]
    assert bytes_in(retained(read[-1]), "early") == pytest.approx(20e6, rel=0.15)
    assert all(each.all_samples["time_ns"].min() >= 0 for each in read)


def test_a_program_that_is_no_node_is_told(tmp_path):
    assert "allocations-not-sampled" in codes(run(tmp_path, "true")[0])


@pytest.mark.parametrize("command", ["record", "top"])
@pytest.mark.parametrize("target", [["-p", "1"], ["--passive", "--", "true"]])
def test_it_needs_a_command_that_may_be_changed(command, target):
    result = truestack(command, "--allocations", *target, status=125)
    assert "--allocations puts hooks into" in result.stderr


def test_so_does_the_api():
    with pytest.raises(ValueError, match="allocations puts hooks"):
        api.record(["true"], passive=True, allocations=True)
