"""Holds threads' times until a window is cut, and then joins each wait to its stack."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.capture.now.calls import EPOLL, call_name
from truestack.model.builder import ProfileBuilder
from truestack.model.events import THREAD_TIME, TURN, WaitCopy, Waits
from truestack.model.frames import SHORT_WAITS, UNSEEN_WAIT, Frame
from truestack.model.metrics import FOR_WORK, IN_A_HELPER, Metric
from truestack.model.profile import SAMPLE, End
from truestack.model.wall_time import STRETCH
from truestack.pipeline.waits.stalls import stalls_of
from truestack.pipeline.window import Listing
from truestack.runtimes import idleness

# A tid, and the time of a copy of its stack.
_Key = tuple[int, int]


class _Kind(Enum):
    BLOCKED = auto()
    IN_POLL = auto()
    FOR_WORK = auto()


class _Wait(NamedTuple):
    # Root first.
    frames: tuple[Frame, ...]
    end: End
    kind: _Kind


class WaitLog:
    """A wait is in pieces if windows cut it. Its stack is walked once, and kept while it lasts."""

    def __init__(self, *, has_switches: bool) -> None:
        """Without switches, a short sleep may as well be a stop by our own tracer."""
        self._has_switches = has_switches
        self._times, self._turns = [np.zeros(0, THREAD_TIME)], [np.zeros(0, TURN)]
        # The system call of each copy that is yet to be walked.
        self._unwalked: dict[_Key, str | None] = {}
        self._early_copies: list[WaitCopy] = []
        self._waits: dict[_Key, _Wait] = {}
        # By tid, for a thread that was seen idle: so may its short waits be.
        self._habits: dict[int, _Kind] = {}

    def add(self, waits: Waits) -> None:
        self._times.append(waits.times)
        self._turns.append(waits.turns)
        self._early_copies += waits.copies
        for copy in waits.copies:
            self._unwalked[copy.tid, copy.time] = call_name(copy.call)

    def take_copies(self, until: int) -> list[WaitCopy]:
        due = [copy for copy in self._early_copies if copy.time < until]
        del self._early_copies[: len(due)]
        return due

    def fill(
        self,
        builder: ProfileBuilder,
        listing: Listing,
        walked: NDArray[np.void],
        replayed_until: int,
    ) -> None:
        """`walked` are the copies, with the builder's nodes. Later ones are still to come."""
        times, turns = np.concatenate(self._times), np.concatenate(self._turns)
        nodes = self._learn_stacks(builder, listing, walked)
        self._unwalked = {key: x for key, x in self._unwalked.items() if key[1] >= replayed_until}
        is_early = np.isin(times["seen_at"], [time for _, time in self._unwalked])
        self._times, self._turns = [times[is_early]], [turns[:0]]
        threads = listing.threads_at(times := times[~is_early])
        times, threads = times[threads >= 0], threads[threads >= 0]
        in_helper = np.isin(threads, listing.threads_without_runtime())
        self._add_times(builder, times, threads, nodes, in_helper)
        if len(turns):
            threads = listing.threads_at(turns)
            builder.tables["stalls"].append(
                stalls_of(builder, turns[threads >= 0], threads[threads >= 0])
            )
        builder.run.loops_watched = bool(times["has_loop"].any())
        self._forget(times)

    def _learn_stacks(
        self, builder: ProfileBuilder, listing: Listing, walked: NDArray[np.void]
    ) -> dict[_Key, int]:
        parents, items = builder.stacks.parents, builder.stacks.frames
        nodes: dict[_Key, int] = {}
        known: dict[tuple[int, str | None, str | None], _Wait] = {}
        for serial, tid, time, node, end in walked[
            ["process", "tid", "time", "stack", "end"]
        ].tolist():
            call = self._unwalked.pop((tid, time), None)
            name = builder.threads[listing.thread(serial, tid)].name
            if (wait := known.get((node, call, name))) is None:
                frames, outer = [], node
                while outer >= 0:
                    frames.append(builder.frames[items[outer]])
                    outer = int(parents[outer])
                stack = tuple(reversed(frames))
                wait = known[node, call, name] = _Wait(stack, End(end), _kind(stack, call, name))
            self._waits[tid, time], nodes[tid, time] = wait, node
            if wait.kind is not _Kind.BLOCKED:
                self._habits[tid] = wait.kind
        return nodes

    def _add_times(
        self,
        builder: ProfileBuilder,
        times: NDArray[np.void],
        threads: NDArray[np.int32],
        nodes: dict[_Key, int],
        in_helper: NDArray[np.bool_],
    ) -> None:
        stretches, samples = np.zeros(len(times), STRETCH), np.zeros(len(times), SAMPLE)
        for rows in stretches, samples:
            rows["time_ns"], rows["thread"] = times["time"], threads
        for name in ("span", "running", "idle", "queued"):
            stretches[f"{name}_ns"] = times[name]
        # To the program, a wait lasts until it has a CPU again.
        samples["value"] = np.where(times["is_one_wait"], times["span"], times["asleep"])
        samples["count"], samples["metric"] = times["waits"].clip(1), Metric.BLOCKED
        samples["end"], samples["stack"] = End.NO_STACK, -1

        in_pool, may_poll = (
            np.isin(times["tid"], [tid for tid, habit in self._habits.items() if habit is kind])
            & ~np.isin(times["tid"], times["tid"][times["has_loop"]])
            for kind in (_Kind.FOR_WORK, _Kind.IN_POLL)
        )
        is_idle = in_pool.copy()
        is_unseen = ~in_pool & (may_poll | ~(times["is_one_wait"] | self._has_switches))
        seen = np.flatnonzero(times["seen_at"])
        for row, key in zip(seen.tolist(), times[seen][["tid", "seen_at"]].tolist(), strict=True):
            if wait := self._waits.get(key):
                is_idle[row], is_unseen[row] = wait.kind is not _Kind.BLOCKED, False
                in_pool[row] = wait.kind is _Kind.FOR_WORK
                in_helper[row] &= not idleness.runs_program(wait.frames)
                node = nodes[key] if key in nodes else builder.stack(wait.frames)
                samples["stack"][row], samples["end"][row] = node, wait.end

        stretches["idle_ns"] += times["asleep"] * is_idle
        stretches["unseen_ns"] = times["asleep"] * is_unseen
        stretches["blocked_ns"] = times["asleep"] * ~(is_idle | is_unseen)
        builder.tables["stretches"].append(stretches)

        is_kept = (times["asleep"] > 0) & ~is_unseen & (in_pool | ~is_idle)
        for marker, is_one in (UNSEEN_WAIT, True), (SHORT_WAITS, False):
            lacks_stack = is_kept & (samples["stack"] < 0) & (times["is_one_wait"] == is_one)
            if lacks_stack.any():
                samples["stack"][lacks_stack] = builder.stack([marker])
        for label, has_it in (IN_A_HELPER, in_helper), (FOR_WORK, in_pool):
            if (is_kept & has_it).any():
                samples["labels"][has_it] = builder.labels(dict([label]))
        builder.add_samples(samples[is_kept])

    def _forget(self, times: NDArray[np.void]) -> None:
        """Every thread that lives has a row in every window, but for one that was just copied."""
        ended = set(times[~times["is_open"] & (times["seen_at"] > 0)][["tid", "seen_at"]].tolist())
        newest = {tid: (tid, time) for tid, time in sorted(self._waits)}
        living = set(times["tid"].tolist())
        self._waits = {
            key: self._waits[key]
            for tid, key in newest.items()
            if key not in ended and tid in living
        }
        self._habits = {tid: habit for tid, habit in self._habits.items() if tid in living}


def _kind(frames: tuple[Frame, ...], call: str | None, thread_name: str | None) -> _Kind:
    if idleness.is_event_loop(frames, call in EPOLL):
        return _Kind.IN_POLL
    return _Kind.FOR_WORK if idleness.is_pool_at_rest(frames, call, thread_name) else _Kind.BLOCKED
