"""What engines write, as a recording reads it: V8's log and jitdump, and the JVM agent's file."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

from fuzz import views
from tests.pipeline import test_v8_replay as v8
from tests.support.replays import replayed
from truestack.arch import X86_64
from truestack.model.code import CodeLoaded
from truestack.model.events import ANONYMOUS_MEMORY, Mapped
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.runtimes.jvm.agent_file import AgentFile

_SEPARATOR = b"<dump>"
_LOG, _DUMP = Path("isolate-0x1-7-v8.log"), Path("jit-7.dump")


def v8_files(data: bytes) -> None:
    log, _, dump = data.partition(_SEPARATOR)
    _LOG.write_bytes(log)
    _DUMP.write_bytes(dump)
    events = [
        Mapped(1, 7, 0x400000, 0x1000, 0, "/gone/node"),
        Mapped(1, 7, v8.RANGE, 1 << 24, 0, ANONYMOUS_MEMORY),
        Mapped(1, 7, 0x20000, 0x1000, 0, str(_DUMP.absolute())),
    ]
    frame, back = v8.interpreted(v8.BYTECODE, 4), v8.TRAMPOLINE + v8.BODY
    taken = [
        *(v8.sample(X86_64, v8.OPTIMIZED + offset, [1]) for offset in (1, v8.BODY, 66)),
        v8.sample(X86_64, v8.STUB, [1], called_from=v8.OPTIMIZED + v8.BODY),
        v8.sample(X86_64, v8.HANDLER, frame, called_from=back),
    ]
    views.use(replayed(events, taken, Path.cwd()), data)


def v8_files_seeds() -> Iterator[bytes]:
    later = (
        f"code-deopt,9,64,{v8.OPTIMIZED:#x},0,34,deopt-eager,</a.js:2:29> inlined at "
        f"</a.js:3:26>,wrong map\ncode-move,{v8.BYTECODE:#x},0x6000\nsfi-move,0xa0,0xc0\n"
    )
    for lines in ("", later):
        v8.profile_of(Path.cwd(), X86_64, [], later=lines)
        yield _LOG.read_bytes() + _SEPARATOR + _DUMP.read_bytes()


def jvm_file(data: bytes) -> None:
    agent = AgentFile(
        SimpleNamespace(arch=X86_64, reports=Reports(SourceTexts()), clock_offset=0), BytesIO(data)
    )
    for loaded in (event for event in agent.read() if isinstance(event, CodeLoaded)):
        for offset in range(min(loaded.size, 16)):
            assert loaded.code.frames(offset)
            loaded.code.step(offset, offset % 2 == 0)
    assert all(method.function for method in agent.interpreted.values())


def jvm_file_seeds() -> list[bytes]:
    code = bytes.fromhex("554889e590905dc3")
    return [
        b"method\ta0\tb0\tLa/B;\tsum\tB.java\t0:7 4:8 \nmethod\ta8\tb8\tLa/C;\tadd\t\t\n"
        + (b"compiled\t9\t1000\t8\ta0\t 2 5:a8:0:a0:4 7:a0:0\n" + code)
        + (b"stub\t9\t2000\t8\tInterpreter\n" + code)
        + (b"stub\t9\t1000\t8\tcall_stub\n" + code)
    ]
