"""Two profiles and their difference as the page's data. web/src/data/document.ts has its types."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from truestack.analysis.diff import Difference
from truestack.analysis.folding import fold, fold_entry
from truestack.analysis.highlights import changed_functions, notable_deopts, novelty
from truestack.analysis.noise import Change, Verdict
from truestack.analysis.pairing import comparable
from truestack.analysis.spans import WAITS
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Function
from truestack.model.metrics import Unit
from truestack.model.profile import Profile, Run
from truestack.model.wall_time import STATES
from truestack.views.html.numbering import Tables
from truestack.views.html.recording import describe_site
from truestack.views.terminal.diff_text import (
    chance_deopts_remark,
    drift_remark,
    verdict_word,
    wall_remarks,
)
from truestack.views.terminal.diff_windows import basis, extent_text, window_remarks


def describe(
    before: Profile, after: Profile, difference: Difference, names: tuple[str, str], tables: Tables
) -> dict[str, Any]:
    renamed = {row.before: row.after for row in difference.functions if row.before and row.after}
    old, new = comparable(before, after)
    folded = fold_entry if difference.internals else fold
    joint = _overlay(folded(old), folded(new), renamed)
    tree, nodes = tables.tree(joint)
    weights = joint.samples["count" if difference.unit is Unit.COUNT else "value"]
    sides = [
        np.bincount(nodes, weights * (joint.samples["thread"] == side)) * scale
        for side, scale in enumerate((1, difference.scale))
    ]
    deopts = difference.deopts and notable_deopts(difference.deopts, difference)
    changed = changed_functions(difference)
    return {
        "kind": "comparison",
        "names": names,
        "unit": difference.unit,
        "samples": difference.samples,
        "isWaiting": difference.metric in WAITS,
        "wall": difference.wall_ns if all(difference.wall_ns) else None,
        "states": _states(difference),
        "wallRemarks": wall_remarks(difference),
        "scale": difference.scale,
        "inShares": difference.in_shares,
        "found": difference.found,
        "windows": difference.windows
        and {
            "extents": list(map(extent_text, difference.windows.extents)),
            "basis": basis(difference),
            "remarks": window_remarks(difference),
        },
        "overall": _change(difference.overall),
        "verdict": _overall_verdict(difference),
        "drift": drift_remark(difference),
        "highlights": [
            {"fn": tables.function(row.function), "part": part}
            for part, rows in (("self", changed.in_self), ("total", changed.through_calls))
            for row, _ in rows
        ],
        "warnings": difference.warnings,
        "tree": tree,
        "before": tables.payload.column(sides[0].round()),
        "after": tables.payload.column(sides[1].round()),
        "changes": [
            {
                "fn": tables.function(row.function),
                "novelty": novelty(row),
                "under": row.under and tables.function(row.under),
                "unsure": row.unsure,
                "self": _change(row.self),
                "total": _change(row.total),
            }
            for row in difference.functions
        ],
        "deopts": None
        if deopts is None or difference.deopts is None
        else {
            "new": [describe_site(site, tables) for site in deopts.new],
            "vanished": [describe_site(site, tables) for site in deopts.vanished],
            "chance": chance_deopts_remark(difference.deopts, deopts),
        },
    }


def _states(difference: Difference) -> list[tuple[str, int, int]]:
    old, new = difference.main_threads
    if old is None or new is None:
        return []
    return [each for each in zip(STATES, old, new, strict=True) if any(each[1:])]


def _overall_verdict(difference: Difference) -> str:
    if difference.in_shares:
        return "Compared in shares"
    if difference.overall.verdict is Verdict.UNCLEAR:
        return "No clear change"
    return verdict_word(difference.overall.verdict, difference).capitalize()


def _overlay(before: Profile, after: Profile, renamed: Mapping[Function, Function]) -> Profile:
    """Both runs in one tree of the later run's functions, as threads 0 and 1."""
    builder = ProfileBuilder(Run("diff"))
    for side, (profile, names) in enumerate(((before, renamed), (after, {}))):
        frames = [
            each._replace(
                function=names.get(each.function, each.function), line=None, column=None, tier=None
            )
            for each in profile.frames
        ]
        labels = np.array([builder.frame(frame) for frame in frames], np.int32)
        nodes = builder.stacks.graft(profile.stack_parent, profile.stack_frame, labels)
        samples = profile.samples.copy()
        samples["stack"], samples["thread"] = nodes[samples["stack"]], side
        # Only their weights count here, and each of the two sides keeps all of them.
        samples["metric"] = samples["labels"] = 0
        builder.add_samples(samples)
    return builder.build()


def _change(change: Change) -> dict[str, Any]:
    return {**change._asdict(), "error": round(change.error, 1)}
