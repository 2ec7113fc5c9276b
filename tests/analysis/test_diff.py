import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support import machine
from tests.support.capturing import require_sampler
from tests.support.command import truestack
from tests.support.profiles import MS, Sketch, internal, js, kernel, profile_of
from truestack import store
from truestack.analysis.diff import compare
from truestack.analysis.gate import apply_gate
from truestack.errors import TruestackError
from truestack.model.frames import IDLE

# A few hot functions and a long tail, in milliseconds.
PROGRAM = {f"f{rank}": 1000 / rank for rank in range(1, 200)}


def counted(stacks, interval_ms=1, **run):
    made = Sketch(**run)
    for stack, count in stacks.items():
        if count:
            frames = stack.split(";") if isinstance(stack, str) else stack
            made.run_for(1, *frames, count=count, weight_ns=count * interval_ms * MS)
    return made.build()


def sampled(times, rng, interval_ms=1):
    counts = {f"main;{name}": rng.poisson(time / interval_ms) for name, time in times.items()}
    return counted(counts, interval_ms)


def verdicts(difference, column="self"):
    found = {row.function.name: getattr(row, column).verdict for row in difference.functions}
    return {name: verdict for name, verdict in found.items() if verdict != "unclear"}


@pytest.mark.parametrize("intervals", [(1, 1), (10, 1), (1, 10)])
def test_sampling_alone_is_rarely_called_a_change_even_with_no_allowance(intervals):
    rng = np.random.default_rng(1)
    pairs = [[sampled(PROGRAM, rng, each) for each in intervals] for _ in range(60)]
    differences = [compare(*pair, noise=0) for pair in pairs]
    assert sum(bool(verdicts(each)) for each in differences) <= 3
    assert sum(abs(each.overall.delta) > each.overall.error for each in differences) <= 7


def test_one_slower_function_among_hundreds_is_found():
    rng = np.random.default_rng(2)
    for _ in range(10):
        difference = compare(sampled(PROGRAM, rng), sampled(PROGRAM | {"f5": 400}, rng))
        assert verdicts(difference) == {"f5": "slower"}
        change = difference.functions[0].self
        assert abs(change.delta - 200 * MS) < change.error


def test_the_gate_catches_a_hot_function_however_many_tiny_ones_there_are(tmp_path):
    steady = {f"main;tiny{n}": 1 for n in range(500)} | {"main;other": 300}
    runs = tmp_path / "before", tmp_path / "after"
    for path, hot in zip(runs, (200, 280), strict=True):
        store.save(counted(steady | {"main;hot": hot}), path)
    assert "failed" in truestack("diff", *runs, "--fail-above", 5, status=1).stderr
    passed = truestack("diff", *runs, "--fail-above", 10).stderr
    assert "hot is 40% slower, but that is 8.0% of the run's time" in passed


def test_the_error_is_that_of_two_poisson_counts():
    change = compare(counted({"f": 3600}), counted({"f": 6400})).overall
    assert (change.delta / MS, change.error / MS) == pytest.approx((2800, 1.96 * 100), rel=1e-3)


def test_a_slower_machine_blames_no_function_and_hides_no_regression():
    rng = np.random.default_rng(3)
    before, busy = sampled(PROGRAM, rng), {name: 1.3 * time for name, time in PROGRAM.items()}
    difference = compare(before, sampled(busy, rng))
    assert verdicts(difference) == {}
    assert difference.drift == pytest.approx(1.3, abs=0.08)
    assert verdicts(compare(before, sampled(busy | {"f2": 1300}, rng))) == {"f2": "slower"}


def test_an_even_change_must_be_large_and_one_in_the_kernel_too():
    before = counted({f"f{n}": 1000 for n in range(10)} | {(kernel("clear_page"),): 30})
    for each, faults, overall, changed in [
        (1150, 30, "unclear", {}),
        (1300, 30, "slower", {}),
        (1000, 200, "unclear", {}),
        (1000, 1500, "slower", {"clear_page": "slower"}),
    ]:
        after = counted({f"f{n}": each for n in range(10)} | {(kernel("clear_page"),): faults})
        difference = compare(before, after)
        assert (difference.overall.verdict, verdicts(difference)) == (overall, changed)


