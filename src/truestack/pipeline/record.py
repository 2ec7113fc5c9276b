"""Records a command or a running process."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from truestack import arch
from truestack.capture import procfs
from truestack.capture import target as targets
from truestack.capture.launch import find_program, original_environment
from truestack.capture.process_files import ProcessFiles
from truestack.capture.target import Capture
from truestack.model.frames import Kind
from truestack.model.profile import Profile, Run
from truestack.pipeline.scratch import scratch_folder
from truestack.runtimes.launch import Launch

_LARGEST_SOURCE = 4 << 20


class Recording(NamedTuple):
    profile: Profile
    # Waits for a command that outlasts the recording, and gives its status.
    wait: Callable[[], int | None]


def record(
    command: Sequence[str],
    *,
    pid: int | None = None,
    rate_hz: int | None = None,
    duration: float | None = None,
    sampler: str = "auto",
    precise: bool = False,
) -> Profile:
    with recording(
        command, pid=pid, rate_hz=rate_hz, duration=duration, sampler=sampler, precise=precise
    ) as (profile, wait):
        profile.run.exit_status = wait()
        return profile


@contextmanager
def recording(
    command: Sequence[str],
    *,
    pid: int | None = None,
    rate_hz: int | None = None,
    duration: float | None = None,
    sampler: str = "auto",
    precise: bool = False,
    notify: Callable[[str], None] = lambda _: None,
) -> Iterator[Recording]:
    """Yields when sampling has ended. Signals go to the command until the block does."""
    with ExitStack() as resources:
        folder = began = None
        if pid is None:
            folder, began = resources.enter_context(scratch_folder()), time.time()
            original = original_environment()
            program = find_program(command, original)
            env = Launch(folder, precise).environment(program.path, original, notify)
            begin = partial(targets.start, command, env)
        else:
            begin = partial(targets.attach, pid)
        capture = resources.enter_context(
            begin(rate_hz=rate_hz, sampler=sampler, duration=duration, notify=notify)
        )
        profile = _follow(capture, command, folder, began)
        if procfs.live_thread(capture.pid) is None:
            profile.run.exit_status = capture.wait()
        if precise and not any("--precise" in note for note in profile.run.notes):
            profile.run.notes.append("--precise changed nothing: no runtime here needed it.")
        yield Recording(profile, capture.wait)


def _follow(
    capture: Capture, command: Sequence[str], folder: Path | None, began: float | None
) -> Profile:
    files = ProcessFiles(capture.pid)
    run = Run(capture.sampler, list(command) or files.cmdline, capture.rate_hz, started=time.time())
    # These take a tenth of a second to load, for which the program need not wait.
    from truestack.model.builder import ProfileBuilder
    from truestack.pipeline.live_target import LiveTarget
    from truestack.pipeline.replay import Replay
    from truestack.symbols.kernel import KernelSymbols

    builder = ProfileBuilder(run)
    new_target = partial(LiveTarget, folder, began)
    replay = Replay(
        builder, arch.host(), new_target, KernelSymbols().frame, hostname=os.uname().nodename
    )
    for batch in capture.batches():
        replay.feed(batch)
    run.wall_ns, run.cpu_ns = capture.wall_ns, capture.cpu_ns
    run.warnings += capture.warnings
    run.notes += capture.notes
    profile = replay.finish(capture.started_ns)
    # A server's log reaches back to its start.
    deopts = [deopt for deopt in profile.deopts if deopt.time_ns >= 0]
    return replace(profile, deopts=deopts, sources=_all_sources(profile, files))


def _all_sources(profile: Profile, files: ProcessFiles) -> dict[str, str]:
    """V8 gives the text that it ran. For other code with lines, the file on disk must do."""
    sources = dict(profile.sources)
    with_lines = (frame.function for frame in profile.frames if frame.line)
    for path in {each.file for each in with_lines if each.kind is not Kind.JS} - sources.keys():
        if path and (file := files.open(path)):
            with file:
                data = file.read(_LARGEST_SOURCE + 1)
            if len(data) <= _LARGEST_SOURCE:
                sources[path] = data.decode("utf-8-sig", "replace")
    return sources
