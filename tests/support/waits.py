"""Compares a recording's waits and stalls with what the program measured of itself."""

import json
import signal
import subprocess
from pathlib import Path

from tests.support.capturing import eventually, running
from tests.support.command import TRUESTACK
from tests.support.recording import record
from truestack import store
from truestack.model.metrics import FOR_WORK, Metric
from truestack.model.profile import End
from truestack.model.reasons import as_reason
from truestack.model.wall_time import STATES

PROGRAMS = Path(__file__).parents[1] / "waits" / "programs"


def launched(folder, *command, options=()):
    """The profile, and the JSON on the program's last line."""
    recording = record(folder, *command, options=options, stdin=subprocess.DEVNULL)
    return store.load(recording.path), json.loads(recording.result.stdout.splitlines()[-1])


def attached(folder, *command, options=()):
    """As `launched`, for a program that says when it is ready, and then waits for a line.

    It must stay after its JSON, since its functions' names are only in its memory.
    """
    path = Path(folder) / "attached.truestack"
    with running(*command) as program:
        program.stdout.readline()
        arguments = [*TRUESTACK, "record", "-o", path, *options, "-p", program.pid]
        with subprocess.Popen(list(map(str, arguments)), stderr=subprocess.PIPE) as recorder:
            try:
                wait_until_attached(recorder)
                print(file=program.stdin, flush=True)
                output = program.stdout.readline()
            finally:
                recorder.terminate()
            errors = recorder.communicate()[1]
    assert recorder.returncode == 0, errors
    return store.load(path), json.loads(output)


def wait_until_attached(recorder):
    eventually(lambda: _catches(recorder.pid, signal.SIGHUP))


def _catches(pid, number):
    """The recorder does once it has attached."""
    mask = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(mask, 16) >> (number - 1) & 1


def names(profile, sample):
    return [frame.function.name for frame in profile.stack(int(sample["stack"]))]


def blocked_ms(profile, function):
    """Under whole stacks that hold it."""
    blocked = profile.showing(Metric.BLOCKED)
    rows = blocked.samples[blocked.samples["end"] == End.ROOT]
    return sum(int(row["value"]) for row in rows if function in names(blocked, row)) / 1e6


def is_for_work(profile, sample):
    return FOR_WORK in profile.label_sets[sample["labels"]]


def first_thread(profile):
    (index,) = [
        index
        for index, thread in enumerate(profile.threads)
        if thread.process == 0 and thread.tid == profile.processes[0].pid
    ]
    return index


def states_ms(profile, thread):
    rows = profile.stretches[profile.stretches["thread"] == thread]
    return {state: int(rows[f"{state}_ns"].sum()) / 1e6 for state in STATES}


def unwatched_ms(profile):
    """For how long the recording says that it could not look at a loop."""
    notes = [each for each in map(as_reason, profile.run.notes) if each.code == "loop-unwatched"]
    return sum(each.arguments["milliseconds"] for each in notes)


def stalls_by_function(profile, functions):
    """For each of these, the stall whose samples it is in for the longest."""
    samples, found = profile.all_samples, {}
    for stall in profile.stalls:
        offsets = samples["time_ns"] + samples["value"] // 2 - stall["time_ns"]
        is_inside = (offsets >= 0) & (offsets < stall["span_ns"])
        rows = samples[is_inside & (samples["thread"] == stall["thread"])]
        for function in functions:
            weight = sum(int(row["value"]) for row in rows if function in names(profile, row))
            if weight > found.get(function, (0, None))[0]:
                found[function] = weight, stall
    return {function: stall for function, (_, stall) in found.items()}
