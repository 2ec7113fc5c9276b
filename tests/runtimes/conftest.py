import tempfile
from pathlib import Path

import pytest

from tests.support.capturing import require_sampler


@pytest.fixture(params=["perf", "ptrace"])
def sampler(request):
    require_sampler(request.param)
    return ["--sampler", request.param, "-F", 499]


@pytest.fixture
def anyones_folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)
