import os
import sys
from pathlib import Path

import pytest

from tests.support import py_spy
from tests.support.stacks import stuck


@pytest.mark.exhaustive
@pytest.mark.usefixtures("ptrace")
def test_functions_and_lines_of_a_pandas_job_agree_within_sampling_error(tmp_path):
    pytest.importorskip("pandas")
    job = Path(__file__).with_name("programs") / "pandas_job.py"
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with stuck(sys.executable, job, state="R", env=env) as process:
        differences = py_spy.differences(*py_spy.take_turns(process.pid, tmp_path, seconds=3))
    assert {each.key[0] for each in differences} == {"function", "line", "own line"}
    assert differences[0].standard_errors < 6, differences[:5]
