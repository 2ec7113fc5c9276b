"""Once a source stops telling of new code, what it had placed is no longer sure."""

import pytest

from tests.support import dumps
from tests.support.replays import MS, Taken, batch, ends, new_replay, paths, stacks
from truestack.model.code import (
    BytecodeLoaded,
    BytecodePlace,
    Code,
    CodeLoaded,
    CodeMoved,
    CodeOutdated,
    InterpreterFrame,
    Slot,
)
from truestack.model.events import ANONYMOUS_MEMORY, Exited, Forked, Mapped, Named
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.profile import End
from truestack.pipeline.recorded_target import RecordedTarget, SideFiles
from truestack.runtimes.runtime import Runtime
from truestack.unwind import steps

CODE, STACK = 0x10000, 0x7000
WHY = "the disk was full"
OUTDATED = CodeOutdated(100 * MS, WHY)
START = [Named(0, 7, 7, "toy", by_exec=True), Mapped(0, 7, CODE, 0x4000, 0, ANONYMOUS_MEMORY)]


class Toy(Code):
    def __init__(self, *names, step=steps.AT_ROOT):
        self._frames = [Frame(Function(name, Kind.JIT, Owner.OWN)) for name in names]
        self._step = step

    def frames(self, offset):
        return self._frames

    def step(self, offset, interrupted):
        return self._step


class Permanent(Toy):
    is_permanent = True


def loaded(time, offset, code):
    return CodeLoaded(time * MS, CODE + offset, 32, code)


def sample(time, offset=0, pid=7, stack=(0, 0, 0, 0)):
    return Taken(time * MS, {"rip": CODE + offset, "rsp": STACK, "rbp": STACK}, list(stack), pid)


def doubts(profile):
    return [[f.unsure for f in stack if f.function.kind is Kind.JIT] for stack in stacks(profile)]


@pytest.fixture(params=["in time", "late"])
def played(request, monkeypatch):
    """Plays code events, with `OUTDATED` read before or after the samples are walked."""

    def play(code_events, taken, events=()):
        late = request.param == "late"
        reads = [code_events, [OUTDATED]] if late else [[*code_events, OUTDATED], []]
        monkeypatch.setattr(
            Runtime, "read", lambda self, final: reads.pop(0) if self.host.target.pid == 7 else []
        )
        replay = new_replay()
        replay.feed(batch([*START, *events], taken, until=500 * MS))
        replay.feed(batch())
        return replay.finish(0)

    return play


def test_only_replaceable_code_from_before_is_doubted_and_only_afterwards(played):
    code = [
        loaded(10, 0, Toy("inlined", "old")),
        loaded(10, 0x100, Permanent("builtin")),
        loaded(120, 0x200, Toy("new")),
        CodeMoved(130 * MS, CODE, CODE + 0x300),
    ]
    taken = [sample(50), sample(150), sample(160, 0x100), sample(170, 0x200), sample(180, 0x300)]
    assert doubts(played(code, taken)) == [[None, None], [WHY, WHY], [None], [None], [WHY, WHY]]


def test_a_fork_inherits_the_doubt_if_it_came_afterwards(played):
    forks = [Forked(50 * MS, 8, 8, 7, 7), Forked(110 * MS, 9, 9, 7, 7), Exited(200 * MS, 9, 9)]
    taken = [sample(150, pid=8), sample(160, pid=9)]
    assert doubts(played([loaded(10, 0, Toy("old"))], taken, forks)) == [[None], [WHY]]


def test_bytecode_is_doubted_too(played, monkeypatch):
    def bytecode_at(self, pointer, offset, loaded):
        return BytecodePlace(pointer, loaded[pointer], offset) if pointer in loaded else None

    monkeypatch.setattr(Runtime, "bytecode_at", bytecode_at)
    frame = InterpreterFrame((Slot(8), Slot(16)), (), lambda pointer, offset: [(pointer, offset)])
    step = steps.AT_ROOT._replace(interpreter=frame)
    code = [loaded(1, 0, Permanent("loop", step=step)), BytecodeLoaded(MS, 0x5000, 8, Toy("old"))]
    taken = [sample(time, stack=(1, 0x5000, 0)) for time in (50, 150)]
    assert doubts(played(code, taken)) == [[None], [WHY]]


def test_the_rules_of_outdated_code_are_not_followed(monkeypatch):
    monkeypatch.setattr(Runtime, "read", lambda self, final: [loaded(10, 0, Toy("old")), OUTDATED])
    replay = new_replay()
    replay.feed(batch(START, [sample(50), sample(150)]))
    before, after = ends(replay.finish(0))
    assert before is End.ROOT
    assert after is not End.ROOT


def test_a_dump_from_a_time_namespace_is_brought_onto_the_samples_clock(tmp_path):
    class Shifted(RecordedTarget):
        clock_offset = -86_400_000 * MS

    records = [
        dumps.function(name, CODE, index, time=time * MS - Shifted.clock_offset)
        for index, (name, time) in enumerate([("A", 10), ("B", 100)])
    ]
    (dump := tmp_path / "jit-7.dump").write_bytes(dumps.header() + b"".join(records))
    replay = new_replay(new_target=lambda pid, _: Shifted(SideFiles([], tmp_path), pid))
    replay.feed(
        batch([*START, Mapped(0, 7, 0x20000, 0x1000, 0, str(dump))], [sample(50), sample(150)])
    )
    assert [path.split()[-1] for path in paths(replay.finish(0))] == ["A", "B"]
