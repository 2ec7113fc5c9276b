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


def is_sure(stack, but_for=None):
    """`but_for` is the code of a doubt that is expected."""
    doubts = {frame["unsure_code"] for frame in stack.frames if frame["unsure"]}
    return stack.end == "root" and doubts <= ({but_for} if but_for else set())


def assert_path(recording, kinds, *path, at_least=0.98, but_for=None):
    """Samples in the last function have whole, sure stacks that start with exactly this path."""
    assert_share(
        recording.through(path[-1]),
        lambda s: is_sure(s, but_for) and tuple(of_kind(s, *kinds)[: len(path)]) == path,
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
