import json
import struct
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import machine
from tests.support.command import truestack
from tests.support.emitted import records
from tests.support.readelf_frames import readelf_fdes
from tests.support.stock_perf import jit_stacks, whole_share
from truestack.formats.jitdump import DebugInfo, Load

DEMO = (sys.executable, "-m", "truestack.demo", "--seconds", "0.5")
CALLERS = {
    "fib": {"fib", "workload"},
    "total": {"total", "workload"},
    "bucket": {"total"},
    "scramble": {"bucket"},
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("perf")
    return folder, jit_stacks(folder, *DEMO)


def injected_files(folder):
    (dump,) = folder.glob("jit-*.dump")
    found = records(dump)
    loads = [item for item in found if isinstance(item, Load)]
    tables = [item for item in found if isinstance(item, DebugInfo)]
    assert len(loads) == 7
    for load, lines in zip(loads, tables, strict=True):
        path = folder / f"jitted-{load.pid}-{load.code_index}.so"
        with open(path, "rb") as file:
            yield path, ELFFile(file).get_section_by_name(".text").header, load, lines


def test_stacks_reach_the_entry_through_the_true_callers(recording):
    _, stacks = recording
    assert len(stacks) > 50
    assert whole_share(stacks) >= 0.99
    for stack in stacks:
        inside = stack[: stack.index("workload") + 1]
        assert all(inside[n + 1] in CALLERS[inside[n]] for n in range(len(inside) - 1)), stack


def test_without_record_4_no_stack_does(tmp_path):
    stacks = jit_stacks(tmp_path, *DEMO, "--no-unwinding")
    assert len(stacks) > 50
    assert whole_share(stacks) < 0.05


def test_the_fde_equals_the_text_section_despite_the_safepoint_table(recording):
    for path, text, load, _ in injected_files(recording[0]):
        ((_, start, end, _),) = readelf_fdes(path)
        assert (start, end - start, text.sh_size) == (text.sh_addr, load.size, load.size)


def test_check_passes_the_dump_and_finds_the_two_size_bug(recording, tmp_path):
    (dump,) = recording[0].glob("jit-*.dump")
    assert json.loads(truestack("check", dump, "--json").stdout)["findings"] == []

    # Tables that count a safepoint table as instructions, where the load record does not.
    data, (_, tables, load, *_) = bytearray(dump.read_bytes()), records(dump)
    fde = next(tables.section(load).fdes())
    start_at = tables.offset + tables.length - len(tables.data) + fde.offset + 8
    start, size = struct.unpack_from("<iI", data, start_at)
    struct.pack_into("<iI", data, start_at, start - 24, size + 24)
    (tmp_path / dump.name).write_bytes(data)
    report = json.loads(truestack("check", tmp_path / dump.name, "--json", status=1).stdout)
    assert report["findings"][0]["code"] == "fde-range"


def test_perfs_line_table_has_our_lines(recording):
    for path, text, load, lines in injected_files(recording[0]):
        rows = lines.rows()[:-1]
        addresses = [hex(row.address - load.address + text.sh_addr) for row in rows]
        command = [machine.program("addr2line"), "-s", "-e", path, *addresses]
        found = [
            line.split()[0] for line in subprocess.check_output(command, text=True).splitlines()
        ]
        assert found == [f"program.expr:{row.line}" for row in rows]
