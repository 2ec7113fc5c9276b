"""Python programs whose frames are read from memory give the same output, status and files."""

import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.capturing import eventually, is_traced, running
from tests.support.command import truestack
from truestack import store

HOSTILE = Path(__file__).with_name("programs") / "hostile.py"
# It checks its own work and its pipe, until its input ends.
SERVER = """
import os, select, threading, zlib
out, into = os.pipe()
block = bytes(range(256)) * 1000
def drain():
    with open(out, "rb") as pipe:
        while data := pipe.read(len(block)):
            assert data == block
(drainer := threading.Thread(target=drain)).start()
print("ready", flush=True)
while not select.select([0], [], [], 0)[0]:
    assert zlib.decompress(zlib.compress(block)) == block
    assert sum(each for each in range(9999)) == 49985001
    with open(into, "wb", closefd=False) as pipe:
        pipe.write(block)
os.close(into)
drainer.join()
print("survived")
"""


@pytest.fixture(autouse=True)
def _with_ptrace():
    machine.require_sampler("ptrace")


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("version", "scene"),
    [
        ("3.11", "forks_and_exits"),
        ("3.11", "recurses"),
        ("3.14t", "has_odd_names"),
        ("3.14t", "starts_a_subinterpreter"),
    ],
)
def test_a_passive_recording(stage, version, scene):
    python = sys.executable if version == "3.11" else machine.python(version)
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    stage.record_options = ["--passive", "-F", "999"]
    stage.assert_unharmed(python, HOSTILE, scene, ways=["ptrace"])
    assert "tracer-ended" not in [warning.code for warning in stage.profile().run.warnings]


def test_attaching_and_asking_for_stacks(tmp_path):
    with running(sys.executable, "-c", SERVER) as process:
        assert process.stdout.readline() == "ready\n"
        truestack("record", "-o", tmp_path / "out", "-d", 1, "-F", 999, "-p", process.pid)
        assert "drain" in truestack("stacks", process.pid).stdout
        eventually(lambda: not is_traced(process.pid))
        assert (*process.communicate(), process.returncode) == ("survived\n", "", 0)
    assert "<module>" in [each.name for each in store.load(tmp_path / "out").functions]
