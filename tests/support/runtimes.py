"""Ways of recording that the tests of several runtimes share."""

import subprocess
from pathlib import Path

from tests.support import sandbox
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import Recording, assert_share

PROGRAMS = Path(__file__).parents[1] / "runtimes" / "programs"
RATE = ("-F", 499)


def of_kind(stack, *kinds):
    return [frame["name"] for frame in stack.frames if frame["kind"] in kinds]


def is_sure(stack):
    return stack.end == "root" and not any(frame["unsure"] for frame in stack.frames)


def assert_path(recording, kinds, *path, at_least=0.98):
    """Samples in the last function have whole, sure stacks that start with exactly this path."""
    assert_share(
        recording.through(path[-1]),
        lambda stack: is_sure(stack) and tuple(of_kind(stack, *kinds)[: len(path)]) == path,
        at_least,
    )


def perf_map_of(pid):
    return Path(f"/tmp/perf-{pid}.map")


def attach(folder, pid, *options):
    path = folder / "attached.truestack"
    return Recording(path, truestack("record", "-o", path, *RATE, *options, "-d", 1.5, "-p", pid))


def record_unprivileged(folder, *command):
    path = folder / "recorded.truestack"
    arguments = [*sandbox.unprivileged(), *TRUESTACK, "record", "-o", path, *RATE, "--", *command]
    subprocess.run(list(map(str, arguments)), cwd=folder, capture_output=True, check=True)
    return Recording(path)
