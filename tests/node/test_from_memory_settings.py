"""Names from memory with each build, flag, supervisor and restriction, and where there are none."""

import os
import re
import shlex
import shutil
import signal
import struct
from pathlib import Path

import playwright
import pytest

from tests.support import machine, sandbox
from tests.support.capturing import descendants, running
from tests.support.command import truestack
from tests.support.recording import Recording, assert_share, run_plainly, runtime_command
from tests.support.runtimes import is_sure, perf_map_of
from tests.support.scenes import MAIN, SCENES, attach_to, play, scene_environment

OFFICIAL = Path(playwright.__file__).parent / "driver" / "node"
PLAIN = (MAIN, "plain")


@pytest.fixture
def own_node(tmp_path):
    """A copy of an official build, to do harm to."""
    yield (copy := Path(shutil.copy(OFFICIAL, tmp_path / "service")))
    copy.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def renumbered(tmp_path_factory):
    copy = Path(shutil.copy(OFFICIAL, tmp_path_factory.mktemp("renumbered") / "service"))
    renumber_v8(copy)
    yield copy
    copy.unlink()


@pytest.fixture
def unknown_node(renumbered, monkeypatch):
    # The copy has the build id of the original.
    monkeypatch.setenv("XDG_CACHE_HOME", str(renumbered.with_name("cache")))
    return renumbered


def assert_named(played):
    played.assert_true("plain")
    assert played.report["warnings"] == []


def assert_only_native(played, why):
    assert not [stack for stack in played.stacks if any(f["kind"] == "js" for f in stack.frames)]
    assert_share(played.stacks, lambda stack: stack.end == "root", 0.9)
    assert played.warnings("lacks names")
    assert why in played.said


@pytest.mark.parametrize("how", ["attached", "passive"])
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_an_official_build_with_each_sampler(sampler, how, tmp_path):
    assert_named(play(tmp_path, how, OFFICIAL, *PLAIN, sampler=sampler))


def test_a_stripped_build(own_node, tmp_path):
    assert machine.succeeds(machine.program("strip"), own_node)
    played = play(tmp_path, "attached", own_node, *PLAIN)
    assert_named(played)
    assert_share(played.held("plain"), lambda stack: "ArrayForEach" in stack.names, 1)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_binary_that_is_gone(fate, own_node, tmp_path):
    def upgrade(pid):
        own_node.unlink()
        if fate == "replaced":
            shutil.copy(machine.program("sh"), own_node)
        return pid

    assert_named(play(tmp_path, "attached", own_node, *PLAIN, before=upgrade))


def test_text_on_large_pages(tmp_path):
    for node in (machine.node(), OFFICIAL):
        if not run_plainly(node, "--use-largepages=on", "-e", "0").stderr:
            return assert_named(play(tmp_path, "attached", node, "--use-largepages=on", *PLAIN))
    pytest.skip("no Node here can move its text to large pages")


@pytest.mark.parametrize("major", [20, 26])
@pytest.mark.parametrize(
    "flag", ["--jitless", "--interpreted-frames-native-stack", "--perf-basic-prof", "--perf-prof"]
)
def test_flags_that_change_code_or_describe_it_in_part(flag, major, tmp_path):
    tiers = [] if flag == "--jitless" else ["tiers"]
    played = play(tmp_path, "attached", machine.node(major), flag, *PLAIN, *tiers)
    perf_map_of(played.stacks[0].pid).unlink(missing_ok=True)
    assert_named(played)
    if tiers:
        played.assert_true("interpreter", "sparkplug", "turbofan")
        # Its closures are young, and move before its first samples are read.
        assert_share(played.held("sparkplug"), is_sure, 0.97)


def test_children_of_a_cluster_from_before_and_after_attaching(tmp_path):
    played = play(tmp_path, "attached", machine.node(), SCENES / "cluster.js")
    played.assert_true("early", "late")
    assert len({stack.pid for name in ("early", "late") for stack in played.held(name)}) == 2


