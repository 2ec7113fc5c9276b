"""Records the scenes in node/programs/unprepared, and holds them against V8's own stacks.

A program pauses until the recorder has caught up, so no test depends on how far that lags.
"""

import json
import os
import signal
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tests.support import machine
from tests.support.capturing import descendants, eventually, is_traced, running
from tests.support.command import TRUESTACK
from tests.support.recording import NODE_PROGRAMS, Recording, assert_share, environment, place
from tests.support.runtimes import is_sure
from truestack.capture import procfs

SCENES = NODE_PROGRAMS / "unprepared"
MAIN = SCENES / "main.js"
# With 10 ms between them, these looks outlast two of the longest batches and a tracer's report.
_IDLE_LOOKS = 30
# ptrace takes at most one sample at each of the scheduler's ticks.
_MILLIS = {"perf": 60, "ptrace": 400}


class Played(Recording):
    def __init__(self, folder, said):
        super().__init__(folder / "out")
        self.said = said

    @cached_property
    def answers(self):
        """By scene: (name, file, line, column) of each caller, root first."""
        lines = self.path.with_name("answers.jsonl").read_text().splitlines()
        return {each["name"]: each["stack"] for each in map(json.loads, lines)}

    def held(self, scene):
        """The stacks of a scene, cut off where V8's own ends."""
        stacks = self.through(name := f"held_{scene}")
        return [each._replace(frames=each.frames[: each.names.index(name) - 1]) for each in stacks]

    def held_surely(self, scene):
        """Those without a mark, which must be nearly all. Only they can be judged one by one."""
        assert_share(stacks := self.held(scene), is_sure, 0.9)
        return list(filter(is_sure, stacks))

    def is_true(self, stack, scene):
        shown, truth = stack.script, self.answers[scene]
        return len(shown) == len(truth) and all(map(_agrees, shown, truth))

    def assert_true(self, *scenes):
        """Each caller has V8's name, file, line and column, and hardly any stack has a mark."""
        for scene in scenes:
            wrong = [each for each in self.held_surely(scene) if not self.is_true(each, scene)]
            assert not wrong, (scene, list(map(place, wrong[0].script)), self.answers[scene])


def _agrees(frame, truth):
    """Error.stack adds the names that functions got as they ran, and evaluated text has no file."""
    name, file, *position = truth
    is_named = (
        not name or frame["name"].startswith(("(", "[")) or _last(frame["name"]) == _last(name)
    )
    return is_named and file in (None, frame["file"]) and list(place(frame)[2:]) == position


def _last(name):
    return name.rpartition(".")[2]


def scene_environment(program, sampler="perf", **more):
    return environment(program, SCENE_MILLIS=str(_MILLIS[sampler]), **more)


def play(folder, how, *command, sampler="perf", prefix=(), env=None, before=lambda pid: pid):
    """`how` is "attached", "passive" or "launched". `prefix` goes before the recorder.

    `before` is called with the id of a program that is ready, and gives the id to attach to.
    """
    options = {"cwd": folder, "env": env or scene_environment(command[0], sampler)}
    if how != "attached":
        words = [*(["--passive"] if how == "passive" else []), "--", *command]
        return _record(folder, words, sampler, prefix, options)
    with running(*command, **options) as program:
        eventually(lambda: _paused(folder) or program.poll() is not None)
        assert program.poll() is None, program.stderr.read()
        return attach_to(folder, before(program.pid), sampler=sampler, prefix=prefix)


def attach_to(folder, pid, *, sampler="perf", prefix=()):
    """For a program that has paused in `folder`."""
    return _record(folder, ["-p", pid], sampler, prefix, {"cwd": folder}, attached=pid)


def _record(folder, words, sampler, prefix, options, attached=None):
    machine.require_sampler(sampler)
    command = [*prefix, *TRUESTACK, "record", "-o", "out", "--sampler", sampler, "-F", 999, *words]
    with running(*command, **options) as started:

        def wait_for(condition):
            eventually(lambda: started.poll() is not None or condition(), seconds=120)
            assert started.poll() is None, started.stderr.read()

        wait_for(lambda: _paused(folder))
        recorder = eventually(lambda: _recorder_under(started.pid))
        if attached:
            wait_for(lambda: is_traced(attached) or _has_perf_event(recorder))
        is_finished = False
        while not is_finished:
            wait_for(lambda: _paused(folder))
            paused, is_finished = _paused(folder), (folder / "finished").exists()
            _await_idle(recorder)
            if is_finished and attached:
                os.kill(recorder, signal.SIGINT)
            else:
                for each in paused:
                    each.unlink()
        said = started.communicate()[1]
    assert started.returncode == 0, said
    assert "Traceback" not in said, said
    return Played(folder, said)


def _paused(folder):
    return list(folder.glob("paused.*"))


def _recorder_under(pid):
    for each in (pid, *descendants(pid)):
        with suppress(OSError):
            words = Path(f"/proc/{each}/cmdline").read_text().split("\0")
            if tuple(words[: len(TRUESTACK)]) == TRUESTACK:
                return each
    return None


def _has_perf_event(pid):
    with suppress(OSError):  # a descriptor was closed meanwhile
        return any("perf_event" in os.readlink(x) for x in Path(f"/proc/{pid}/fd").iterdir())
    return False


def _await_idle(pid):
    """A recorder that is behind has a thread that runs, or waits for a CPU or the disk."""

    def is_idle():
        return all(stat.state == "S" for stat in map(procfs.stat, procfs.threads(pid)) if stat)

    for _ in range(_IDLE_LOOKS):
        eventually(is_idle, seconds=120)
        time.sleep(0.01)
