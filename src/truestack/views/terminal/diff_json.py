"""A difference as JSON. Keys may be added, and are never removed; see docs/comparing.md."""

from datetime import UTC, datetime

from truestack.analysis.diff import Difference, FunctionChange
from truestack.analysis.gate import Gate
from truestack.analysis.noise import CONFIDENCE, Change
from truestack.model.metrics import Unit
from truestack.views.terminal.as_json import (
    JSON_UNITS,
    Document,
    codes,
    function_document,
    milliseconds,
    site_document,
)
from truestack.views.terminal.waiting_json import states_document


def diff_document(difference: Difference, names: tuple[str, str], gate: Gate | None) -> Document:
    unit, deopts, windows = difference.unit, difference.deopts, difference.windows
    before, after = (
        {
            "file": names[side],
            "samples": difference.samples[side],
            "wall_ms": milliseconds(difference.wall_ns[side]),
            "main_thread": states_document(difference.main_threads[side]),
            "windows": _windows(difference, side),
        }
        for side in (0, 1)
    )
    return {
        "before": before,
        "after": after,
        "metric": difference.metric.label,
        "unit": JSON_UNITS[unit],
        "confidence": CONFIDENCE,
        "noise": difference.noise,
        "drift": round(difference.drift, 4),
        "scale": difference.scale,
        "spread": None
        if windows is None
        else {
            "hosts": windows.spread_of_hosts,
            "times": windows.spread_of_times,
            "for_equal_work": windows.for_equal_work,
        },
        "warnings": difference.warnings,
        "warning_codes": codes(difference.warnings),
        "overall": _change(difference.overall, unit),
        "functions": [_row(row, unit) for row in difference.functions],
        "deopts": None
        if deopts is None
        else {
            "new": list(map(site_document, deopts.new)),
            "vanished": list(map(site_document, deopts.vanished)),
        },
        "gate": None if gate is None else _gate(gate),
    }


def _windows(difference: Difference, side: int) -> Document | None:
    if difference.windows is None:
        return None
    extent = difference.windows.extents[side]
    return {
        "count": extent.windows,
        "hosts": extent.hosts,
        "start": datetime.fromtimestamp(extent.start_ns / 1e9, UTC).isoformat(),
        "end": datetime.fromtimestamp(extent.end_ns / 1e9, UTC).isoformat(),
        "watched_ms": milliseconds(extent.watched_ns),
        "amount": _amount(difference.found[side], difference.unit),
    }


def _amount(amount: float, unit: Unit) -> float:
    return round(amount / (1e6 if unit is Unit.NANOSECONDS else 1), 3)


def _row(row: FunctionChange, unit: Unit) -> Document:
    return {
        **function_document(row.function),
        "presence": "both" if row.before and row.after else "after" if row.after else "before",
        "was": function_document(row.before) if row.before else None,
        "self": _change(row.self, unit),
        "total": _change(row.total, unit),
        "unsure": row.unsure,
        "under": function_document(row.under) if row.under else None,
    }


def _change(change: Change, unit: Unit) -> Document:
    amounts = {
        "before": change.before,
        "after": change.after,
        "change": change.delta,
        "error": change.error,
    }
    return {
        **{key: _amount(amount, unit) for key, amount in amounts.items()},
        "percent": None if change.relative is None else round(100 * change.relative, 2),
        "verdict": change.verdict,
    }


def _gate(gate: Gate) -> Document:
    return {
        "limit_percent": gate.limit,
        "failed": gate.failed,
        "inconclusive": gate.inconclusive,
        "whole_run": gate.whole_run,
        "functions": [function_document(row.function) for row in gate.functions],
    }
