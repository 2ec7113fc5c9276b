"""Follows the file that agents/native/jvm_agent.c writes."""

from time import monotonic_ns
from typing import BinaryIO

from truestack.model.code import Code, CodeEvent, CodeLoaded, CodeOutdated
from truestack.runtimes.holes import Reclaimer
from truestack.runtimes.jvm import jvm_reasons
from truestack.runtimes.jvm.code_kinds import INTERPRETER_STUB, Compiled, Interpreter, Method, Stub
from truestack.runtimes.target import Host, new_chunks
from truestack.unwind.code_map import LARGEST_CODE, CodeMap

NAME = ":truestack-jvm-code"

# The JVM runs new code at once, and tells the agent from another thread. Samples wait for that.
_WAIT_NS = 300_000_000
# Where the code has replaced other code, it is taken to have come this long before the news.
_USUAL_DELAY_NS = 20_000_000


class AgentFile:
    def __init__(self, host: Host, file: BinaryIO, is_disposable: bool = False) -> None:
        self.known_until = 0
        # By the address that an interpreter's frame holds.
        self.interpreted: dict[int, Method] = {}
        self._host, self._file = host, file
        self._methods: dict[int, Method] = {}
        self._reclaimer = Reclaimer(file, is_disposable)
        self._placed = CodeMap()
        self._pending = b""
        self._last_time = 0

    def read(self) -> list[CodeEvent]:
        self.known_until = monotonic_ns() - _WAIT_NS
        events: list[CodeEvent] = []
        try:
            for chunk in () if self._file.closed else new_chunks(self._file):
                self._feed(self._pending + chunk, events)
                self._reclaimer.free_before(self._file.tell())
        except ValueError:
            self._host.reports.warn(jvm_reasons.FILE_DAMAGED)
            events.append(CodeOutdated(self._last_time, jvm_reasons.AFTER_DAMAGE))
            self.close()
        return events

    def close(self) -> None:
        self._file.close()

    def _feed(self, data: bytes, events: list[CodeEvent]) -> None:
        at = 0
        while after := data.find(b"\n", at) + 1:
            kind, first, second, rest = data[at : after - 1].split(b"\t", 3)
            if kind == b"method":
                self._methods[int(first, 16)] = self.interpreted[int(second, 16)] = Method(rest)
            else:
                size_field, rest = rest.split(b"\t", 1)
                size = int(size_field, 16)
                if size < 0:
                    raise ValueError(size)
                if after + size > len(data):
                    break
                if 0 < size <= LARGEST_CODE:
                    code = self._code(kind, rest, data[after : after + size])
                    events.append(self._loaded(int(first, 16), int(second, 16), size, code))
                after += size
            at = after
        self._pending = data[at:]

    def _code(self, kind: bytes, fields: bytes, instructions: bytes) -> Code:
        arch = self._host.arch
        if kind == b"compiled":
            method, scopes = fields.split(b"\t")
            return Compiled(arch, self._methods, int(method, 16), scopes, instructions)
        name = fields.decode(errors="replace")
        return Interpreter(arch) if name == INTERPRETER_STUB else Stub(arch, name, instructions)

    def _loaded(self, time: int, start: int, size: int, code: Code) -> CodeLoaded:
        replaces = any(self._placed.load(start, size, None))
        self._last_time = time + self._host.clock_offset
        since = self._last_time - _USUAL_DELAY_NS if replaces else 0
        return CodeLoaded(since, start, size, code, announced_late=True)
