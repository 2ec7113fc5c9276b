"""Runs a program without us and under us, and compares all that it leaves behind."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

import truestack
from tests.support import machine
from tests.support.command import TRUESTACK
from truestack import store

WAYS = ("perf", "ptrace", "run")
# What the recorder prints once the program has ended: the command, then a line of totals.
_SUMMARY = re.compile(rb"^.*\n.* wall \xc2\xb7 (?s:.*)", re.MULTILINE)
_LONGEST_WAIT_SECONDS = 120


class Outcome(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes
    # By path below the working folder and the temporary one.
    files: dict


class Stage:
    """A working folder and a temporary one, which are new for each run but keep their paths."""

    def __init__(self, folder):
        self.folder = folder
        self.work, self.temporary = folder / "stage" / "work", folder / "stage" / "temporary"
        self.env = {}
        # Wraps truestack itself, or else the program.
        self.prefix = []
        self.record_options = []
        # Of these only the existence counts, and this one is waited for.
        self.varying_files, self.last_file = (), None

    def assert_unharmed(self, *command, says="survived", ways=WAYS, **env):
        """`says` proves that the program did what it is here for."""
        plain = self.run(None, command, env)
        assert says.encode() in plain.stdout, plain
        possible = [way for way in ways if way == "run" or not machine.refusal(way)]
        for way in possible:
            outcome = self.run(way, command, env)
            assert outcome == plain, f"under {way}:\n{outcome}\nplainly:\n{plain}"

    def assert_unharmed_by_hooks(self, *command, says="survived", sampler="perf", has_hooks=True):
        """Under --async, with the other sampler if this one is refused."""
        if machine.refusal(sampler):
            machine.require_sampler(sampler := "ptrace" if sampler == "perf" else "perf")
        self.record_options = [*self.record_options, "--async"]
        self.assert_unharmed(*command, says=says, ways=[sampler])
        codes = {warning.code for warning in self.profile().run.warnings}
        assert codes & {"async-not-hooked", "async-part-failed"} == (
            set() if has_hooks else {"async-not-hooked"}
        )

    def assert_unharmed_by_sampling(self, *command, says="survived", is_sampled=True):
        """Under --allocations."""
        machine.require_sampler(sampler := "ptrace" if machine.refusal("perf") else "perf")
        self.record_options = [*self.record_options, "--allocations"]
        self.assert_unharmed(*command, says=says, ways=[sampler])
        codes = {warning.code for warning in self.profile().run.warnings}
        assert ("allocations-not-sampled" not in codes) == is_sampled

    def profile(self):
        """That of the last recording."""
        return store.load(self.folder / "profile.truestack")

    def run(self, way, command, env):
        shutil.rmtree(self.work.parent, ignore_errors=True)
        self.work.mkdir(parents=True)
        self.temporary.mkdir()
        output = ["-o", self.folder / "profile.truestack"]
        ours = {
            None: [],
            "run": [*TRUESTACK, "run", *self.record_options, "--"],
        }.get(way, [*TRUESTACK, "record", *output, "--sampler", way, *self.record_options, "--"])
        env = {**os.environ, "TMPDIR": self.temporary, "NO_COLOR": "1", **self.env, **env}
        result = subprocess.run(
            [*self.prefix, *ours, *command],
            cwd=self.work,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while self.last_file and not (self.work / self.last_file).exists():
            assert time.monotonic() < deadline, f"{self.last_file} never came, under {way}"
            time.sleep(0.05)
        stderr = _SUMMARY.sub(b"", result.stderr, 1) if way in ("perf", "ptrace") else result.stderr
        return Outcome(result.returncode, result.stdout, stderr, self._files())

    def use_copy_of_truestack(self, name):
        """Installs it in a folder that only its owner can read."""
        place = self.folder / name
        place.mkdir(mode=0o700)
        shutil.copytree(Path(truestack.__file__).parent, place / "truestack")
        self.env["PYTHONPATH"] = place
        return place

    def _files(self):
        return {
            str(path.relative_to(self.work.parent)): path.is_file()
            and path.name not in self.varying_files
            and path.read_bytes()
            for path in self.work.parent.rglob("*")
        }


def build_32_bit(build, source):
    if not Path("/usr/lib32/libc.a").exists():
        pytest.skip("the 32-bit C library of x86-64 is not installed")
    if not machine.succeeds("sh", "-c", "/usr/lib32/libc.so.6"):
        pytest.skip("this kernel runs no 32-bit programs")
    return build("narrow", source, "-m32", "-I/usr/include/x86_64-linux-gnu")


def limited(options, *command):
    """A command under the shell's `ulimit`."""
    return ["sh", "-c", f'ulimit {options} && exec "$@"', "sh", *command]
