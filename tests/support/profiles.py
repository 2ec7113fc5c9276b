"""Small profiles made by hand.

    made = Sketch()
    made.run_for(30, "main", "parse")                  # 30 samples of 1 ms, root first
    made.run_for(5, "main", js("lex", line=7, tier="turbofan"), native("memcpy"))
    profile = made.build()

or, in one call, `profile_of({"main;parse": 30, "main;lex": 5})`. A string is a function in APP.
"""

from hypothesis import strategies as st

from truestack import store
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, UNRESOLVED, Frame, Function, Kind, Owner
from truestack.model.profile import Compilation, Deopt, End, Process, Run, Thread

MS = 1_000_000
APP = "/app/app.js"
NODE = "/usr/bin/node"
LIBC = "/usr/lib/libc.so.6"


def js(name, line=None, column=None, *, file=APP, start=1, owner=Owner.OWN, kind=Kind.JS, **state):
    """`start` is the function's first line; `state` is any of tier, inlined and unsure."""
    return Frame(Function(name, kind, owner, file, start, 1), line, column, **state)


def native(name, module=LIBC, *, owner=Owner.NATIVE, internal=False):
    return Frame(Function(name, Kind.NATIVE, owner, module, module=module, internal=internal))


def internal(name, owner=Owner.RUNTIME):
    """A function of V8's C++."""
    return native(name, NODE, owner=owner, internal=True)


def builtin(name, *, internal=False):
    return Frame(Function(name, Kind.BUILTIN, Owner.RUNTIME, internal=internal))


def kernel(name):
    return Frame(Function(name, Kind.KERNEL, Owner.KERNEL))


def _frame(frame):
    return js(frame) if isinstance(frame, str) else frame


class Sketch:
    """Adds samples and events one after another, on a clock that `now` shows."""

    def __init__(self, sources=None, **run):
        defaults = {"sampler": "perf", "command": ["node", "app.js"], "rate_hz": 1000.0}
        self.builder = ProfileBuilder(Run(**{**defaults, "deopts_logged": True, **run}))
        self.builder.sources.update(sources or {})
        self.now = 0
        self.thread(100, 100, "node")

    def thread(self, pid, tid, name, process_name="node"):
        """Adds a thread, and its process if that is new. Returns its index."""
        process = Process(pid, process_name)
        if process not in self.builder.processes:
            self.builder.add_process(process)
        return self.builder.add_thread(Thread(self.builder.processes.index(process), tid, name))

    def run_for(self, samples, *frames, thread=0, end=End.ROOT, weight_ns=MS, **columns):
        stack = self.builder.stack(map(_frame, frames), end)
        for _ in range(samples):
            self.now += MS // 2
            self.builder.add_sample(self.now, weight_ns, thread, stack, end=end, **columns)
            self.now += MS // 2
        return self

    def deopt(
        self, *stack, reason="wrong map", kind="eager", tier="turbofan", process=0, routine=False
    ):
        """`stack` is innermost first; the function of its last frame loses its code."""
        frames = tuple(map(_frame, stack))
        self.now += 1
        explanation = f"What {reason} means."
        self.builder.deopts.append(
            Deopt(
                self.now,
                process,
                frames[-1].function,
                tier,
                kind,
                reason,
                explanation,
                frames,
                routine,
            )
        )
        return self

    def compiled(self, frame, tier="turbofan", process=0):
        self.now += 1
        self.builder.compilations.append(
            Compilation(self.now, process, _frame(frame).function, tier)
        )
        return self

    def build(self):
        return self.builder.build(origin_ns=0)

    def save(self, path):
        store.save(self.build(), path)
        return path


def profile_of(stacks, **run):
    """From numbers of samples by stack: a string as in "main;parse", or a tuple of frames."""
    made = Sketch(**run)
    for stack, samples in stacks.items():
        made.run_for(samples, *(stack.split(";") if isinstance(stack, str) else stack))
    return made.build()


def named_stacks(profile):
    """The reverse of `profile_of`, by names alone."""
    counts = {}
    for sample in profile.samples:
        key = ";".join(frame.function.name for frame in profile.stack(sample["stack"]))
        counts[key] = counts.get(key, 0) + int(sample["count"])
    return counts


# Stands for an interpreted function that nothing names.
GAP = builtin("InterpreterEntryTrampoline", internal=True)._replace(unsure="no log names it")


def doubtful_stacks():
    """A strategy for stacks of all that views hide or merge, any frame of which may be unsure."""
    parts = [
        native("_start", NODE),
        native("uv_run", NODE),
        native("memcpy"),
        internal("Invoke"),
        internal("Scavenge", Owner.GC),
        internal("Optimize", Owner.COMPILER),
        builtin("LoadIC", internal=True),
        builtin("sort"),
        js("read", file="node:fs", owner=Owner.RUNTIME),
        js("pad", file="/app/node_modules/pad.js", owner=Owner.DEPENDENCY),
        js("a"),
        js("b", start=9),
    ]
    doubted = [part._replace(unsure=f"{part.function.name} may be wrong") for part in parts]
    frames = st.sampled_from([*parts, *parts, *doubted, GAP, GAP, UNRESOLVED])
    stacks = st.lists(frames, min_size=1, max_size=7).map(tuple)
    return stacks | stacks.map(lambda stack: (TRUNCATED, *stack))
