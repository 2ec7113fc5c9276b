import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.emitted import constant, records, side_records
from truestack import arch
from truestack.emit import Cfi, Code, EmitError, Function, JitDump, Position, Script
from truestack.emit.addresses import Addresses
from truestack.errors import OutputError
from truestack.formats.jitdump import Close, DebugInfo, Load, Move, Unwinding
from truestack.formats.jitdump_reader import JitdumpReader

MAIN, LIBRARY = Script("main.x", "the text"), Script("lib ü.x")
OUTER, MIDDLE, INNER = (
    Function("outer", MAIN, 3, 1),
    Function("middle", MAIN),
    Function("inner", LIBRARY),
)
DEEP = Position(INNER, 20, 2, Position(MIDDLE, 10, 5, Position(OUTER, 4, 9)))
AGAIN = Position(INNER, 21, None, Position(OUTER, 5, 1))
PREAMBLE = """
import os, sys
from truestack.emit import *
def f(name): return Code(name, bytes(4), Cfi(), tier="t")
"""


@pytest.fixture
def dump(tmp_path):
    with JitDump(tmp_path) as dump:
        yield dump


def inlining_code():
    positions = [(0, Position(OUTER, 3)), (4, Position(OUTER, 9)), (4, DEEP), (8, AGAIN)]
    return Code(OUTER, bytes(12), Cfi(), positions=positions, tier="hot")


def loads(path):
    return [item for item in records(path) if isinstance(item, Load)]


def places(frames):
    return [(function.name, *function.locate(offset)) for function, offset in frames]


def run(folder, source, **options):
    command = [sys.executable, "-c", PREAMBLE + source]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | {"JITDUMPDIR": ""}, text=True, **options
    )


def names_by_process(folder):
    return sorted([load.name for load in loads(path)] for path in folder.glob("*.dump"))


def test_records_come_in_perfs_order_on_the_monotonic_clock(tmp_path):
    before = time.monotonic_ns()
    with JitDump(tmp_path) as dump:
        dump.load(inlining_code(), 0x1000)
        path = dump.path
    assert path == str(tmp_path / f"jit-{os.getpid()}.dump")
    lines, tables, load, _ = found = records(path)
    assert [type(item) for item in found] == [DebugInfo, Unwinding, Load, Close]
    assert all(before <= item.time <= time.monotonic_ns() for item in found)
    assert (load.pid, load.tid) == (os.getpid(), threading.get_native_id())
    assert (load.vma, load.address, load.size, load.padding) == (0x1000, 0x1000, 12, b"")
    assert (tables.header_size, tables.mapped_size) == (20, len(tables.data))
    assert lines.rows() == [
        (0x1000, 3, 0, "main.x"),
        (0x1004, 20, 2, "lib ü.x"),
        (0x1008, 21, 0, "lib ü.x"),
        (0x100C, 21, 0, "lib ü.x"),
    ]


def test_the_header_is_there_at_once_and_mapped_as_executable(dump):
    reader = JitdumpReader()
    reader.feed(Path(dump.path).read_bytes())
    assert reader.header[:5] == (1, 40, arch.host().elf_machine, 0, os.getpid())
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    assert [line.split()[1] for line in maps if line.endswith(dump.path)] == ["r-xp"]


def test_positions_deopts_and_frees_reach_the_side_file(dump):
    dump.load(inlining_code(), 0x1000)
    dump.deopt(0x1000, DEEP, "overflow", kind="lazy", explanation="Too big.")
    dump.free(0x1000)
    code, deopt, freed = side_records(dump.path)
    (load,) = loads(dump.path)
    assert code.code_index == deopt.code_index == freed.code_index == load.code_index
    assert (code.tier, code.table.function[:4]) == ("hot", ("outer", MAIN, 3, 1))
    deep = [("inner", 20, 2), ("middle", 10, 5), ("outer", 4, 9)]
    assert places(code.table.frames_at(7)) == places(deopt.stack) == deep
    assert places(code.table.frames_at(11)) == [("inner", 21, None), ("outer", 5, 1)]
    assert deopt[3:7] == ("hot", "lazy", "overflow", "Too big.")
    assert (freed.address, freed.size) == (0x1000, 12)
    assert load.time <= deopt.time <= freed.time


def test_moved_code_keeps_its_unwinding_and_positions(dump):
    dump.load(inlining_code(), 0x1000)
    dump.move(0x1000, 0x1004)
    *_, first, _, tables, second = records(dump.path)
    assert first.code_index != second.code_index
    assert next(tables.section(second).fdes()).start == 0x1004
    before, freed, after = side_records(dump.path)
    assert (before.moved, freed.address, after.moved) == (False, 0x1000, True)
    assert (after.code_index, after.table) == (second.code_index, before.table)


