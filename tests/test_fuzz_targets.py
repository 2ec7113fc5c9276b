"""Keeps the fuzz targets in step with the code: a refused seed leads the fuzzer nowhere."""

import pytest

from fuzz import catalog
from tests.support import machine


@pytest.mark.parametrize("name", catalog.TARGETS)
def test_a_target_accepts_every_seed(name, tmp_path, monkeypatch):
    machine.program("gcc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUESTACK_CORPUS", raising=False)
    target = catalog.load(name)
    seeds = list(target.seeds())
    assert seeds
    for seed in seeds:
        target.function(seed)
