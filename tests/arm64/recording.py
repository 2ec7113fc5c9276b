"""Shell scripts that record a Node in the guest, into `PROFILE`."""

import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.attaching import GATE
from benchmarks.samples import read_truestack
from benchmarks.truth.generator import generate
from benchmarks.truth.judge import Score
from benchmarks.truth.scoring import Mode
from tests.arm64.guest import Guest

PROFILE = "profile.truestack"

# The guest is over ten times slower than a real machine, and a program would end while the recorder
# is still loading. So it is held back for some seconds of the guest's clock.
_LAUNCH = """
{record} -- {node} -r ./gate.js {arguments} & recorder=$!
until [ -e waiting ]; do kill -0 $recorder; sleep 0.1; done
sleep 8
touch go
wait $recorder
"""
_ATTACH = """
{node} -r ./gate.js {arguments} & program=$!
until [ -e waiting ]; do kill -0 $program; sleep 0.1; done
{record} -p $program & recorder=$!
until ls -l /proc/$recorder/fd | grep -q perf_event ||
    grep -q 'TracerPid:.[1-9]' /proc/$program/status
do kill -0 $recorder; sleep 0.1; done
sleep 8
touch go
wait $program
wait $recorder
"""


def record(guest: Guest, folder: Path, major: int, mode: Mode, arguments: Sequence[object]) -> str:
    """Returns what the program and the recorder printed."""
    words = {
        "node": f"node{major}",
        "record": shlex.join(["truestack", "record", "-o", PROFILE, *mode.record_options]),
        "arguments": shlex.join(map(str, [*mode.node_flags, *arguments])),
    }
    shutil.copy(GATE, folder)
    script = _ATTACH if mode.attached else _LAUNCH
    return guest.run(folder, script.format_map(words))


def score(guest: Guest, major: int, mode: Mode, seeds: Iterable[int], seconds: float) -> Score:
    total = Score()
    for seed in seeds:
        folder = guest.new_folder()
        program = generate(seed, folder / "program")
        linger = shutil.copy(Path(__file__).with_name("linger.js"), folder)
        record(guest, folder, major, mode, ["-r", linger, program.entry, round(seconds * 1000)])
        total.add(program, [each for each in read_truestack(folder / PROFILE) if each.main_thread])
    return total
