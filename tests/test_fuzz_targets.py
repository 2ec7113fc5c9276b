"""Keeps the fuzz targets in step with the code, and their seeds good enough to be accepted."""

import pytest

from fuzz import catalog
from tests.support import machine
from truestack.errors import TruestackError


@pytest.mark.parametrize("name", catalog.TARGETS)
def test_a_target_accepts_its_seeds(name, tmp_path, monkeypatch):
    machine.program("gcc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUESTACK_CORPUS", raising=False)
    target = catalog.load(name)
    seeds, refused = list(target.seeds()), 0
    for seed in seeds:
        try:
            target.function(seed)
        except TruestackError:
            refused += 1
    assert refused < len(seeds) * 0.7
