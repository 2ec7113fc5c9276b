"""Packages and what loaded what, as JSON; see docs/reports.md."""

import numpy as np

from truestack.analysis.amounts import Amount, unit_of
from truestack.analysis.breakdown import groups_of
from truestack.analysis.loads import load_tree
from truestack.analysis.packages import Part, package_costs, sample_packages
from truestack.model.metrics import Unit
from truestack.model.profile import NO_PARENT, Profile
from truestack.views.terminal.as_json import Document, function_document, group_rows, value_document


def packages_document(profile: Profile) -> Document:
    """`profile` is of one event, and not folded."""
    unit = unit_of(profile)
    return {
        "packages": [
            {
                "name": row.name,
                **_amounts(unit, self=row.self, total=row.total, load=row.load),
                "unsure": row.unsure_weight / (row.self.weight or 1),
                "hottest": _function(row.hottest),
                "via": _function(row.via),
            }
            for row in package_costs(profile)
        ]
    }


def by_package_document(profile: Profile, flat: Profile) -> Document:
    """`flat` has the same samples, with the functions that the report shows."""
    unit, (names, charged, _) = unit_of(profile), sample_packages(profile)
    return {
        "groups": group_rows(groups_of(flat, [None, *names], charged.astype(np.int64) + 1), unit),
        "loads": [
            {
                "package": row.package,
                "file": row.file,
                "parent": None if row.parent == NO_PARENT else row.parent,
                "depth": row.depth,
                **_amounts(unit, self=row.self, total=row.total),
            }
            for row in load_tree(profile)
        ],
    }


def _amounts(unit: Unit, /, **amounts: Amount) -> Document:
    document: Document = {key: amount.samples for key, amount in amounts.items()}
    for key, amount in amounts.items():
        document |= value_document(f"{key}_", amount, unit)
    return document


def _function(part: Part | None) -> Document | None:
    return function_document(part.function) if part else None
