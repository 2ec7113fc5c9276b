"""Hostile but legitimate Python, Java and C programs give the same output, status and files."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.unharmed import build_32_bit, limited

PROGRAMS = Path(__file__).with_name("programs")
HOSTILE = PROGRAMS / "hostile.py"
HELLO = """#include <stdio.h>
int main(int count, char **words) { printf("hello with %d words\\n", count); return 0; }"""
PYTHONS = ["3.12", "3.13", "3.14", "3.14t", "3.15"]

every_python = pytest.mark.parametrize("version", PYTHONS)
on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is for x86-64")


@pytest.fixture(autouse=True)
def _no_compiled_modules(stage):
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"


@every_python
@pytest.mark.parametrize(
    "scene",
    [
        "forks_and_exits",
        "has_odd_names",
        "recurses",
        "switches_perf_on",
        "starts_a_subinterpreter",
        "looks_at_itself",
    ],
)
def test_python_of_any_version(stage, version, scene):
    ways = ["perf", "ptrace", "run"] if version == "3.13" else ["run"]
    stage.assert_unharmed(machine.python(version), HOSTILE, scene, ways=ways)


@pytest.mark.parametrize(
    "scene",
    [
        "reuses_descriptors",
        "daemonizes",
        "lowers_file_size_limit",
        "recurses_on_a_small_stack",
        "forbids_new_code",
    ],
)
def test_python_at_its_limits(stage, scene):
    stage.assert_unharmed(*limited("-n 200", machine.python("3.13"), HOSTILE, scene))


@pytest.mark.parametrize(
    "options",
    [[], ["-S"], ["-I"], ["--check-hash-based-pycs", "never", "-X", "dev", "-BS"]],
    ids=str,
)
def test_pythons_path_is_its_own(stage, options):
    for python in (sys.executable, machine.python("3.13")):
        command = [python, *options, HOSTILE, "looks_at_itself"]
        stage.assert_unharmed(*command, ways=["run"], PYTHONPATH=f"{stage.folder}:")


@pytest.mark.parametrize("module", ["colorsys", "llvmlite.binding"])
def test_a_tracer_finds_none_of_our_files(stage, module):
    pytest.importorskip(module)
    stage.assert_unharmed(sys.executable, HOSTILE, "measures_its_coverage", module, ways=["run"])


def test_a_script_whose_path_is_not_utf8(stage):
    script = stage.folder / os.fsdecode(b"caf\xe9.py")
    script.write_text("print('survived')")
    stage.assert_unharmed(machine.python("3.12"), script)


@pytest.mark.parametrize("limit", ["-f 0", "-n 24"])
def test_the_jits_that_python_hosts(stage, limit):
    pytest.importorskip("wasmtime"), pytest.importorskip("numba")
    program = """if True:
        import numba, signal, wasmtime
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        wasmtime.Module(wasmtime.Engine(), '(module (func (export "f")))')
        print(numba.njit(lambda x: x + 1)(1), "survived")"""
    stage.assert_unharmed(*limited(limit, sys.executable, "-c", program), ways=["perf", "run"])


@pytest.mark.parametrize("limit", ["-f 0", "-n 100"])
def test_java_at_its_limits(stage, java_class, limit):
    arguments = ["take every descriptor"] if "-n" in limit else []
    stage.assert_unharmed(*limited(limit, machine.program("java"), *java_class, *arguments))


@pytest.mark.parametrize("given", ["argument", "argument-file", "options-file", "variable"])
def test_a_jvm_that_writes_an_archive(stage, java_class, given):
    option, file = "-XX:ArchiveClassesAtExit=app.jsa", stage.folder / "options"
    file.write_text(option)
    stage.varying_files = ["app.jsa"]
    if given == "variable":
        stage.env["JAVA_TOOL_OPTIONS"] = option
    options = {
        "argument": [option],
        "argument-file": [f"@{file}"],
        "options-file": [f"-XX:VMOptionsFile={file}"],
    }.get(given, [])
    command = [machine.program("java"), "-Xlog:disable", *options, *java_class]
    stage.assert_unharmed(*command, ways=["run"])


def for_old_glibc(version):
    """Compiler options for a program that runs on it."""
    found = machine.installed(f"glibc{version}/*/sysroot")
    (root,) = found or [pytest.skip(f"glibc{version} is not installed")]
    (loader,) = Path(root).glob("lib64/ld-linux*")
    folders = [f"-{letter}{root}/{each}" for letter in "BL" for each in ("lib64", "usr/lib64")]
    return [f"--sysroot={root}", *folders, f"-Wl,-I{loader},-rpath={root}/lib64"]


@pytest.mark.parametrize("libc", ["musl", "2.17", "2.28"])
def test_other_c_libraries_and_every_way_to_start_a_child(stage, build, libc):
    options = {"compiler": "musl-gcc"} if libc == "musl" else {}
    flags = [] if libc == "musl" else for_old_glibc(libc)
    parent = build("parent", PROGRAMS / "parent.c", *flags, **options)
    stage.assert_unharmed(parent, build("hello", HELLO, *flags, **options), says="with 3 words")


@on_x86_64
def test_a_program_with_a_loader_and_no_c_library(stage, build):
    source = r"""void _start(void) {
        long call = 1;
        __asm__ volatile("syscall" : "+a"(call) : "D"(1), "S"("survived"), "d"(8) : "rcx", "r11");
        __asm__ volatile("syscall" :: "a"(60), "D"(3));
    }"""
    stage.assert_unharmed(build("bare", source, "-nostdlib", "-pie"), ways=["run"])


def test_ldd_lists_the_programs_own_libraries(stage):
    stage.assert_unharmed("sh", "-c", "ldd /bin/sh | cut -d'(' -f1", says="libc", ways=["run"])


@pytest.mark.parametrize("by", ["truestack", "parent", "script"])
def test_a_32_bit_program(stage, build, by):
    hello = build_32_bit(build, HELLO)
    script = hello.with_name("script")
    script.write_text(f"#! {hello} option\n")
    script.chmod(0o755)
    parent = build("parent", PROGRAMS / "parent.c")
    command = {"truestack": [hello], "parent": [parent, hello], "script": [parent, script]}[by]
    stage.assert_unharmed(*command, says="hello")


@pytest.mark.usefixtures("as_root")
@pytest.mark.parametrize("options", [[], ["-static"]], ids=["dynamic", "static"])
def test_children_of_a_user_who_cannot_read_our_files(stage, build, options):
    stage.use_copy_of_truestack("private")
    parent = build("parent", PROGRAMS / "parent.c", *options)
    stage.assert_unharmed(parent, "--user", build("hello", HELLO), says="hello")


@pytest.mark.usefixtures("as_root")
def test_a_wrapper_that_keeps_its_capabilities_until_the_exec(stage):
    stage.use_copy_of_truestack("private")
    stage.assert_unharmed("setpriv", "--reuid=65534", "/bin/echo", "survived")


@pytest.mark.usefixtures("as_root")
def test_children_in_a_new_root(stage, build):
    root, hello = stage.folder / "root", build("hello", HELLO)
    needed = re.findall(r"/\S+", subprocess.check_output(["ldd", hello], text=True))
    for path in map(Path, [hello, *needed, "/bin/sh"]):
        (copy := root / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    parent = build("parent", PROGRAMS / "parent.c")
    stage.assert_unharmed(parent, "--root", root, hello, says="hello")


def test_truestack_is_removed_while_the_program_runs(stage):
    library = stage.use_copy_of_truestack("copy") / "truestack" / "agents" / "preload.abi3.so"
    script = f"mv {library} {library}.old; /bin/echo survived; mv {library}.old {library}"
    stage.assert_unharmed("sh", "-c", script)


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_a_program_under_a_sanitizer(stage, build, sanitizer):
    parent = build("parent", PROGRAMS / "parent.c", f"-fsanitize={sanitizer}")
    stage.assert_unharmed(parent, "/bin/true", ASAN_OPTIONS="detect_leaks=0")


def test_the_users_own_preloaded_library(stage, build):
    source = """#include <unistd.h>
    __attribute__((constructor)) static void greet(void) { write(1, "survived\\n", 9); }"""
    library = build("greeter.so", source, "-shared", "-fPIC")
    command = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {library}" env /bin/true']
    stage.assert_unharmed(*command)
