"""Layouts against each interpreter's own headers."""

import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from truestack.capture.cpython import descriptions, finding, layouts
from truestack.formats.elf import ElfFile

PROGRAMS = Path(__file__).with_name("programs")


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def debug_offsets(version):
    elf = ElfFile.open(machine.python(version))
    return bytearray(elf.read(elf.section(".PyRuntime").address, layouts.DEBUG_OFFSETS_BYTES))


def test_the_layout_is_that_of_the_headers(tmp_path, python):
    headers = output(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").strip()
    include = [f"-I{headers}", f"-I{headers}/internal/mimalloc"]
    output(machine.program("cc"), *include, PROGRAMS / "offsets.c", "-o", tmp_path / "offsets")
    lines = output(tmp_path / "offsets").splitlines()
    expected = dict.fromkeys(layouts.Layout._fields, layouts.ABSENT)
    expected |= {name: int(value) for name, value in map(str.split, lines)}
    assert finding.in_file(ElfFile.open(python)).layout._asdict() == expected


@pytest.mark.parametrize("version", [0x031000F0, 0x030E00B2, 0x030C00F0, 0x040D00F0], ids=hex)
def test_the_offsets_of_an_unknown_version_or_a_beta_are_not_used(version):
    data = debug_offsets("3.14")
    assert layouts.of_debug_offsets(bytes(data))
    struct.pack_into("<Q", data, 8, version)
    assert layouts.of_debug_offsets(bytes(data)) is None


def test_offsets_in_another_order_than_their_version_has_are_not_used():
    data = debug_offsets("3.15")
    struct.pack_into("<Q", data, 8, 0x030E00F0)
    assert layouts.of_debug_offsets(bytes(data)) is None


@pytest.mark.parametrize("version", [0x030A0DF0, 0x030B00A7, 0x030D00F0, 0], ids=hex)
def test_the_table_serves_only_its_own_versions(version):
    assert layouts.of_version(version) is None


@given(st.binary(max_size=40), st.binary(max_size=40), st.sampled_from([1, 2, 4]))
def test_any_characters_give_text_that_can_be_saved(name, file, width):
    data = struct.pack("<iiHBB", 1, 0, len(name), width, width) + name + file
    found = descriptions.parse(data)
    assert (found.name + found.file).encode().decode() == found.name + found.file
    assert found.line is None


@given(st.binary(max_size=40))
def test_bytes_that_are_no_description_give_none(data):
    is_valid = len(data) >= 12 and {data[10], data[11]} <= {1, 2, 4}
    assert (descriptions.parse(data) is not None) == is_valid
