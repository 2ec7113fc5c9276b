"""Follows a process that runs CPython: our agent's perf map, and its names in the shared files."""

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent
from truestack.model.events import Mapped
from truestack.model.frames import UNRESOLVED, Frame
from truestack.runtimes import unprepared
from truestack.runtimes.cpython import agent_map, cpython_reasons, nameless, owners
from truestack.runtimes.cpython.agent_map import AgentMap
from truestack.runtimes.cpython.functions import Functions
from truestack.runtimes.cpython.trampolines import DumpedTrampoline, Trampoline, known_shapes
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.notices import FILES_ENDED, Notice, Notices
from truestack.runtimes.runtime import Coverage, Runtime, RuntimeBinary, RuntimeSupport, exports
from truestack.runtimes.target import Host

_PREFIX = "py::"
# The trampoline for any function that could not have its own.
_UNNAMED = "py:::"
# Calls go unseen after this. After the others, they show as a gap.
_HOOK_REMOVED = frozenset([Notice.PYTHON_TOO_DEEP])
_NO_NEW_NAMES = FILES_ENDED | {Notice.PYTHON_NO_CODE_MEMORY, Notice.PYTHON_TOO_MANY_FUNCTIONS}
_LARGEST_TRAMPOLINE = 256


class CPython(Runtime):
    name = "cpython"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._agent_map: AgentMap | None = None
        self._notices = Notices(host)
        self._has_names = self._map_is_lost = False
        self._shapes = known_shapes(host.arch)
        self._functions = Functions(host.target)

    def forked(self, child: Host) -> Runtime:
        runtime = CPython(child)
        runtime._has_names = self._has_names
        runtime._notices.times.update(self._notices.times)
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        if not self._notices.take(mapping) and agent_map.NAME in mapping.path:
            # A new one repeats all that holds of the last, which may be a parent's.
            self.close()
            file = self.host.target.open_mapped(mapping)
            is_disposable = self.host.target.is_disposable(mapping.path)
            self._agent_map = AgentMap(file, self._trampoline, is_disposable) if file else None
            self._map_is_lost = file is None
        return False

    def read(self, final: bool) -> list[CodeEvent]:
        events = self._agent_map.read() if self._agent_map else []
        return self._notices.outdate(events, _HOOK_REMOVED)

    def report(self, coverage: Coverage) -> None:
        if self._has_names:
            endings = (
                self._notices.names_ended(_NO_NEW_NAMES, cpython_reasons.NO_NEW_NAMES),
                self._notices.names_ended(_HOOK_REMOVED, cpython_reasons.CALLS_UNSEEN),
            )
            review = nameless.NamedByStubs(tuple(filter(None, endings)), self.host.target.live)
            self.host.reports.review_later(review)
        elif not self._map_is_lost:
            self.host.reports.review_later(nameless.without_names(self.host, self._notices.first()))

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        if self._map_is_lost:
            self.host.reports.warn(unprepared.side_file_lost(self.host))
        return self._map_is_lost

    def close(self) -> None:
        if self._agent_map is not None:
            self._agent_map.close()

    def function(self, name: str) -> Frame:
        if not name.startswith(_PREFIX):
            return super().function(name)
        if name == _UNNAMED:
            return UNRESOLVED
        qualified, _, file = name.removeprefix(_PREFIX).partition(":")
        return self._functions.named(qualified, file)

    def dumped_code(self, dumped: Dumped) -> Code | None:
        if not dumped.load.name.startswith(_PREFIX):
            return None
        self._has_names = True
        return DumpedTrampoline(self.host, dumped, self.function, self.keeps_frame_pointers)

    def named_code(self, start: int, size: int, name: str) -> Code | None:
        is_ours = name.startswith(_PREFIX) and size <= _LARGEST_TRAMPOLINE
        return self._trampoline(start, size, name) if is_ours else None

    def _trampoline(self, start: int, size: int, name: str) -> Code:
        self._has_names = True
        if size not in self._shapes:
            self._shapes[size] = (
                self.host.target.read_memory(start, min(size, _LARGEST_TRAMPOLINE)) or b""
            )
        return Trampoline(self.host.arch, self._shapes[size], name, self.function)


def _inspect(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
    is_named_so = owners.INTERPRETER_PATH.search(mapping.original_path) is not None
    return RuntimeBinary(CPython) if is_named_so or exports(elf, b"Py_BytesMain") else None


SUPPORT = RuntimeSupport(owners.classify, _inspect)
