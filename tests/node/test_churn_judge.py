"""The judge of short-lived code notices a dead function's name, however plausible the stack."""

import re
import subprocess
from collections import defaultdict

import pytest

from benchmarks.churn import scoring
from benchmarks.churn.judge import Score, Timetable, clock_offset
from benchmarks.samples import Frame, Role, Sample
from tests.support import machine

RECORDS = False
# The program's clock is between 990 and 1010 ahead of the profile's.
TIMETABLE = Timetable({"beacon_0": (1000, 1030)}, {"1": (2000, 2100), "2": (2105, 2200)})
DRIVE = Frame("drive", Role.SCRIPT)
FILL = Frame("TypedArrayPrototypeFill", Role.BUILTIN)
UNRESOLVED = Frame("(unresolved function)", Role.SCRIPT, unsure=True)


def timed(time, *frames):
    return time, Sample(frames, True, True)


def chain(generation):
    file = f"generation_{generation}.js"
    names = ("outer", "middle", "inner")
    return [Frame(f"{name}_{generation}", Role.SCRIPT, file=file) for name in names]


BEACONS = [timed(time, Frame("beacon_0", Role.SCRIPT)) for time in (10, 20)]
OUTER, MIDDLE, INNER = chain(2)


def counts(*samples):
    result = Score()
    result.add(TIMETABLE, [*BEACONS, *samples])
    return result.named, result.marked, len(result.wrong)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([DRIVE, OUTER, MIDDLE, INNER, FILL], (3, 0, 0)),
        ([DRIVE, OUTER], (1, 0, 0)),
        ([DRIVE, *chain(1)], (0, 0, 3)),
        ([DRIVE, OUTER, chain(1)[1], INNER], (2, 0, 1)),
        ([DRIVE, OUTER._replace(file="generation_1.js")], (0, 0, 1)),
        ([DRIVE, OUTER, INNER], (1, 0, 1)),
        ([DRIVE, OUTER, OUTER], (1, 0, 1)),
        ([DRIVE, OUTER, FILL], (1, 0, 2)),
        ([DRIVE, UNRESOLVED, INNER, FILL], (1, 1, 0)),
        ([DRIVE, UNRESOLVED, FILL], (0, 1, 0)),
        ([DRIVE, chain(1)[0]._replace(unsure=True)], (0, 1, 0)),
        ([UNRESOLVED, *chain(1)], (0, 0, 3)),
        ([DRIVE, Frame("hrtimeBigInt", Role.SCRIPT)], (0, 0, 0)),
    ],
)
def test_frames_of_the_second_generation(frames, expected):
    assert counts(timed(1150, *frames)) == expected


@pytest.mark.parametrize("time", [900, 1095, 1105, 1195])
def test_a_sample_that_may_lie_outside_a_generation_is_left_out(time):
    assert counts(timed(time, DRIVE, OUTER)) == (0, 0, 0)


def test_the_clocks_are_tied_by_beacons_alone():
    assert clock_offset(TIMETABLE.beacons, BEACONS) == (990, 1010)
    assert clock_offset(TIMETABLE.beacons, [timed(1150, DRIVE, OUTER)]) is None
    with pytest.raises(ValueError, match="contradict"):
        clock_offset(TIMETABLE.beacons, [*BEACONS, (50, BEACONS[0][1])])


@pytest.mark.exhaustive
@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_the_program_uses_addresses_again_in_each_tier(major, tmp_path):
    log = ["--log-code", "--logfile=v8.log", "--no-logfile-per-isolate"]
    # Tiers must not depend on whether the compiler's thread gets a CPU.
    command = [machine.node(major), *log, "--no-concurrent-recompilation", *scoring.arguments(400)]
    subprocess.run(command, cwd=tmp_path, check=True)
    owners = defaultdict(set)
    for line in (tmp_path / "v8.log").read_text(errors="replace").splitlines():
        if line.startswith("code-creation,JS,") and re.search(",(outer|middle|inner)_", line):
            _, _, _, _, address, _, name, _, tier = line.split(",")
            owners[tier.rstrip("'"), address].add(name)
    reused = {tier for (tier, _), names in owners.items() if len(names) > 1}
    assert reused == {"~", "^", "*", *("+" if major >= 24 else "")}