def test_an_application_under_pm2s_daemon(tmp_path):
    node, pm2 = machine.node(), machine.npm_package("pm2") / "bin" / "pm2"
    home = tmp_path / "pm2"
    home.mkdir()
    # With this file and these variables, pm2 asks no server for news of itself.
    (home / "touch").touch()
    quiet = {"PM2_DISCRETE_MODE": "true", "PM2_DISABLE_VERSION_CHECK": "true"}
    env = scene_environment(node, PM2_HOME=str(home), **quiet)
    start = [node, pm2, "start", MAIN, "--no-autorestart", "-i", "1", "--", "plain"]
    started = run_plainly(*start, cwd=tmp_path, env=env)
    daemon = int((home / "pm2.pid").read_text())
    try:
        assert started.returncode == 0, started.stdout + started.stderr
        assert_named(attach_to(tmp_path, daemon))
    finally:
        os.killpg(daemon, signal.SIGKILL)


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_container_whose_binary_and_scripts_only_it_can_see(sampler, tmp_path):
    (private := tmp_path / "private").mkdir()
    steps = [
        ["mount", "-t", "tmpfs", "none", private],
        ["cp", "-r", OFFICIAL, SCENES, SCENES.with_name("clock.js"), private],
        ["exec", private / "node", private / SCENES.name / MAIN.name, "plain"],
    ]
    inside = " && ".join(shlex.join(map(str, step)) for step in steps)
    command = [*sandbox.own_namespaces(), "sh", "-c", inside]
    played = play(
        tmp_path, "attached", *command, sampler=sampler, before=lambda pid: descendants(pid)[0]
    )
    assert_named(played)
    assert "return hold(name) + sum" in played.output("report", "--lines", "inner")


@pytest.mark.parametrize("how", ["attached", "passive"])
def test_an_ordinary_user(how, tmp_path):
    tmp_path.chmod(0o777)
    user = sandbox.unprivileged()
    command = [*(user if how == "attached" else []), machine.node(), *PLAIN]
    assert_named(play(tmp_path, how, *command, prefix=user))


def test_deno_has_native_stacks_and_is_told_why(tmp_path):
    played = play(tmp_path, "attached", *runtime_command("deno"), *PLAIN)
    assert_only_native(played, "does not export the v8dbg_ symbols")


def test_an_unknown_v8_has_native_stacks_and_advice_that_works(unknown_node, tmp_path):
    played = play(tmp_path, "attached", unknown_node, *PLAIN)
    assert_only_native(played, "the layout of V8 99.")
    played.through("node::Start")
    (again := tmp_path / "again").mkdir()
    flags = re.search(r"give it (.*)\.", played.said)[1].split()
    stacks = play(again, "attached", unknown_node, *flags, *PLAIN).held("plain")
    assert_share(stacks, lambda stack: "plain" in stack.script_names, 0.9)


def test_interpreted_callers_without_names_stay_between_their_neighbours(unknown_node, tmp_path):
    program = """
        const text = JSON.stringify(Array.from({ length: 50000 }, (_, i) => ({ i })));
        setInterval(() => JSON.parse(text), 1);
        console.log();
    """
    recording = Recording(tmp_path / "out")
    with running(unknown_node, "--max-opt=0", "-e", program) as node:
        node.stdout.readline()
        truestack("record", "-o", recording.path, "-d", 1, "-p", node.pid)
    folded = recording.output("export", "-f", "folded")
    callers = re.findall(r"([^;]*);(?:\(unsure\);)?JsonParse\b", folded)
    assert set(callers) == {"(unresolved function)"}
    assert "(unresolved function)" in recording.output("report", "--top-down")
    assert "`truestack record`" not in recording.output("deopts")


def renumber_v8(binary):
    """To 99, in the variable and in the snapshots, which V8 holds against it."""
    version = run_plainly(binary, "-p", "process.versions.v8").stdout.strip().encode()
    contents = bytearray(binary.read_bytes().replace(version, b"99" + version[2:]))
    listed = run_plainly(machine.program("readelf"), "-W", "--dyn-syms", "-l", binary).stdout
    address = int(re.search(r"(\w{16}) .* _ZN2v88internal7Version6major_E", listed)[1], 16)
    for segment in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", listed):
        offset, start, size = (int(each, 16) for each in segment)
        if start <= address < start + size:
            struct.pack_into("<i", contents, offset + address - start, 99)
    binary.write_bytes(contents)


def test_attaching_only_reads(tmp_path):
    """Of the calls that could write to a process, signal it or connect to it, none is made."""
    calls = "process_vm_writev,ptrace,kill,tkill,tgkill,rt_sigqueueinfo,rt_tgsigqueueinfo"
    calls += ",pidfd_send_signal,pidfd_getfd,connect,bpf,?open,openat"
    log = tmp_path / "calls"
    strace = [machine.program("strace"), "-f", "--seccomp-bpf", "-o", log, "-e", f"trace={calls}"]
    assert_named(played := play(tmp_path, "attached", machine.node(), *PLAIN, prefix=strace))
    made = re.findall(r"(?m)^\d+ +(\w+)\((.*)", log.read_text())
    assert [call for call in made if not call[0].startswith("open")] == []
    of_processes = [arguments for _, arguments in made if '"/proc/' in arguments]
    assert any(f'"/proc/{played.stacks[0].pid}/mem"' in each for each in of_processes)
    assert [each for each in of_processes if "O_RDONLY" not in each] == []
