"""Finds the debug information that was split off a binary, in the places where gdb looks."""

import lzma
import os
import zlib
from collections.abc import Iterator

from truestack.errors import FormatError
from truestack.formats.elf import ElfFile

_DEBUG_FOLDER = "/usr/lib/debug"
_MAX_MINI_DEBUG_BYTES = 256 << 20


def find_debug_file(elf: ElfFile, path: str, root: str) -> ElfFile | None:
    """Looks under the target's root, then under ours. A file for another build is never taken."""
    link, checksum = _debug_link(elf)
    for candidate in _candidates(elf.build_id, link, path):
        for prefix in dict.fromkeys((root.rstrip("/"), "")):
            try:
                found = ElfFile.open(prefix + candidate)
            except (OSError, FormatError):
                continue
            if elf.build_id and found.build_id:
                matches = elf.build_id == found.build_id
            else:
                matches = zlib.crc32(found.data) == checksum
            if matches and (found.section(".symtab") or dwarf_size(found)):
                return found
    return None


def dwarf_size(elf: ElfFile) -> int:
    section = elf.section(".debug_info") or elf.section(".zdebug_info")
    return section.size if section else 0


def mini_debug_info(elf: ElfFile) -> ElfFile | None:
    """The xz-compressed symbols of local functions that Fedora and Android leave in a binary."""
    try:
        if packed := elf.section_data(".gnu_debugdata"):
            return ElfFile(lzma.LZMADecompressor().decompress(packed, _MAX_MINI_DEBUG_BYTES))
    except (FormatError, lzma.LZMAError):
        pass
    return None


def _debug_link(elf: ElfFile) -> tuple[str, int | None]:
    try:
        data = bytes(elf.section_data(".gnu_debuglink") or b"")
    except FormatError:
        data = b""
    checksum = int.from_bytes(data[-4:], "little") if data else None
    return os.fsdecode(data.partition(b"\0")[0]), checksum


def _candidates(build_id: bytes | None, link: str, path: str) -> Iterator[str]:
    if build_id:
        digits = build_id.hex()
        yield f"{_DEBUG_FOLDER}/.build-id/{digits[:2]}/{digits[2:]}.debug"
        yield os.path.expanduser(f"~/.cache/debuginfod_client/{digits}/debuginfo")
    if link:
        folder = os.path.dirname(os.path.abspath(path))
        # Packages still file their debug data under /lib where that is now a link to /usr/lib.
        for mirrored in (folder, folder.removeprefix("/usr")):
            yield f"{_DEBUG_FOLDER}{mirrored}/{link}"
        yield f"{folder}/.debug/{link}"
        yield f"{folder}/{link}"
