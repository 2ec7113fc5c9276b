"""The documents' examples must work as they are printed."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.c_header import HEADER, build
from tests.support.command import truestack
from tests.support.emitted import records, side_records
from truestack import arch, emit
from truestack.formats.jitdump import Load
from truestack.formats.positions_file import PositionsReader

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))


@pytest.mark.skipif(arch.host() is not arch.X86_64, reason="the examples are x86-64 code")
def test_the_guides_examples_write_a_sound_dump(tmp_path):
    command = [sys.executable, "-c", blocks("jit-authors.md", "python")]
    subprocess.run(command, env=os.environ | {"JITDUMPDIR": str(tmp_path)}, check=True)
    (path,) = tmp_path.glob("*.dump")
    names = [item.name for item in records(path) if isinstance(item, Load)]
    assert names == ["double", "count_down", "run", "theirs"]
    assert side_records(path)[1].reason == "overflow"
    assert "0 errors, 0 warnings" in truestack("check", path).stdout


def test_the_guide_names_everything_public():
    guide = (DOCS / "jit-authors.md").read_text()
    methods = [
        name
        for owner in (emit.Arena, emit.Cfi, emit.JitDump)
        for name, _ in inspect.getmembers(owner)
        if not name.startswith("_") and name != "finish"
    ]
    assert [name for name in (*emit.__all__, *methods) if f"`{name}" not in guide] == []


def test_the_formats_example_reads_as_it_is_explained():
    reader = PositionsReader()
    code, deopt, _ = reader.feed(blocks("positions-file.md", "jsonl").encode())
    frames = code.table.frames_at(1)
    assert [(f.name, f.locate(at)) for f, at in frames] == [("twice", (1, 12)), ("run", (2, 10))]
    assert (list(deopt.stack), reader.damage) == (frames, [])


def test_the_c_guide_names_all_that_the_header_declares():
    guide = (DOCS / "jit-authors-c.md").read_text()
    declared = re.findall(r"^TSJ_API .*?(tsj_\w+)\(", HEADER.read_text(), re.MULTILINE)
    assert "tsj_load" in declared
    assert [name for name in declared if f"`{name}`" not in guide] == []


@pytest.mark.skipif(arch.host() is not arch.X86_64, reason="the examples are x86-64 code")
@pytest.mark.parametrize(
    ("compiler", "language"),
    [("gcc", "c"), pytest.param("g++", "c++", marks=pytest.mark.exhaustive)],
)
def test_the_c_guides_program_writes_a_sound_dump(tmp_path, compiler, language):
    (tmp_path / "source").write_text(blocks("jit-authors-c.md", "c"))
    program = build(tmp_path / "jit", f"-x{language}", tmp_path / "source", compiler=compiler)
    subprocess.run(program, env=os.environ | {"JITDUMPDIR": str(tmp_path)}, check=True)
    (path,) = tmp_path.glob("*.dump")
    assert side_records(path)[1].reason == "overflow"
    assert "1 load: 0 errors, 0 warnings" in truestack("check", path).stdout


@pytest.mark.exhaustive
@pytest.mark.skipif(arch.host() is not arch.X86_64, reason="the examples are x86-64 code")
def test_the_c_guides_rust_program_writes_a_sound_dump(tmp_path):
    commands = blocks("jit-authors-c.md", "sh")
    commands = commands[commands.index("cc -O2 -fPIC") :].replace("rustc", machine.program("rustc"))
    (tmp_path / "my_jit.rs").write_text(blocks("jit-authors-c.md", "rust"))
    shutil.copy(HEADER, tmp_path)
    subprocess.run(["sh", "-ec", commands + "JITDUMPDIR=. ./my_jit"], cwd=tmp_path, check=True)
    (path,) = tmp_path.glob("*.dump")
    assert "1 load: 0 errors, 0 warnings" in truestack("check", path).stdout
