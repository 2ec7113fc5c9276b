"""Starts a program, or attaches to one, and yields what a sampler sees of it."""

import math
import os
import select
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from signal import SIGCHLD, SIGHUP, SIGINT, SIGTERM
from typing import Self, TypeVar

from truestack.capture import access, capture_reasons, descriptors, procfs
from truestack.capture.cpython.choice import is_nameless_python
from truestack.capture.launch import find_program
from truestack.capture.pace import Pace, ThriftyPace
from truestack.capture.perf_sampler import PerfSampler
from truestack.capture.sampler import Sampler
from truestack.capture.signals import RELAYED, GroupWitness, can_handle_signals, handling
from truestack.capture.survivors import Survivors
from truestack.capture.waits.quota import QuotaWatch
from truestack.errors import SamplerError, TruestackError
from truestack.model.events import END_OF_TIME, Batch

CANNOT_SAMPLE = "cannot sample: "

Notify = Callable[[str], None]
_T = TypeVar("_T")


def _ptrace_sampler(rate_hz: int | None, waits: bool) -> Sampler:
    from truestack.capture.ptrace_sampler import PtraceSampler  # few recordings need it

    return PtraceSampler(rate_hz, waits)


_SAMPLERS: dict[str, Callable[[int | None, bool], Sampler]] = {
    "perf": PerfSampler,
    "ptrace": _ptrace_sampler,
}
# How long a program that was asked to end is still sampled.
_GRACE_SECONDS = 2


class RecorderFailure(TruestackError):
    """The recording failed. The program was left alone, and has ended with `exit_status`."""

    def __init__(self, cause: Exception, exit_status: int | None) -> None:
        super().__init__(f"the recording failed: {describe_failure(cause)}")
        self.exit_status = exit_status


