import os
import sys
from pathlib import Path

import pytest

from tests.support import py_spy
from tests.support.stacks import stuck


@pytest.mark.exhaustive
@pytest.mark.usefixtures("ptrace")
def test_functions_and_lines_of_a_pandas_job_are_py_spys_at_the_same_moments():
    pytest.importorskip("pandas")
    job = Path(__file__).with_name("programs") / "pandas_job.py"
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with stuck(sys.executable, job, state="R", env=env) as process:
        moments = list(py_spy.at_moments(process.pid, 25))
    assert len({tuple(theirs) for _, theirs in moments}) >= 5
    # A frame that is just being linked, or has yet to begin, is not the same to both.
    others = [(ours, theirs) for ours, theirs in moments if ours != theirs]
    print(f"{len(others)} of {len(moments)} differ")
    assert len(others) <= 5, others[0]
