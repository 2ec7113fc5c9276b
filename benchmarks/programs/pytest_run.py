"""Runs a small suite with pytest, in this process, again and again until it is killed."""

import contextlib
import io
from pathlib import Path

import pytest

SUITE = """
import json, pytest

@pytest.fixture
def document():
    return {"rows": [{"id": each, "name": str(each)} for each in range(50)]}

@pytest.mark.parametrize("indent", range(60))
def test_round_trip(document, indent):
    assert json.loads(json.dumps(document, indent=indent % 4)) == document
"""

Path("test_suite.py").write_text(SUITE)


def run() -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(["-q", "-p", "no:cacheprovider", "--capture=sys", "test_suite.py"])


run()
print("ready", flush=True)
while True:
    run()
