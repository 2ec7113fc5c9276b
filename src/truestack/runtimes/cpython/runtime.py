"""Follows a process that runs CPython: our agent's perf map, and the jitdump of any JIT in it.

CPython's own perf map and jitdump are read too, if the user asks for them.
"""

from functools import cache, lru_cache

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent
from truestack.model.events import Mapped
from truestack.model.frames import UNRESOLVED, Frame, Function, Kind
from truestack.runtimes import unprepared
from truestack.runtimes.cpython import advice, agent_map, definitions, owners
from truestack.runtimes.cpython.agent_map import AgentMap
from truestack.runtimes.cpython.trampolines import Trampoline, known_shapes
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.notices import FILES_ENDED, Notice, Notices
from truestack.runtimes.runtime import Runtime, exports
from truestack.runtimes.target import Host
from truestack.runtimes.wasmtime import Wasmtime

_PREFIX = "py::"
# The trampoline for any function that could not have its own.
_UNNAMED = "py:::"
# Calls go unseen after this. After the others, they show as a gap.
_HOOK_REMOVED = frozenset([Notice.PYTHON_TOO_DEEP])
_NO_NEW_NAMES = FILES_ENDED | {Notice.PYTHON_NO_CODE_MEMORY, Notice.PYTHON_TOO_MANY_FUNCTIONS}
_LARGEST_SOURCE = 8 << 20
_LARGEST_TRAMPOLINE = 256

_start_lines = lru_cache(maxsize=512)(definitions.start_lines)


class CPython(Runtime):
    classify = staticmethod(owners.classify)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        # Makes sense of the JIT code that is not Python's.
        self._guest = Runtime(host)
        self._agent_map: AgentMap | None = None
        self._notices = Notices(host)
        self._has_names = self._map_is_lost = False
        self._shapes = known_shapes(host.arch)
        self._definitions = cache(self._read_definitions)

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        is_named_so = owners.INTERPRETER_PATH.search(mapping.original_path) is not None
        return is_named_so or exports(elf, b"Py_BytesMain")

    def hosts(self, other: type[Runtime]) -> bool:
        return other is Wasmtime

    def forked(self, child: Host) -> Runtime:
        runtime = CPython(child)
        runtime._guest, runtime._has_names = self._guest.forked(child), self._has_names
        runtime._notices.times.update(self._notices.times)
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if self._notices.take(mapping):
            return
        if Wasmtime.recognises(mapping, None):
            self._guest = Wasmtime(self.host)
        elif agent_map.NAME in mapping.path:
            # A new one repeats all that holds of the last, which may be a parent's.
            if self._agent_map is not None:
                self._agent_map.close()
            file = self.host.target.open_mapped(mapping)
            self._agent_map = AgentMap(file, self.named_code) if file else None
            self._map_is_lost = file is None
        super().mapped(mapping, is_binary)

    def read(self, final: bool) -> list[CodeEvent]:
        ours = self._agent_map.read() if self._agent_map else []
        events = ours + self.perf_map.read(final) + self.read_jitdumps(final)
        guest_is_ours = isinstance(self._guest, Wasmtime) and self.jitdumps
        return self._notices.outdate(
            events, _HOOK_REMOVED | FILES_ENDED if guest_is_ours else _HOOK_REMOVED
        )

    def finish(self, ran_unknown_code: bool) -> None:
        builder = self.host.builder
        if self._has_names:
            warn = self._notices.warn_that_names_ended
            warn(_NO_NEW_NAMES, f"Newer functions show as {UNRESOLVED.function.name}.")
            warn(_HOOK_REMOVED, "Later calls are not shown, and their callers are marked unsure.")
        elif not self._map_is_lost:
            nameless = advice.without_names(self.host, self._notices.first())
            builder.review_later(nameless, self.host.target.pid)
        if ran_unknown_code and self._map_is_lost:
            builder.warn(unprepared.side_file_lost(self.host))
        elif ran_unknown_code and not self.jitdumps:
            builder.warn(self._guest.advice_without_files())
        self.close()

    def close(self) -> None:
        if self._agent_map is not None:
            self._agent_map.close()
        super().close()

    def function(self, name: str) -> Frame:
        if not name.startswith(_PREFIX):
            return super().function(name)
        if name == _UNNAMED:
            return UNRESOLVED
        qualified, _, file = name.removeprefix(_PREFIX).partition(":")
        line = self._definitions(file).get(qualified)
        return Frame(Function(qualified, Kind.PYTHON, owners.file_owner(file), file, line))

    def dumped_code(self, dumped: Dumped) -> Code:
        self._has_names |= dumped.load.name.startswith(_PREFIX)
        # Wasmtime writes neither. CPython and `emit` do.
        if dumped.unwinding or dumped.positions:
            return super().dumped_code(dumped)
        return self._guest.dumped_code(dumped)

    def named_code(self, start: int, size: int, name: str) -> Code:
        if not name.startswith(_PREFIX) or size > _LARGEST_TRAMPOLINE:
            return self._guest.named_code(start, size, name)
        self._has_names = True
        if size not in self._shapes:
            self._shapes[size] = self.host.target.read_memory(start, size) or b""
        return Trampoline(self.host.arch, self._shapes[size], name, self.function)

    def _read_definitions(self, path: str) -> dict[str, int | None]:
        if path.startswith("<") or (file := self.host.target.open(path)) is None:
            return {}
        with file:
            return _start_lines(file.read(_LARGEST_SOURCE).decode("utf-8-sig", "replace"))
