import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("elf") / "program"
    command = [machine.program("gcc"), "-g", "-no-pie", "-Wl,--build-id", "-xc", "-", "-o", path]
    subprocess.run(command, input=b"int big[999]; int main() { return big[0]; }", check=True)
    return path


def test_headers_equal_readelfs(program):
    listing = subprocess.check_output([machine.program("readelf"), "-WhSn", program], text=True)
    elf = ElfFile.open(program)
    rows = re.findall(r"\] (\.\S+) +\w+ +(\w{16}) (\w+) (\w+)", listing)
    expected = [(name, *(int(each, 16) for each in numbers)) for name, *numbers in rows]
    assert [(s.name, s.address, s.offset, s.size) for s in elf.sections[1:]] == expected
    assert f"Build ID: {elf.build_id.hex()}\n" in listing
    assert re.search(rf"Entry point address: +{elf.entry:#x}\n", listing)
    assert elf.section(".bss") is None
    text = elf.section(".text")
    assert elf.address_of(text.offset) == text.address
    assert elf.read(text.address, text.size) == bytes(elf.section_data(".text"))
    assert elf.eh_frame_hdr.address == elf.section(".eh_frame_hdr").address


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(program, tmp_path, method):
    packed = tmp_path / "packed"
    command = [machine.program("objcopy"), f"--compress-debug-sections={method}", program, packed]
    if subprocess.run(command, check=False).returncode:
        pytest.skip(f"objcopy lacks {method}")
    plain, compressed = ElfFile.open(program), ElfFile.open(packed)
    names = [section.name for section in plain.sections if section.name.startswith(".debug")]
    unpacked = [compressed.section_data(name) for name in names]
    assert any(isinstance(data, bytes) for data in unpacked)
    assert unpacked == [plain.section_data(name) for name in names]


def test_segments_suffice_without_section_headers(program):
    whole, cut = ElfFile.open(program), ElfFile(program.read_bytes()[:-100])
    assert cut.sections == []
    assert (cut.build_id, cut.eh_frame_hdr) == (whole.build_id, whole.eh_frame_hdr)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"#!/bin/sh", "not an ELF"),
        (b"\x7fELF\x01\x01" + bytes(60), "64-bit"),
        (b"\x7fELF\x02\x01", "cut short"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(FormatError, match=message):
        ElfFile(data)


@pytest.mark.parametrize("padding", [0, 100_000])
def test_open_files_hold_no_descriptors(tmp_path, padding):
    """`perf inject` writes a binary for each function, and `ulimit -n` is often 1,024."""
    header = b"\x7fELF\x02\x01".ljust(64, b"\0")
    descriptors = len(os.listdir("/proc/self/fd"))
    files = []
    for number in range(1100):
        with (path := tmp_path / f"jitted-{number}.so").open("wb") as file:
            file.write(header)
            file.seek(padding, os.SEEK_CUR)
            file.write(b"%04d" % number)
        files.append(ElfFile.open(path))
        path.unlink()
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert [int(bytes(each.data[-4:])) for each in files] == list(range(1100))
    files.clear()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
