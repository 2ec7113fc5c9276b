"""Two profiles and their difference as the page's data. web/src/data/document.ts has its types."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from truestack.analysis.diff import Difference, comparable
from truestack.analysis.folding import fold
from truestack.analysis.noise import Change
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function
from truestack.model.metrics import Unit
from truestack.model.profile import Profile, Run
from truestack.views.html.numbering import Tables
from truestack.views.html.recording import describe_site


def describe(
    before: Profile, after: Profile, difference: Difference, names: tuple[str, str], tables: Tables
) -> dict[str, Any]:
    renamed = {row.before: row.after for row in difference.functions if row.before and row.after}
    old, new = comparable(before, after)
    joint = _overlay(fold(old), fold(new), renamed)
    tree, nodes = tables.tree(joint)
    weights = joint.samples["count" if difference.unit is Unit.COUNT else "value"]
    sides = [
        np.bincount(nodes, weights * (joint.samples["thread"] == side)) * scale
        for side, scale in enumerate((1, difference.scale))
    ]
    deopts = difference.deopts
    return {
        "kind": "comparison",
        "names": names,
        "unit": difference.unit,
        "samples": difference.samples,
        "scale": difference.scale,
        "overall": _change(difference.overall),
        "warnings": difference.warnings,
        "tree": tree,
        "before": tables.payload.column(sides[0].round()),
        "after": tables.payload.column(sides[1].round()),
        "changes": [
            {
                "fn": tables.function(row.function),
                "self": _change(row.self),
                "total": _change(row.total),
            }
            for row in difference.functions
        ],
        "deopts": None
        if deopts is None
        else {
            "new": [describe_site(site, tables) for site in deopts.new],
            "vanished": [describe_site(site, tables) for site in deopts.vanished],
        },
    }


def _overlay(before: Profile, after: Profile, renamed: Mapping[Function, Function]) -> Profile:
    """Both runs in one tree of the later run's functions, as threads 0 and 1."""
    builder = ProfileBuilder(Run("diff"))
    for side, (profile, names) in enumerate(((before, renamed), (after, {}))):
        frames = [
            Frame(names.get(each.function, each.function), inlined=each.inlined, unsure=each.unsure)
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