def test_code_without_cfi_gets_a_dummy_header_and_a_move_record(dump):
    dump.load(Code("f", bytes(4)), 0x1000)
    dump.move(0x1000, 0x2000)
    tables, load, move = records(dump.path)
    assert (tables.section(load), tables.mapped_size, type(move)) == (None, 0, Move)
    assert move[5:] == (0x2000, 0x1000, 0x2000, 4, load.code_index)


def test_tables_are_not_mapped_over_a_neighbour(dump):
    for address in (0x2000, 0x1FF0, 0x1000):
        dump.load(constant(1), address)
    sizes = [item.mapped_size for item in records(dump.path) if isinstance(item, Unwinding)]
    assert list(map(bool, sizes)) == [True, False, True]


def test_record_4_can_be_left_out(tmp_path):
    with JitDump(tmp_path, unwinding=False) as dump:
        dump.load(inlining_code(), 0x1000)
        assert [type(item) for item in records(dump.path)] == [DebugInfo, Load]


def test_a_writer_that_is_off_makes_no_file(tmp_path):
    with JitDump(tmp_path, enabled=False) as dump:
        dump.load(inlining_code(), 0x1000)
        dump.deopt(0x1000, DEEP, "overflow")
        dump.move(0x1000, 0x2000)
        dump.free(0x2000)
        assert (dump.path, list(tmp_path.iterdir())) == (None, [])


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda d: d.load(Code("g", bytes(8)), 0x1007), "g at 0x1007 overlaps f at 0x1000"),
        (lambda d: d.load(Code("g", bytes(8)), 0xFF9), "overlaps f"),
        (lambda d: d.load(Code("g", bytes(64)), 0xFF0), "overlaps f"),
        (lambda d: d.move(0x2000, 0x1000), "overlaps f"),
        (lambda d: d.load(Code("g", bytes(8)), 0), "cannot be at the address"),
        (lambda d: d.free(0x1001), "no loaded code starts at 0x1001"),
        (lambda d: d.deopt(0x1000, DEEP, "why"), "not the Function of this code"),
        (lambda d: d.load(Code("g", bytes(8), Cfi("aarch64")), 0x3000), "is for aarch64"),
        (lambda d: d.load(Code("g", bytes(8), tier=2), 0x3000), "a tier must be a str, not int"),
        (lambda d: Code(Function("g", "g.x"), bytes(8)), "must be a Script, not str"),
        (lambda d: Code(Function("g", Script(Path("g.x"))), bytes(8)), "name must be a str"),
        (lambda d: Code(Function("g", Script("g.x", b"")), bytes(8)), "text must be a str"),
        (lambda d: d.deopt(0x1000, Position(Function("f")), OSError()), "reason must be a str"),
        (lambda d: d.warn(None), "a warning must be a str"),
    ],
)
def test_misuse_names_its_cause_and_changes_nothing(tmp_path, misuse, cause):
    with JitDump(tmp_path, architecture="x86_64") as dump:
        dump.load(Code("f", bytes(8)), 0x1000)
        dump.load(Code("other", bytes(8)), 0x2000)
        with pytest.raises(EmitError, match=cause):
            misuse(dump)
        assert len(records(dump.path)) == 4
        dump.free(0x2000)
        dump.load(Code("touching", bytes(8)), 0x1008)
    with pytest.raises(EmitError, match="closed"):
        dump.free(0x1000)


@given(st.lists(st.integers(1, 24).map(lambda number: number * 70_000)))
def test_neighbours_are_found_among_any_addresses(toggled):
    addresses, members = Addresses(), set()
    for address in toggled:
        (addresses.remove if address in members else addresses.add)(address)
        members ^= {address}
        for probe in toggled:
            below = max((member for member in members if member < probe), default=None)
            above = min((member for member in members if member >= probe), default=None)
            assert addresses.around(probe) == (below, above)


def test_the_folder_comes_from_the_environment_and_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("JITDUMPDIR", str(tmp_path / "dumps"))
    with pytest.raises(OutputError, match="set JITDUMPDIR to a writable folder"):
        JitDump()
    (tmp_path / "dumps").mkdir()
    with JitDump() as dump:
        assert Path(dump.path).parent == tmp_path / "dumps"


def test_writers_in_one_process_share_a_dump_even_after_a_close(tmp_path):
    with JitDump(tmp_path) as first, JitDump(tmp_path) as second:
        first.load(constant(1, "a", tier="t"), 0x1000)
        second.load(constant(1, "b", tier="t"), 0x2000)
    with JitDump(tmp_path) as third:
        third.load(constant(1, "c", tier="t"), 0x3000)
        expected = [(1, "a"), (2, "b"), (3, "c")]
        assert [(load.code_index, load.name) for load in loads(third.path)] == expected
        assert [(c.code_index, c.table.function.name) for c in side_records(third.path)] == expected


