"""The windows of a recording that is still going on, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from truestack.analysis.history_reasons import START_DROPPED
from truestack.analysis.joining import join_windows
from truestack.analysis.summing import summed
from truestack.model.profile import Profile
from truestack.model.tables import TABLES

_MOST_BYTES = 32 << 20
# Windows repeat one another's frames, so they are joined, this many at a time, into blocks.
_WINDOWS_AT_A_TIME = 10
# About how many blocks fill the memory. The oldest goes as a whole.
_BLOCKS = 8
# Of a frame, thread, deopt or warning, as Python objects.
_BYTES_OF_AN_ITEM = 200


@dataclass(frozen=True)
class _Older:
    blocks: tuple[Profile, ...] = ()

    @cached_property
    def totals(self) -> list[Profile]:
        return [summed(_for_totals(self.blocks))] if self.blocks else []


@dataclass(frozen=True, eq=False)
class History:
    """It never changes, so one thread may read it while another records."""

    # How many of the last windows are `recent`. They are always kept.
    recent_windows: int
    # For those before them.
    most_bytes: int = _MOST_BYTES
    windows: tuple[Profile, ...] = ()
    older: _Older = field(default_factory=_Older)
    # The session's date, once its start has been dropped.
    began: float | None = None

    def adding(self, window: Profile) -> "History":
        windows = (*self.windows, window)
        if len(windows) < self.recent_windows + _WINDOWS_AT_A_TIME:
            return replace(self, windows=windows)
        leaving, windows = windows[:_WINDOWS_AT_A_TIME], windows[_WINDOWS_AT_A_TIME:]
        blocks, began = self.older.blocks, self.began
        if blocks and _size(blocks[-1:], windows) < self.most_bytes // _BLOCKS:
            blocks, leaving = blocks[:-1], (blocks[-1], *leaving)
        blocks += (join_windows(leaving),)
        while _size(blocks, windows) > self.most_bytes:
            began, blocks = began or blocks[0].run.started, blocks[1:]
        return replace(self, windows=windows, older=_Older(blocks), began=began)

    def recent(self) -> Profile:
        """Like `totals`, it is only for adding up: it has no deopts and no source text."""
        return _for_totals(self.windows[-self.recent_windows :])

    def totals(self) -> Profile:
        """Of all that is kept."""
        return self._with_warning(_for_totals([*self.older.totals, *self.windows]))

    def whole(self) -> Profile:
        """All that is kept, as `record` would have given it."""
        return self._with_warning(join_windows(self.older.blocks + self.windows))

    def _with_warning(self, profile: Profile) -> Profile:
        run = profile.run
        if self.began is None or run.started is None:
            return profile
        dropped = START_DROPPED(seconds=round(run.started - self.began))
        return replace(profile, run=replace(run, warnings=[*run.warnings, dropped]))


def _size(blocks: Sequence[Profile], windows: Sequence[Profile]) -> int:
    """Roughly, in bytes. A text that one of the windows holds too costs nothing more."""
    texts = {id(text): text for block in blocks for text in block.sources.values()}
    held = {id(text) for window in windows for text in window.sources.values()}
    return sum(map(_size_of_tables, blocks)) + sum(len(texts[key]) for key in texts.keys() - held)


def _size_of_tables(profile: Profile) -> int:
    arrays = profile.samples, profile.other_samples, profile.stack_parent, profile.stack_frame
    tables = [getattr(profile, name) for name in TABLES]
    items = len(profile.frames) + len(profile.threads) + len(profile.run.warnings)
    items += len(profile.deopts) + len(profile.compilations) + len(profile.sources)
    return sum(each.nbytes for each in (*arrays, *tables)) + items * _BYTES_OF_AN_ITEM


def _for_totals(profiles: Sequence[Profile]) -> Profile:
    return join_windows([replace(p, deopts=[], compilations=[], sources={}) for p in profiles])
