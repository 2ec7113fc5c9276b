"""What loaded what: a tree of packages, and of the files of the program's own modules."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, as_amount, sum_by
from truestack.analysis.charges import Charges
from truestack.analysis.importers import Importers, Unit, unit_of
from truestack.analysis.nodes import NO_NODE, lookup, node_roles
from truestack.analysis.totals import inclusive
from truestack.model.passes import nearest
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.traits import Role


class LoadRow(NamedTuple):
    # One of the two is set.
    package: str | None
    file: str | None
    # An index in the rows, or `NO_PARENT`.
    parent: int
    depth: int
    # Loading it here, and that with all that it loaded.
    self: Amount
    total: Amount

    @property
    def name(self) -> str:
        return self.package or self.file or ""


def load_tree(profile: Profile) -> list[LoadRow]:
    """Depth first, and the heaviest first. The profile is of one event, and not folded."""
    return sample_loads(Charges(profile))[0]


def sample_loads(charges: Charges) -> tuple[list[LoadRow], NDArray[np.int32]]:
    """Also gives the row in whose `self` each sample is, or -1."""
    branches, of_node = _branches(charges)
    parents = np.array([parent for parent, _ in branches], np.int32)
    of_sample = lookup(of_node, charges.loading)
    own = sum_by(of_sample + 1, charges.amounts, len(branches) + 1)[1:]
    total = inclusive(parents, own)
    children: dict[int, list[int]] = {}
    for index in np.argsort(total[:, 1], kind="stable").tolist():
        if total[index, 0]:
            children.setdefault(branches[index][0], []).append(index)
    rows: list[LoadRow] = []
    row_of = np.full(len(branches), NO_NODE, np.int32)
    pending = [(index, NO_PARENT, 0) for index in children.get(NO_PARENT, [])]
    while pending:
        index, parent, depth = pending.pop()
        pending += [(child, len(rows), depth + 1) for child in children.get(index, [])]
        row_of[index], amounts = len(rows), (as_amount(own[index]), as_amount(total[index]))
        rows.append(LoadRow(*branches[index][1], parent, depth, *amounts))
    return rows, lookup(row_of, of_sample)


def _branches(charges: Charges) -> tuple[list[tuple[int, Unit]], NDArray[np.int32]]:
    """Each branch's parent and unit, parents first; and the branch of each top level's node."""
    numbers: dict[tuple[int, Unit], int] = {}
    branches: list[tuple[int, Unit]] = []

    def branch(parent: int, unit: Unit) -> int:
        if parent != NO_PARENT and branches[parent][1] == unit:
            return parent
        if numbers.setdefault((parent, unit), len(branches)) == len(branches):
            branches.append((parent, unit))
        return numbers[parent, unit]

    def unit_at(node: int) -> Unit:
        return unit_of(charges.functions[charges.labels[node]])

    parents, importers = charges.profile.stack_parent, Importers(charges.profile)
    nodes = np.flatnonzero(charges.top_levels)
    modules = lookup(nearest(parents, charges.top_levels), parents[nodes])
    callers = lookup(charges.users, parents[nodes])
    linkers = nearest(parents, node_roles(charges.profile) == Role.LINKS_MODULES)[nodes]
    callers[linkers > callers] = NO_NODE
    of_node = np.full(len(parents), NO_NODE, np.int32)
    for node, module, caller in zip(*(x.tolist() for x in (nodes, modules, callers)), strict=True):
        # Between two top levels, other callers are loaders and hooks.
        if caller != NO_NODE and module != NO_NODE:
            of_node[node] = branch(int(of_node[module]), unit_at(node))
        else:
            first = importers.chain(unit_at(node if caller == NO_NODE else caller))
            of_node[node] = reduce(branch, [*first, unit_at(node)], NO_PARENT)
    return branches, of_node
