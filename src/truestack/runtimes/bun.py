"""Bun, whose JavaScriptCore keeps frame pointers, and dumps code without files or lines."""

import re
from collections.abc import Sequence
from functools import partial

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent, CodeLoaded, Step
from truestack.model.events import Mapped
from truestack.model.frames import (
    ANONYMOUS,
    UNRESOLVED,
    Frame,
    Function,
    Kind,
    Owner,
    as_machinery,
)
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import SwitchedGuest
from truestack.runtimes.runtime import Coverage, RuntimeBinary, RuntimeSupport, exports
from truestack.runtimes.target import Host
from truestack.unwind import steps

_PATH = re.compile(r"/bun(?:\.exe|-profile)?$")
# The version of its exports, which also shows a program from `bun build --compile`.
_SYMBOL_VERSION = b"BUN_1.2"
# Source/JavaScriptCore/assembler/LinkBuffer.cpp. A function's name ends in a hash of its source.
_NAME = re.compile(
    r"(?:JSC-)?(?:(?P<tier>Baseline|DFG|FTL): (?P<function>.*)#(?P<hash>[^#]*)|(?P<sort>\w+): .*)",
    re.DOTALL,
)
# The interpreter has no symbol, and its frames would pass for those of Bun's C++. But on x86-64 its
# handlers lie in a row, and each fetches the next opcode by `movzx eax, byte [r13 + r8]`.
_DISPATCH = re.compile(re.escape(bytes.fromhex("430fb6440500")))
_FEWEST_HANDLERS, _LARGEST_HANDLER = 256, 4096


class _Interpreter(Code):
    is_permanent = True

    def __init__(self, host: Host) -> None:
        self._arch = host.arch

    def frames(self, offset: int) -> Sequence[Frame]:
        return [UNRESOLVED._replace(unsure=guest_reasons.BUN_INTERPRETED)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_frame_pointer(self._arch, promised=True)


class Bun(SwitchedGuest):
    name = "bun"
    why_nameless = guest_reasons.BUN_NAMELESS
    own_names = _NAME
    keeps_frame_pointers = True
    # A thread of its own writes the dump, without a buffer.
    longest_dump_lag_ns = 10**9

    def __init__(self, host: Host, path: str, interpreter: Sequence[range]) -> None:
        """`interpreter` has offsets in the file at `path`."""
        super().__init__(host)
        self._path, self._interpreter = path, interpreter
        self._news: list[CodeEvent] = []

    def forked(self, child: Host) -> "Bun":
        return Bun(child, self._path, self._interpreter)

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        for part in self._interpreter if mapping.path == self._path else ():
            if 0 <= (offset := part.start - mapping.file_offset) <= mapping.size - len(part):
                place = mapping.start + offset, len(part)
                self._news.append(CodeLoaded(mapping.time + 1, *place, _Interpreter(self.host)))
        return super().mapped(mapping, is_binary)

    def read(self, final: bool) -> list[CodeEvent]:
        news, self._news = self._news, []
        return news + super().read(final)

    def frame(self, found: re.Match[str]) -> Frame:
        if found["sort"] == "YarrJIT":
            return Frame(Function("(regular expression)", Kind.REGEXP, Owner.RUNTIME))
        if found["sort"]:
            is_wasm = found["sort"] in ("WasmBBQ", "WasmOMG")
            machinery = Function(found[0], Kind.BUILTIN, Owner.RUNTIME, internal=True)
            return Frame(Function(found[0], Kind.WASM, Owner.OWN) if is_wasm else machinery)
        name, tier = found["function"] or f"{ANONYMOUS} #{found['hash']}", found["tier"].lower()
        doubt = None if self._interpreter else guest_reasons.BUN_MAY_HIDE_INTERPRETED
        if tier != "baseline":
            doubt = guest_reasons.BUN_MAY_HIDE_INLINED
        return Frame(Function(name, Kind.JS, Owner.OWN), tier=tier, unsure=doubt)

    def report(self, coverage: Coverage) -> None:
        super().report(coverage)
        self.host.reports.note(guest_reasons.BUN_LIMITS)


def _find_interpreter(elf: ElfFile) -> list[range]:
    runs: list[list[int]] = []
    for load in (each for each in elf.loads if each.executable):
        for found in _DISPATCH.finditer(elf.data, load.offset, load.offset + load.file_size):
            if not runs or found.start() - runs[-1][-1] > _LARGEST_HANDLER:
                runs.append([])
            runs[-1].append(found.start())
    return [range(run[0], run[-1]) for run in runs if len(run) >= _FEWEST_HANDLERS]


def classify(frame: Frame) -> Frame | None:
    is_buns = _PATH.search(frame.function.module or "")
    return as_machinery(frame, Owner.RUNTIME) if is_buns else None


def _inspect(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
    if not (_PATH.search(mapping.original_path) or exports(elf, _SYMBOL_VERSION)):
        return None
    interpreter = _find_interpreter(elf) if elf else []
    return RuntimeBinary(partial(Bun, path=mapping.path, interpreter=interpreter), is_guest=True)


SUPPORT = RuntimeSupport(classify, _inspect)
