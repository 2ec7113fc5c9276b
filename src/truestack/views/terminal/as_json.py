"""The reports as JSON. Keys may be added, and are never removed; see docs/reports.md."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from truestack.analysis import overview
from truestack.analysis.amounts import Amount, unit_of
from truestack.analysis.breakdown import Group, Key, Task
from truestack.analysis.certainty import certainty
from truestack.analysis.deopts import DeoptSite
from truestack.analysis.lines import FunctionLines
from truestack.analysis.owners import owner_split, tier_split
from truestack.analysis.selection import event_counts, one_event
from truestack.analysis.totals import FunctionTotal
from truestack.analysis.trees import TreeRow
from truestack.model.frames import Frame, Function, Owner
from truestack.model.metrics import Metric, Unit
from truestack.model.packages import package_of
from truestack.model.profile import NO_PARENT, Process, Profile
from truestack.model.reasons import as_reason
from truestack.views.shape_wording import shapes_document
from truestack.views.terminal.deopts import why_not_logged

Document = dict[str, Any]
JSON_UNITS = {Unit.NANOSECONDS: "ms", Unit.BYTES: "bytes", Unit.COUNT: "samples"}


def print_json(document: Document, stream: TextIO) -> None:
    stream.write(json.dumps(document, indent=2 if stream.isatty() else None) + "\n")
    stream.flush()


def report_document(
    profile: Profile, functions: Sequence[FunctionTotal], unsure: Mapping[Function, float]
) -> Document:
    """What every view of `report` has. `profile` is not folded, and may have several events."""
    run, found, shown = profile.run, certainty(profile), one_event(profile)
    unit, owners, on_cpu = unit_of(shown), owner_split(shown), profile.showing(Metric.CPU)
    clocks = overview.clocks(shown if on_cpu is profile else one_event(on_cpu))
    doubts: Counter[str] = Counter()
    for doubt, count in found.doubts.items():
        doubts[as_reason(doubt).code] += count
    return {
        "samples": found.samples,
        "lost": run.lost,
        "throttled": run.throttled,
        "sampler": run.sampler,
        "complete": found.complete,
        "sure": found.sure,
        "warnings": run.warnings,
        "warning_codes": codes(run.warnings),
        "notes": run.notes,
        "note_codes": codes(run.notes),
        "command": run.command or None,
        "exit_status": run.exit_status,
        "rate_hz": run.rate_hz,
        "wall_ms": milliseconds(clocks.wall_ns),
        "cpu_ms": milliseconds(clocks.cpu_ns),
        "sampled_ms": milliseconds(clocks.sampled_ns),
        "event": next((shown.event_names[index] for index in event_counts(shown)), None),
        "events": [{"name": run.events[i], "samples": n} for i, n in event_counts(on_cpu).items()],
        "metric": profile.metric.label,
        "metrics": [metric.label for metric in profile.metrics],
        "incomplete": {end.label: count for end, count in found.ends.items()},
        "unsure": found.doubts,
        "unsure_codes": doubts,
        "owners": {owner.value: _amount(owners.get(owner, Amount()), unit) for owner in Owner},
        "tiers": {tier: _amount(amount, unit) for tier, amount in tier_split(shown).items()},
        "threads": [
            thread_document(shown, index) | _amount(amount, unit)
            for index, amount in overview.thread_split(shown).items()
        ],
        "functions": [
            function_document(row.function)
            | _self_and_total(row.self, row.total, unit)
            | {"unsure": unsure.get(row.function, 0.0)}
            for row in functions
        ],
    }


def tree_rows(rows: Sequence[TreeRow], unit: Unit) -> list[Document]:
    """Flat, since few JSON readers can nest as deeply as stacks do."""
    return [
        {
            **function_document(row.function),
            "parent": None if row.parent == NO_PARENT else row.parent,
            "depth": row.depth,
            **_self_and_total(row.self, row.total, unit),
            "inlined": row.inlined,
            "unsure": row.unsure,
            "async": row.awaits > 0.5,
        }
        for row in rows
    ]


def group_rows(rows: Sequence[Group], unit: Unit) -> list[Document]:
    return [
        _group_key(row.key)
        | _amount(row.amount, unit)
        | {"hottest": function_document(row.hottest)}
        for row in rows
    ]


def _group_key(key: Key) -> Document:
    if isinstance(key, Task):
        return _process(key.process) | {
            "tid": key.tid,
            "thread": key.name,
            "thread_title": key.title,
        }
    return _process(key) if isinstance(key, Process) else {"value": key}


def lines_document(found: FunctionLines, others: Sequence[Function], unit: Unit) -> Document:
    return {
        "function": function_document(found.function)
        | _self_and_total(found.self, found.total, unit),
        "profiler": _amount(found.profiler, unit),
        "other_matches": list(map(function_document, others)),
        "lines": [
            {
                "line": row.line,
                "column": row.column,
                "text": found.source.line(row.line) if found.source and not row.column else None,
                **_self_and_total(row.self, row.total, unit),
                "tiers": {tier: _amount(amount, unit) for tier, amount in row.tiers.items()},
                "deopts": [site_document(site) for site, _ in row.deopts],
            }
            for row in found.lines
        ],
    }


def deopts_document(
    whole: Profile, shown: Sequence[DeoptSite], hidden: Sequence[DeoptSite]
) -> Document:
    logged = whole.run.deopts_logged or bool(whole.deopts)
    warnings = whole.run.warnings if logged else [why_not_logged(whole), *whole.run.warnings]
    return {
        "events": len(whole.deopts),
        "logged": logged,
        "warnings": warnings,
        "warning_codes": codes(warnings),
        "hidden_events": sum(len(site.events) for site in hidden),
        "deopts": list(map(site_document, shown)),
    }


def site_document(site: DeoptSite) -> Document:
    return {
        "function": site.function.name,
        "title": site.function.title,
        "kind": site.kind,
        "reason": site.reason,
        "explanation": site.explanation,
        "count": len(site.events),
        "cost_ms": milliseconds(site.cost_ns),
        "slower_ms": milliseconds(site.slower_ns),
        "compiling_ms": milliseconds(site.compiling_ns),
        "samples": site.samples,
        "first_ms": milliseconds(site.causes[0].time_ns),
        "last_ms": milliseconds(site.causes[-1].time_ns),
        "tiers": site.tiers,
        "loop": site.loop,
        "routine": site.routine,
        "in_runtime": site.in_runtime,
        "stack": [_place(frame.function, frame) for frame in site.stack],
        **(shapes_document(site.shapes) if site.shapes else {}),
    }


def _place(function: Function, at: Function | Frame) -> Document:
    named = {"name": function.name, "title": function.title}
    return named | {"file": function.file, "line": at.line, "column": at.column}


def function_document(function: Function) -> Document:
    return _place(function, function) | {
        "kind": function.kind,
        "owner": function.owner,
        "package": package_of(function),
    }


def thread_document(profile: Profile, index: int) -> Document:
    thread = profile.threads[index]
    named = {"tid": thread.tid, "name": thread.name, "thread_title": thread.title}
    return _process(profile.processes[thread.process]) | named


def _process(process: Process) -> Document:
    return {
        "pid": process.pid,
        "process": process.name,
        "process_title": process.title,
        "parent_pid": process.parent,
        "host": process.host,
    }


def _self_and_total(own: Amount, total: Amount, unit: Unit) -> Document:
    counts = {"self": own.samples, "total": total.samples}
    return counts | value_document("self_", own, unit) | value_document("total_", total, unit)


def _amount(amount: Amount, unit: Unit) -> Document:
    return {"samples": amount.samples} | value_document("", amount, unit)


def value_document(prefix: str, amount: Amount, unit: Unit) -> Document:
    if unit is Unit.BYTES:
        return {f"{prefix}ms": None, f"{prefix}bytes": round(amount.weight)}
    return {f"{prefix}ms": milliseconds(amount.weight if unit is Unit.NANOSECONDS else None)}


def codes(reasons: Iterable[str]) -> list[str]:
    return [as_reason(reason).code for reason in reasons]


def milliseconds(nanoseconds: float | None) -> float | None:
    return None if nanoseconds is None else round(nanoseconds / 1e6, 3)
