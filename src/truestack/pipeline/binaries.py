"""Opens each binary of a recording once, and only if it is the one that ran."""

import ctypes
import re
from collections.abc import Container, Mapping, Set
from contextlib import suppress
from pathlib import Path

from truestack.arch import Architecture
from truestack.cache import memo
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile
from truestack.model.code import Code
from truestack.model.events import Mapped
from truestack.model.reasons import Reason
from truestack.pipeline import pipeline_reasons
from truestack.pipeline.binary import Binary, MissingBinary
from truestack.runtimes.target import Target

VDSO = "[vdso]"
_MOST_LISTED = 3
_NOT_A_FILE = re.compile(r"//anon|\[|/memfd:|/dev/zero|/SYSV|/anon_hugepage|anon_inode:|$")


class Binaries:
    """`build_ids` go by path, for a recording that does not give them with each mapping."""

    def __init__(self, arch: Architecture, build_ids: Mapping[str, bytes]) -> None:
        # Why a binary has no names, by path.
        self._missing: dict[str, str] = {}
        self._arch, self._build_ids = arch, build_ids
        self._opened: dict[tuple[object, ...], Code | None] = {}
        self._opened_in_window: set[tuple[object, ...]] = set()

    def open(self, target: Target, mapping: Mapped) -> Code | None:
        """None for memory that holds no binary, and so perhaps JIT code."""
        build_id = mapping.build_id or self._build_ids.get(mapping.path)
        key = mapping.path, build_id, mapping.inode
        self._opened_in_window.add(key)
        if key not in self._opened or (
            isinstance(self._opened[key], MissingBinary) and target.live
        ):
            self._opened[key] = self._open(target, mapping, build_id)
        return self._opened[key]

    def why_missing(self, sampled: Container[str | None]) -> Reason | None:
        """The warning for those of these paths that could not be opened."""
        missing = [(path, why) for path, why in self._missing.items() if path in sampled]
        listed, more = tuple(missing[:_MOST_LISTED]), len(missing[_MOST_LISTED:])
        return pipeline_reasons.binaries_missing(listed=listed, more=more) if missing else None

    def end_window(self, in_use: Set[Code], most_locations: int) -> None:
        """Lets go of those that no process maps, or has mapped since the last call.

        `most_locations` is what a process may carry over, of which a binary may have half.
        """
        opened, recent = self._opened, self._opened_in_window
        self._opened = {k: code for k, code in opened.items() if k in recent or code in in_use}
        self._opened_in_window = set()
        paths = {code.path for code in self._opened.values() if isinstance(code, MissingBinary)}
        self._missing = {path: why for path, why in self._missing.items() if path in paths}
        binaries = {key: code for key, code in opened.items() if isinstance(code, Binary)}
        for key, binary in binaries.items():
            if key not in self._opened:
                binary.locations.clear()
            elif len(binary.locations) > most_locations // 2:
                binary.forget()
        if binaries.keys() - self._opened.keys():
            memo.save_all()

    def release_pages(self) -> None:
        for code in self._opened.values():
            if isinstance(code, Binary):
                code.release_pages()

    def _open(self, target: Target, mapping: Mapped, build_id: bytes | None) -> Code | None:
        path = mapping.original_path
        holds_no_file = path != VDSO and _NOT_A_FILE.match(path)
        if holds_no_file and not path.startswith("/memfd:"):
            return None
        try:
            elf = own_vdso() if path == VDSO else _read(target, mapping, build_id)
        except FormatError:
            return None if target.live else self._miss(path, pipeline_reasons.NOT_ELF)
        if elf is None and _is_32_bit(target, path):
            return self._miss(path, pipeline_reasons.NOT_ELF)
        if elf is None:
            return None if holds_no_file else self._miss(path, pipeline_reasons.NOT_FOUND)
        if elf.machine != self._arch.elf_machine:
            return self._miss(path, pipeline_reasons.OTHER_PROCESSOR)
        # perf pads a build id to 20 bytes.
        if build_id and build_id.rstrip(b"\0") != (elf.build_id or b"")[:20].rstrip(b"\0"):
            return self._miss(path, pipeline_reasons.OTHER_BUILD)
        if path == VDSO and not (build_id or target.live):
            return self._miss(path, pipeline_reasons.NOT_RECORDED)
        self._missing.pop(path, None)
        return Binary(self._arch, elf, path, target.root)

    def _miss(self, path: str, why: str) -> Code:
        self._missing[path] = why
        return MissingBinary(self._arch, path)


def _read(target: Target, mapping: Mapped, build_id: bytes | None) -> ElfFile | None:
    if (file := target.open_mapped(mapping._replace(build_id=build_id))) is None:
        return None
    with file, suppress(OSError):
        return ElfFile.from_descriptor(file.fileno())
    return None


def _is_32_bit(target: Target, path: str) -> bool:
    if (file := target.open(path)) is None:
        return False
    with file:
        return file.read(5) == b"\x7fELF\x01"


def own_vdso() -> ElfFile | None:
    """The kernel gives every 64-bit process the same one."""
    maps = Path("/proc/self/maps").read_bytes()
    if found := re.search(rb"^(\w+)-(\w+) .*\[vdso\]$", maps, re.MULTILINE):
        start, end = int(found[1], 16), int(found[2], 16)
        return ElfFile(ctypes.string_at(start, end - start))
    return None
