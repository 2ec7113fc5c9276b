# mypy: disable-error-code="no-untyped-call"
"""Builds symbolic's lookup table in a process of its own.

That gives back the hundreds of megabytes which building can take, and contains any crash.
"""

import subprocess
import sys
import tempfile

from truestack.formats.elf import SHT_NOBITS, SHT_NOTE, ElfFile


def build_index(elf: ElfFile) -> bytes:
    """Empty if the DWARF cannot be read."""
    try:
        with tempfile.TemporaryFile() as copy:
            for start, end in _parts_for_dwarf(elf):
                copy.seek(start)
                copy.write(elf.data[start:end])
            copy.truncate(len(elf.data))
            command = [sys.executable, "-P", "-m", __name__]
            # In its own session, a Ctrl-C that is meant for the profiled program passes it by.
            return subprocess.check_output(
                command, stdin=copy, stderr=subprocess.DEVNULL, start_new_session=True
            )
    except (OSError, subprocess.CalledProcessError):
        return b""


def _parts_for_dwarf(elf: ElfFile) -> list[tuple[int, int]]:
    """All but code, data and symbols. Indexing Node's symbols would take longer than its DWARF."""
    left_out = sorted(
        (section.offset, section.offset + section.size)
        for section in elf.sections
        if section.type not in (SHT_NOBITS, SHT_NOTE)
        and (section.address or section.name in (".symtab", ".strtab"))
        and section.offset + section.size <= len(elf.data)
    )
    starts = [0, *(end for _, end in left_out)]
    ends = [*(start for start, _ in left_out), len(elf.data)]
    return list(zip(starts, ends, strict=True))


if __name__ == "__main__":
    from symbolic.debuginfo import Archive

    [binary] = Archive.open("/dev/stdin").iter_objects()
    binary.make_symcache().dump_into(sys.stdout.buffer)
