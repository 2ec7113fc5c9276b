"""Records a command or a running process."""

import importlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from truestack.capture import access, procfs
from truestack.capture import target as targets
from truestack.capture.launch import find_program, original_environment
from truestack.capture.process_files import ProcessFiles
from truestack.model.profile import Profile, Run
from truestack.model.reasons import as_reason
from truestack.pipeline.gauges.reading import reading_steadily
from truestack.pipeline.gauges.resident import ResidentLog
from truestack.pipeline.pipeline_reasons import MEMORY_UNREAD, PASSIVE, PRECISE_UNNEEDED
from truestack.pipeline.scratch import scratch_folder
from truestack.runtimes.launch import Launch
from truestack.runtimes.v8.heap.heap_reasons import NAMED_FROM_MEMORY, UNREADABLE
from truestack.runtimes.v8.v8_reasons import PRECISE_TURNED_OFF


class Windowing(NamedTuple):
    """Cuts a recording into whole profiles as it goes. The last is the recording's result."""

    seconds: float
    # Takes each but the last. Samples pile up for as long as it runs.
    deliver: Callable[[Profile], None]
    # For days on end: it wakes seldom, and goes on after a SIGHUP to the command.
    is_endless: bool = False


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
    passive: bool = False,
    waits: bool = True,
    async_: bool = False,
    allocations: bool = False,
) -> Profile:
    with recording(
        command,
        pid=pid,
        rate_hz=rate_hz,
        duration=duration,
        sampler=sampler,
        precise=precise,
        passive=passive,
        waits=waits,
        async_=async_,
        allocations=allocations,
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
    passive: bool = False,
    waits: bool = True,
    async_: bool = False,
    allocations: bool = False,
    dump_folder: Path | None = None,
    notify: Callable[[str], None] = lambda _: None,
    windowing: Windowing | None = None,
    on_start: Callable[[targets.Capture, Run], None] = lambda _capture, _run: None,
) -> Iterator[Recording]:
    """Yields when sampling has ended. Signals go to the command until the block does.

    `on_start` is called once sampling has begun. Any thread may `stop` the capture that it gets.
    A `passive` command is started with nothing changed. Without `waits`, only CPU time is taken.
    `async_` puts hooks into Node, and `allocations` samples what it allocates.
    A command's JITs write their dumps to `dump_folder`, and else to one that is removed.
    """
    with ExitStack() as resources:
        folder = began = None
        if passive or pid is not None:
            # Names are then read from memory, where they last only as long as their code.
            importlib.import_module("truestack.pipeline.live_windows")
        if passive:
            began = time.time()
            begin = partial(targets.start, command, original_environment())
        elif pid is None:
            folder, began = resources.enter_context(scratch_folder()), time.time()
            original = original_environment()
            if dump_folder is not None:
                original = {**original, "JITDUMPDIR": str(dump_folder.resolve())}
            program = find_program(command, original)
            launch = Launch(folder, precise, hooks=async_, allocations=allocations)
            env = launch.environment(program.path, original, notify)
            begin = partial(targets.start, command, env)
        else:
            is_endless = windowing is not None and windowing.is_endless
            begin = partial(targets.attach, pid, may_stop_python=not is_endless)
        capture = resources.enter_context(
            begin(rate_hz=rate_hz, sampler=sampler, duration=duration, waits=waits, notify=notify)
        )
        seconds, deliver, is_endless = windowing or (None, lambda _: None, False)
        if is_endless:
            capture.leave_on()
        resident, readings = ResidentLog(capture.pid), resources.enter_context(ExitStack())
        if pid is not None:  # a program that we have started has nothing yet
            resident.read()
        readings.enter_context(reading_steadily(resident.read, capture.pace))
        files = ProcessFiles(capture.pid)
        run = Run(
            capture.sampler, list(command) or files.cmdline, capture.rate_hz, started=time.time()
        )
        if passive:
            run.notes.append(PASSIVE)
        # Asked now, since the process may have ended by the time that its names are missed.
        if unreadable := access.why_memory_is_unreadable(capture.pid) if folder is None else None:
            notify(MEMORY_UNREAD(cause=unreadable))
        on_start(capture, run)
        # This takes a tenth of a second to load, for which a program that logs need not wait.
        from truestack.pipeline.hooks.hooks import Wanted
        from truestack.pipeline.live_windows import LiveWindows

        windows = LiveWindows(
            capture,
            files,
            run,
            folder,
            began,
            may_outlast=duration is not None,
            is_thrifty=is_endless,
            hooked=Wanted(async_, allocations),
            resident=resident,
        )
        for window in windows.until_the_last(seconds):
            deliver(window)
        readings.close()
        profile = windows.last()
        if procfs.live_thread(capture.pid) is None:
            profile.run.exit_status = capture.wait()
        whys = {as_reason(note).arguments.get("why") for note in profile.run.notes}
        if unreadable and UNREADABLE in whys:
            profile.run.warnings.insert(0, MEMORY_UNREAD(cause=unreadable))
        if passive:  # our own note says the same, with the remedy that suits
            notes = profile.run.notes
            notes[:] = [note for note in notes if as_reason(note).code != NAMED_FROM_MEMORY.code]
        codes = {as_reason(note).code for note in profile.run.notes}
        if precise and PRECISE_TURNED_OFF.code not in codes:
            profile.run.notes.append(PRECISE_UNNEEDED)
        yield Recording(profile, capture.wait)
