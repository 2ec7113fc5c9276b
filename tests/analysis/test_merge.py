import pytest

from tests.support.command import truestack
from tests.support.profiles import APP, MS, Sketch, named_stacks, profile_of
from truestack import store
from truestack.analysis.merge import has_mixed_rates, merge
from truestack.analysis.totals import function_totals
from truestack.errors import TruestackError


def self_times(profile):
    return {row.function.name: row.self.weight / MS for row in function_totals(profile)}


def test_equal_stacks_add_up_and_processes_stay_apart():
    first = Sketch(lost=1).run_for(3, "main", "a").deopt("a").compiled("a").build()
    second = Sketch(lost=2).run_for(2, "main", "b").run_for(4, "main", "a").deopt("b").build()
    kept = second.samples.copy()
    merged = merge([first, second])
    assert named_stacks(merged) == {"main;a": 7, "main;b": 2}
    assert [thread.process for thread in merged.threads] == [0, 1]
    assert merged.samples["thread"].tolist() == [0] * 3 + [1] * 6
    assert [(each.function.name, each.process) for each in merged.deopts] == [("a", 0), ("b", 1)]
    assert merged.deopts[1].time_ns > merged.samples["time_ns"][-1]
    assert (merged.run.lost, merged.run.rate_hz, merged.run.warnings) == (3, 1000, [])
    assert not has_mixed_rates(merged)
    assert (second.samples == kept).all()


def test_runs_at_different_rates_weigh_by_time():
    slow = Sketch(rate_hz=100.0).run_for(10, "slow", weight_ns=10 * MS).build()
    merged = merge([profile_of({"fast": 50}), slow])
    assert self_times(merged) == {"slow": 100, "fast": 50}
    assert has_mixed_rates(merged)
    assert has_mixed_rates(merge([merged, merged]))


def test_samples_without_a_time_do_not_vanish_beside_timed_ones():
    untimed = Sketch(rate_hz=None).run_for(1, "counted", weight_ns=0, count=20).build()
    merged = merge([profile_of({"timed": 50}), untimed])
    assert self_times(merged) == {"timed": 50, "counted": 20}
    assert "count as 1 ms each" in merged.run.warnings[0]


def test_runs_that_overlapped_still_do_and_pauses_are_closed():
    starts = (86_400.0, 1000.25, 1000.0, None)
    merged = merge([profile_of({"f": 1}, started=each, wall_ns=1000 * MS) for each in starts])
    times = {thread: time // MS for time, thread in merged.samples[["time_ns", "thread"]].tolist()}
    assert times == {2: 0, 1: 250, 0: 1250, 3: 2250}
    assert (merged.run.started, merged.run.wall_ns) == (1000, 3250 * MS)


def test_events_are_joined_by_name():
    first = Sketch(events=["cycles", "faults"]).run_for(1, "a").run_for(2, "b", event=1).build()
    merged = merge([first, profile_of({"c": 4}, events=["faults"])])
    assert [merged.run.events[each] for each in merged.samples["event"]] == ["cycles"] + [
        "faults"
    ] * 6
    assert merged.run.warnings == []
    assert (
        "different events"
        in merge([first, profile_of({"c": 1}, events=["misses"])]).run.warnings[0]
    )


def test_every_source_s_name_for_cpu_time_is_one_event():
    names = ("cpu-clock", "cpu-clock:ppp", "cpu_core/cycles/u", "tick")
    merged = merge([profile_of({"f": 2}, events=[name]) for name in names])
    assert (merged.run.events, self_times(merged)) == (["cpu-clock"], {"f": 8})
    assert "tick were joined" in merged.run.notes[-1]


def test_a_file_that_differs_between_runs_keeps_each_text_under_its_own_functions():
    first = profile_of({"f": 1}, sources={APP: "one", "/lib.js": "same"})
    second = profile_of({"g": 1}, sources={APP: "two", "/lib.js": "same"}, deopts_logged=False)
    merged = merge([first, second])
    assert merged.run.warnings == ["deopts were logged in only 1 of the 2 runs"]
    for profile in (merged, merge([merged, merge([second, first])])):
        texts = {(f.function.name, profile.sources[f.function.file]) for f in profile.frames}
        assert texts == {("f", "one"), ("g", "two")}
        assert (profile.sources[APP], len(profile.sources)) == ("one", 3)


def test_empty_profiles_merge_and_no_profiles_do_not():
    assert named_stacks(merge([Sketch().build(), profile_of({"f": 2}), Sketch().build()])) == {
        "f": 2
    }
    with pytest.raises(TruestackError, match="no profile"):
        merge([])


def test_the_command_can_add_to_one_of_its_inputs_and_leaves_it_on_failure(tmp_path):
    total, extra = Sketch().run_for(3, "a").save(tmp_path / "total"), tmp_path / "extra.folded"
    extra.write_text("b 2\n")
    assert "absent" in truestack("merge", total, tmp_path / "absent", "-o", total, status=1).stderr
    result = truestack("merge", total, extra, "-o", total)
    assert named_stacks(store.load(total)) == {"a": 3, "b": 2}
    assert "does not tell its rate" in result.stderr