def test_an_earlier_processs_dump_is_replaced_and_a_link_is_not_followed(tmp_path):
    with JitDump(tmp_path) as dump:
        dump.load(constant(1), 0x1000)
        path = Path(dump.path)
    os.utime(path, (1, 1))
    with JitDump(tmp_path):
        assert records(path) == []
    path.unlink()
    (tmp_path / "precious").write_text("kept")
    path.symlink_to("precious")
    with JitDump(tmp_path):
        assert (records(path), (tmp_path / "precious").read_text()) == ([], "kept")


def test_another_jits_dump_is_left_alone(tmp_path):
    source = """
import mmap
with open(f"jit-{os.getpid()}.dump", "w+b", buffering=0) as file:
    file.write(b"theirs")
    marker = mmap.mmap(file.fileno(), 0)
JitDump()
"""
    assert "another JIT" in run(tmp_path, source, stderr=subprocess.PIPE).communicate()[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_threads_never_interleave_their_records(dump):
    def compile_many(base):
        for address in range(base, base + 200 * 256, 256):
            function = Function(hex(address), MAIN)
            code = Code(function, bytes(4), Cfi(), positions=[(0, Position(function, 1))])
            dump.load(code, address)

    threads = [threading.Thread(target=compile_many, args=(n << 20,)) for n in range(1, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    found = records(dump.path)
    assert [type(item) for item in found] == [DebugInfo, Unwinding, Load] * 1200
    assert [lines.address for lines in found[::3]] == [load.address for load in found[2::3]]
    assert [item.time for item in found] == sorted(item.time for item in found)
    described = {code.code_index: code.table.function.name for code in side_records(dump.path)}
    assert described == {load.code_index: hex(load.address) for load in found[2::3]}
    assert len(described) == 1200


def test_a_kill_loses_no_finished_record(tmp_path):
    source = """
dump = JitDump()
for n in range(1, 51):
    dump.load(f("x"), n << 8)
print(flush=True)
input()
"""
    with run(tmp_path, source, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    path = tmp_path / f"jit-{process.pid}.dump"
    assert len(loads(path)) == len(side_records(path)) == 50


def test_a_child_writes_its_own_dump_and_an_idle_one_writes_none(tmp_path):
    source = """
dump = JitDump()
dump.load(Code("inherited", bytes(4)), 0x1000)
dump.load(f("both"), 0x5000)
for busy in (True, False):
    if os.fork() == 0:
        if busy:
            dump.load(f("both"), 0x2000)
            dump.move(0x1000, 0x3000)
        dump.close()
        sys.exit()
    os.wait()
dump.load(f("parent"), 0x2000)
"""
    assert run(tmp_path, source).wait() == 0
    assert names_by_process(tmp_path) == [["both", "inherited"], ["inherited", "both", "parent"]]
    for path in tmp_path.glob("*.dump"):
        assert {f"jit-{load.pid}.dump" for load in loads(path)} == {path.name}
        assert side_records(path)[0].table.function.name == "both"


def test_forking_while_another_thread_writes(tmp_path):
    source = """
import threading
dump, done = JitDump(), False
def churn():
    while not done:
        dump.load(f("churn"), 0x1000)
        dump.free(0x1000)
thread = threading.Thread(target=churn)
thread.start()
for _ in range(10):
    if os.fork() == 0:
        dump.load(f("child"), 0x2000)
        os._exit(0)
    assert os.wait()[1] == 0
done = True
"""
    assert run(tmp_path, source).wait(timeout=120) == 0
    *children, parent = names_by_process(tmp_path)
    assert (children, set(parent)) == ([["child"]] * 10, {"churn"})


def test_an_exec_keeps_the_records_before_it(tmp_path):
    after = "from truestack.emit import *; JitDump().load(Code('after', bytes(4)), 0x1000)"
    source = f"""
JitDump().load(f("before"), 0x1000)
os.execl(sys.executable, sys.executable, "-c", {after!r})
"""
    assert run(tmp_path, source).wait() == 0
    (path,) = tmp_path.glob("*.dump")
    assert [(load.code_index, load.name) for load in loads(path)] == [(1, "before"), (2, "after")]


def test_a_full_disk_warns_once_and_the_program_goes_on(tmp_path):
    source = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
dump = JitDump()
for n in range(1, 100):
    dump.load(f("x"), n << 8)
dump.move(1 << 8, 1 << 20)
dump.free(1 << 20)
dump.close()
"""
    process = run(tmp_path, source, stderr=subprocess.PIPE)
    assert process.communicate()[1].count("RuntimeWarning: cannot write") == 1
    assert process.returncode == 0
