"""Takes the collections that we make as an isolate ends out of the program's pauses and stalls."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.memory import Collection
from truestack.model.wall_time import SHORTEST_STALL_NS
from truestack.pipeline.hooks.isolate import Window


class ExitCollections(NamedTuple):
    """The isolate runs no JavaScript from `began`, and is gone by `ended`."""

    began: int
    ended: int

    def remove(self, window: Window, threads: list[int]) -> None:
        tables = window.builder.tables
        for name, without in ("collections", self.without_pauses), ("stalls", self.without_stalls):
            rows = np.concatenate(tables[name])
            is_its = np.isin(rows["thread"], threads) & (rows["time_ns"] <= self.ended)
            tables[name] = [rows.compress(~is_its), without(rows.compress(is_its))]

    def without_pauses(self, rows: NDArray[np.void]) -> NDArray[np.void]:
        time, span = rows["time_ns"], rows["span_ns"]
        # An estimate reaches a little beyond its pause at both ends.
        is_ours = time + span // 2 * (rows["count"] == 1) >= self.began
        # V8 dates only its last two, and we make up to three. An undated one is ours if it fits
        # between our start and the first that is dated.
        is_undated = (rows["exact"] == 1) & (rows["error_ns"] > 0) & (rows["count"] == 1)
        is_undated &= (rows["kind"] == Collection.MAJOR) & ~is_ours
        if is_ours.any():
            fits = np.minimum(time + rows["error_ns"], time[is_ours].min() - span) >= self.began
            is_ours[np.flatnonzero(is_undated & fits)[-1:]] = True
        return rows.compress(~is_ours)

    def without_stalls(self, rows: NDArray[np.void]) -> NDArray[np.void]:
        rows["span_ns"] = np.minimum(rows["span_ns"], self.began - rows["time_ns"])
        return rows.compress(rows["span_ns"] >= SHORTEST_STALL_NS)
