"""The rules of analysis/findings.py as the page's data, with a row for each distinct stack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.findings import NOTHING, Detail, Place, Rule, Value, rules
from truestack.analysis.selection import with_samples
from truestack.model.frames import Function
from truestack.model.profile import Profile
from truestack.views.finding_wording import worded_value
from truestack.views.html.numbering import Tables


def describe_rules(
    series: Profile, stacks: NDArray[np.int32], whole: Profile, tables: Tables
) -> dict[str, Any]:
    """For the stacks that the series has. `stacks` are the nodes of all the page's, in order."""
    # Any one of a stack's samples stands for it.
    sample_of_node = np.full(len(series.stack_parent), NOTHING)
    sample_of_node[series.samples["stack"]] = np.arange(len(series.samples))
    nodes = np.flatnonzero(sample_of_node != NOTHING)
    distinct = with_samples(series, series.samples[sample_of_node[nodes]])
    return {
        "stackSteps": tables.payload.column(np.diff(np.searchsorted(stacks, nodes), prepend=0)),
        "rules": [_rule(rule, tables) for rule in rules(distinct, whole)],
    }


def _rule(rule: Rule, tables: Tables) -> dict[str, Any]:
    used, of_stack = _compacted(rule.of_sample)
    handicaps = np.ones(len(used)) if rule.handicaps is None else rule.handicaps[used]
    in_all = np.empty(0, np.intp) if rule.in_all is None else rule.in_all
    in_all = np.where(np.isin(in_all, used), np.searchsorted(used, in_all), NOTHING)
    return {
        "code": rule.code,
        "ofStack": tables.payload.column(of_stack),
        "inAll": tables.payload.column(in_all),
        "subjects": tables.payload.column([tables.function(rule.subjects[i]) for i in used]),
        "handicaps": tables.payload.column(handicaps),
        "leastShare": rule.least_share,
        "leastNs": rule.least_ns,
        "leads": rule.leads,
        "details": {
            name: _detail(name, detail, of_stack != NOTHING, tables)
            for name, detail in rule.details.items()
        },
    }


def _detail(name: str, detail: Detail, counts: NDArray[np.bool_], tables: Tables) -> dict[str, Any]:
    used, of_stack = _compacted(np.where(counts, detail.of_sample, NOTHING))
    return {
        "ofStack": tables.payload.column(of_stack),
        "values": [_value(name, detail.values[index], tables) for index in used],
        "leastShare": detail.least_share,
    }


def _value(name: str, value: Value | None, tables: Tables) -> object:
    if isinstance(value, Function):
        return tables.function(value)
    if isinstance(value, Place):
        return value.line, value.column or 0
    return value and worded_value(name, value)


def _compacted(column: NDArray[np.integer]) -> tuple[Sequence[int], NDArray[np.intp]]:
    """The indexes that a column holds, in order, and the column as indexes in those."""
    used = np.unique(column[column != NOTHING])
    return used.tolist(), np.where(column == NOTHING, NOTHING, np.searchsorted(used, column))
