"""gdb must name and cross a frame that only we describe, and show its lines and inlining."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.capturing import eventually
from truestack.emit import Code, Function, Position, Script, elf_images
from truestack.emit.source_positions import stack_of
from truestack.emit.targets import target

STOPPING = f"""
import ctypes, signal, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.emitted import call, caller
from truestack.emit import Arena

arena = Arena(gdb=True)
placed = [arena.place(caller(f"jit_{{n}}", metadata=bytes(24))) for n in range(5)]
for n in (0, 4, 2):
    arena.free(placed[n])
address = arena.move(placed[1])
stop = ctypes.cast(getattr(ctypes.CDLL(None), sys.argv[1]), ctypes.c_void_p).value
print(flush=True)
call(address, signal.SIGUSR1, 0, stop)
"""


def gdb(*arguments):
    commands = ["-iex", "set auto-load off", "-iex", "set debuginfod enabled off", *arguments[:-1]]
    questions = ["-ex", "set backtrace past-main", "-ex", "bt", "-ex", "info functions ^jit_[0-9]"]
    command = [machine.program("gdb"), "-nx", "-batch", *commands, *questions, *arguments[-1]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr


def require_tracing(*, attaching):
    """Asks gdb about a program that has nothing of ours in it."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as plain:
        target = ["-p", str(plain.pid)] if attaching else ["--args", "/bin/true"]
        output = gdb(*([] if attaching else ["-ex", "starti"]), target)
    if not re.search(r"^#0 ", output, re.MULTILINE):
        pytest.skip("gdb cannot trace processes on this machine")


def assert_gdb_knows_the_code(output):
    frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", output, re.MULTILINE)
    assert ("jit_1" in frames, frames[-1]) == (True, "_start"), output
    assert sorted(re.findall(r"^0x\w+ +(jit_\d)$", output, re.MULTILINE)) == ["jit_1", "jit_3"]


def test_gdb_names_and_crosses_the_code():
    require_tracing(attaching=False)
    assert_gdb_knows_the_code(
        gdb("-ex", "run", ["--args", sys.executable, "-c", STOPPING, "raise"])
    )


def test_gdb_finds_the_code_when_it_attaches_later():
    require_tracing(attaching=True)
    command = [sys.executable, "-c", STOPPING, "pause"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            stat = Path(f"/proc/{process.pid}/stat")
            eventually(lambda: stat.read_text().rpartition(")")[2].split()[0] == "S")
            assert_gdb_knows_the_code(gdb(["-p", str(process.pid)]))
        finally:
            process.kill()


INLINING = f"""
import ctypes, signal, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.emitted import call, caller
from truestack.emit import Arena, Function, Position, Script

main, library = Script("main.calc"), Script("lib/sums.calc")
run = Function("run", main, 1)
twice, add = Function("twice", library, 4), Function("add", library, 8)
in_twice = Position(twice, 5, 1, Position(run, 2))
in_add = Position(add, 9, 1, in_twice)
# Where the code clears the frame pointer, calls, and goes on after the call.
clears, calls, goes_on = (5, 7, 9) if sys.argv[1] == "x86_64" else (4, 8, 12)
rows = [(0, Position(run, 1)), (clears, in_twice), (calls, in_add), (goes_on, Position(run, 3))]
address = Arena(gdb=True).place(caller(run, positions=rows))
stop = ctypes.cast(getattr(ctypes.CDLL(None), "raise"), ctypes.c_void_p).value
call(address, signal.SIGUSR1, 0, stop)
"""


def test_gdb_breaks_at_a_line_and_shows_inlined_frames():
    require_tracing(attaching=False)
    commands = ("set breakpoint pending on", "break sums.calc:5", "run", "bt 2", "continue")
    program = ["--args", sys.executable, "-c", INLINING, target().architecture.name]
    output = gdb(*(word for each in commands for word in ("-ex", each)), program)
    assert re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(\) at (\S+\.calc:\d+)", output, re.M) == [
        *(("twice", "lib/sums.calc:5"), ("run", "main.calc:2")),
        *(("add", "lib/sums.calc:9"), ("twice", "lib/sums.calc:5"), ("run", "main.calc:2")),
    ], output
    assert re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", output, re.MULTILINE)[-1] == "_start"


ASK_GDB = """
for address in range({start}, {end}):
    place, block = gdb.find_pc_line(address), gdb.block_for_pc(address)
    names = []
    while block.function:
        names.append(block.function.name)
        block = block.superblock
    print("at", place.symtab and place.symtab.filename, place.line, *names)
"""


@pytest.mark.parametrize("seed", range(2))
def test_gdb_and_llvm_find_every_position_at_every_byte(tmp_path, seed):
    rng, start, size = random.Random(seed), 0x7F00_0000_1000, 300
    scripts = Script("a.calc"), Script("dir/b.calc"), None
    compiled, *callees = (Function(f"f{n}", scripts[n % 3], n + 1) for n in range(5))

    def position(depth):
        call = position(depth - 1) if depth else None
        return Position(
            rng.choice(callees) if depth else compiled, rng.choice((None, 1, 2, 70000)), None, call
        )

    choices = [position(rng.randrange(4)) for _ in range(20)]
    rows = {offset: rng.choice(choices) for offset in sorted({0, *rng.sample(range(size), 80)})}
    path = tmp_path / "symbols"
    code = Code(compiled, bytes(size), positions=rows.items())
    path.write_bytes(elf_images.symbol_file(code, start, target()))
    stacks = [
        [
            (at.function.name, *((script.name, at.line) if script and at.line else (None, 0)))
            for at in stack_of(rows[max(row for row in rows if row <= offset)])
            for script in [at.function.script]
        ]
        for offset in range(size)
    ]

    question = ASK_GDB.format(start=start, end=start + size)
    output = gdb("-ex", f"python exec({question!r})", [path])
    assert re.findall(r"^at (.*)", output, re.MULTILINE) == [
        " ".join(map(str, (*stack[0][1:], *(name for name, _, _ in stack)))) for stack in stacks
    ], output

    command = [machine.program("llvm-symbolizer"), "--output-style=JSON", "-e", path]
    answers = json.loads(subprocess.check_output([*command, *map(hex, range(start, start + size))]))
    assert [
        [
            (each["FunctionName"], each["FileName"] or None, each["Line"])
            for each in answer["Symbol"]
        ]
        for answer in answers
    ] == stacks
