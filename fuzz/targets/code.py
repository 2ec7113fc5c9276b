"""What a JIT writes: jitdumps, their side files, and machine code."""

from collections.abc import Iterator
from pathlib import Path

from fuzz import views
from tests.support import dumps
from tests.support.replays import Taken, replayed
from truestack.arch import AARCH64, X86_64
from truestack.formats.perf_map import PerfMapReader
from truestack.model.events import ANONYMOUS_MEMORY, Mapped
from truestack.runtimes.v8.builtin_frames import BuiltinFrames
from truestack.tools.check import render
from truestack.tools.check.run import check as check_dump
from truestack.tools.dump_file import DumpFile
from truestack.tools.listing import listing
from truestack.unwind.frame_flow import FlowRules

_FIRST, _SECOND, _SP = 0x10000, 0x11000, 0x7F00_0000
_AARCH64_CODE = bytes.fromhex("fd7bbfa9 fd030091 400000b4 00003fd6 bf030091 fd7bc1a8 c0035fd6")
_AARCH64_CFI = bytes.fromhex("41 0e10 9d02 9e01 45 0e00 dd de")
_POSITIONS = b"""\
{"format": "truestack-positions", "version": 1}
{"type": "script", "id": 0, "name": "a.x", "text": "twice(x) = x + x\\nrun(x) = twice(x)\\n"}
{"type": "function", "id": 0, "name": "run", "script": 0, "line": 2, "column": 1}
{"type": "function", "id": 1, "name": "twice", "script": 0, "line": 1, "kind": "python"}
{"type": "code", "index": 1, "function": 0, "tier": "hot", \
"positions": [[0, 2, 10, -1], [5, 1, 12, 0]], "inlinings": [[1, 2, 10, -1]]}
{"type": "deopt", "time": 5000, "index": 1, "function": 0, "tier": "hot", "kind": "eager", \
"reason": "overflow", "stack": [[1, 1, 12], [0, 2, 10]]}
{"type": "warning", "text": "told"}
{"type": "free", "time": 9000000, "index": 1, "address": 65536, "size": 7}
"""


def _profile_with(files: dict[str, bytes], data: bytes) -> None:
    """Replays samples in the two functions that the seeds describe."""
    for name, content in files.items():
        Path(name).write_bytes(content)
    events = [Mapped(0, dumps.PID, _FIRST, 0x4000, 0, ANONYMOUS_MEMORY)]
    if "jit-7.dump" in files:
        events.append(Mapped(0, dumps.PID, 0x20000, 0x1000, 0, str(Path("jit-7.dump").absolute())))
    stack = [_SECOND + 15, _SP + 32, _FIRST + 15, _SECOND + 15] * 4
    taken = [
        Taken(2000 * offset, {"rip": _FIRST + offset, "rsp": _SP, "rbp": _SP + 8}, stack)
        for offset in (1, 5, 10, 20)
    ]
    views.use(replayed(events, taken, Path.cwd()), data)


def jitdump(data: bytes) -> None:
    _profile_with({"jit-7.dump": data}, data)


def jitdump_seeds() -> Iterator[bytes]:
    whole = dumps.header() + dumps.lines(_FIRST, [(0, 1), (5, 2)])
    whole += dumps.function("first", _FIRST, 1)
    whole += dumps.function("second", _SECOND, 2, dumps.body(calls=-0x1000))
    yield whole
    yield whole + dumps.move(_SECOND, _SECOND + 64, 21, 2) + dumps.record(9, b"") + whole[-90:]
    yield dumps.header() + dumps.load("JS:*f /a.js:1:2", _FIRST, dumps.body().code, 1)
    tables = dumps.tables(len(_AARCH64_CODE), _AARCH64_CFI, cie=dumps.AARCH64_CIE)
    function = dumps.unwinding(*tables) + dumps.load("first", _FIRST, _AARCH64_CODE, 1)
    yield dumps.header(machine=AARCH64.elf_machine) + function + dumps.record(3, b"")


def check(data: bytes) -> None:
    Path("jit-7.dump").write_bytes(data)
    dump = DumpFile(Path("jit-7.dump"))
    result = check_dump(dump)
    render.as_json(result)
    "\n".join([*render.as_text(result), *listing(dump, name_part=None, with_code=True)]).encode()


check_seeds = jitdump_seeds


def positions(data: bytes) -> None:
    _profile_with({"jit-7.dump": next(jitdump_seeds()), "jit-7.positions": data}, data)


def positions_seeds() -> list[bytes]:
    return [_POSITIONS]


def perf_map(data: bytes) -> None:
    whole, pieces = PerfMapReader(), PerfMapReader()
    middle = len(data) // 2
    in_pieces = [*pieces.feed(data[:middle]), *pieces.feed(data[middle:]), *pieces.finish()]
    assert in_pieces == [*whole.feed(data), *whole.finish()]
    _profile_with({"perf-7.map": data}, data)


def perf_map_seeds() -> list[bytes]:
    return [b"10000 20 JS:*f /a.js:1:2\n0x11000 0x20 py::g:/b.py\r\n10008 4 stub"]


def frame_flow(data: bytes) -> None:
    if not data:
        return
    arch, code = (X86_64, AARCH64)[data[0] & 1], data[1:]
    rules = FlowRules(arch, code, keeps_frame_pointer=bool(data[0] & 2))
    starts = [start for start, _ in rules.table()]
    assert starts == sorted(set(starts))
    builtin = BuiltinFrames(arch, "InterpreterEnterAt" if data[0] & 4 else "Stub", code)
    for offset in range(0, len(code), len(code) // 8 + 1):
        rules.state_at(offset)
        builtin.step(offset, bool(data[0] & 8))


def frame_flow_seeds() -> Iterator[bytes]:
    framed = bytes.fromhex("55 4889e5 50 4883e4f0 7402 ffe0 e800000000 488be5 5d 415a 4152 c20800")
    for choices in range(0, 16, 2):
        yield bytes([choices]) + (framed if choices & 2 else dumps.body(calls=0).code)
        yield bytes([choices + 1]) + _AARCH64_CODE
    # A jump table's cases; arguments that a callee pops; sp moved by a variable; rarer moves.
    for code in (
        "53 ffe0 31c0 5b c3 cc e800000000 5b c3",
        "50 50 e800000000 4883c408 c3",
        "55 4889e5 ffe0 e800000000 c9 c3 90 e800000000 5d c3",
        "58 488d24cc 4829cc 50 53 5b ffe2",
        "9c 9d 48890424 488b0424 4891 488d6c2408 488904cc c8100000 c9 0f0b",
    ):
        yield b"\0" + bytes.fromhex(code)
    yield b"\1" + bytes.fromhex("ff4300d1 fe0700f9 00001fd6 fe0740f9 ff430091 c0035fd6")
