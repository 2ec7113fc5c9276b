import pytest

from tests.support.profiles import MS, Sketch, js, named_stacks, profile_of
from truestack.analysis.selection import Selection, SelectionError, one_event, select


@pytest.fixture(scope="module")
def profile():
    made = Sketch(events=["cycles:u", "instructions:u"])
    made.run_for(10, "main", "parse").deopt("parse")
    made.run_for(10, "work", js("zip", file="/lib/z.js"), thread=made.thread(100, 1001, "node-w"))
    made.run_for(10, "child", thread=made.thread(1001, 7, "sh", "sh")).deopt("child", process=1)
    return made.run_for(10, "main", "operator*", event=1).build()


@pytest.mark.parametrize(
    ("selection", "leaves", "deopts"),
    [
        (Selection(processes=["100"]), "parse zip operator*", "parse"),
        (Selection(processes=["sh"]), "child", "child"),
        (Selection(threads=["node"]), "parse operator*", "parse child"),
        (Selection(threads=["1001", "s*"]), "zip child", "parse child"),
        (Selection(processes=["sh"], threads=["node"]), "", "child"),
        (Selection(start_ns=11 * MS, end_ns=31 * MS), "zip child operator*", "child"),
        (Selection(focus=["pars"]), "parse", "parse"),
        (Selection(focus=["/lib/", "operator*"]), "zip operator*", ""),
        (Selection(focus=["main"], exclude=["p*e"]), "operator*", ""),
        (Selection(event="instructions"), "operator*", "parse child"),
    ],
)
def test_filters(profile, selection, leaves, deopts):
    selected = select(profile, selection)
    assert [stack.split(";")[-1] for stack in named_stacks(selected)] == leaves.split()
    assert [deopt.function.name for deopt in selected.deopts] == deopts.split()


@pytest.mark.parametrize(
    ("selection", "choices"),
    [
        (Selection(processes=["10"]), "100 'node', 1001 'sh'"),
        (Selection(threads=["gc"]), "1001 'node-w'"),
        (Selection(event="faults"), "'cycles:u', 'instructions:u'"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(profile, selection, choices):
    with pytest.raises(SelectionError, match=choices):
        select(profile, selection)


def test_an_exact_name_wins_over_part_of_one():
    profile = profile_of({"parse": 1, "parseInt": 1})
    assert list(named_stacks(select(profile, Selection(focus=["parse"])))) == ["parse"]
    assert len(select(profile, Selection(focus=["parse*"])).samples) == 2


def test_events_are_kept_apart(profile):
    assert set(one_event(profile).samples["event"]) == {0}
    assert len(one_event(select(profile, Selection(focus=["operator"]))).samples) == 10
