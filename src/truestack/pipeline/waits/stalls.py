"""Cuts from a long turn the start-up or teardown that lies outside the running of its loop."""

import re

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.spans import sample_spans
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Kind
from truestack.model.passes import nearest
from truestack.model.profile import End
from truestack.model.wall_time import SHORTEST_STALL_NS, STALL

_IN_LOOP = re.compile(r"uv_run$|uv__run_|uv__io_poll$|node::EmitProcessBeforeExit")


def stalls_of(
    builder: ProfileBuilder, turns: NDArray[np.void], threads: NDArray[np.int32]
) -> NDArray[np.void]:
    """The builder must have the window's samples. `threads` has that of each turn."""
    samples = builder.all_samples()
    samples = samples[(samples["end"] == End.ROOT) & np.isin(samples["thread"], threads)]
    samples = samples[np.argsort(samples["time_ns"], kind="stable")]
    runs_loop = np.array([bool(_IN_LOOP.match(f.function.name)) for f in builder.frames], bool)
    is_script = np.array([frame.function.kind is Kind.JS for frame in builder.frames], bool)
    parents, frames = builder.stacks.parents, builder.stacks.frames
    # execSync runs a loop of its own.
    is_outermost = runs_loop[frames] & (nearest(parents, is_script[frames]) < 0)
    in_loop = nearest(parents, is_outermost) >= 0
    times, stalls = np.ascontiguousarray(samples["time_ns"]), []
    for turn, thread in zip(turns, threads.tolist(), strict=True):
        start, end, error = int(turn["time"]), int(turn["time"] + turn["span"]), int(turn["error"])
        own = samples[times.searchsorted(start) : times.searchsorted(end)]
        own = own[own["thread"] == thread]
        inside = np.flatnonzero(in_loop[own["stack"]])
        if len(inside):
            first, last, moments = inside[0], inside[-1], own["time_ns"].tolist()
            if first:
                outside_until = moments[first - 1] + int(sample_spans(own)[first - 1])
                start = (min(outside_until, moments[first]) + moments[first]) // 2
                error += moments[first] - start
            if last + 1 < len(own):
                end = moments[last + 1]
        elif turn["is_at_edge"] or (len(own) and is_outermost.any()):
            continue
        if end - start >= SHORTEST_STALL_NS:
            stalls.append((start, end - start, thread, error))
    return np.array(stalls, STALL)
