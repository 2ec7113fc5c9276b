"""Replays a capture's batches as they come, and cuts them into windows."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from truestack import agents, arch
from truestack.capture.address_space import address_mask
from truestack.capture.process_files import ProcessFiles
from truestack.capture.target import Capture
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.frames import Kind
from truestack.model.profile import Profile, Run
from truestack.pipeline.gauges.log import GaugeLog
from truestack.pipeline.gauges.reading import reading_steadily
from truestack.pipeline.gauges.resident import ResidentLog
from truestack.pipeline.hooks.hooks import Hooks, Wanted
from truestack.pipeline.live_target import LiveTarget
from truestack.pipeline.replay import MOST_LOCATIONS, MOST_LOCATIONS_IF_THRIFTY, Replay
from truestack.pipeline.waits.log import WaitLog
from truestack.symbols.kernel import KernelSymbols

_LARGEST_SOURCE = 4 << 20
# A batch is complete until a moment before it is taken.
_BATCH_LAG_SECONDS = 0.025


class LiveWindows:
    """Each window's times count from its own `run.started`, so merging restores the recording's.

    A window starts where the last one ended, or earlier if samples were still waiting then.
    """

    def __init__(
        self,
        capture: Capture,
        files: ProcessFiles,
        run: Run,
        folder: Path | None,
        began: float | None,
        *,
        may_outlast: bool,
        is_thrifty: bool,
        hooked: Wanted,
        resident: ResidentLog,
    ) -> None:
        """`folder`, `began` and `may_outlast` are as for `LiveTarget`."""
        self._capture, self._files = capture, files
        self._waits = WaitLog(has_switches=capture.watch.has_switches) if capture.watch else None
        self._gauges = GaugeLog(capture.started_ns, resident)
        self._replay = Replay(
            ProfileBuilder(run),
            arch.host(),
            partial(LiveTarget, folder, began, may_outlast=may_outlast, is_thrifty=is_thrifty),
            KernelSymbols().frame,
            hostname=os.uname().nodename,
            address_mask=address_mask(),
            hurries=folder is None,
            most_locations=MOST_LOCATIONS_IF_THRIFTY if is_thrifty else MOST_LOCATIONS,
            waits=self._waits,
            gauges=self._gauges,
            hooks=Hooks(folder / agents.RING_FOLDER, hooked) if any(hooked) and folder else None,
        )
        self._origin_ns = capture.started_ns
        # Without a log, names are read from memory, and last only as long as their code.
        capture.pace.is_prompt = folder is None

    def until_the_last(self, seconds: float | None) -> Iterator[Profile]:
        """Follows the capture to its end. Without `seconds`, the last window is the only one."""
        with reading_steadily(self._gauges.read, self._capture.pace):
            yield from self._windows(seconds)

    def _windows(self, seconds: float | None) -> Iterator[Profile]:
        capture = self._capture
        length = END_OF_TIME if seconds is None else round(seconds * 1e9)
        due = min(capture.started_ns + length, END_OF_TIME)
        for batch in capture.batches():
            if capture.watch and self._waits:
                self._waits.add(capture.watch.take(due <= batch.complete_until))
                capture.watch.check_access()
            self._replay.feed(batch)
            capture.pace.took(self._replay.reading_seconds)
            capture.pace.discovered(self._replay.take_discoveries())
            if due <= batch.complete_until < END_OF_TIME:
                # Windows keep to their beat, and one that was late is followed by no sliver.
                due = max(due + length, batch.complete_until + length // 2)
                self._describe(batch.complete_until)
                yield self._completed(self._replay.cut(self._origin_ns))
                self._origin_ns = self._replay.replayed_until
            capture.pace.wanted_at = max(due / 1e9, time.monotonic()) + _BATCH_LAG_SECONDS

    def last(self) -> Profile:
        capture = self._capture
        self._gauges.ended_ns = capture.started_ns + capture.wall_ns
        run = self._describe(capture.started_ns + capture.wall_ns)
        # Only the whole recording's is known.
        if self._origin_ns == capture.started_ns:
            run.cpu_ns = capture.cpu_ns
        return self._completed(self._replay.finish(self._origin_ns))

    def _describe(self, end_ns: int) -> Run:
        run, capture = self._replay.builder.run, self._capture
        run.wall_ns = max(0, end_ns - self._origin_ns)
        if run.started is not None:
            run.started += (self._origin_ns - capture.started_ns) / 1e9
        run.warnings += capture.warnings
        run.notes += capture.notes
        if capture.watch:
            run.notes += capture.watch.take_notes()
            run.quota = capture.quotas.take()
        return run

    def _completed(self, profile: Profile) -> Profile:
        # A server's log reaches back to its start.
        earliest = self._capture.started_ns - self._origin_ns
        deopts = [deopt for deopt in profile.deopts if deopt.time_ns >= earliest]
        return replace(profile, deopts=deopts, sources=all_sources(profile, self._files))


def all_sources(profile: Profile, files: ProcessFiles) -> dict[str, str]:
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
