"""The page's switches hide frames, and never a gap or a doubt."""

import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.profiles import GAP, doubtful_stacks, js, native, profile_of
from truestack.model.frames import UNRESOLVED

SWITCHES = [
    f"view=functions&fold={folds}{internals}"
    for folds, internals in itertools.product(
        ["", "native", "dependencies.runtime.native"], ["", "&internals=1"]
    )
]
GAP_NAMES = (GAP.function.name, UNRESOLVED.function.name)
# The columns of the table of functions.
NAME, UNSURE = 2, 5


@pytest.mark.exhaustive
@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=list(HealthCheck))
@given(
    stack=doubtful_stacks(), switches=st.lists(st.sampled_from(SWITCHES), min_size=2, max_size=2)
)
def test_no_switch_hides_a_gap_or_a_doubt(show, stack, switches):
    report = show(profile_of({stack: 4}))
    for fragment in switches:
        rows = report.load(fragment).rows()
        assert any(row[UNSURE] for row in rows) == any(frame.unsure for frame in stack)
        has_gap = any(row[NAME].startswith(GAP_NAMES) for row in rows)
        assert has_gap == any(frame.function.name in GAP_NAMES for frame in stack)


def test_a_hidden_doubt_marks_its_neighbour_in_those_samples_alone(show):
    guess = native("copy")._replace(unsure="its caller is a guess")
    stacks = {("a", guess, js("b", start=9)): 2, ("a", guess): 1, ("a", native("read")): 1}
    report = show(profile_of(stacks), "fold=native")
    told = "a folded frame beside it is unsure: its caller is a guess"
    assert f"Unsure in 25.0%: {told}" in report.hover_box(1, 0.5)
    assert f"Unsure in 100%: {told}" in report.hover_box(2, 0.2)
