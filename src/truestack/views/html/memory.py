"""Memory over time, collections, and the lines that retain memory, as the page's data."""

from typing import Any

import numpy as np

from truestack.analysis.all_findings import evidence_metric
from truestack.analysis.allocation_sites import notable_sites
from truestack.analysis.memory import (
    ESTIMATED_SHARE,
    collects_heavily,
    largest_process,
    levels,
    most_paused_thread,
)
from truestack.analysis.memory_findings import lacks_allocations, memory_findings
from truestack.model.memory import Collection, Gauge
from truestack.model.profile import Profile
from truestack.views.html.numbering import Tables
from truestack.views.html.ready_findings import describe_finding
from truestack.views.memory_wording import (
    COLLECTION_WORDS,
    GARBAGE_ADVICE,
    GAUGE_WORDS,
    trend_words,
)

_DRAWN = (Gauge.RESIDENT, Gauge.HEAP_SIZE, Gauge.HEAP_USED)


def describe_memory(profile: Profile, whole: Profile, tables: Tables) -> dict[str, Any]:
    column, rows = tables.payload.column, profile.collections
    leading = {(each.thread, each.gauge) for each in largest_process(profile).values()}
    drawn = sorted(
        (each for each in levels(profile) if each.gauge in _DRAWN), key=lambda e: e.gauge
    )
    advises = collects_heavily(profile) and lacks_allocations(whole)
    return {
        "levels": [
            {
                "thread": level.thread,
                "gauge": level.gauge.label,
                "name": GAUGE_WORDS[level.gauge],
                "ofProcess": level.gauge is Gauge.RESIDENT,
                "leads": (level.thread, level.gauge) in leading,
                "timeSteps": column(np.diff(level.times_ns // 1000, prepend=0)),
                "bytes": column(level.sizes),
            }
            for level in drawn
        ],
        "collections": {
            "time": column(rows["time_ns"] // 1000),
            "length": column(rows["span_ns"]),
            "longest": column(rows["longest_ns"]),
            **{name: column(rows[name]) for name in ("thread", "count", "kind", "exact")},
        },
        "collectionKinds": [{"kind": e.label, "name": COLLECTION_WORDS[e]} for e in Collection],
        "estimatedShare": ESTIMATED_SHARE,
        "mostPausedThread": most_paused_thread(profile),
        "collectionAdvice": GARBAGE_ADVICE if advises else None,
        "retainers": [
            {"at": tables.place(site.at), "peak": site.peak, "trend": trend_words(site.course)}
            | {"grows": site.grows}
            for site in notable_sites(profile)
        ],
        "memoryFindings": [
            describe_finding(f, profile, tables, evidence_metric(f))
            for f in memory_findings(profile, whole)
        ],
    }
