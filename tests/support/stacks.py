"""Starts programs that get stuck, and asks for their stacks as a user would."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import machine
from tests.support.capturing import await_cpu_time, eventually, running
from tests.support.command import truestack
from truestack.capture import procfs


def stacks_of(pid, **options):
    return json.loads(truestack("stacks", pid, "--json", **options).stdout)


def main_thread(document, pid):
    [thread] = [each for each in document["threads"] if each["tid"] == pid]
    return thread


def names(thread, *kinds):
    return [frame["name"] for frame in thread["frames"] if not kinds or frame["kind"] in kinds]


def await_state(tid, state):
    eventually(lambda: procfs.stat(tid).state == state)


def _is_asleep(tid):
    """A thread shows S just before it leaves its CPU. Its system call shows only afterwards."""
    if procfs.stat(tid).state != "S":
        return False
    return Path(f"/proc/{tid}/syscall").read_text() != "running\n"


@contextmanager
def stuck(*command, state, **options):
    """Yields the process once it has printed a line and is in that state: for S, every thread."""
    with running(*command, **options) as process:
        process.first_line = process.stdout.readline()
        assert process.first_line, process.stderr.read()
        if state == "R":
            await_cpu_time(process.pid, 0.02)
        elif state == "S":
            eventually(lambda: all(map(_is_asleep, procfs.threads(process.pid))))
        else:
            await_state(process.pid, state)
        yield process


def gdb_frames(pid):
    """For each thread, root first: the name, and the line if it is known."""
    script = ["set backtrace past-main on", "set width 0", "thread apply all bt"]
    command = [machine.program("gdb"), "-nx", "-batch", "-iex", "set debuginfod enabled off"]
    command += ["-p", str(pid), *(word for line in script for word in ("-ex", line))]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    threads = {}
    for tid, listing in re.findall(r"^Thread .*?(?:LWP|process) (\d+).*\n((?:#.*\n)+)", text, re.M):
        found = re.findall(r"^#\d+ +(?:0x\w+ in )?(.+?) \(.*?(?: at \S+:(\d+))?$", listing, re.M)
        threads[int(tid)] = [(name, int(line) if line else None) for name, line in found[::-1]]
    return threads