def test_a_change_spread_over_callees_shows_in_their_caller():
    def run(each):
        return counted({"main;other": 5000} | {f"main;batch;g{n}": each for n in range(100)})

    difference = compare(run(4), run(8))
    assert verdicts(difference) == {}
    assert verdicts(difference, "total") == {"batch": "slower"}
    assert apply_gate(difference, 5).failed


def test_shares_make_runs_of_unequal_length_comparable():
    before, after = counted({"a": 1000, "b": 1000}), counted({"a": 4500, "b": 1500})
    assert verdicts(compare(before, after, shares=True)) == {"a": "slower", "b": "faster"}
    assert verdicts(compare(before, counted({"a": 3000, "b": 3000}), shares=True)) == {}


def test_idle_time_is_no_work_and_internal_frames_count_for_their_caller():
    before = counted({"f": 500, (IDLE,): 100})
    after = counted({"f": 100, ("f", internal("LoadIC")): 400, (IDLE,): 900})
    assert compare(before, after).overall.delta == 0
    assert verdicts(compare(before, after)) == {}
    assert verdicts(compare(before, after, internals=True)) == {"f": "faster", "LoadIC": "slower"}


@pytest.mark.parametrize(
    ("after", "limit", "failed", "inconclusive"),
    [
        ({"a": 9000, "a;b": 1000}, 0, False, False),
        ({"a": 9000, "a;b": 1800}, 5, True, False),
        ({"a": 9000, "a;b": 1800}, 10, False, False),
        ({"a": 9630, "a;b": 1070}, 5, False, True),
        ({"a": 11700, "a;b": 1300}, 20, True, False),
        # A regression hidden by a gain, new slow code, code split off, and code inlined by hand.
        ({"a": 7000, "a;b": 3000}, 10, True, False),
        ({"a": 9000, "a;b": 1000, "a;new": 1500}, 10, True, False),
        ({"a": 3000, "a;b": 1000, "a;new": 6000}, 10, False, False),
        ({"a": 10000}, 5, False, False),
    ],
)
def test_the_gate(after, limit, failed, inconclusive):
    gate = apply_gate(compare(counted({"a": 9000, "a;b": 1000}), counted(after)), limit)
    assert (gate.failed, gate.inconclusive) == (failed, inconclusive)


def test_deopts_are_new_only_if_no_shift_edit_or_inlining_explains_them():
    before, after = Sketch().run_for(5, "main"), Sketch().run_for(5, "main")
    before.deopt(js("shifted", 12, start=10), js("caller", start=40))
    after.deopt(js("shifted", 17, start=15))
    before.deopt(js("edited", 21, start=20))
    after.deopt(js("edited", 29, start=25))
    before.deopt(js("fixed", 31, start=30), reason="not a Smi")
    after.deopt(js("shifted", 17, start=15), reason="overflow")
    after.deopt(js("shifted", 19, start=15))
    after.deopt(js("loop", 50, start=50), routine=True)
    new, vanished = compare(before.build(), after.build()).deopts
    assert [(site.stack[0].line, site.reason) for site in new] == [
        (17, "overflow"),
        (19, "wrong map"),
    ]
    assert [site.function.name for site in vanished] == ["fixed"]


def test_what_makes_runs_hard_to_compare_is_said():
    before = Sketch().run_for(9, "f").deopt("f").build()
    after = counted({"f": 9}, 0, sampler="folded", deopts_logged=False, exit_status=3)
    difference = compare(before, replace(after, run=replace(after.run, warnings=["cut short"])))
    assert (difference.timed, difference.overall.delta, difference.deopts) == (False, 0, None)
    for words in (
        "no times",
        "different samplers",
        "only one run logged",
        "status 3",
        "after: cut",
    ):
        assert any(words in warning for warning in difference.warnings)
    with pytest.raises(TruestackError, match="the later profile has no samples"):
        compare(before, Sketch().build())


def test_the_event_that_both_runs_have_is_compared():
    before = Sketch(events=["cycles", "cpu-clock"]).run_for(50, "f").run_for(7, "f", event=1)
    assert compare(before.build(), profile_of({"f": 8})).samples == (7, 8)