def describe_failure(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "truestack ran out of memory"
    if isinstance(error, TruestackError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"a bug in truestack: {error!r} at {os.path.basename(place.filename)}:{place.lineno}"


class Capture:
    """One recording, which owns the target's signals until its `with` block ends.

    `notes` say what this machine could not give, and `warnings` what may mislead. `wall_ns` and
    `cpu_ns` are known after the last batch.
    """

    def __init__(self, sampler: Sampler, pid: int, started_ns: int, duration: float | None) -> None:
        self.pid = pid
        self.sampler = sampler.name
        self.rate_hz = sampler.rate_hz
        self.started_ns = started_ns
        self.notes = sampler.notes
        self.warnings = sampler.warnings
        self.wall_ns = self.cpu_ns = 0
        self.pace = Pace()
        self.watch, self.quotas = sampler.watch, QuotaWatch(pid)
        self._source = sampler
        self._deadline = math.inf if duration is None else started_ns / 1e9 + duration
        self._halted = threading.Event()
        self._halting_failure: Exception | None = None
        self._resources = ExitStack()
        self._resources.callback(sampler.close)
        self._timekeeper = threading.Thread(
            target=self._keep_time, name="truestack-time", daemon=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, failure: BaseException | None, _traceback: object) -> None:
        with self._resources:
            self._stop_sampling()

    def batches(self) -> Iterator[Batch]:
        floor = self.started_ns
        due = self.started_ns / 1e9
        while floor != END_OF_TIME:
            due = max(min(due + self.pace.seconds, self.pace.wanted_at), time.monotonic())
            self.pace.wanted_at = math.inf
            self._halted.wait(due - time.monotonic())
            if self._halting_failure:
                raise self._halting_failure
            batch = _no_older_than(floor, self._source.take(promptly=self.pace.is_prompt))
            floor = batch.complete_until
            if floor == END_OF_TIME:
                self.stop()  # in case the sampler gave up by itself
                self._halted.wait()
                self.cpu_ns = self._source.cpu_ns
            if self.pace.is_worth_yielding(batch):
                yield batch

    def leave_on(self) -> None:
        """For a recording of days, which has to be cheap."""
        self.pace = ThriftyPace()

    def stop(self, after: float = 0) -> None:
        """Ends the recording, and leaves the target running. Safe in a signal handler."""
        self._deadline = min(self._deadline, time.monotonic() + after)

    def wait(self) -> int | None:
        """The status of a program that we started, negative for a signal, once it has ended."""
        return None

    def _stop_sampling(self) -> None:
        self.stop()
        self._timekeeper.join()

    def _has_ended(self) -> bool:
        raise NotImplementedError

    def _keep_time(self) -> None:
        """Halts the sampler on time, however far behind the reader of batches is."""
        try:
            self._await_end(lambda: self._deadline)
            self.wall_ns = time.monotonic_ns() - self.started_ns
            self._source.halt()
        except Exception as failure:
            self._halting_failure = failure
        finally:
            self._halted.set()

    def _await_end(self, deadline: Callable[[], float]) -> None:
        exit_notice = select.poll()
        with ExitStack() as opened:
            with suppress(OSError, AttributeError):  # without it, an exit is seen at the next turn
                pidfd = os.pidfd_open(self.pid)
                opened.callback(os.close, pidfd)
                exit_notice.register(pidfd, select.POLLIN)
            while not self._has_ended() and (left := deadline() - time.monotonic()) > 0:
                if self.watch and not self._halted.is_set():
                    self.quotas.follow()
                if exit_notice.poll(1000 * min(left, self.pace.idle_seconds)):
                    return


class _Started(Capture):
    _status: int | None = None

    def begin(self, release: Callable[[], None], notify: Notify) -> None:
        """All that can fail comes before the release, after which the program is never ended."""
        self._notify = notify
        self._ending = {n for n in (SIGTERM, SIGHUP) if signal.getsignal(n) != signal.SIG_IGN}
        with self._resources:
            if can_handle_signals():
                self._witness = GroupWitness()
                self._resources.callback(self._witness.close)
                self._resources.enter_context(handling(RELAYED, self._relay))
            if signal.getsignal(SIGCHLD) == signal.SIG_IGN:  # which would discard the status
                self._resources.enter_context(handling([SIGCHLD], lambda _: None))
            self._timekeeper.start()
            self._resources.callback(self._stop_sampling)
            release()
            self._resources = self._resources.pop_all()

    def leave_on(self) -> None:
        super().leave_on()
        self._ending.discard(SIGHUP)  # which tells a server to reload

    def __exit__(self, _type: object, failure: BaseException | None, _traceback: object) -> None:
        with self._resources:
            self._stop_sampling()
            if isinstance(failure, Exception):
                self._give_up(failure)
                raise RecorderFailure(failure, self.wait()) from failure
            self.wait()

    def batches(self) -> Iterator[Batch]:
        survivors = Survivors(self.pid)
        for batch in super().batches():
            survivors.follow(batch.events)
            if batch.complete_until == END_OF_TIME and self._has_ended():
                self.warnings += survivors.warnings()
            yield batch

    def _give_up(self, failure: Exception) -> None:
        """Frees the program of its tracer, and the machine of our memory, for the wait."""
        with suppress(Exception):
            traceback.clear_frames(failure.__traceback__)
            self._source.close()
        with suppress(Exception):
            if not self._has_ended():
                cause = describe_failure(failure)
                self._notify(f"sampling has stopped, and the program runs on: {cause}")

    def wait(self) -> int | None:
        if self._status is None:
            self._await_end(lambda: math.inf)
            self._timekeeper.join()
            with suppress(ChildProcessError):
                self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status

    def _relay(self, number: int) -> None:
        if number in self._ending:
            # Whoever sent it may follow with SIGKILL, and the profile has to be saved by then.
            self.stop(after=_GRACE_SECONDS)
        sent_to_group = self._witness.saw(number)
        if not sent_to_group and self._witness.is_echo(number):
            return
        if not self._has_ended() and not (sent_to_group and os.getpgid(self.pid) == os.getpgrp()):
            with suppress(PermissionError):  # it has become another user's
                os.kill(self.pid, number)

    def _has_ended(self) -> bool:
        try:
            return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return True


class _Attached(Capture):
    def begin(self) -> None:
        self._resources.enter_context(handling((SIGINT, SIGTERM, SIGHUP), lambda _: self.stop()))
        self._timekeeper.start()

    def _has_ended(self) -> bool:
        return procfs.live_thread(self.pid) is None


def start(
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    rate_hz: int | None = None,
    sampler: str = "auto",
    duration: float | None = None,
    waits: bool = False,
    notify: Notify = lambda _: None,
) -> Capture:
    """Runs a command. Leaving the `with` block waits for it, also after an exception."""
    _require_procfs()
    program = find_program(command, env)
    source, child = _choose(sampler, rate_hz, waits, notify, lambda source: source.launch(program))
    capture = _Started(source, child.pid, time.monotonic_ns(), duration)
    try:
        capture.begin(child.release, notify)
    except BaseException:
        child.abandon()
        raise
    descriptors.let_go()
    return capture


def attach(
    pid: int,
    *,
    rate_hz: int | None = None,
    sampler: str = "auto",
    duration: float | None = None,
    waits: bool = False,
    notify: Notify = lambda _: None,
    may_stop_python: bool = False,
) -> Capture:
    """Samples a running process and its descendants, which run on afterwards.

    With `may_stop_python`, "auto" tries ptrace first where only that names Python's functions.
    """
    process = running_process(pid)
    for_python = may_stop_python and sampler == "auto" and is_nameless_python(process)
    started_ns = time.monotonic_ns()
    source, _ = _choose(
        sampler,
        rate_hz,
        waits,
        notify,
        lambda source: source.attach(process, started_ns),
        for_python,
    )
    if for_python and source.name == "ptrace":
        source.notes.append(note := capture_reasons.PTRACE_FOR_PYTHON(rate_hz=source.rate_hz))
        notify(note)
    setup_seconds = (time.monotonic_ns() - started_ns) / 1e9
    capture = _Attached(source, process, started_ns, duration and duration + setup_seconds)
    capture.begin()
    return capture


def running_process(pid: int) -> int:
    """The process that has this id, or a thread with it."""
    _require_procfs()
    process = int(procfs.status(pid).get("Tgid", 0))
    if not process or procfs.live_thread(process) is None:
        raise SamplerError(access.why_not_found(pid))
    return process


def _require_procfs() -> None:
    if not procfs.is_own():
        raise SamplerError(
            f"{CANNOT_SAMPLE}/proc is missing, or is that of another pid namespace; "
            "mount it with mount -t proc proc /proc, or give unshare --mount-proc"
        )


def _choose(
    wanted: str,
    rate_hz: int | None,
    waits: bool,
    notify: Notify,
    begin: Callable[[Sampler], _T],
    ptrace_first: bool = False,
) -> tuple[Sampler, _T]:
    """The first sampler that the kernel lets `begin`."""
    if wanted != "auto" and wanted not in _SAMPLERS:
        raise SamplerError(f"there is no sampler {wanted!r}: choose auto, perf or ptrace")
    refusals: list[str] = []
    names = list(_SAMPLERS) if wanted == "auto" else [wanted]
    for name in reversed(names) if ptrace_first else names:
        try:
            with ExitStack() as on_failure:
                source = _SAMPLERS[name](rate_hz, waits)
                on_failure.callback(source.close)
                result = begin(source)
                on_failure.pop_all()
        except SamplerError as refusal:
            refusals.append(str(refusal))
            continue
        if refusals:
            notify(f"sampling with {name} at {source.rate_hz} Hz, because {refusals[0]}")
        return source, result
    raise SamplerError(CANNOT_SAMPLE + "\nand ".join(dict.fromkeys(refusals)))


def _no_older_than(floor: int, batch: Batch) -> Batch:
    """Keeps the promise of `complete_until`, even for a record whose writer was held up."""
    times = batch.samples.rows["time"]
    times[times < floor] = floor
    events = [event._replace(time=floor) if event.time < floor else event for event in batch.events]
    return batch._replace(events=events, complete_until=max(floor, batch.complete_until))
