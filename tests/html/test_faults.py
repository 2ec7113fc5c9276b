"""The page words a fault as the terminal does, under any range."""

import json

import pytest

from tests.findings.made_up import faulty
from tests.support.command import truestack


@pytest.mark.parametrize(
    ("fragment", "filters", "count"), [("", [], 4), ("range=700_900", ["--time", "700ms-900ms"], 3)]
)
def test_shapes_patterns_and_cures(show, tmp_path, fragment, filters, count):
    path = faulty().save(tmp_path / "saved")
    found = json.loads(truestack("report", path, *filters, "--json").stdout)["findings"]
    report = show(truestack("export", path, "-f", "html").stdout, fragment)
    assert len(found) == count
    assert report.texts(".finding") == [each["message"] for each in found]
