"""Hostile but legitimate Node programs give the same output, status and files under us."""

import json
import shutil
import subprocess
from pathlib import Path

import playwright
import pytest

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.unharmed import limited

HOSTILE = Path(__file__).with_name("programs") / "hostile.js"
# Node 25 stands for the versions whose memory we leave alone.
UNTESTED = 25
OFFICIAL_NODE = Path(playwright.__file__).parent / "driver" / "node"
FROM_SNAPSHOT = (
    "require('v8').startupSnapshot.setDeserializeMainFunction(() => console.log('woke'))"
)
FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2"

every_node = pytest.mark.parametrize("major", NODE_MAJORS)
every_v8 = pytest.mark.parametrize("runtime", [*NODE_MAJORS, UNTESTED, "deno"])
oldest_and_newest = pytest.mark.parametrize("major", [NODE_MAJORS[0], NODE_MAJORS[-1]])


def hostile(runtime, *arguments):
    if runtime != "deno":
        return [machine.node(runtime), HOSTILE, *arguments]
    flags = "--v8-flags=--allow-natives-syntax"
    return [
        machine.program("deno"),
        "run",
        "-A",
        "--unstable-detect-cjs",
        flags,
        HOSTILE,
        *arguments,
    ]


@every_v8
def test_out_of_descriptors(stage, runtime):
    stage.assert_unharmed(*limited("-n 200", *hostile(runtime, "outOfDescriptors")), says="EMFILE")


@every_node
def test_closing_our_descriptors_and_reusing_their_numbers(stage, major):
    stage.assert_unharmed(*limited("-n 200", *hostile(major, "reusesDescriptors")), says="worker 0")


@oldest_and_newest
def test_the_program_gets_the_descriptors_that_it_would_have_got(stage, major):
    stage.assert_unharmed(*hostile(major, "lowDescriptors"))


@oldest_and_newest
def test_hardly_any_descriptors(stage, major):
    stage.assert_unharmed(*limited("-n 24", *hostile(major, "compiles")))


@every_node
def test_no_file_may_grow(stage, major):
    stage.assert_unharmed(*limited("-f 0", *hostile(major, "compiles")))


@oldest_and_newest
def test_a_limit_on_files_that_comes_later(stage, major):
    stage.assert_unharmed(*hostile(major, "lowersFileSizeLimit"), says="worker 0")


@oldest_and_newest
@pytest.mark.usefixtures("small_disk")
@pytest.mark.parametrize(("scene", "says"), [("fillsDisk", "ENOSPC"), ("needsDisk", "survived")])
def test_a_small_disk(stage, major, scene, says):
    stage.assert_unharmed(*hostile(major, scene), says=says)


@oldest_and_newest
def test_the_temporary_folder_vanishes(stage, major):
    stage.assert_unharmed(*hostile(major, "emptiesTemporaryFolder"), says="42")


@pytest.mark.usefixtures("as_root")
def test_becoming_a_user_who_cannot_read_our_files(stage):
    stage.use_copy_of_truestack("private")
    stage.assert_unharmed(OFFICIAL_NODE, HOSTILE, "dropsPrivileges", says="child")


@oldest_and_newest
def test_a_daemon_that_starts_programs_after_the_recording(stage, major):
    stage.last_file = "daemon.out"
    stage.assert_unharmed(*hostile(major, "detaches"))


@pytest.mark.parametrize("runtime", [*NODE_MAJORS, "deno"])
@pytest.mark.parametrize("options", [[], ["--precise"]], ids=["usual", "precise"])
def test_it_sees_neither_our_flags_nor_their_hash(stage, runtime, options):
    stage.record_options = options
    command = hostile(runtime, "looksAtItself", "--log-level=debug", "--prof")
    stage.assert_unharmed(*command, ways=["run"], NODE_OPTIONS="--no-deprecation")
    stage.assert_unharmed(*command, ways=["perf"])


