"""Finds the interpreter of a process: in its executable, or in a library with Python's name."""

import os
import re
import stat
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from truestack.capture import procfs
from truestack.capture.cpython import layouts
from truestack.capture.cpython.frames import FrameReader, Interpreter
from truestack.capture.cpython.layouts import Layout
from truestack.capture.procfs import Region
from truestack.errors import FormatError
from truestack.formats.elf import SHT_DYNSYM, SHT_SYMTAB, ElfFile

_LIBRARY = re.compile(r"/lib[^/]*python[^/]*\.so[^/]*$")
_SYMBOL = struct.Struct("<I2xHQ8x")
# PY_VERSION, for a binary without any symbols.
_VERSION_TEXT = re.compile(rb"\x003\.(1[12])\.\d\d?\+?(?=\0)")
_FINAL = 0xF0
_MOST_REMEMBERED = 1024

# Gives the frames of a thread that stands still, from its id and its sp.
Describe = Callable[[int, int], bytes]


class Found(NamedTuple):
    layout: Layout
    # To _PyRuntime, from where the file would start if it were mapped like its code.
    distance: int


_by_file: dict[tuple[int, int, int], Found | None] = {}


def describer(pid: int | None) -> Describe:
    if pid is None or (interpreter := interpreter_of(pid)) is None:
        return lambda tid, sp: b""
    return partial(FrameReader().read, interpreter, pid)


def interpreter_of(pid: int) -> Interpreter | None:
    task = procfs.live_thread(pid) or pid
    return interpreter_among(task, procfs.regions(task))


def interpreter_among(task: int, regions: Iterable[Region]) -> Interpreter | None:
    """`task` is any thread of the process."""
    exe = f"/proc/{task}/exe"
    for region in regions:
        places = [exe] if region.inode else []
        if _LIBRARY.search(region.path):
            whole = f"{region.start:x}-{region.start + region.size:x}"
            places += [f"/proc/{task}/root{region.path}", f"/proc/{task}/map_files/{whole}"]
        if found := _in_first_of(places, region.inode):
            runtime = region.start - region.file_offset + found.distance
            is_nested = len(procfs.status(task, "NSpid").get("NSpid", "").split()) > 1
            interpreter = Interpreter(found.layout, runtime, is_nested)
            return interpreter if interpreter.tie(task, region.start + region.size // 2) else None
    return None


def _in_first_of(paths: list[str], inode: int) -> Found | None:
    for path in paths:
        with suppress(OSError, FormatError):
            status = os.stat(path)
            if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
                continue
            if (key := (status.st_dev, inode, status.st_mtime_ns)) not in _by_file:
                if len(_by_file) == _MOST_REMEMBERED:
                    _by_file.clear()
                _by_file[key] = in_file(ElfFile.open(path))
            return _by_file[key]
    return None


def in_file(elf: ElfFile) -> Found | None:
    # The section outlasts stripping, also in a static executable.
    section = elf.section(".PyRuntime")
    runtime = section.address if section else _address(elf, b"_PyRuntime", SHT_DYNSYM)
    code = next((segment for segment in elf.loads if segment.executable), None)
    if runtime is None or code is None:
        return None
    head = elf.read(runtime, layouts.DEBUG_OFFSETS_BYTES)
    if head.startswith(layouts.COOKIE):
        layout = layouts.of_debug_offsets(head)
    else:
        layout = layouts.of_version(_version(elf))
    return layout and Found(layout, runtime - code.address + code.offset)


def _version(elf: ElfFile) -> int:
    for table in (SHT_DYNSYM, SHT_SYMTAB):
        if address := _address(elf, b"Py_Version", table):
            return int.from_bytes(elf.read(address, 4), "little")
        if _address(elf, b"_PyRuntime", table):  # from before 3.11
            return 0
    versions = set(_VERSION_TEXT.findall(elf.section_data(".rodata") or b""))
    return 3 << 24 | int(versions.pop()) << 16 | _FINAL if len(versions) == 1 else 0


def _address(elf: ElfFile, name: bytes, kind: int) -> int | None:
    """Of a symbol that this file defines."""
    table = next((each for each in elf.sections if each.type == kind), None)
    if table is None or table.link >= len(elf.sections) or table.size % _SYMBOL.size:
        return None
    names = elf.contents(elf.sections[table.link])
    places = {found.start() for found in re.finditer(re.escape(name) + b"\0", names)}
    symbols = _SYMBOL.iter_unpack(elf.contents(table)) if places else ()
    return next((value for at, section, value in symbols if section and at in places), None)
