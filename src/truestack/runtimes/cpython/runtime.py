"""Follows a process that runs CPython: its perf map, and the jitdump of any JIT that it has loaded.

CPython can write a jitdump too, which is read if the user asks for it. We ask for the map, because
the dump is buffered: it loses its end to a kill or `os._exit`, and is damaged by a fork.
"""

from functools import cache, lru_cache

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent
from truestack.model.events import Mapped
from truestack.model.frames import Frame, Function, Kind
from truestack.runtimes.cpython import advice, definitions, owners
from truestack.runtimes.cpython.trampolines import Trampoline, known_shapes
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.launch import Launch
from truestack.runtimes.perf_map import PerfMapFollower
from truestack.runtimes.runtime import Runtime, exports
from truestack.runtimes.target import Host, StartedTarget
from truestack.runtimes.wasmtime import Wasmtime

_PREFIX = "py::"
_SWITCH = "PYTHONPERFSUPPORT"
# Tells the preloaded library that the map is for us, so that it belongs in our folder.
_MAP_IS_OURS = "TRUESTACK_PYTHON_MAP"
_MOVED_MAP = ":truestack-perf-map"
_LARGEST_SOURCE = 8 << 20
_LARGEST_TRAMPOLINE = 256

_start_lines = lru_cache(maxsize=512)(definitions.start_lines)


class CPython(Runtime):
    classify = staticmethod(owners.classify)
    review = staticmethod(advice.review)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        # Makes sense of the JIT code that is not Python's.
        self._guest = Runtime(host)
        self._moved_map = PerfMapFollower(host, self.named_code)
        self._map_names_others = False
        self._shapes = known_shapes(host.arch)
        self._definitions = cache(self._read_definitions)

    @staticmethod
    def prepare(launch: Launch) -> None:
        if _SWITCH not in launch.env:
            launch.env[_SWITCH] = launch.env[_MAP_IS_OURS] = "1"
            launch.preload("runtime_preload")

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        is_named_so = owners.INTERPRETER_PATH.search(mapping.original_path) is not None
        return is_named_so or exports(elf, b"Py_BytesMain")

    def hosts(self, other: type[Runtime]) -> bool:
        return other is Wasmtime

    def forked(self, child: Host) -> Runtime:
        runtime = CPython(child)
        runtime._guest = self._guest.forked(child)
        return runtime

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if Wasmtime.recognises(mapping, None):
            self._guest = Wasmtime(self.host)
        elif _MOVED_MAP in mapping.path:
            self._moved_map.marker = mapping
        super().mapped(mapping, is_binary)

    def read(self, final: bool) -> list[CodeEvent]:
        moved = self._moved_map.read(final) if self._moved_map.marker else []
        return moved + self.perf_map.read(final) + self.read_jitdumps(final)

    def finish(self, ran_unknown_code: bool) -> None:
        if ran_unknown_code and not self.jitdumps:
            self.host.builder.warn(self._guest.advice_without_files())
        self.close()

    def close(self) -> None:
        """A process that has lost our preloaded library writes the map for us into /tmp."""
        target = self.host.target
        is_pythons = self.perf_map.found and not (self._map_names_others or self._moved_map.marker)
        if is_pythons and isinstance(target, StartedTarget) and (start := target.started_with()):
            arguments, environment = start
            if _MAP_IS_OURS in environment and not {"perf", "-Xperf"}.intersection(arguments):
                target.remove_perf_map()
        self._moved_map.close()
        super().close()

    def function(self, name: str) -> Frame:
        if not name.startswith(_PREFIX):
            return super().function(name)
        qualified, _, file = name.removeprefix(_PREFIX).partition(":")
        line = self._definitions(file).get(qualified)
        return Frame(Function(qualified, Kind.PYTHON, owners.file_owner(file), file, line))

    def dumped_code(self, dumped: Dumped) -> Code:
        # Wasmtime writes neither. CPython and `emit` do.
        if dumped.unwinding or dumped.positions:
            return super().dumped_code(dumped)
        return self._guest.dumped_code(dumped)

    def named_code(self, start: int, size: int, name: str) -> Code:
        if not name.startswith(_PREFIX) or size > _LARGEST_TRAMPOLINE:
            self._map_names_others = True
            return self._guest.named_code(start, size, name)
        if size not in self._shapes:
            self._shapes[size] = self.host.target.read_memory(start, size) or b""
        return Trampoline(self.host.arch, self._shapes[size], name, self.function)

    def _read_definitions(self, path: str) -> dict[str, int | None]:
        if path.startswith("<") or (file := self.host.target.open(path)) is None:
            return {}
        with file:
            return _start_lines(file.read(_LARGEST_SOURCE).decode("utf-8-sig", "replace"))
