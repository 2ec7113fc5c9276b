"""Chromium, Deno's own build, and a V8 that only its names give away, on one known call graph."""

import shlex
import shutil

import pytest

from tests.support import machine
from tests.support.embedders import PAGE, chromium_command, deno_environment, official_deno
from tests.support.recording import UNRESOLVED, assert_share, line_of, record
from tests.support.runtimes import RATE, is_sure, perf_map_of
from truestack.runtimes.v8.v8_reasons import CHROMIUM_WITHOUT_NAMES
from truestack.tools.doctor import runtimes as doctor

pytestmark = pytest.mark.exhaustive

SCRIPT = PAGE / "calls.js"
PATHS = {
    "leaf": ["(anonymous)", "main", "round", "sums", "leaf"],
    "parses": ["(anonymous)", "main", "round", "parses"],
}
# With no log, nothing says what was inlined, so a path can be true only without that.
NO_INLINING = ["--no-turbo-inlining", "--no-maglev-inlining"]


def own_frames(stack):
    return [each for each in stack.script if each["name"] == UNRESOLVED or is_own(each)]


def is_own(frame):
    return frame["file"] == str(SCRIPT)


def assert_true_paths(recording, holds):
    for name, path in PATHS.items():
        stacks = recording.through(name)
        assert_share(stacks, lambda s, path=path: [f["name"] for f in own_frames(s)] == path, 0.95)
        assert_share(stacks, holds, 0.9)


def assert_plain_functions(recording):
    """Each is one function in all its tiers, and no label of V8's is left as it was."""
    frames = [frame for stack in recording.stacks for frame in stack.frames]
    assert not {f["name"] for f in frames if f["name"].startswith(("JS:", "Builtin:", "Bytecode:"))}
    for name in PATHS:
        named = [frame for frame in frames if frame["name"] == name]
        assert {(frame["kind"], frame["file"]) for frame in named} == {("js", str(SCRIPT))}
        tiers = {frame["tier"] for frame in named}
        assert tiers <= {"interpreter", "sparkplug", "maglev", "turbofan"}
        assert [row["name"] for row in recording.report["functions"]].count(name) == 1


def record_chromium(folder, *options):
    url = (PAGE / "index.html").as_uri()
    # At the usual rate the recorder falls behind a browser's start, and leaves samples out.
    recording = record(folder, *chromium_command(folder / "data", url, *options), options=RATE)
    assert "<title>survived" in recording.result.stdout
    return recording


def remove_perf_maps(recording):
    for pid in {stack.pid for stack in recording.stacks}:
        perf_map_of(pid).unlink(missing_ok=True)


def test_the_switch_that_we_give_for_chromium_brings_true_paths_lines_and_deopts(tmp_path):
    switch = CHROMIUM_WITHOUT_NAMES.partition("Start it with ")[2].partition(". The")[0]
    recording = record_chromium(tmp_path, *shlex.split(switch))
    assert_true_paths(recording, is_sure)
    assert_plain_functions(recording)
    call = line_of(SCRIPT, "return leaf(")
    assert_share(recording.through("leaf"), lambda s: s.frame("sums")["line"] == call, 0.9)
    assert recording.warnings("Chromium") == []
    checks = [each["stack"][0] for each in recording.deopts["deopts"] if each["kind"] == "eager"]
    assert ("leaf", line_of(SCRIPT, "i < count")) in {(at["name"], at["line"]) for at in checks}
    inline = [
        f for s in recording.stacks for f in s.script[:1] if f["file"] == str(PAGE / "index.html")
    ]
    assert {frame["title"] for frame in inline} == {"top level of page/index.html"}


def test_chromium_with_only_a_perf_map(tmp_path):
    # A map does not tell when the collector moves bytecode.
    flags = " ".join(["--perf-basic-prof", "--no-compact", *NO_INLINING])
    recording = record_chromium(tmp_path, "--no-sandbox", f"--js-flags={flags}")
    remove_perf_maps(recording)
    assert_true_paths(recording, lambda stack: stack.end == "root")
    assert_plain_functions(recording)
    (warning,) = recording.warnings("Chromium")
    assert '--js-flags="--log-code' in warning


def test_doctor_gives_the_switch_for_chromium_and_does_not_start_it(tmp_path, monkeypatch):
    (browser := tmp_path / "chromium").write_text(f"#!/bin/sh\n: > {tmp_path}/started\n")
    browser.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (finding,) = [each for each in doctor.findings() if each.subject == "chromium"]
    assert CHROMIUM_WITHOUT_NAMES.partition(". ")[2] in finding.detail
    assert not (tmp_path / "started").exists()


def test_denos_own_build_has_sure_stacks_through_its_native_frames(tmp_path):
    recording = record(tmp_path, official_deno(), "run", SCRIPT, env=deno_environment(tmp_path))
    assert_true_paths(recording, is_sure)
    assert_share(recording.through("parses"), lambda s: "__libc_start_main" in s.names, 0.95)


def test_the_log_of_a_process_that_ends_before_we_look_is_found_beside_its_dump(tmp_path):
    """As that of a renderer which starts when its browser is about to end."""
    machine.require_sampler("perf")
    unseen = ["sh", "-c", 'kill -STOP $PPID; "$@"; kill -CONT $PPID', "sh"]
    source = "(function spins() {"
    source += (
        "const stop = process.cpuUsage().user + 3e5; while (process.cpuUsage().user < stop); })()"
    )
    deno = [official_deno(), "eval", "--v8-flags=--log-code,--perf-prof", source]
    options = ["--passive", "--sampler", "perf", "-F", 199]
    recording = record(tmp_path, *unseen, *deno, options=options, env=deno_environment(tmp_path))
    assert_share(recording.through("spins"), lambda stack: stack.frame("spins")["line"] == 1, 0.9)
    assert recording.warnings("logging flags") == []


@pytest.mark.parametrize("flag", ["--perf-prof", "--perf-basic-prof"])
def test_an_unknown_embedder_is_known_by_its_names(tmp_path, flag):
    embedder = shutil.copy(official_deno(), tmp_path / "embedder")
    # Baseline code comes at once, and so is out of the dump's buffer long before the end.
    flags = ",".join([flag, "--always-sparkplug", "--max-opt=1"])
    command = [embedder, "run", f"--v8-flags={flags}", SCRIPT]
    recording = record(tmp_path, *command, options=["--passive"], env=deno_environment(tmp_path))
    remove_perf_maps(recording)
    assert_true_paths(recording, is_sure)
    assert_plain_functions(recording)
