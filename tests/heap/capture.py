"""Captures the images again: `python -m tests.heap.capture NODE...`, with the path of each binary.

An image holds only what the reader touches, so run this when it comes to need other fields.
"""

import ctypes
import json
import os
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tests.heap.image import Image, StackFrame
from tests.heap.replay import Replay
from truestack import arch
from truestack.capture.now.thread_copy import REGISTERS
from truestack.capture.tracer import ptrace
from truestack.formats.elf import ElfFile
from truestack.runtimes.v8.heap.build import Build, V8Binary
from truestack.runtimes.v8.heap.layout import ScriptWord
from truestack.runtimes.v8.heap.script_list import ScriptLists
from truestack.runtimes.v8.processors import CONVENTIONS

_LAUNCHER = """
const major = parseInt(process.versions.node);
globalThis.print = (stack) => fs.writeSync(1, JSON.stringify([major, stack]) + "\\n");
vm.runInThisContext(fs.readFileSync(0, "utf8"), "/app/program.js");
"""
_FLAGS = "--allow-natives-syntax", "--sparkplug", "--maglev", "--no-regexp-tier-up"
_HOST = arch.host()
_SLOTS = -40, -32, -16, -8, CONVENTIONS[_HOST].regexp_argument.offset
_PTRACE_ATTACH = 16


class _Stopped:
    """A child process. It remembers each byte that is `read`."""

    def __init__(self, pid: int) -> None:
        assert ctypes.CDLL(None).ptrace(_PTRACE_ATTACH, pid, None, None) == 0
        os.waitpid(pid, 0)
        values = struct.unpack(f"{len(REGISTERS)}Q", ptrace.registers(pid).as_perf_writes_them())
        self._registers = dict(zip(REGISTERS, values, strict=True))
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        self._mapped = [(*(int(x, 16) for x in row[0].split("-")), len(row) > 5) for row in rows]
        self._touched: list[tuple[int, int]] = []

    def read(self, address: int, size: int) -> bytes | None:
        try:
            data = os.pread(self._memory, size, address)
        except OSError:
            return None
        self._touched.append((address, address + len(data)))
        return data if len(data) == size else None

    def stack(self) -> Iterator[StackFrame]:
        address, frame, is_return = self._registers[_HOST.pc], self._registers[_HOST.fp], False
        while frame:
            is_builtin = any(start <= address < end and named for start, end, named in self._mapped)
            slots = {offset: self._word(frame + offset) for offset in _SLOTS}
            yield StackFrame(address, is_return, is_builtin, slots)
            address, frame, is_return = self._word(frame + 8), self._word(frame), True

    def ranges(self) -> list[tuple[int, int]]:
        whole = _merged([(start, end) for start, end, _ in self._mapped])
        return [(a, b) for a, b in whole if any(a <= start < b for start, _ in self._touched)]

    def pieces(self) -> list[tuple[int, bytes]]:
        return [(a, os.pread(self._memory, b - a, a)) for a, b in _merged(self._touched)]

    def _word(self, address: int) -> int:
        return struct.unpack("<Q", os.pread(self._memory, 8, address))[0]


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _image(build: Build, process: _Stopped, truth: list) -> Image:
    replay, frames = Replay(build.facts, process.read), []
    # The frames further out are Node's, and naming them would copy its scripts.
    for frame in process.stack():
        frames.append(frame)
        if any(each.function.name == "outermost" for each in replay.frames([frame])):
            break
    # So that functions can be found without their closures.
    memory = replay.reader.memory
    for heap in replay.reader.heaps.survey():
        for script in ScriptLists(memory).last(heap, 2):
            memory.array(memory.word(script - 1 + 8 * ScriptWord.FUNCTIONS))
    replay.survey()
    replay.frames(frames)
    truth = truth[: [name for name, _, _ in truth].index("outermost") + 1]
    return Image(build.facts, process.ranges(), process.pieces(), frames, truth)


def capture(node: str) -> None:
    library = Path(node).resolve().parents[1].glob("lib/libnode.so*")
    holder = str(next(library, node))
    build = V8Binary(ElfFile.open(holder), holder).build
    assert isinstance(build, Build), build
    command, pipe = [node, *_FLAGS, "-e", _LAUNCHER], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env={}, cwd="/") as child:
        try:
            child.stdin.write(Path(__file__).with_name("program.js").read_bytes())
            child.stdin.close()
            # A build without Maglev says so first.
            version, truth = json.loads(next(x for x in child.stdout if x.startswith(b"[")))
            time.sleep(0.5)  # for it to get from printing to matching
            name = version if _HOST is arch.X86_64 else f"{version}-{_HOST.name}"
            _image(build, _Stopped(child.pid), truth).save(name)
        finally:
            child.kill()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        capture(path)
