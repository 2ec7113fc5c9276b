"""Each sample's package, and its place in the tree of what loaded what, as the page's data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.charges import Charges
from truestack.analysis.loads import sample_loads
from truestack.analysis.nodes import lookup
from truestack.model.profile import NO_PARENT, Profile
from truestack.views.html.numbering import Numbering, Tables


class Packages:
    """Numbers the packages and the branches of the tree alike in all series."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        # A branch's parent, package and file.
        self._branch: Numbering[tuple[int, int, int]] = Numbering()

    def columns(self, series: Profile) -> dict[str, NDArray[np.int32]]:
        """Package 0 and branch -1 stand for none."""
        package, file = self._tables.package, self._tables.file
        charges = Charges(series, in_order=True)
        packages = _array(map(package, charges.packages))
        rows, row_of_sample = sample_loads(charges)
        branches: list[int] = []
        for row in rows:
            parent = NO_PARENT if row.parent == NO_PARENT else branches[row.parent]
            branches.append(self._branch((parent, package(row.package), file(row.file))))
        return {
            "package": lookup(packages, charges.package, 0),
            "loading": lookup(packages, charges.loading_package, 0),
            "load": lookup(_array(branches), row_of_sample),
        }

    def document(self) -> dict[str, Any]:
        """Call it after `columns`."""
        table = np.array(self._branch.values(), np.int64).reshape(-1, 3).T
        columns = map(self._tables.payload.column, table)
        return {"loads": dict(zip(("parent", "package", "file"), columns, strict=True))}


def _array(numbers: Iterable[int]) -> NDArray[np.int32]:
    return np.fromiter(numbers, np.int32)
