import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.profiles import (
    NODE,
    builtin,
    internal,
    js,
    kernel,
    named_stacks,
    native,
    profile_of,
)
from truestack.analysis.folding import fold, fold_internals
from truestack.analysis.hotspots import hotspots
from truestack.analysis.owners import owner_split, tier_split
from truestack.analysis.totals import function_totals
from truestack.model.frames import GARBAGE_COLLECTOR, IDLE, TRUNCATED, Kind, Owner

START = (native("_start", NODE), native("__libc_start_main"), native("main", NODE))
INTO_JS = (*START, native("uv_run", NODE), internal("Invoke"), builtin("JSEntry", internal=True))
THREAD = (native("clone3"), native("start_thread"), native("WorkerThread", NODE))
HANDLER = builtin("AddHandler", internal=True)
SCAVENGE = internal("Scavenge", Owner.GC)
OPTIMIZE = internal("Optimize", Owner.COMPILER)
LIBRARY = js("lib", file="/app/node_modules/lib.js", owner=Owner.DEPENDENCY)
READ = js("readFileSync", file="node:fs", owner=Owner.RUNTIME)
C_PROGRAM = (native("_start", "/app/c"), native("__libc_start_main"), native("main", "/app/c"))


@pytest.mark.parametrize(
    ("stack", "folded"),
    [
        ((*INTO_JS, "a", HANDLER, "b", HANDLER), "a;b"),
        ((*INTO_JS, "a", builtin("sort"), HANDLER, "b"), "a;sort;b"),
        ((*INTO_JS, "a", native("Read", NODE), native("read"), kernel("sys")), "a;Read;read;sys"),
        ((*INTO_JS, "a", GARBAGE_COLLECTOR, SCAVENGE), "a;(garbage collector)"),
        ((*INTO_JS, "a", OPTIMIZE, HANDLER, OPTIMIZE, native("malloc")), "a;(compiler);malloc"),
        ((*THREAD, SCAVENGE, SCAVENGE), "WorkerThread;(garbage collector)"),
        ((*START, native("uv_run", NODE), native("epoll_wait")), "(runtime);epoll_wait"),
        (START, "(runtime);main"),
        ((TRUNCATED, HANDLER), "(truncated);(runtime)"),
        ((TRUNCATED, HANDLER, "a"), "(truncated);a"),
        ((HANDLER,), "(runtime)"),
        ((*C_PROGRAM, native("work", "/app/c")), "main;work"),
        ((*C_PROGRAM, internal("Invoke"), "a"), "main;a"),
        (C_PROGRAM[:1], "_start"),
    ],
)
def test_what_default_views_keep(stack, folded):
    profile = profile_of({(*INTO_JS, "other"): 1, stack: 2})
    assert named_stacks(fold(profile)) == {"other": 1, folded: 2}


PARTS = [*INTO_JS, *THREAD, js("a"), READ, HANDLER, SCAVENGE, OPTIMIZE, kernel("sys"), TRUNCATED]


@given(st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=6).map(tuple), max_size=8))
def test_no_sample_is_lost_and_no_total_changes(stacks):
    profile = profile_of(dict.fromkeys(stacks, 1))
    before = {row.function: row.total for row in function_totals(profile)}
    after = {row.function: row.total for row in function_totals(fold_internals(profile))}
    assert all(after[each] == total for each, total in before.items() if not each.internal)
    assert (fold(profile).samples["stack"] >= 0).all()
    assert sum(row.charged.samples for row in hotspots(profile)) == len(profile.samples)


@pytest.mark.parametrize(
    ("stack", "owner"),
    [
        (("a", HANDLER), Owner.OWN),
        (("a", LIBRARY, HANDLER), Owner.DEPENDENCY),
        ((LIBRARY, builtin("sort"), "a"), Owner.OWN),
        (("a", builtin("sort"), HANDLER), Owner.RUNTIME),
        (("a", READ), Owner.RUNTIME),
        (("a", internal("Runtime_StringAdd")), Owner.RUNTIME),
        ((js("f", kind=Kind.PYTHON), internal("_PyEval_EvalFrameDefault")), Owner.OWN),
        (("a", READ, native("read")), Owner.NATIVE),
        (("a", GARBAGE_COLLECTOR, SCAVENGE, native("memcpy")), Owner.GC),
        ((OPTIMIZE, native("malloc")), Owner.COMPILER),
        ((OPTIMIZE, "a"), Owner.OWN),
        (("a", SCAVENGE, kernel("page_fault")), Owner.KERNEL),
    ],
)
def test_whose_time_a_sample_is(stack, owner):
    profile = profile_of({(*INTO_JS, *stack): 1, (IDLE,): 5})
    assert {each: amount.samples for each, amount in owner_split(profile).items()} == {owner: 1}


def test_tiers_count_only_a_function_s_own_work():
    slow, fast = js("a", tier="interpreter"), js("a", tier="turbofan")
    profile = profile_of(
        {(slow, HANDLER): 2, (slow, OPTIMIZE): 4, (slow, fast): 3, (fast, READ): 7}
    )
    assert [(tier, amount.samples) for tier, amount in tier_split(profile).items()] == [
        ("turbofan", 3),
        ("interpreter", 2),
    ]


def charges(stacks):
    return [
        (row.function.name, row.charged.samples, row.total.samples, row.callee and row.callee.name)
        for row in hotspots(profile_of(stacks))
    ]


def test_time_goes_to_the_nearest_code_that_the_user_can_change():
    assert charges(
        {
            (*INTO_JS, "top", "a", READ, native("read"), kernel("sys")): 9,
            (*INTO_JS, "top", "a", builtin("sort"), HANDLER): 1,
            (*INTO_JS, "top", "a", builtin("sort"), LIBRARY, HANDLER): 6,
            (*INTO_JS, "top", "b", READ, GARBAGE_COLLECTOR, SCAVENGE): 5,
            (*THREAD, OPTIMIZE, native("malloc")): 4,
            (*INTO_JS, READ, native("Read", NODE)): 3,
        }
    ) == [
        ("a", 10, 16, "readFileSync"),
        ("lib", 6, 6, None),
        ("b", 5, 5, "(garbage collector)"),
        ("(compiler)", 4, 4, "malloc"),
        ("readFileSync", 3, 17, "Read"),
        ("top", 0, 21, None),
    ]


def test_in_a_c_program_only_the_c_library_goes_to_its_callers():
    deflate = native("deflate", "/usr/lib/libz.so.1")
    assert charges(
        {
            (*C_PROGRAM, native("copy", "/app/c"), native("memcpy"), kernel("fault")): 3,
            (*C_PROGRAM, deflate): 2,
            (*C_PROGRAM[:2], native("exit"), native("fflush")): 1,
        }
    ) == [("copy", 3, 3, "memcpy"), ("deflate", 2, 2, None), ("exit", 1, 1, "fflush")]


def test_logging_for_the_profiler_is_not_counted_as_compiling():
    """As format 1 saved it, without an owner of its own."""
    compiling = (*INTO_JS, js("main"), internal("Compile", Owner.COMPILER))
    logging = (*compiling, native("CodeCreateEvent", NODE, owner=Owner.RUNTIME), native("fputc"))
    split = owner_split(profile_of({compiling: 2, logging: 3}))
    assert {owner: amount.samples for owner, amount in split.items()} == {
        Owner.COMPILER: 2,
        Owner.RUNTIME: 3,
    }
