"""The files in deploy/: outside tools check them, and their commands run with their privileges.

No service is started and no cluster is asked. `confined.py` stands in for systemd and the kubelet.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.support import machine, sandbox
from tests.support.command import truestack
from tests.support.rollups import small_files

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy" / "truestack-watch@.service"
DEPLOYMENT = yaml.safe_load((ROOT / "deploy" / "sidecar.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]["spec"]
(SIDECAR,) = POD["initContainers"]
USER, OTHER_USER = POD["securityContext"]["runAsUser"], 1001

_SERVER = """
function burn() {
  let sum = 0;
  for (let i = 0; i < 2e7; i++) sum += i % 7;
  return sum;
}
function doze() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); }
setInterval(function turn() { burn(); doze(); }, 1);
console.log(process.pid);
"""


def unit_settings():
    settings = defaultdict(list)
    text = UNIT.read_text().replace("\\\n", " ").replace("%i", "shop").replace("$$", "$")
    for key, value in re.findall(r"(?m)^(\w+)=(.*)$", text):
        settings[key].append(value)
    return settings


def system_calls(names):
    """With systemd's groups spelled out."""
    found = {name for name in names if not name.startswith("@")}
    if groups := set(names) - found:
        command = [machine.program("systemd-analyze"), "syscall-filter", *groups]
        listed = subprocess.check_output(command, text=True)
        found |= system_calls(re.findall(r"(?m)^ +([@\w-]+)$", listed))
    return found


def analyzed(folder, *words):
    shutil.copy(UNIT, folder / "truestack-watch@shop.service")
    (folder / "shop.service").write_text("[Service]\nExecStart=/bin/true\n")
    command = [machine.program("systemd-analyze"), *words, folder / "truestack-watch@shop.service"]
    return subprocess.run(command, capture_output=True, text=True)


def test_systemd_finds_no_fault(tmp_path):
    result = analyzed(tmp_path, "verify", "--man=no", "--recursive-errors=no")
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_systemd_rates_the_unit_as_confined(tmp_path):
    result = analyzed(tmp_path, "security", "--offline=true", "--threshold=25")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_sidecar_fits_the_schema_of_kubernetes(version):
    kubernetes_validate.validate(DEPLOYMENT, version, strict=True)
    misspelled = json.loads(json.dumps(DEPLOYMENT).replace("shareProcessN", "shareN"))
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelled, version, strict=True)


