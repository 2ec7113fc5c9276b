"""What a binary says of the V8 in it. All of this survives `strip`."""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import msgpack

from truestack.arch import AARCH64, BY_ELF_MACHINE, X86_64
from truestack.cache.memo import recall_bytes
from truestack.errors import FormatError
from truestack.formats.elf import SHT_DYNSYM, ElfFile, string_at
from truestack.model.reasons import Reason
from truestack.runtimes.v8.heap import heap_reasons
from truestack.runtimes.v8.heap.layout import LAYOUTS, Layout
from truestack.runtimes.v8.processors import CONVENTIONS
from truestack.symbols.symbol_table import read_symbols

_VERSION = "_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"
_PUBLISHED = re.compile(rb"v8dbg_|_ZN2v88internal7Version6m")
# The first two rows of Bytecodes::kBytecodeSizes start with prefixes and the debugger's breaks.
_BYTECODE_SIZES = re.compile(
    rb"(?s)(\x01\x01\x01\x01\x01\x02\x03\x04\x05\x05\x06.{150,250}?)\x01\x01\x01\x01\x01\x03\x05\x07"
)
_FIRST_BUILTIN = re.compile(rb"DeoptimizationEntry_Eager\0")

# The first version with a known layout that has each of the newer types.
_TYPES_SINCE = {
    "CodeWrapper": (12, 4),
    **dict.fromkeys(("TrustedByteArray", "TrustedFixedArray", "ProtectedFixedArray"), (12, 4)),
    **dict.fromkeys(("SharedFunctionInfoWrapper", "TrustedWeakFixedArray"), (13, 6)),
    **dict.fromkeys(("IrRegExpData", "AtomRegExpData"), (13, 6)),
}


class UnknownBuildError(Exception):
    def __init__(self, why: Reason) -> None:
        super().__init__(why)
        self.why = why


@dataclass(frozen=True)
class Facts:
    """All that is taken from the file, as the cache keeps it."""

    # The `v8dbg_` constants, without that prefix or the suffix for a type; and the version.
    constants: dict[str, int]
    bytecode_sizes: bytes
    # The places in the file's address space that spell the first builtin's name.
    first_builtin_names: list[int]
    machine: int = X86_64.elf_machine
    # glibc's for AArch64 has 48 bytes, and every other 40.
    has_large_mutexes: bool = False


