"""Compares our Python frames with py-spy's: at the same moments, or as both sample in turns."""

import json
import math
import os
import re
import signal
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.capturing import await_cpu_time
from tests.support.command import truestack
from tests.support.stacks import await_state, main_thread
from truestack import api, store
from truestack.model.frames import Kind

RATE_HZ = 250
# Below this many samples in both together, a difference is far from normally distributed.
_FEWEST = 20
_FRAME = re.compile(r"(.*) \((.*?)(?::(\d+))?\)")


class Difference(NamedTuple):
    """Of one function's total, or of one line's own or total share."""

    key: tuple
    ours: float
    theirs: float
    standard_errors: float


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
            [_place(x["name"], x["file"], x["line"]) for x in frames if x["kind"] == "python"],
            [_place(x["name"], x["filename"], x["line"]) for x in reversed(theirs)],
        )


def take_turns(pid, folder, seconds, turns=1):
    """Ours and theirs: counts of paths, each of (name, file, line) from the root."""
    ours, theirs = Counter(), Counter()
    for _ in range(turns):
        ours += _ours(pid, folder / "ours.truestack", seconds)
        theirs += _theirs(pid, folder / "theirs.txt", seconds)
    return ours, theirs


def differences(ours, theirs):
    """The greatest first."""
    sizes = ours.total(), theirs.total()
    one, other = _tally(ours), _tally(theirs)
    found = []
    for key, count in (one + other).items():
        if _FEWEST <= count <= sum(sizes) - _FEWEST:
            pooled, shares = count / sum(sizes), (one[key] / sizes[0], other[key] / sizes[1])
            error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
            found.append(Difference(key, *shares, abs(shares[0] - shares[1]) / error))
    return sorted(found, key=lambda each: -each.standard_errors)


def _place(name, file, line):
    """py-spy's names are not always qualified."""
    return name.rpartition(".")[2], file, int(line or 0)


def _tally(paths):
    counts = Counter()
    for path, count in paths.items():
        keys = {("function", name, file) for name, file, _ in path}
        keys |= {("line", *frame) for frame in path} | {("own line", *path[-1])}
        counts.update(dict.fromkeys(keys, count))
    return counts


def _ours(pid, path, seconds):
    truestack("record", "-o", path, "--sampler", "ptrace", "-F", RATE_HZ, "-d", seconds, "-p", pid)
    profile, paths = store.load(path), Counter()
    for node, count in Counter(profile.samples["stack"].tolist()).items():
        frames = tuple(
            _place(each.function.name, each.function.file, each.line)
            for each in profile.stack(node)
            if each.function.kind is Kind.PYTHON
        )
        paths[frames or (("", "", 0),)] += count
    return paths


def _theirs(pid, path, seconds):
    options = ["-f", "raw", "--full-filenames", "-r", RATE_HZ, "-d", seconds, "-p", pid]
    command = [executable(), "record", "-o", path, *options]
    subprocess.run(list(map(str, command)), capture_output=True, check=True, timeout=120)
    paths = Counter()
    for line in path.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        found = filter(None, map(_FRAME.fullmatch, stack.split(";")))
        frames = tuple(_place(*each.groups()) for each in found)
        paths[frames or (("", "", 0),)] += int(count)
    return paths
