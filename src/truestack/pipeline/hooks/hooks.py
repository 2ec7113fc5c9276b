"""Finds the ring of each hooked isolate, and gives its records to their readers."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.metrics import Metric
from truestack.model.reasons import Reason
from truestack.pipeline.hooks import hook_reasons
from truestack.pipeline.hooks.allocations import allocation_reasons
from truestack.pipeline.hooks.allocations.exit_collections import ExitCollections
from truestack.pipeline.hooks.allocations.reader import Allocations
from truestack.pipeline.hooks.awaits import Awaits
from truestack.pipeline.hooks.contexts import Contexts
from truestack.pipeline.hooks.isolate import Isolate, Reader, Reading, Window
from truestack.pipeline.hooks.ring import Kind, Records, Ring
from truestack.pipeline.hooks.routes import Routes
from truestack.pipeline.hooks.vocabulary import Vocabulary
from truestack.pipeline.process import FollowedProcess

# Pid, tid, time of creation, and the namespaces of pids and of time.
_RING_NAME = re.compile(r"(\d+)-(\d+)-(\d+)-(\d+)-(\d+)")
# A thread's last turn ends with its teardown, which may be some windows after its isolate's end.
_LONGEST_TEARDOWN_NS = 10_000_000_000


class Wanted(NamedTuple):
    async_: bool = False
    allocations: bool = False


def _readers_of(isolate: Isolate, vocabulary: Vocabulary) -> list[Reader]:
    """In the order in which they take records and amend a window."""
    contexts = Contexts(vocabulary)
    return [Routes(isolate, contexts), Awaits(isolate, contexts)]


@dataclass
class _Followed:
    isolate: Isolate
    readers: list[Reader]
    # None once all has been read.
    ring: Ring | None
    allocations: Allocations | None
    ended: int = END_OF_TIME


class Hooks:
    """Those of one recording. For each batch call `drain`, read the sources, and then `deliver`."""

    def __init__(self, folder: Path, wanted: Wanted) -> None:
        self._folder, self._wanted = folder, wanted
        self._namespaces = [_namespace("pid"), _namespace("time")]
        self._followed: list[_Followed] = []
        self._drained: list[tuple[_Followed, Records]] = []
        self._exits: dict[Isolate, ExitCollections] = {}
        self._warnings: dict[Reason, None] = {}
        self._vocabulary = Vocabulary()
        self._lost = 0
        self._has_started = self._has_sampled = self._lacks_awaits = False

    def drain(self, processes: Iterable[FollowedProcess], until: int) -> None:
        """Comes first, so that the sources then hold all the code that a record can mention."""
        self._adopt_rings(list(processes), until)
        for each in self._followed:
            if (ring := each.ring) is None:
                continue
            records = ring.read()
            self._drained.append((each, records))
            self._lost += ring.take_lost()
            self._has_started |= bool(len(records.of(Kind.STARTED)))
            self._has_sampled |= bool(len(records.of(Kind.SAMPLING)))
            self._lacks_awaits |= bool(len(records.of(Kind.AWAITS_UNKNOWN)))
            if len(records.of(Kind.HEAP_UNKNOWN)):
                self._warnings[allocation_reasons.UNKNOWN_BUILD] = None
            for *_, cause in records.with_texts([Kind.FAILED]):
                self._warnings[hook_reasons.PART_FAILED(cause=cause.decode(errors="replace"))] = (
                    None
                )
            for ended in records.of(Kind.ENDED)["time"].tolist():
                each.ended = ended
            if each.isolate.process.ended is not None:
                each.ended = min(each.ended, each.isolate.process.ended)
            if each.ended <= until:
                self._note_exit(each)
                ring.close()
                each.ring = None

    def deliver(self, samples: NDArray[np.void], until: int) -> None:
        drained, self._drained = self._drained, []
        for each, records in drained:
            ended = None if each.ring else min(each.ended, time.monotonic_ns())
            own = each.allocations.queue(records) if each.allocations else samples[:0]
            reading = Reading(
                records, np.concatenate([samples, own]) if len(own) else samples, until, ended
            )
            for reader in each.readers:
                reader.take(reading)

    def amend(self, builder: ProfileBuilder, until: int) -> None:
        """Call when the builder has all other samples and rows. `until` is as in `Window`."""
        window = Window(builder, until)
        for each in self._followed:
            for reader in each.readers:
                reader.amend(window)
            self._note_exit(each)
        for isolate, collections in self._exits.items():
            collections.remove(window, list(window.threads(*isolate)))
        oldest = until - _LONGEST_TEARDOWN_NS
        self._exits = {isolate: x for isolate, x in self._exits.items() if x.ended > oldest}
        self._followed = [each for each in self._followed if each.ring or each.ended > until]
        if until == END_OF_TIME and self._wanted.async_ and not self._has_started:
            builder.warn(hook_reasons.NOT_HOOKED)
        if until == END_OF_TIME and self._wanted.allocations and not self._has_sampled:
            builder.warn(allocation_reasons.NOT_SAMPLED)
        measured = [Metric.AWAITED] * (self._has_started and not self._lacks_awaits)
        measured += [Metric.ALLOCATED, Metric.RETAINED] * self._has_sampled
        builder.run.hooked_metrics = [each.label for each in measured]
        for warning in self._warnings:
            builder.warn(warning)
        if self._lost:
            builder.warn(hook_reasons.RECORDS_LOST(count=self._lost))
            self._lost = 0

    def _note_exit(self, each: _Followed) -> None:
        if each.ring and (began := each.ring.exit_collections_began()):
            self._exits[each.isolate] = ExitCollections(began, each.ended)

    def _adopt_rings(self, processes: list[FollowedProcess], until: int) -> None:
        for path in self._folder.glob("*"):
            if not (name := _RING_NAME.fullmatch(path.name)):
                continue
            pid, tid, created, *namespaces = map(int, name.groups())
            is_foreign = namespaces != self._namespaces
            if created > until and not is_foreign:
                continue
            with suppress(OSError, ValueError):
                ring = Ring(path)
                if is_foreign:
                    self._warnings[hook_reasons.OTHER_NAMESPACE] = None
                if is_foreign or (process := _holder(processes, pid, created)) is None:
                    ring.close()
                else:
                    self._follow(Isolate(process, tid), ring)
            with suppress(OSError):
                path.unlink()

    def _follow(self, isolate: Isolate, ring: Ring) -> None:
        readers = _readers_of(isolate, self._vocabulary) if self._wanted.async_ else []
        if allocations := Allocations(isolate) if self._wanted.allocations else None:
            readers.append(allocations)
        self._followed.append(_Followed(isolate, readers, ring, allocations))


def _holder(processes: list[FollowedProcess], pid: int, moment: int) -> FollowedProcess | None:
    for each in processes:
        if each.host.target.pid == pid and each.host.started <= moment < (
            each.ended or END_OF_TIME
        ):
            return each
    return None


def _namespace(kind: str) -> int:
    try:
        return os.stat(f"/proc/self/ns/{kind}").st_ino
    except OSError:
        return 0
