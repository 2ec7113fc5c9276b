"""One profile as the page's data. web/src/data/document.ts has its types.

Whatever does not depend on the chosen time range is decided here, by the analysis that the
terminal uses, and given as columns. The browser adds them up.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.certainty import FEW_SAMPLES
from truestack.analysis.deopt_cost import attribute_to_deopts
from truestack.analysis.deopts import DeoptSite, deopt_sites, site_key
from truestack.analysis.findings import deopt_rule
from truestack.analysis.folding import fold, fold_internals
from truestack.analysis.hotspots import holders
from truestack.analysis.nodes import lookup
from truestack.analysis.overview import clocks
from truestack.analysis.owners import idle_samples, is_stub, own_work, sample_owners
from truestack.analysis.selection import one_event, with_samples
from truestack.analysis.source import Sources
from truestack.analysis.spans import sample_spans
from truestack.model.frames import Owner, marker
from truestack.model.metrics import Metric
from truestack.model.passes import nearest
from truestack.model.profile import End, Profile
from truestack.views.finding_wording import sentences_for, worded_value
from truestack.views.html.finding_rules import describe_rules
from truestack.views.html.memory import describe_memory
from truestack.views.html.numbering import Tables
from truestack.views.html.packages import Packages
from truestack.views.html.series import (
    describe_series,
    joined,
    replacement_times,
    split_into_series,
)
from truestack.views.html.source_rows import Place, excerpts
from truestack.views.html.wall_time import describe_wall_time
from truestack.views.shape_wording import site_explanation

# Stands for a stack of which the page's switches leave nothing.
_FOLDED = marker("(folded)", Owner.NATIVE)
_RUN_FACTS = (
    "sampler",
    "command",
    "rate_hz",
    "wall_ns",
    "exit_status",
    "lost",
    "deopts_logged",
    "warnings",
    "notes",
)


def describe(profile: Profile, whole: Profile, tables: Tables) -> dict[str, Any]:
    """With every metric, on one set of stacks. The page opens on the one that `profile` shows."""
    series = split_into_series(profile)
    packages = Packages(tables)
    samples, columns = joined(series, packages.columns)
    nodes, firsts, stacks = np.unique(samples["stack"], return_index=True, return_inverse=True)
    distinct = with_samples(profile, samples[firsts])
    on_cpu = profile.showing(Metric.CPU)
    sites = deopt_sites(on_cpu, whole)
    columns |= {
        "timeSteps": np.diff(samples["time_ns"] // 1000, prepend=0),
        "stack": stacks,
        **{name: samples[name] for name in ("count", "thread", "end", "labels", "request")},
        "replacedAt": replacement_times(samples, profile),
        "lasts": sample_spans(samples) > 0,
        **_charges(on_cpu, whole, sites, samples["metric"] == Metric.CPU),
    }
    return {
        "kind": "recording",
        "run": {name: getattr(profile.run, name) for name in _RUN_FACTS},
        # Threads' states tell more, where they are known.
        "mostlyWaited": not len(whole.stretches)
        and whole.metric is Metric.CPU
        and clocks(one_event(whole)).mostly_waited,
        "fewSamples": FEW_SAMPLES,
        **_stacks(distinct, tables),
        "metric": profile.metric.label,
        "series": [
            describe_series(each) | describe_rules(each, nodes, whole, tables) for each in series
        ],
        "ends": [end.label.replace("-", " ") for end in End],
        **_tasks(profile),
        "samples": {name: tables.payload.column(values) for name, values in columns.items()},
        "sentences": {m.label: sentences_for(m) for m in (profile.metric, *profile.metrics)},
        **describe_wall_time(profile, whole, series, tables),
        **describe_memory(profile, whole, tables),
        **packages.document(),
        "foldedFrame": tables.frame(_FOLDED),
        "sites": [describe_site(site, tables) for site in sites],
        **_history(profile, sites, tables),
        "sources": _sources(profile, sites, tables),
    }


def describe_site(site: DeoptSite, tables: Tables) -> dict[str, Any]:
    rule = deopt_rule(site)
    return {
        "fn": tables.function(site.function),
        "kind": site.kind,
        "reason": site.reason,
        "explanation": site_explanation(site),
        "stack": [tables.place(frame) for frame in site.stack],
        "tiers": site.tiers,
        "notable": site.notable,
        "routine": site.routine,
        "loop": site.loop,
        "count": len(site.events),
        "cost": site.cost_ns,
        "since": site.causes[0].time_ns // 1000,
        "finding": {
            "code": rule.code,
            "leastShare": rule.least_share,
            "leastNs": rule.least_ns,
            "arguments": {name: worded_value(name, x) for name, x in rule.arguments.items()},
        },
    }


def _tasks(profile: Profile) -> dict[str, Any]:
    processes = profile.processes
    return {
        "processes": [
            {"pid": each.pid, "name": each.label, "host": each.host, "parent": each.parent}
            for each in processes
        ],
        "threads": [
            # With the name that it inherited, a thread would look like another process.
            {"process": each.process, "tid": each.tid, "name": None if inherits else each.label}
            for each in profile.threads
            for inherits in [each.tid is not None and each.label == processes[each.process].name]
        ],
    }


def _stacks(distinct: Profile, tables: Tables) -> dict[str, Any]:
    """Takes a profile with one sample for each distinct stack."""
    trees = {}
    for name, folded in (
        ("flame", fold(distinct)),
        ("totals", fold_internals(distinct)),
        ("full", distinct),
    ):
        tree, leaves = tables.tree(folded)
        columns = {"leafSteps": np.diff(leaves, prepend=0), "holder": _holder_heights(folded)}
        trees[name] = tree | {key: tables.payload.column(each) for key, each in columns.items()}
    frames, node_frames = distinct.frames, distinct.stack_frame
    tiers = np.array([tables.tier(frame.tier) for frame in frames], np.int32)[node_frames]
    doubts = np.array([tables.doubt(frame.unsure) for frame in frames], np.int32)[node_frames]
    doubted = nearest(distinct.stack_parent, doubts > 0)[distinct.samples["stack"]]
    columns = {
        "owner": np.where(idle_samples(distinct), -1, sample_owners(distinct)),
        "tier": lookup(tiers, own_work(distinct, is_stub), 0),
        "doubt": lookup(doubts, doubted, 0),
    }
    return {
        "trees": trees,
        "stacks": {name: tables.payload.column(values) for name, values in columns.items()},
    }


def _holder_heights(profile: Profile) -> NDArray[np.int32]:
    """For each sample, by how many frames its holder is above its innermost one."""
    nodes, holder = profile.samples["stack"].copy(), holders(profile).holder
    heights = np.zeros(len(nodes), np.int32)
    # The marker that holds the profiler's samples is a later node, so those stay where they are.
    below = np.flatnonzero(nodes > holder)
    while len(below):
        nodes[below] = profile.stack_parent[nodes[below]]
        heights[below] += 1
        below = below[nodes[below] > holder[below]]
    return heights


def _site_numbers(profile: Profile, sites: list[DeoptSite]) -> NDArray[np.int32]:
    """For each deopt, its index in `sites`, or -1."""
    numbers = {site_key(site.causes[0]): number for number, site in enumerate(sites)}
    return np.array([numbers.get(site_key(deopt), -1) for deopt in profile.deopts], np.int32)


def _charges(
    profile: Profile, whole: Profile, sites: list[DeoptSite], is_cpu: NDArray[np.bool_]
) -> dict[str, NDArray[np.int32]]:
    """For each sample, the site that made it run in a slower tier or compile again, or -1."""
    columns = np.full((2, len(is_cpu)), -1, np.int32)
    if sites and len(profile.samples):
        charges = attribute_to_deopts(one_event(whole.showing(Metric.CPU)), profile).charges
        columns[:, is_cpu] = lookup(_site_numbers(whole, sites), np.array(charges))
    return {"slowedBy": columns[0], "recompiledFor": columns[1]}


def _history(profile: Profile, sites: list[DeoptSite], tables: Tables) -> dict[str, Any]:
    column = tables.payload.column
    shown = {frame.function for frame in tables.frame.numbers} | {site.function for site in sites}
    compilations = [each for each in profile.compilations if each.function in shown]
    return {
        "deopts": {
            "time": column([each.time_ns // 1000 for each in profile.deopts]),
            "process": column([each.process for each in profile.deopts]),
            "site": column(_site_numbers(profile, sites)),
        },
        "compilations": {
            "time": column([each.time_ns // 1000 for each in compilations]),
            "process": column([each.process for each in compilations]),
            "fn": column([tables.function(each.function) for each in compilations]),
            "tier": column([tables.tier(each.tier) for each in compilations]),
        },
    }


def _sources(profile: Profile, sites: list[DeoptSite], tables: Tables) -> list[dict[str, Any]]:
    """Only text that was saved: a profile from elsewhere must not pull files off this machine."""
    sources, lines = Sources(profile), {}
    places: dict[str, set[Place]] = defaultdict(set)
    for frame in [*tables.frame.numbers, *(frame for site in sites for frame in site.stack)]:
        function, file = frame.function, frame.function.file
        if file and file in profile.sources and (source := sources.of(function)):
            lines[file] = source.lines
            both = (frame.line, frame.column), (function.line, function.column)
            places[file] |= {(line, column or 0) for line, column in both if line}
    return [
        {
            "file": tables.file(file),
            "whole": excerpt.whole,
            "lineSteps": tables.payload.column(
                np.diff([row.line for row in excerpt.rows], prepend=0)
            ),
            "column": tables.payload.column([row.column for row in excerpt.rows]),
            "text": "\n".join(row.text for row in excerpt.rows),
        }
        for file, excerpt in excerpts(lines, places).items()
    ]