class Machine:
    """Starts confined processes, whose only writable folder is `home`."""

    def __init__(self, folder):
        if not machine.succeeds("setpriv", "--reuid=1", "true"):
            pytest.skip("the user cannot be changed here")
        sandbox.own_namespaces()
        if Path("/proc/sys/kernel/yama").exists() and int(_sysctl("yama/ptrace_scope")):
            pytest.skip("Yama lets ptrace reach only children")
        machine.require_sampler("ptrace")
        self.folder, self.home, self.log = folder / "seen", folder / "home", folder / "log"
        for each, mode in (self.folder, 0o755), (self.home, 0o777):
            each.mkdir()
            each.chmod(mode)
        self.add_program("truestack", f'exec {shlex.quote(sys.executable)} -m truestack "$@"')
        self.add_program("server.js", _SERVER, first_line="")
        self.node = os.path.realpath(machine.node())
        libraries = [each for each in sys.path if each and os.path.isdir(each)]
        needed = [ROOT, sys.prefix, sys.base_prefix, Path(self.node).parents[1], *libraries]
        self._needed = [os.path.realpath(each) for each in [*needed, self.folder]]

    def add_program(self, name, text, first_line="#!/bin/sh\n"):
        (self.folder / name).write_text(f"{first_line}{text}\n")
        (self.folder / name).chmod(0o755)

    def confined(self, command, **settings):
        settings = {"user": USER, "needed": self._needed, "writable": [str(self.home)], **settings}
        confine = [sys.executable, Path(__file__).with_name("confined.py"), json.dumps(settings)]
        return ["unshare", "--mount", *map(str, [*confine, *command])]

    @contextmanager
    def running(self, command, variables=(), **options):
        own = {"PATH": f"{self.folder}:/usr/bin:/bin", "TMPDIR": str(self.home), **dict(variables)}
        with (
            self.log.open("a") as log,
            subprocess.Popen(command, env=own, stdout=subprocess.PIPE, stderr=log, **options) as it,
        ):
            try:
                yield it
            finally:
                it.kill()

    @property
    def server(self):
        return self.confined([self.node, self.folder / "server.js"])

    def stacks(self, metric):
        options = "-f", "jsonl", "-o", "-", "--metric", metric
        lines = truestack("export", self.home / "windows", *options, status=None).stdout
        return [json.loads(line) for line in lines.splitlines()]

    def has_seen(self, metric, function):
        """In a whole stack, under its caller."""
        return any(
            row["end"] == "root" and {"turn", function} <= {each["name"] for each in row["frames"]}
            for row in self.stacks(metric)
        )

    def wait_until(self, condition, process):
        """Looks again after every third window."""
        deadline, seen = time.monotonic() + 300, 0
        while True:
            if (count := len(small_files(self.home / "windows"))) >= seen + 3:
                if condition():
                    return
                seen = count
            assert process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def await_names(self, process):
        self.wait_until(lambda: self.has_seen("cpu", "burn"), process)
        self.wait_until(lambda: self.has_seen("blocked", "doze"), process)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("user", "capabilities"), [(USER, []), (OTHER_USER, ["sys_ptrace", "dac_read_search"])]
)
def test_the_units_command_works_with_the_units_privileges(tmp_path, user, capabilities):
    here, settings = Machine(tmp_path), unit_settings()
    assert settings["CapabilityBoundingSet"] == [""]
    allowed, refused = (each.lstrip("~").split() for each in settings["SystemCallFilter"])
    calls = sorted(system_calls(allowed) - system_calls(refused))
    variables = dict(w.split("=") for each in settings["Environment"] for w in shlex.split(each))
    variables["OPTIONS"] += " --every 0.3"
    variables |= {"STATE_DIRECTORY": str(here.home), "XDG_CACHE_HOME": str(here.home)}
    command = shlex.split(*settings["ExecStart"])
    command = here.confined(command, user=user, capabilities=capabilities, allowed=calls)
    with here.running(here.server) as server:
        here.add_program("systemctl", f"echo {int(server.stdout.readline())}")
        with here.running(command, variables) as watcher:
            here.await_names(watcher)
            watcher.terminate()
            assert watcher.wait() == 0
        assert server.poll() is None
    if not machine.refusal("perf") and int(_sysctl("perf_event_paranoid")) <= 2:
        assert "ptrace" not in here.log.read_text()
    assert "service=shop" in str(small_files(here.home / "windows")[0])


@pytest.mark.exhaustive
@pytest.mark.parametrize("capabilities", [[], ["dac_read_search"], ["sys_ptrace"]])
def test_another_user_needs_both_capabilities(tmp_path, capabilities):
    here = Machine(tmp_path)
    with here.running(here.server) as server:
        command = ["truestack", "stacks", int(server.stdout.readline())]
        with here.running(here.confined(command, user=OTHER_USER, capabilities=capabilities)) as it:
            assert b"turn" not in it.stdout.read()
            it.wait()
    assert "truestack: " in here.log.read_text()


@pytest.mark.exhaustive
def test_the_sidecars_command_works_in_a_pod_and_outlives_its_server(tmp_path):
    here = Machine(tmp_path)
    assert POD["shareProcessNamespace"]
    assert SIDECAR["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    variables = {each["name"]: each.get("value", "7") for each in SIDECAR["env"]}
    variables["HOME"] = str(here.home)
    words = [re.sub(r"\$\((\w+)\)", lambda it: variables[it[1]], each) for each in SIDECAR["args"]]
    words = [re.sub("^--to=.*", f"--to={here.home}/windows", each) for each in words]
    # As the default seccomp profiles of Docker and containerd do.
    sidecar = here.confined(
        [*SIDECAR["command"], *words, "--every=0.3"], refused=["perf_event_open"]
    )
    # The pod's first process restarts the server, and then stops the sidecar, when it is told to.
    pod = f"""
        {shlex.join(sidecar)} & sidecar=$!
        for life in 1 2; do
            {shlex.join(here.server)} & server=$!
            read _; kill $server; wait $server
        done
        kill $sidecar; wait $sidecar"""
    command = [*sandbox.own_namespaces(), "sh", "-c", pod]
    with here.running(command, variables, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdout.readline()
        here.await_names(process)
        process.stdin.write(b"\n")
        second = int(process.stdout.readline())
        here.wait_until(lambda: second in {row["pid"] for row in here.stacks("cpu")}, process)
        process.stdin.write(b"\n")
        assert process.wait() == 0
    assert "ptrace" in here.log.read_text()
    assert here.stacks("cpu")[0]["labels"].items() >= {("version", "7"), ("node", "7")}


def _sysctl(name):
    return Path("/proc/sys/kernel", name).read_text()
