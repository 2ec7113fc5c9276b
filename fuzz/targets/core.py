"""The compiled loops. libFuzzer cannot see their branches, so most inputs only seed a generator."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from random import Random

import numpy as np

from tests.support.replays import Taken, batch
from truestack.arch import AARCH64, X86_64, Architecture
from truestack.capture.ring_drain import RingDrain
from truestack.formats.perf_records import EventAttr, RecordDecoder, RecordType
from truestack.formats.perf_scan import record_offsets
from truestack.model.code import CodeAddress, InterpreterFrame, Slot, Step
from truestack.model.events import END_OF_TIME, READ_BLOCK, StackRead
from truestack.model.profile import End
from truestack.model.rules import Rule, Saved, Where
from truestack.model.stack_tree import StackTree
from truestack.unwind.walk import Location, LocationTable, SampleQueue, Walker

_CODE, _SP = 0x10000, 0x7F00_0000
_EDGES = (0, 1, 2, 8, 16, 0xFFFF, 2**31, 2**32, 2**61, 2**63 - 1, 2**63, 2**64 - 8, 2**64 - 1)
_CHAIN_MARKS = (-128, -512, -640)
_OPERATIONS = (*range(0x06, 0x38), *range(0x70, 0x90), 0x92, 0x94, 0x96, 0x77, 0x8F, 0x06, 0)
_RING_SIZE, _CONTROL_PAGE = 1024, 4096


def _number(random: Random) -> int:
    return random.choice(_EDGES) if random.random() < 0.15 else random.choice((0, 1, 2, 8, 16))


def _records(random: Random) -> bytes:
    records = bytearray()
    for _ in range(random.randrange(6)):
        kind = random.choice([*RecordType, *[RecordType.SAMPLE] * 12])
        body = b"".join(struct.pack("<Q", _number(random)) for _ in range(random.randrange(24)))
        size = 8 + len(body) if random.random() < 0.95 else random.randrange(300)
        records += struct.pack("<IHH", kind, random.getrandbits(16) & 0xE003, size) + body
    return bytes(records)


def perf_records(data: bytes) -> None:
    random = Random(data)
    attr = EventAttr(
        sample_type=random.getrandbits(17) & random.getrandbits(17),
        read_format=random.getrandbits(5),
        flags=random.getrandbits(26),
        branch_sample_type=random.getrandbits(20),
        sample_regs_user=random.getrandbits(random.choice((3, 64))),
    )
    decoder = RecordDecoder([(attr, [number]) for number in range(random.randint(1, 2))])
    samples = decoder.decode(_records(random) + data).samples
    _walk(random, X86_64, samples.rows, samples.data)


def ring(data: bytes) -> None:
    random = Random(data)
    records = _records(random)[:_RING_SIZE]
    tail = 8 * random.randrange(1000)
    # Unlike a mapping, this has the sanitizer's guards around it.
    memory = np.zeros(_CONTROL_PAGE + _RING_SIZE, np.uint8)
    memory[1024:1056].view(np.uint64)[:] = tail + len(records), tail, _CONTROL_PAGE, _RING_SIZE
    places = _CONTROL_PAGE + (tail + np.arange(len(records))) % _RING_SIZE
    memory[places] = np.frombuffer(records, np.uint8)
    drain = RingDrain([(-1, memory)], -1, random.randrange(3), random.randrange(3), 512)
    taken, _ = drain.take()
    assert record_offsets(taken)[1] == len(taken) <= len(records)


def walk(data: bytes) -> None:
    random = Random(data)
    arch = random.choice((X86_64, AARCH64))

    def word() -> int:
        code, stack = _CODE + random.randrange(16), _SP + 8 * random.randrange(-4, 40)
        return random.choice((code, code, stack, _number(random)))

    def sample() -> Taken:
        registers = {name: word() for name in arch.register_names if random.random() < 0.95}
        registers |= {arch.register_names[arch.sp]: _SP, arch.register_names[arch.pc]: word()}
        chain = [random.choice((word(), word(), *_CHAIN_MARKS)) for _ in range(random.randrange(6))]
        stack = struct.pack("<32Q", *(word() for _ in range(32)))[: random.randrange(300)]
        registers_if_any = registers if random.random() < 0.9 else None
        time = random.randrange(1, 5)
        return Taken(time, registers_if_any, stack, 7, tuple(chain), random.random() < 0.2)

    samples = batch(taken=[sample() for _ in range(8)], arch=arch).samples
    live = struct.pack(f"<{READ_BLOCK // 8}Q", *(word() for _ in range(READ_BLOCK // 8)))
    blocks = np.zeros(random.randrange(3), np.uint32)
    reads = [StackRead(time, 7, _SP, blocks, live) for time in range(random.randrange(6))]
    _walk(random, arch, samples.rows, samples.data, reads)


def _walk(
    random: Random,
    arch: Architecture,
    rows: np.ndarray,
    data: bytes,
    reads: Sequence[StackRead] = (),
) -> None:
    space = _Space(random, arch)
    table = LocationTable(space.locate, space.locate_interpreted)
    truncated, other = Location(None, 0), Location(None, 1)
    walker = Walker(arch, table, truncated=truncated, unresolved=other, unknown=other)
    walker.add_stack_reads(reads)
    queue = SampleQueue(rows[np.argsort(rows["time"])], data)
    while (time := queue.next_time) is not None and time < END_OF_TIME:
        walker.walk(queue, time + 1, table, 0)
        table.drop(start := _CODE + random.randrange(16), start + _number(random))
    walked, tree, locations = walker.take()
    stacks, ends = walked["stack"], walked["end"]
    parents = tree.parents.tolist()
    for node, end in zip(stacks.tolist(), ends.tolist(), strict=True):
        while parents[node] >= 0:
            node = parents[node]
        assert (locations[tree.frames[node]] is truncated) == (End(end) is not End.ROOT)


class _Space:
    """Makes up a rule for each address that the walk asks about."""

    def __init__(self, random: Random, arch: Architecture) -> None:
        self._random, self._arch = random, arch

    def locate(self, address: CodeAddress) -> Location | None:
        random = self._random
        step = Step(self._rule(), random.choice(list(End)))._replace(
            **{
                flag: random.random() < 0.15
                for flag in ("guessed", "partial", "skips_caller", "seeks_saved_sp", "handler")
            }
        )
        if random.random() < 0.2:
            slots = tuple(Slot(self._offset(), _number(random)) for _ in range(3))
            registers = self._register(), self._register()
            step = step._replace(interpreter=InterpreterFrame(slots, registers, self._decode))
        return Location(None, address.instruction, step) if random.random() < 0.95 else None

    def locate_interpreted(self, guesses: list[tuple[int, int]]) -> Location | None:
        return Location(None, guesses[0][1]) if guesses else None

    def _decode(self, *kept: int | None) -> list[tuple[int, int]] | None:
        return self._random.choice((None, [], [(kept[0] or 0, kept[1] or 0)]))

    def _rule(self) -> Rule | None:
        random, arch = self._random, self._arch
        saved = [Saved(arch.return_column, Where.AT_CFA_OFFSET, -8)]
        for where in random.choices(list(Where), k=random.choice((0, 0, 1, 3, 40))):
            is_program = where in (Where.AT_EXPRESSION, Where.IS_EXPRESSION)
            number = self._register() if where is Where.IN_REGISTER else self._offset()
            saved.append(Saved(self._register(), where, self._program() if is_program else number))
        base = arch.sp if random.random() < 0.7 else self._register()
        program = self._program() if random.random() < 0.2 else b""
        rule = Rule(base, self._offset(), tuple(saved), program, random.random() < 0.1)
        return rule if random.random() < 0.95 else None

    def _register(self) -> int:
        arch = self._arch
        return self._random.choice((arch.sp, arch.fp, arch.pc, 0, 3, 30, 33, 64, -1, 2**40))

    def _offset(self) -> int:
        return self._random.choice((8, 8, 16, 16, 24, 0, -8, 3, 2**63 - 1, -(2**63)))

    def _program(self) -> bytes:
        random = self._random
        constant = b"\x0e" + struct.pack("<Q", random.choice(_EDGES))
        return b"".join(
            constant if random.random() < 0.4 else bytes([random.choice(_OPERATIONS)])
            for _ in range(random.choice((1, 2, 3, 5, 200)))
        )


def stack_tree(data: bytes) -> None:
    random = Random(data)
    tree = StackTree()
    known: dict[tuple[int, int], int] = {}
    for _ in range(random.randrange(200)):
        start = node = random.randrange(-1, len(tree))
        frames = [random.choice((0, 1, 2, -1, 2**31 - 1)) for _ in range(random.randrange(9))]
        for frame in frames:
            node = known.setdefault((node, frame), len(known))
        assert tree.add(frames, start) == node
    parents, frames, labels = (
        np.array(random.choices(range(-3, 6), k=random.randrange(6)), np.int32) for _ in range(3)
    )
    # Tables that contradict each other are a caller's mistake, but must not reach memory.
    with suppress(IndexError, ValueError):
        tree.graft(parents, frames, labels)


def _any_seeds() -> list[bytes]:
    return [bytes([number]) for number in range(20)]


perf_records_seeds = ring_seeds = walk_seeds = stack_tree_seeds = _any_seeds
