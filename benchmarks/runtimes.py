"""python -m benchmarks.runtimes: the shares of whole and of sure stacks in docs/runtimes.md."""

import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks.process import installed, scratch
from benchmarks.tables import percent, print_table
from tests.support import guests, machine
from tests.support.embedders import PAGE, chromium_command, official_deno
from tests.support.recording import record
from tests.support.runtimes import PROGRAMS
from truestack.runtimes.v8.v8_reasons import LOG_FLAGS

ROOT = Path(__file__).parents[1]
APP = ROOT / "src/truestack/demo/app/main.js"
PYTHON_SCENES = ("forking", "chain", "through_c", "threads", "compressing", "collecting")
JAVA_SCENES = ("inlining", "tinyCalls", "collecting")
GUESTS = {
    "Bun": ("bun", "chain.js"),
    "Julia": ("julia", "--startup-file=no", "chain.jl"),
    "Erlang": ("escript", "chain.erl"),
    "Ruby": ("ruby", "--yjit-perf", "chain.rb"),
    "PHP": ("php", *guests.PHP_JIT, "-dopcache.jit_debug=0x10", "chain.php"),
    "LuaJIT": ("luajit", "chain.lua"),
    "PyPy": ("pypy3", "chain.py"),
}


def _commands(folder: Path) -> Iterator[tuple[str, list[object]]]:
    if node := installed(machine.program, "node"):
        yield "Node", [node, APP]
    if deno := installed(machine.program, "deno"):
        yield "Deno", [deno, "run", "-A", APP]
    if deno := installed(official_deno):
        yield "Deno's own build", [deno, "run", "-A", APP]
    if installed(machine.program, "chromium"):
        options = ["--no-sandbox", f"--js-flags={LOG_FLAGS}"]
        yield (
            "Chromium",
            chromium_command(folder / "data", (PAGE / "index.html").as_uri(), *options),
        )
    for version in ("3.12", "3.13", "3.14", "3.15"):
        if python := installed(machine.python, version):
            yield f"CPython {version}", [python, PROGRAMS / "scenes.py", *PYTHON_SCENES]
    if java := installed(machine.program, "java"):
        yield "JVM", [java, PROGRAMS / "Scenes.java", *JAVA_SCENES]
    if find_spec("wasmtime"):
        yield "wasmtime", [sys.executable, PROGRAMS / "run_wasm.py"]
    if find_spec("numba"):
        # Numba writes its cache beside the program.
        programs = shutil.copytree(ROOT / "tests/numba/programs", folder / "numba")
        yield "Numba", [sys.executable, programs / "nested.py", 1]
    yield from _guests(folder)
    yield "truestack.emit", [sys.executable, "-m", "truestack.demo", "--seconds", 1]


def _guests(folder: Path) -> Iterator[tuple[str, list[object]]]:
    if installed(guests.program, "dotnet"):
        yield ".NET", guests.compile_csharp(guests.CHAINS / "Chain.cs", folder)
    for name, (program, *options, source) in GUESTS.items():
        if path := installed(guests.program, program):
            yield name, [path, *options, guests.CHAINS / source]


@click.command()
@click.option("--sampler", type=click.Choice(["perf", "ptrace"]), default="perf", show_default=True)
def main(sampler: str) -> None:
    rows = []
    with scratch() as folder:
        for name, command in _commands(folder):
            env = guests.quiet_environment(command[0], ERL_FLAGS="+JPperf true")
            recording = record(folder, *command, options=("--sampler", sampler), env=env)
            guests.remove_files_of(recording)
            report = recording.report
            shares = [percent(report[share], 1) for share in ("complete", "sure")]
            rows.append([name, report["samples"], *shares])
    header = ["Runtime", "Samples", "Whole", "Sure"]
    print_table("Runtimes", header, rows, "Of all samples, start-up included.")


if __name__ == "__main__":
    main()
