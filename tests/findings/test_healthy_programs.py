"""What looks like a fault, and is only how a tool or an engine works."""

import pytest

from tests.support.memory import Heap
from tests.support.modules import COMPILE, dependency, job
from tests.support.profiles import NODE, Sketch, js, native
from tests.support.waiting import EXEC_SYNC, IO, REQUEST, TIMER, Timeline
from truestack.analysis.all_findings import all_findings
from truestack.analysis.stalls import stalls
from truestack.analysis.thread_states import Condition, condition, main_thread
from truestack.model.memory import Gauge
from truestack.views.finding_wording import cure

RUNNER = dependency("runTest", "runner")


def codes(made):
    return {each.code for each in all_findings(made.build())} - {"hottest"}


def working(*frames, exit_status=0, idle=20):
    made = Heap(exit_status=exit_status)
    for size in (40, 120, 200, 280, 360):
        made.gauge(Gauge.RESIDENT, size)
        with made.turn():
            made.compute(100, *frames)
        made.spend(idle=idle)
    return made


def test_a_batch_tool_neither_stalls_nor_grows():
    assert codes(working(*IO, RUNNER, "test")) == set()


@pytest.mark.parametrize(
    ("frames", "run"),
    [
        ((*IO, RUNNER, "test"), {"exit_status": -15}),
        ((*IO, RUNNER, "test"), {"exit_status": None}),
        ((*IO, RUNNER, "test"), {"idle": 500}),
        ((*REQUEST, RUNNER, "test"), {}),
        ((*IO, "onData", RUNNER), {}),
    ],
    ids=["killed", "attached", "mostly idle", "serving", "driven by own code"],
)
def test_any_other_program_does(frames, run):
    assert codes(working(*frames, **run)) == {"stall", "memory-growth"}


def test_own_code_that_holds_up_a_timer_stalls_even_a_tool():
    assert codes(working(*TIMER, RUNNER, "tick")) == {"stall"}


@pytest.mark.parametrize(("work_ms", "found"), [(5000, set()), (500, {"sync-call"})])
def test_a_tools_blocking_call_is_weighed_against_the_whole_run(work_ms, found):
    made = Timeline(exit_status=0).spend(idle=20)
    made.compute(work_ms, *IO, RUNNER).block(200, *IO, RUNNER, *EXEC_SYNC)
    assert codes(made) == found


def test_code_that_a_package_generated_is_not_blamed_as_the_users():
    made = Timeline()
    with made.turn():
        made.compute(90, *REQUEST, "handle", RUNNER, js("hook", 7, file="<eval 0da77f47>"))
    assert [each.function.name for each in stalls(made.build())] == ["handle"]


@pytest.mark.parametrize(
    ("callees", "found"),
    [
        (["absl::Mutex::LockSlow"], set()),
        (["pthread_mutex_lock"], set()),
        (["sqlite3_step", "pthread_mutex_lock"], {"sync-call"}),
    ],
)
def test_the_engines_own_lock_is_no_blocking_call(callees, found):
    frames = [native(name, NODE) for name in callees]
    assert codes(Timeline().spend(idle=100).block(300, *TIMER, "make", *frames)) == found


def test_a_stall_in_a_blocking_call_gets_that_cure_also_on_a_busy_machine():
    made = Timeline().spend(idle=100)
    with made.turn():
        made.block(100, *REQUEST, js("convert", 3), *EXEC_SYNC).spend(queued=300)
    profile = made.build()
    (stall,) = [each for each in all_findings(profile) if each.code == "stall"]
    assert cure(stall, profile) == "Make the call at app.js:3 asynchronous."


def test_a_parked_native_helper_is_not_the_main_thread():
    made = Timeline().compute(300, *IO, RUNNER).spend(idle=250)
    helper = made.thread(200, 200, "esbuild", "esbuild")
    made.spend(helper, running=5, idle=300).block(900, native("futex"), thread=helper)
    profile = made.build()
    assert (main_thread(profile), condition(profile)) == (0, Condition.COMPUTING)


def compiling(ms, frame):
    made = Sketch().run_for(ms, native("main"))
    profile = made.run_for(ms, frame, thread=made.thread(100, 101, "V8Worker")).build()
    return [cure(each, profile) for each in all_findings(profile) if each.code == "compiling"]


def test_optimizing_is_a_fault_only_when_long_and_no_cache_is_its_cure():
    assert compiling(500, job("turbofan")) == []
    assert "warms up" in compiling(1200, job("turbofan"))[0]
    assert "NODE_COMPILE_CACHE" in compiling(500, COMPILE)[0]
