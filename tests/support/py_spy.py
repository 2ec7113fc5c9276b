"""Compares our Python frames with py-spy's, at the same moments."""

import json
import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.support.capturing import await_cpu_time
from tests.support.stacks import await_state, main_thread
from truestack import api


def executable():
    path = Path(sysconfig.get_path("scripts"), "py-spy")
    return path if path.exists() else pytest.skip("py-spy is not installed")


def at_moments(pid, count):
    """Ours and theirs, of the main thread while it is suspended: each (name, file, line)."""
    command = [executable(), "dump", "--nonblocking", "--json", "-p", str(pid)]
    for _ in range(count):
        await_cpu_time(pid, 0.003)
        os.kill(pid, signal.SIGSTOP)
        await_state(pid, "T")
        frames = main_thread(api.stacks(pid), pid)["frames"]
        dumped = subprocess.run(command, capture_output=True, check=False, timeout=120)
        os.kill(pid, signal.SIGCONT)
        threads = json.loads(dumped.stdout) if dumped.returncode == 0 else []
        theirs = next((each["frames"] for each in threads if each["os_thread_id"] == pid), [])
        yield (
            [place(x["name"], x["file"], x["line"]) for x in frames if x["kind"] == "python"],
            [place(x["name"], x["filename"], x["line"]) for x in reversed(theirs)],
        )


def place(name, file, line):
    """py-spy's names are not always qualified."""
    return name.rpartition(".")[2], file, int(line or 0)