class Build:
    """A V8 whose layout is known. Types are V8's instance types."""

    def __init__(self, facts: Facts) -> None:
        """Raises UnknownBuildError."""
        known = facts.constants
        if not all(name in known for name in (*_VERSION, "TaggedSize")):
            raise UnknownBuildError(heap_reasons.NO_DEBUG_CONSTANTS)
        self.version = known[_VERSION[0]], known[_VERSION[1]]
        self.arch = BY_ELF_MACHINE[facts.machine]
        self.conventions = CONVENTIONS[self.arch]
        if self.version not in LAYOUTS:
            version = ".".join(map(str, self.version))
            raise UnknownBuildError(heap_reasons.UNKNOWN_VERSION(version=version))
        self.facts = facts
        self.layout: Layout = LAYOUTS[self.version]
        try:
            self._take(known)
        except KeyError:
            raise UnknownBuildError(heap_reasons.NO_DEBUG_CONSTANTS) from None
        published = known["TaggedSize"], known.get("class_SharedFunctionInfo__name_or_scope_info")
        agrees = published == (8, self.layout.shared_name)
        if not (agrees and facts.bytecode_sizes and facts.first_builtin_names):
            raise UnknownBuildError(heap_reasons.UNUSUAL_BUILD)

    def _take(self, known: Mapping[str, int]) -> None:
        def types(*names: str) -> frozenset[int]:
            """Without one of them, some table would silently pass for an empty one."""
            had = (name for name in names if self.version >= _TYPES_SINCE.get(name, (0, 0)))
            return frozenset(known[f"type_{name}"] for name in had)

        self.map_type = known["type_Map"]
        self.code_type, self.stream_type = known["type_Code"], known["type_InstructionStream"]
        self.bytecode_type = known["type_BytecodeArray"]
        self.interpreter_data_type = known["type_InterpreterData"]
        self.shared_type, self.scope_type = (
            known["type_SharedFunctionInfo"],
            known["type_ScopeInfo"],
        )
        self.script_type, self.debug_info_type = known["type_Script"], known["type_DebugInfo"]
        self.list_type, self.regexp_type = known["type_WeakArrayList"], known["type_JSRegExp"]
        self.wrapper_types = types("SharedFunctionInfoWrapper")
        self.code_wrapper_types = types("CodeWrapper")
        self.regexp_data_types = types("IrRegExpData", "AtomRegExpData")
        self.byte_array_types = types("ByteArray", "TrustedByteArray")
        self.array_types = types(
            "FixedArray",
            "WeakFixedArray",
            "ProtectedFixedArray",
            "TrustedFixedArray",
            "TrustedWeakFixedArray",
        )
        self.uncompiled_types = frozenset(
            value for name, value in known.items() if name.startswith("type_UncompiledData")
        )
        self.baseline_kind = known["CodeKindBaseline"]
        self.stream_header = known["class_InstructionStream__instruction_start"]
        self.bytecode_header = known["class_BytecodeArray__data"]
        self.function_shared = known["class_JSFunction__shared"]
        self.deopt_literals = known["DeoptimizationDataLiteralArrayIndex"]
        self.deopt_optimization_id = known["DeoptimizationDataOptimizationIdIndex"]
        self.deopt_inlinings = known["DeoptimizationDataInliningPositionsIndex"]
        self.deopt_function = self.deopt_inlinings - 1


class V8Binary:
    """Is examined when a process first needs it."""

    def __init__(self, elf: ElfFile, path: str) -> None:
        self.elf, self.path = elf, path

    @cached_property
    def build(self) -> Build | Reason:
        """Or why its heap cannot be read."""
        if self.elf.machine not in BY_ELF_MACHINE:
            return heap_reasons.OTHER_PROCESSOR
        name = self.elf.identity and f"{self.elf.identity}.v8"
        try:
            saved = recall_bytes(name, lambda: msgpack.encode(_facts(self.elf)))
            return Build(msgpack.decode(saved, type=Facts))
        except UnknownBuildError as error:
            return error.why
        except FormatError:
            return heap_reasons.NO_DEBUG_CONSTANTS


def _facts(elf: ElfFile) -> Facts:
    constants = dict(_constants(elf))
    if not constants:
        return Facts(constants, b"", [], elf.machine)
    sizes = b""
    for address, found in _search(elf, _BYTECODE_SIZES):
        sizes = elf.read(address, 3 * len(found[1]))
        break
    names = [address for address, _ in _search(elf, _FIRST_BUILTIN)]
    is_large = elf.machine == AARCH64.elf_machine and _needs_glibc(elf)
    return Facts(constants, sizes, names, elf.machine, is_large)


def _needs_glibc(elf: ElfFile) -> bool:
    names = elf.section(".dynstr")
    return names is not None and b"libc.so.6\0" in bytes(elf.contents(names))


def _constants(elf: ElfFile) -> Iterator[tuple[str, int]]:
    for section in (each for each in elf.sections if each.type == SHT_DYNSYM):
        rows, names = read_symbols(elf, section)
        starts = [found.start() for found in _PUBLISHED.finditer(names)]
        for row in rows[np.isin(rows["name"], starts) & (rows["section"] != 0)]:
            name = string_at(names, int(row["name"])).removeprefix("v8dbg_")
            # A zero is in no file.
            value = elf.read(int(row["start"]), 4).ljust(4, b"\0")
            plain = name.rpartition("__")[0] or name
            yield plain, struct.unpack("<i", value)[0]


def _search(elf: ElfFile, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    if (constants := elf.section(".rodata")) is not None:
        for found in pattern.finditer(elf.contents(constants)):
            yield constants.address + found.start(), found