@pytest.fixture
def pair(tmp_path):
    """Another checkout, shifted lines, a slower function with a hostile name, and a new deopt."""
    for name, shift, slow in (("old", 0, 200), ("new", 4, 600)):
        steady, changed = (
            js(function, 9 + shift, file=f"/{name}/app.js", start=start + shift)
            for function, start in (("steady", 2), ("pa\x1b[2Jrse", 8))
        )
        made = Sketch().run_for(800, steady).run_for(slow, changed)
        store.save((made.deopt(changed) if shift else made).build(), tmp_path / name)
    return tmp_path / "old", tmp_path / "new"


def test_the_command_shows_the_change_and_the_new_deopt(pair):
    words = " ".join(truestack("diff", *pair).stdout.split())
    assert "change +40.0% ± 9.6% slower" in words
    assert "200 ms 600 ms +400 ms ± 75 ms +200% pa\\x1b[2Jrse /new/app.js:12" in words
    assert "New deopts 1 time pa\\x1b[2Jrse: wrong map" in words
    assert "steady" not in words
    assert "steady" in truestack("diff", *pair, "--all").stdout


def test_the_command_as_a_gate_still_writes_its_json_and_page(pair, tmp_path):
    page = tmp_path / "diff.html"
    result = truestack("diff", *pair, "--json", "--fail-above", "10%", "-o", page, status=1)
    document = json.loads(result.stdout)
    row = document["functions"][0]
    assert (row["line"], row["was"]["line"], row["presence"]) == (12, 8, "both")
    assert (row["self"]["change"], row["self"]["verdict"], document["unit"]) == (
        400,
        "slower",
        "ms",
    )
    assert (document["gate"]["failed"], len(document["deopts"]["new"])) == (True, 1)
    assert "failed: the run is 40.0% slower" in result.stderr
    assert "<html" in page.read_text()
    assert "passed" in truestack("diff", *reversed(pair), "--fail-above", 10).stderr


def test_many_cheap_deopts_are_only_counted_but_a_loop_is_shown(tmp_path):
    before, after = Sketch().run_for(9, "main"), Sketch().run_for(9, "main")
    for number in range(8):
        after.deopt(f"once{number}").deopt("again")
    printed = truestack("diff", before.save(tmp_path / "a"), after.save(tmp_path / "b")).stdout
    assert "again: wrong map  deopt loop" in printed
    assert "8 new and 0 vanished" in printed
    assert "once" not in printed


def test_logs_without_samples_are_compared_by_their_deopts(tmp_path):
    logs = Sketch().deopt("f").save(tmp_path / "a"), Sketch().deopt("g").save(tmp_path / "b")
    words = " ".join(truestack("diff", *logs).stdout.split())
    assert words.startswith("New deopts 1 time g: wrong map /app/app.js Vanished deopts 1 time f:")
    assert "judges time" in truestack("diff", *logs, "--fail-above", 5, status=1).stderr


def test_a_real_regression_is_found_in_an_edited_copy_of_a_program(tmp_path):
    require_sampler("perf")
    program = """
        const steps = [
          (n) => { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) %% 1009; return x; },
          (n) => { let y = 2; for (let i = 0; i < %d * n; i++) y = (y * 17 + i) %% 997; return y; },
        ];
        for (let round = 0; round < 20; round++) for (const step of steps) step(1e6);
    """
    for name, text in (("old", program % 1), ("new", "// a new line\n" + program % 6)):
        (tmp_path / name).mkdir()
        (script := tmp_path / name / "app.js").write_text(text)
        truestack("record", "-o", tmp_path / f"{name}.truestack", "--", machine.node(), script)
    runs = (tmp_path / "old.truestack", tmp_path / "new.truestack")
    result = truestack("diff", *runs, "--json", "--fail-above", 20, status=1)
    worst = json.loads(result.stdout)["functions"][0]
    assert (worst["was"]["line"], worst["line"], worst["self"]["verdict"]) == (4, 5, "slower")


def test_the_command_refuses_what_it_cannot_do(pair):
    assert "no percentage" in truestack("diff", *pair, "--fail-above", "nan", status=2).stderr
    assert "being read" in truestack("diff", *pair, "-o", pair[0], status=1).stderr
    assert f"{pair[0]}: no thread" in truestack("diff", *pair, "--thread", "x", status=1).stderr
