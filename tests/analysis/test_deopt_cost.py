"""Timelines whose right cost is known. Each sample is a millisecond."""

from tests.support.profiles import MS, Sketch, builtin, internal, js
from truestack.analysis.deopts import deopt_sites
from truestack.model.frames import GARBAGE_COLLECTOR, Owner

OPTIMIZE = internal("Optimize", Owner.COMPILER)


def slow(name):
    return js(name, tier="interpreter")


def fast(name, **state):
    return js(name, tier="turbofan", **state)


def costs(made):
    return [
        (site.reason, site.slower_ns // MS, site.compiling_ns // MS)
        for site in deopt_sites(made.build())
    ]


def test_the_cost_runs_from_the_deopt_until_the_function_is_fast_again():
    made = Sketch().run_for(50, slow("f")).compiled("f").run_for(9, fast("f")).deopt("f")
    made.run_for(4, slow("f"), builtin("AddHandler", internal=True))
    made.run_for(2, js("f", tier="sparkplug")).compiled("f")
    made.run_for(1, slow("f")).run_for(9, fast("f")).run_for(30, slow("f"))
    assert costs(made) == [("wrong map", 7, 0)]


def test_work_that_takes_as_long_in_any_tier_is_not_charged():
    made = Sketch().compiled("f").deopt("f").run_for(1, slow("f"))
    made.run_for(5, slow("f"), builtin("JSON.parse")).run_for(5, slow("f"), slow("callee"))
    made.run_for(5, slow("f"), internal("Runtime_StringSplit"))
    made.run_for(5, slow("f"), GARBAGE_COLLECTOR).run_for(5, slow("caller"))
    made.run_for(5, slow("f"), thread=made.thread(200, 200, "another process"))
    assert costs(made) == [("wrong map", 1, 0)]


def test_builtins_that_fast_code_would_not_call_are_charged():
    made = Sketch().compiled("f").deopt("f").run_for(2, slow("f"), builtin("MathFloor"))
    made.run_for(3, slow("f"), builtin("Array.prototype.push"), builtin("Grow", internal=True))
    assert costs(made.run_for(9, slow("f"), builtin("Array.prototype.sort"))) == [
        ("wrong map", 5, 0)
    ]


def test_what_had_been_inlined_is_charged_only_under_the_function():
    made = Sketch().compiled("f").run_for(1, fast("f"), fast("g", inlined=True))
    made.deopt(js("h", 2), js("g", 5), js("f", 8))
    made.run_for(3, slow("f"), slow("g")).run_for(4, slow("f"), slow("g"), slow("h"))
    made.run_for(20, slow("other"), slow("g")).run_for(20, slow("f"), slow("other"), slow("g"))
    made.run_for(20, slow("f"), fast("g"))
    assert costs(made) == [("wrong map", 7, 0)]


def test_no_sample_is_charged_twice():
    made = Sketch().compiled("f").compiled("g").run_for(1, fast("f"), fast("g", inlined=True))
    made.deopt("f", reason="first").run_for(8, slow("f"), slow("g"))
    made.deopt("g", reason="callee").run_for(4, slow("f"), slow("g")).compiled("f", "maglev")
    made.deopt("f", reason="second", tier="maglev").run_for(2, slow("f"))
    assert costs(made) == [("first", 8, 0), ("callee", 4, 0), ("second", 2, 0)]


def test_a_function_is_slow_only_below_the_tier_that_it_lost():
    made = Sketch().compiled("f", "maglev").deopt("f", tier="maglev").run_for(3, slow("f"))
    made.compiled("f", "maglev").run_for(40, js("f", tier="maglev")).compiled("f")
    assert costs(made) == [("wrong map", 3, 0)]


def test_compiler_samples_go_to_the_code_that_appears_next():
    made = Sketch()
    background = made.thread(100, 101, "worker")
    made.run_for(20, OPTIMIZE, thread=background).compiled("f").deopt("f")
    made.run_for(7, OPTIMIZE, thread=background).compiled("other")
    made.run_for(6, slow("f"), internal("Parse", Owner.COMPILER)).compiled("new", "interpreter")
    made.run_for(5, OPTIMIZE, thread=background).compiled("newer", "interpreter")
    made.run_for(2, slow("f"), OPTIMIZE).compiled("f").run_for(1, fast("f"))
    made.run_for(9, OPTIMIZE, thread=background).compiled("f")
    assert costs(made) == [("wrong map", 0, 7)]


def test_frames_that_return_into_discarded_code_neither_take_the_cost_nor_make_a_loop():
    made = Sketch().compiled("f").deopt("f", kind="dependency-change", reason="cause")
    for _ in range(20):
        made.deopt("f", kind="lazy", reason="(unknown)")
    assert costs(made.run_for(5, slow("f"))) == [("cause", 5, 0), ("(unknown)", 0, 0)]
    assert not any(site.loop for site in deopt_sites(made.build()))


def test_a_loop_is_one_thread_failing_again_and_again():
    made = Sketch()
    for worker in range(8):
        thread = made.thread(100, 101 + worker, "worker")
        made.compiled("looping").deopt("looping").run_for(2, slow("looping"))
        made.compiled("shared").deopt("shared").run_for(1, slow("shared"), thread=thread)
    sites = deopt_sites(made.build())
    assert [(site.function.name, len(site.events), site.loop) for site in sites] == [
        ("looping", 8, True),
        ("shared", 8, False),
    ]


def test_without_timed_samples_the_cost_is_unknown_and_not_zero():
    made = Sketch().deopt("rare").deopt("common").deopt("common")
    assert [(site.function.name, site.cost_ns) for site in deopt_sites(made.build())] == [
        ("common", None),
        ("rare", None),
    ]
