"""What the recorder keeps of a Node that it has named from memory."""

import gc

from tests.support import machine
from tests.support.recording import NODE_PROGRAMS
from truestack.pipeline.record import Windowing, recording
from truestack.runtimes.v8.heap.reader import HeapReader


def readers():
    gc.collect()
    return sum(isinstance(each, HeapReader) for each in gc.get_objects())


def test_children_that_have_ended_are_forgotten():
    machine.require_sampler("perf")
    children, before, alive, named = 12, readers(), [], set()

    def deliver(window):
        alive.append(readers() - before)
        named.update(function.name for function in window.functions)

    each = f'"$0" {NODE_PROGRAMS / "family" / "hot.js"} child$n'
    command = ["sh", "-c", f"for n in $(seq {children}); do {each}; done", machine.node()]
    with recording(command, passive=True, windowing=Windowing(0.2, deliver)) as (_, wait):
        assert wait() == 0
    assert any(name.startswith("hot_child") for name in named)
    assert max(alive) >= 1
    assert alive[-1] <= 4
