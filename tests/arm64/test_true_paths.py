"""The judge of true paths, on AArch64. `make test-arm64` runs each mode on each Node."""

import os
from itertools import product

import pytest

from benchmarks.truth.scoring import MODES, SCORE_HEADER, score_cells
from tests.arm64.recording import score
from tests.arm64.system import NODES

pytestmark = pytest.mark.exhaustive

_FEW = [(24, "default"), (26, "attached-ptrace")]
_ALL = list(product(NODES, ["default", "ptrace", "attached", "attached-ptrace", "max-opt=1"]))
_CASES = _ALL if os.environ.get("TRUESTACK_ARM64") == "all" else _FEW


@pytest.mark.parametrize(("major", "mode"), _CASES)
def test_paths_are_true_and_stacks_whole(guest, major, mode):
    result = score(guest, major, MODES[mode], [major], seconds=2)
    print(f"\nNode {major}, {mode}:", dict(zip(SCORE_HEADER, score_cells(result), strict=True)))
    faults = [(fault, count) for (fault, _), count in result.faults.most_common(8)]
    assert result.samples >= 50
    assert result.whole >= 0.97 * result.samples
    assert result.true >= 0.95 * result.samples, faults
    assert result.true_or_unsure >= 0.97 * result.samples, faults
    # Without V8's memory, nearly all of Node 24's are.
    assert result.unsure <= 0.25 * result.samples
