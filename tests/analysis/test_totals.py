"""The array passes, against plain counting over lists of frames."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.support.profiles import MS, Sketch, js, profile_of
from truestack.analysis import trees
from truestack.analysis.certainty import certainty
from truestack.analysis.totals import function_totals
from truestack.model.profile import End

FRAMES = st.builds(js, st.sampled_from("abcd"), st.integers(1, 2))
STACKS = st.dictionaries(
    st.lists(FRAMES, min_size=1, max_size=7).map(tuple), st.integers(1, 3), max_size=12
)


def names(stack):
    return tuple(frame.function.name for frame in stack)


def totals_by_path(rows):
    paths = []
    for row in rows:
        paths.append((*(paths[row.parent] if row.depth else ()), row.function.name))
    assert len(set(paths)) == len(paths)
    return {path: row.total.samples for path, row in zip(paths, rows, strict=True)}


def prefixes(stacks, arrange):
    counts = Counter()
    for stack, samples in stacks.items():
        path = arrange(names(stack))
        for depth in range(len(path)):
            counts[path[: depth + 1]] += samples
    return counts


def without_repeats(path):
    return tuple(name for index, name in enumerate(path) if path[index - 1 : index] != (name,))


@given(STACKS)
def test_a_function_counts_once_in_each_sample(stacks):
    own, total = Counter(), Counter()
    for stack, samples in stacks.items():
        own[names(stack)[-1]] += samples
        total.update(dict.fromkeys(names(stack), samples))
    rows = function_totals(profile_of(stacks))
    found = {row.function.name: (row.self.samples, row.total.weight) for row in rows}
    assert found == {name: (own[name], total[name] * MS) for name in total}
    assert [row.self.samples for row in rows] == sorted((own[n] for n in total), reverse=True)


@given(STACKS, st.booleans())
def test_trees_hold_every_path(stacks, merge):
    profile, tidy = profile_of(stacks), without_repeats if merge else tuple
    down = trees.top_down(profile, merge_recursion=merge)
    up = trees.bottom_up(profile, merge_recursion=merge)
    assert totals_by_path(down) == prefixes(stacks, tidy)
    assert totals_by_path(up) == prefixes(stacks, lambda path: tidy(path)[::-1])
    for rows in (down, up):
        assert sum(row.self.samples for row in rows) == sum(stacks.values())


@given(STACKS)
def test_limits_only_take_rows_away(stacks):
    profile, least = profile_of(stacks), sum(stacks.values()) / 4
    for build in (trees.top_down, trees.bottom_up):
        everything = totals_by_path(build(profile)).items()
        expected = {path: count for path, count in everything if count >= least and len(path) <= 3}
        assert totals_by_path(build(profile, min_share=0.25, max_depth=3)) == expected


def test_time_ranks_functions_where_it_is_known_and_counts_do_elsewhere():
    timed = Sketch().run_for(3, "often").run_for(1, "long", weight_ns=9 * MS)
    assert [row.function.name for row in function_totals(timed.build())] == ["long", "often"]
    summed = Sketch().run_for(2, "few", weight_ns=0).run_for(1, "many", weight_ns=0, count=50)
    assert [row.self for row in function_totals(summed.build())] == [(50, 50), (2, 2)]


def test_a_stack_ten_thousand_deep():
    profile = profile_of({("even", "odd") * 5000: 2})
    assert [row.total.samples for row in function_totals(profile)] == [2, 2]
    assert trees.top_down(profile)[-1].depth == trees.bottom_up(profile)[-1].depth == 9999


def test_sure_stacks_are_the_whole_ones_without_a_doubt():
    doubted = js("b", unsure="may hide inlined functions")
    made = Sketch().run_for(5, "a").run_for(3, "a", doubted, "c")
    made.run_for(1, doubted, end=End.STACK_COPY_ENDED, count=2)
    assert certainty(made.build()) == (10, 0.8, 0.5, {End.STACK_COPY_ENDED: 2}, {doubted.unsure: 3})
    assert certainty(Sketch().build()) == (0, None, None, {}, {})
