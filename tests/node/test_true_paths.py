"""The share of samples with the true path, on generated programs."""

import pytest

from benchmarks.profilers import Truestack
from benchmarks.truth.scoring import MODES, score
from tests.support import machine
from tests.support.machine import NODE_MAJORS


def scored(major, mode, seed, seconds=1.2):
    result = score(Truestack(), machine.node(major), MODES[mode], [seed], seconds)
    assert result.samples >= 50
    assert result.whole >= 0.99 * result.samples
    return result


def faults(result):
    return [(fault, count) for (fault, _), count in result.faults.most_common(8)]


@pytest.mark.parametrize(
    ("major", "mode"), [(20, "default"), (22, "default"), (24, "precise"), (26, "default")]
)
def test_optimized_code(major, mode):
    result = scored(major, mode, seed=major)
    assert result.true >= 0.98 * result.samples, faults(result)
    assert result.unsure <= 0.05 * result.samples
    assert result.wrong_lines <= 0.02 * result.with_lines, faults(result)


def test_node_24_marks_what_it_cannot_know():
    # Long enough for a slow machine too to leave Maglev, whose inlining Node 24 does not log.
    result = scored(24, "default", seed=7, seconds=6)
    assert result.true >= 0.85 * result.samples, faults(result)
    assert result.true_or_unsure >= 0.98 * result.samples, faults(result)


@pytest.mark.parametrize("mode", ["max-opt=0", "max-opt=1"])
@pytest.mark.parametrize("major", NODE_MAJORS)
def test_unoptimized_code(major, mode):
    result = scored(major, mode, seed=major + 1, seconds=0.6)
    assert result.true >= 0.97 * result.samples, faults(result)
    assert result.unsure <= 0.05 * result.samples


def test_the_ptrace_sampler():
    result = scored(22, "ptrace", seed=5, seconds=2)
    assert result.true >= 0.97 * result.samples, faults(result)
