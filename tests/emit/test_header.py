"""The C header must build anywhere, and leave a program in trouble no worse off."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.c_header import EXAMPLE, HEADER, IMPLEMENTATION, build
from tests.support.command import truestack
from tests.support.emitted import records, side_records
from truestack.formats.jitdump import Load
from truestack.formats.positions_file import CodePositions


def test_the_command_prints_the_paths():
    assert truestack("header").stdout == f"{HEADER}\n"
    assert truestack("header", "--example").stdout == f"{EXAMPLE}\n"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "command",
    [
        "gcc -std=c99 -O2 -D_FORTIFY_SOURCE=2 -Wconversion -Wshadow -Wcast-qual",
        "g++ -xc++ -std=c++11 -fsyntax-only",
        "g++ -xc++ -std=c++20 -O1",
    ],
)
def test_it_builds_without_a_warning(tmp_path, command):
    compiler, *options = command.split()
    build(tmp_path / "example", *options, EXAMPLE, compiler=compiler)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = Path(__file__).parent / "programs" / "hardships.c"
    return build(tmp_path_factory.mktemp("header") / "hardships", "-pthread", source)


@pytest.fixture
def run(program, tmp_path):
    """Gives the program's dump, its output and its lines of standard error."""

    def run(trouble, status=0, folder="dumps", before=":"):
        (tmp_path / "dumps").mkdir()
        command = ["sh", "-c", f'{before}; exec "$0" "$1"', program, trouble]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        env = os.environ | {"JITDUMPDIR": folder}
        with subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **streams) as process:
            output, errors = process.communicate()
        assert process.returncode == status, errors
        return tmp_path / "dumps" / f"jit-{process.pid}.dump", output, errors.splitlines()

    return run


def loads(path):
    return [(each.code_index, each.name) for each in records(path) if isinstance(each, Load)]


def described(path):
    found = (each for each in side_records(path) if isinstance(each, CodePositions))
    return [(each.code_index, each.table.function.name) for each in found]


def test_threads_share_a_dump_and_each_child_that_compiles_has_its_own(run):
    path, _, errors = run("threads")
    assert loads(path) == described(path) == [*enumerate(["threads", *["threaded"] * 800], 1)]
    assert len({each.tid for each in records(path) if isinstance(each, Load)}) == 5
    children = set(path.parent.glob("*.dump")) - {path}
    assert (len(children), errors) == (5, [])
    for child in children:
        assert loads(child) == described(child)
        found = [(each.name, each.pid) for each in records(child) if isinstance(each, Load)]
        assert found == [(name, int(child.stem[4:])) for name in ("child", "threads")]


def test_a_dump_is_continued_after_exec_and_is_whole_after_a_kill(run):
    path, _, errors = run("exec", status=-signal.SIGKILL)
    assert (loads(path), described(path), errors) == (*[[(1, "exec"), (2, "killed")]] * 2, [])


def test_a_link_in_the_dumps_place_is_not_followed(run, tmp_path):
    path, _, _ = run("plain", before="echo kept >theirs; ln -s ../theirs dumps/jit-$$.dump")
    assert (loads(path), (tmp_path / "theirs").read_text()) == ([(1, "plain")], "kept\n")


def test_descriptors_that_the_program_has_taken_are_neither_written_nor_closed(run, tmp_path):
    path, _, errors = run("reused-descriptors")
    assert loads(path) == described(path) == [(1, "reused-descriptors"), (2, "second")]
    assert ((tmp_path / "theirs").read_bytes(), errors) == (b"", [])


def test_a_load_that_finds_no_descriptor_leaves_a_gap(run):
    path, _, (error,) = run("no-descriptors")
    assert (loads(path), "no descriptor" in error) == ([(1, "no-descriptors"), (3, "second")], True)


def test_the_limit_on_file_size_does_not_kill(run):
    path, _, (error,) = run("size-limit")
    assert (path.stat().st_size, "File too large" in error) == (1000, True)


def test_files_that_are_out_of_reach_go_on_in_memory(run):
    path, _, (error,) = run("out-of-reach")
    assert (loads(path), "in memory" in error) == ([(1, "out-of-reach")], True)


def test_a_dump_in_memory_needs_no_folder(run):
    path, output, errors = run("in-memory")
    assert (loads(path), '"name":"unseen"' in output, errors) == ([(1, "in-memory")], True, [])


def test_a_failed_allocation_costs_at_most_its_own_load(run):
    path, output, _ = run("no-memory")
    assert loads(path) == described(path)
    assert [name for _, name in loads(path)] == ["no-memory", *output.splitlines()]
    assert loads(path)[-1][0] > 10


def test_misuse_loads_nothing_and_is_told_once(run):
    path, _, errors = run("misuse")
    assert errors == ["truestack_jit: overlapping: it overlaps loaded code; unload that first"]
    lines = map(json.loads, path.with_suffix(".positions").read_text("ascii").splitlines())
    names = [line["name"].replace("\ufffd", "?") for line in lines if "kind" in line]
    assert (names, len(loads(path))) == (["misuse", "not ??? UTF-8 ??? ??"], 2)


def test_refused_code_does_not_run_under_the_name_of_what_it_overwrote(run):
    path, _, _ = run("misuse")
    lines = map(json.loads, path.with_suffix(".positions").read_text("ascii").splitlines())
    told = [(x["type"], x.get("index")) for x in lines if x.get("type") in ("warning", "free")]
    assert told == [("warning", None), ("free", 1)]


def test_without_a_folder_the_program_runs_and_leaves_nothing(run):
    path, _, errors = run("off", folder="missing")
    assert errors == ["truestack_jit: cannot write a dump in missing: No such file or directory"]
    assert not any(path.parent.iterdir())


BESIDE_PYTHON = """
import ctypes, errno, sys
from truestack.emit import Code, JitDump
library = ctypes.CDLL(sys.argv[1], use_errno=True)
with JitDump(".") as dump:
    assert (library.tsj_open(b".", 0), ctypes.get_errno()) == (0, errno.EBUSY)
    dump.load(Code("python", b"code"), 4096)
"""


def test_another_jits_dump_is_left_alone(tmp_path):
    library = build(tmp_path / "tsj.so", "-shared", "-fPIC", "-DTSJ_API=", *IMPLEMENTATION)
    subprocess.run([sys.executable, "-c", BESIDE_PYTHON, library], cwd=tmp_path, check=True)
    assert [loads(path) for path in tmp_path.glob("*.dump")] == [[(1, "python")]]
