import pytest

from tests.support.machine import require_sampler


@pytest.fixture(scope="module", autouse=True)
def _full_rate(request):
    """These programs are too short to be judged at the ptrace sampler's rate."""
    if getattr(request.module, "RECORDS", True):
        require_sampler("perf")
