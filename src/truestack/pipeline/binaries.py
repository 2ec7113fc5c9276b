"""Opens each binary of a recording once, and only if it is the one that ran."""

import ctypes
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from truestack.arch import Architecture
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile
from truestack.model.code import Code
from truestack.model.events import Mapped
from truestack.pipeline.binary import Binary, MissingBinary
from truestack.runtimes.target import Target

VDSO = "[vdso]"
_NOT_A_FILE = re.compile(r"//anon|\[|/memfd:|/dev/zero|/SYSV|/anon_hugepage|anon_inode:|$")


class Binaries:
    """`build_ids` go by path, for a recording that does not give them with each mapping."""

    def __init__(self, arch: Architecture, build_ids: Mapping[str, bytes]) -> None:
        # Why a binary has no names, by path.
        self.missing: dict[str, str] = {}
        self._arch, self._build_ids = arch, build_ids
        self._opened: dict[tuple[object, ...], Code | None] = {}

    def open(self, target: Target, mapping: Mapped) -> Code | None:
        """None for memory that holds no binary, and so perhaps JIT code."""
        build_id = mapping.build_id or self._build_ids.get(mapping.path)
        key = mapping.path, build_id, mapping.inode
        if key not in self._opened or (
            isinstance(self._opened[key], MissingBinary) and target.live
        ):
            self._opened[key] = self._open(target, mapping, build_id)
        return self._opened[key]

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
            return None if target.live else self._miss(path, "not a 64-bit ELF file")
        if elf is None:
            return None if holds_no_file else self._miss(path, "not found")
        if elf.machine != self._arch.elf_machine:
            return self._miss(path, "built for another processor")
        # perf pads a build id to 20 bytes.
        if build_id and build_id.rstrip(b"\0") != (elf.build_id or b"")[:20].rstrip(b"\0"):
            return self._miss(path, "another build")
        if path == VDSO and not (build_id or target.live):
            return self._miss(path, "not recorded")
        self.missing.pop(path, None)
        return Binary(self._arch, elf, path, target.root)

    def _miss(self, path: str, why: str) -> Code:
        self.missing[path] = why
        return MissingBinary(self._arch, path)


def _read(target: Target, mapping: Mapped, build_id: bytes | None) -> ElfFile | None:
    if (file := target.open_mapped(mapping._replace(build_id=build_id))) is None:
        return None
    with file, suppress(OSError):
        return ElfFile.from_descriptor(file.fileno())
    return None


def own_vdso() -> ElfFile | None:
    """The kernel gives every 64-bit process the same one."""
    maps = Path("/proc/self/maps").read_bytes()
    if found := re.search(rb"^(\w+)-(\w+) .*\[vdso\]$", maps, re.MULTILINE):
        start, end = int(found[1], 16), int(found[2], 16)
        return ElfFile(ctypes.string_at(start, end - start))
    return None
