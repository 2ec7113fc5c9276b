"""The stacks of a process and its descendants now: a recording with one sample of each thread."""

import os
import time
from collections.abc import Sequence
from functools import partial

from truestack import arch
from truestack.capture import access, capture_reasons, procfs
from truestack.capture.address_space import address_mask
from truestack.capture.now.calls import EPOLL
from truestack.capture.now.copying import Subject, copy_all, first_sp, subjects_of
from truestack.capture.now.thread_copy import ThreadCopy
from truestack.capture.snapshot import current_mappings, snapshot
from truestack.capture.target import running_process
from truestack.errors import SamplerError
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, Batch, Mapped, TaskEvent
from truestack.model.frames import Frame
from truestack.model.profile import End, Profile, Run
from truestack.model.reasons import Reason
from truestack.model.thread_stacks import Hold, Stacks, State, ThreadStack
from truestack.pipeline import pipeline_reasons
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.binary import Binary
from truestack.pipeline.copied_samples import samples_of
from truestack.pipeline.live_target import LiveTarget
from truestack.pipeline.live_windows import all_sources
from truestack.pipeline.lost_frame_pointer import FramePointers
from truestack.pipeline.replay import Replay
from truestack.pipeline.watchdog import unless_it_hangs
from truestack.runtimes.idleness import is_event_loop
from truestack.symbols.haste import in_haste
from truestack.symbols.kernel import KernelSymbols

_HOLDS = {"T": Hold.STOPPED, "t": Hold.TRACED, "D": Hold.UNINTERRUPTIBLE}


def stacks_now(pid: int) -> Stacks:
    members = procfs.family(running_process(pid), without=os.getpid())
    return unless_it_hangs(partial(_stacks, members)) or _states_alone(members)


class _Member:
    """A process, as it was before its threads were copied."""

    def __init__(self, pid: int, began: int, relative: "_Member | None") -> None:
        self.pid, self.first_sp = pid, first_sp(pid)
        self.target: LiveTarget = LiveTarget(None, None, pid, relative.target if relative else None)
        self.subjects = subjects_of(self.target.files)
        self.events = snapshot(began, pid)
        self.mappings = [event for event in self.events if isinstance(event, Mapped)]

    def place(self, binaries: Binaries, address: int) -> tuple[Binary, int] | None:
        for mapping in self.mappings:
            if 0 <= (offset := address - mapping.start) < mapping.size:
                code = binaries.open(self.target, mapping)
                return (code, offset + mapping.file_offset) if isinstance(code, Binary) else None
        return None


@in_haste()
def _stacks(pids: Sequence[int]) -> Stacks:
    began = time.monotonic_ns()
    members, warnings = _readable(pids, began)
    replay = Replay(
        ProfileBuilder(Run("stacks")),
        arch.host(),
        partial(LiveTarget, None, None),
        KernelSymbols().frame,
        address_mask=address_mask(),
    )
    # All that is slow comes first, since names are read from a program that runs on.
    events = [event for member in members.values() for event in member.events]
    replay.feed(Batch(events, samples_of([]), began))
    pointers, binaries = FramePointers(arch.host()), Binaries(arch.host(), {})
    copy_all(
        (subject for member in members.values() for subject in member.subjects),
        lambda pid, copy: pointers.complete(partial(members[pid].place, binaries), copy),
    )
    events = _since_copying(list(members.values()), began, warnings)
    subjects = [each for x in members.values() for each in x.subjects if not each.has_ended]
    copies = [(each.files.pid, each.tid, each.copy) for each in subjects if each.copy]
    replay.feed(Batch(events, samples_of(copies), time.monotonic_ns()))
    replay.feed(Batch([], samples_of([]), END_OF_TIME))
    profile = replay.finish()
    threads = _threads(subjects, profile)
    cut = {thread.tid for thread in threads if thread.end is not End.ROOT}
    warnings += [each.failure for each in subjects if each.failure and each.tid in cut]
    pythons = [each for each in subjects if each.needs_python_frames and each.copy]
    warnings += [
        capture_reasons.PYTHON_NOT_STOPPED(failure=each.failure)
        for each in pythons
        if each.failure and each.tid not in cut
    ]
    were_stopped = any(each.needs_stop and not each.failure for each in pythons)
    stacks = Stacks(
        threads,
        {pid: member.target.files.cmdline for pid, member in members.items()},
        all_sources(profile, members[pids[0]].target.files),
        list(dict.fromkeys([*warnings, *profile.run.warnings])),
        [capture_reasons.STOPPED_FOR_PYTHON] if were_stopped else [],
    )
    for member in members.values():
        member.target.close()
    return stacks


def _readable(pids: Sequence[int], began: int) -> tuple[dict[int, _Member], list[Reason]]:
    members: dict[int, _Member] = {}
    warnings = []
    for pid in pids:
        if (cause := access.why_memory_is_unreadable(pid)) is None:
            members[pid] = _Member(pid, began, members.get(pids[0]))
        elif members:
            warnings.append(capture_reasons.CHILD_LEFT_OUT(cause=cause))
        else:
            raise SamplerError(f"cannot read the stacks: {cause}")
    return members, warnings


def _since_copying(members: list[_Member], began: int, warnings: list[Reason]) -> list[TaskEvent]:
    """Memory that was mapped meanwhile. After an exec, nothing says which program a copy is of."""
    events: list[TaskEvent] = []
    for member in members:
        known = set(member.mappings)
        new = [each for each in current_mappings(began, member.pid) if each not in known]
        if first_sp(member.pid) == member.first_sp:
            events += new
        elif member.subjects:
            warnings.append(pipeline_reasons.CHANGED_PROGRAM(pid=member.pid))
            for subject in member.subjects:
                subject.copy = None
    return events


def _threads(subjects: Sequence[Subject], profile: Profile) -> list[ThreadStack]:
    walked = {
        profile.threads[thread].tid: (End(end), profile.stack(node))
        for thread, node, end in profile.samples[["thread", "stack", "end"]].tolist()
    }
    titles, threads = {each.tid: each.title for each in profile.threads}, []
    for subject in subjects:
        end, frames = walked.get(subject.tid, (End.NO_STACK, []))
        state, hold = _state(subject.stat, subject.copy, frames)
        pid, name = subject.files.pid, subject.stat.name
        threads.append(
            ThreadStack(pid, subject.tid, name, state, hold, end, frames, titles.get(subject.tid))
        )
    return threads


def _state(
    stat: procfs.Stat, copy: ThreadCopy | None = None, frames: Sequence[Frame] = ()
) -> tuple[State, Hold | None]:
    if copy.is_running if copy else stat.state == "R":
        return State.RUNNING, None
    if stat.state in _HOLDS:
        return State.BLOCKED, _HOLDS[stat.state]
    is_idle = copy and is_event_loop(frames, copy.call in EPOLL)
    return State.IDLE if is_idle else State.BLOCKED, None


def _states_alone(pids: Sequence[int]) -> Stacks:
    """A thread's stat needs no lock on its memory."""
    threads = [
        ThreadStack(pid, tid, stat.name, *_state(stat))
        for pid in pids
        for tid in procfs.threads(pid)
        if (stat := procfs.stat(tid)) and not stat.is_dead
    ]
    return Stacks(threads, {}, {}, [pipeline_reasons.READ_HANGS])
