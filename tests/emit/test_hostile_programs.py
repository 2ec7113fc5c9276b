"""The writer runs inside programs that close descriptors, meet limits and remove folders."""

import subprocess
import sys

import pytest

from tests.support import machine
from tests.support.emitted import records
from tests.support.recording import assert_share
from tests.support.runtimes import attach
from truestack.formats.jitdump import Load

PREAMBLE = """
import os, resource, shutil, signal
from truestack.emit import *
def f(name): return Code(name, bytes(4), Cfi(), tier="t")
def descriptors():
    return {n for n in range(1024) if os.path.exists(f"/proc/self/fd/{n}")}
os.mkdir("dumps")
"""
# Gives the program a file of its own under each number that was ours.
TAKE_OVER = """
ours = descriptors() - {0, 1, 2}
os.closerange(3, 4096)
own = os.open("own", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
for number in ours:
    os.dup2(own, number)
"""


def run(folder, source):
    command = [sys.executable, "-c", PREAMBLE + source]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def loaded(folder):
    (path,) = folder.glob("dumps/*.dump")
    return [(each.code_index, each.name) for each in records(path) if isinstance(each, Load)]


@pytest.mark.parametrize("limit", [64, 1024])
def test_descriptors_stay_out_of_the_low_numbers(tmp_path, limit):
    source = f"""
resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
arena = Arena(JitDump("dumps"), gdb=True)
arena.place(f("a"))
print(min(descriptors() - {{0, 1, 2}}))
"""
    assert int(run(tmp_path, source).stdout) >= limit // 2


@pytest.mark.parametrize(
    ("options", "meanwhile"),
    [("", ""), ("in_memory=True", ""), ("", "shutil.rmtree('dumps')")],
    ids=["on disk", "in memory", "folder gone"],
)
def test_reused_numbers_are_neither_written_nor_closed(tmp_path, options, meanwhile):
    source = f"""
dump = JitDump("dumps", {options})
dump.load(f("before"), 0x1000)
{meanwhile}
{TAKE_OVER}
if os.fork() == 0:
    for number in ours:
        os.write(number, b"child ")
    os._exit(0)
assert os.wait()[1] == 0
dump.load(f("after"), 0x2000)
dump.close()
for number in ours:
    os.write(number, b"parent ")
"""
    run(tmp_path, source)
    assert (tmp_path / "own").read_text() == "child child parent parent "
    if not options and not meanwhile:
        assert loaded(tmp_path) == [(1, "before"), (2, "after")]


def test_a_recording_keeps_names_after_the_program_closes_everything(tmp_path):
    source = """
import ctypes, os, select
from truestack.emit import Arena, Code, JitDump
SPINS = {"x86_64": "48ffcf 75fb c3", "aarch64": "000400f1 e1ffff54 c0035fd6"}
arena = Arena(JitDump(in_memory=True))
os.closerange(3, 4096)
code = Code("after", bytes.fromhex(SPINS[os.uname().machine]))
spin = ctypes.CFUNCTYPE(None, ctypes.c_long)(arena.place(code))
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    spin(1000000)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as process:
        process.stdout.readline()
        stacks = attach(tmp_path, process.pid).through("after")
    assert_share(stacks, lambda stack: stack.end == "root", 0.98)


@pytest.mark.parametrize("limit", ["0", "os.path.getsize(dump.path)", "1000"])
def test_the_limit_on_file_size_does_not_kill(tmp_path, limit):
    source = f"""
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
dump = JitDump("dumps")
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2)
for n in range(1, 50):
    dump.load(f("x"), n << 8)
dump.close()
"""
    assert run(tmp_path, source).stderr.count("File too large") == 1


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("FSIZE, (0, 0)", "File too large"),
        ("FSIZE, (20, 20)", "File too large"),
        ("NOFILE, (4, 4)", "Too many open files"),
    ],
)
def test_a_limit_at_the_start_gives_the_documented_error_and_leaves_nothing(tmp_path, limit, cause):
    source = f"""
from truestack import TruestackError
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_{limit})
try:
    JitDump("dumps")
except TruestackError as error:
    print(error)
"""
    assert run(tmp_path, source).stdout.endswith(f"{cause}\n")
    assert list((tmp_path / "dumps").iterdir()) == []


def test_want_of_a_descriptor_leaves_a_gap_that_a_reader_can_see(tmp_path):
    source = """
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
dump = JitDump("dumps", quiet=True)
dump.load(f("before"), 0x1000)
os.closerange(3, 64)
for number in range(3, 64):
    os.dup2(0, number)
dump.load(f("lost"), 0x2000)
os.closerange(3, 64)
dump.load(f("after"), 0x3000)
"""
    assert run(tmp_path, source).stderr == ""
    assert loaded(tmp_path) == [(1, "before"), (3, "after")]


@pytest.mark.parametrize("tier", [None, "long" * 100], ids=["dump first", "positions first"])
def test_a_full_disk_is_given_as_the_cause_of_stale_names(tmp_path, tier):
    source = """
import ctypes, os, select, subprocess
from truestack.emit import Arena, Code, JitDump
SPINS = {"x86_64": "48ffcf 75fb c3", "aarch64": "000400f1 e1ffff54 c0035fd6"}
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16k", "none", "small"], check=True)
arena = Arena(JitDump("small", quiet=True))
for name in ["early"] * 500 + ["late"]:
    address = arena.place(Code(name, bytes.fromhex(SPINS[os.uname().machine]), tier=TIER))
    if name == "early":
        arena.free(address)
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(1000000)
"""
    source = f"TIER = {tier!r}{source}"
    (tmp_path / "small").mkdir()
    apart = [machine.program("unshare"), "--map-root-user", "--mount"]
    if not machine.succeeds(*apart, "mount", "-t", "tmpfs", "none", tmp_path / "small"):
        pytest.skip("namespaces cannot be made here")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*apart, sys.executable, "-c", source], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        recording = attach(tmp_path, process.pid)
    assert recording.warnings("its disk was full")
    # The writer may have stopped before or after it told of the last free.
    in_jit = [frame for s in recording.stacks for frame in s.frames if frame["kind"] == "jit"]
    assert in_jit
    assert all(frame["unsure"] for frame in in_jit)


def test_a_hooks_files_in_memory_have_a_cap(tmp_path):
    source = """
dump = JitDump(in_memory=True, quiet=True)
for number in range(20):
    dump.load(Code("large", bytes(1 << 20), Cfi()), 0x10000000 + (number << 20))
    print(max([0, *(os.fstat(n).st_size for n in descriptors() - {0, 1, 2})]))
"""
    result = run(tmp_path, source)
    assert 15 << 20 < max(map(int, result.stdout.split())) <= 16 << 20
    assert result.stderr == ""
