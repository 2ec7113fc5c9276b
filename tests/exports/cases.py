"""Profiles that every export is tried on. One sample is one millisecond."""

from tests.support.profiles import APP, MS, Sketch, internal, js, kernel, native, profile_of
from truestack.analysis.merge import merge
from truestack.model.profile import End
from truestack.views.exports.catalog import writer
from truestack.views.exports.preparation import prepare

ODD_NAMES = [
    "new\nline",
    "back\\slash",
    "a,b;c",
    "\"double\" 'single'",
    "<b>bold</b>",
    "smile 😀",
    "get 2",
    "std::map<int, char>::at(int const&)",
]
SOURCE = "function main() {\n  mid();\n}\nfunction leaf() {\n  return secret;\n}\n"
LEAF = js("leaf", 5, 10, start=4, tier="turbofan", inlined=True)
MID = js("mid", 8, 3, start=7, tier="turbofan")
MAIN = js("main", 2, 3, tier="interpreter")
DEPTH = 10_000


def varied():
    """Two processes and three threads, with inlining, recursion, a cut stack and odd names."""
    made = Sketch(sources={APP: SOURCE}, started=1_700_000_000.0, wall_ns=200 * MS)
    worker, child = made.thread(100, 101, "worker"), made.thread(200, 200, "child", "helper")
    made.run_for(40, MAIN, MID, LEAF)
    made.deopt(LEAF, MID)
    made.run_for(5, MAIN, MID, LEAF, internal("LoadIC"))
    made.run_for(20, MAIN, MID, native("write"), kernel("sys_write"))
    made.run_for(10, "walk", "walk", "walk", thread=worker)
    made.run_for(3, js("walk", unsure="the code may be stale"), thread=worker)
    made.run_for(7, MID, thread=child, end=End.STACK_COPY_ENDED)
    for name in ODD_NAMES:
        made.run_for(2, MAIN, name, thread=child)
    return made.build()


def deep():
    return profile_of({("main", *["down"] * DEPTH, "bottom"): 6, ("main", "down"): 2})


def mixed_rates():
    fast = Sketch().run_for(30, "main", "fast")
    slow = Sketch(rate_hz=100.0).run_for(6, "main", "slow", weight_ns=10 * MS)
    return merge([fast.build(), slow.build()])


def untimed():
    made = Sketch(rate_hz=None, sampler="folded")
    made.run_for(1, "main", "a", weight_ns=0, count=12).run_for(1, "main", weight_ns=0, count=3)
    return made.build()


def two_events():
    made = Sketch(events=["cpu-clock", "page-faults"])
    made.run_for(9, "main", "compute").run_for(4, "main", "touch", event=1, weight_ns=0)
    return made.build()


def empty():
    return Sketch().build()


# The self and total time of each function.
EXPECTED = {
    varied: {
        "main": (0, 81),
        "mid": (7, 72),
        "leaf": (45, 45),
        "write": (0, 20),
        "sys_write": (20, 20),
        "walk": (13, 13),
        "(truncated)": (0, 7),
        **dict.fromkeys(ODD_NAMES, (2, 2)),
    },
    deep: {"main": (0, 8), "down": (2, 8), "bottom": (6, 6)},
    mixed_rates: {"main": (0, 90), "fast": (30, 30), "slow": (60, 60)},
    untimed: {"main": (3, 15), "a": (12, 12)},
    empty: {},
}


def exported(profile, name, folder, *, internals=False, source=True):
    path = folder / f"out.{name}"
    with path.open("wb") as out:
        writer(name, profile)(prepare(profile, name, internals=internals, source=source), out)
    return path