def test_the_official_build_sees_nothing_either(stage):
    stage.assert_unharmed(OFFICIAL_NODE, HOSTILE, "looksAtItself")


@every_node
def test_traces_that_it_asks_for_while_it_runs(stage, major):
    count = ["sh", "-c", '"$@" | grep -c "deoptimizing.*area"', "sh"]
    stage.assert_unharmed(*count, *hostile(major, "asksForTraces"), says="40", ways=["run"])


def test_other_traces_that_it_asks_for(stage):
    count = ["sh", "-c", '"$@" | grep -i "baseline" | grep -c "area1[012]"', "sh"]
    node = [machine.node(24), "--always-sparkplug", "--trace-baseline"]
    assert stage.run(None, [*count, *node, HOSTILE, "compiles"], {}).status == 0
    stage.assert_unharmed(*count, *node, HOSTILE, "compiles", says="", ways=["run"])


def test_a_heap_that_is_too_small_for_compiled_regexps(stage):
    node = [machine.node(22), "--max-old-space-size=48"]
    stage.assert_unharmed(*node, HOSTILE, "keepsManyRegExps", ways=["perf", "run"])


@every_node
def test_a_program_that_ships_only_bytecode(stage, major):
    cache = stage.folder / "bytecode"
    subprocess.run(hostile(major, "writesCodeCache", cache), check=True)
    stage.assert_unharmed(*hostile(major, "runsBytecode", cache), says="false 420000")


@pytest.mark.parametrize("major", [*NODE_MAJORS, UNTESTED])
def test_a_snapshot_that_was_built_without_us(stage, major):
    (stage.folder / "entry.js").write_text(FROM_SNAPSHOT)
    node = [machine.node(major), "--title", "app", "--snapshot-blob", stage.folder / "start.blob"]
    subprocess.run([*node, "--build-snapshot", "entry.js"], cwd=stage.folder, check=True)
    stage.assert_unharmed(*node, says="woke")


@pytest.mark.parametrize("which", ["official", "installed"])
@pytest.mark.parametrize(
    ("option", "source"),
    [("useSnapshot", FROM_SNAPSHOT), ("useCodeCache", "console.log('woke')")],
    ids=["snapshot", "code-cache"],
)
def test_a_single_executable(stage, which, option, source):
    node = OFFICIAL_NODE if which == "official" else machine.node()
    if FUSE.encode() not in Path(node).read_bytes():
        pytest.skip("this Node is a shared library, and makes no single executables")
    (stage.folder / "main.js").write_text(source)
    config = {"main": "main.js", "output": "sea.blob", "disableExperimentalSEAWarning": True}
    (stage.folder / "sea.json").write_text(json.dumps({**config, option: True}))
    subprocess.run([node, "--experimental-sea-config", "sea.json"], cwd=stage.folder, check=True)
    app = shutil.copy(node, stage.folder / "app")
    postject = machine.npm_package("postject") / "dist" / "cli.js"
    inject = [machine.node(), postject, app, "NODE_SEA_BLOB", "sea.blob", "--sentinel-fuse", FUSE]
    subprocess.run(inject, cwd=stage.folder, check=True)
    stage.assert_unharmed(app, "--log", "--perf-prof", says="woke")


def test_a_deno_that_lacks_one_of_our_flags(stage):
    (deno,) = machine.installed("deno1/bin/deno") or [pytest.skip("deno1 is not installed")]
    stage.record_options = ["--precise"]
    stage.assert_unharmed(deno, "eval", "console.log('survived')", DENO_DIR=stage.folder / "deno")


@pytest.mark.parametrize(
    "options", [["--v8-options"], ["--log", "--no-logfile-per-isolate", "--logfile=-"]]
)
def test_options_that_print_v8s_state(stage, options):
    kinds_of_line = ["sh", "-c", '"$@" | cut -d, -f1 | sort -u', "sh"]
    stage.assert_unharmed(*kinds_of_line, machine.node(), *options, says="", ways=["run"])
