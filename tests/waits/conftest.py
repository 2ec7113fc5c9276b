import pytest

from tests.support import machine


@pytest.fixture(params=["perf", "ptrace"])
def sampler(request):
    """As options of `record`."""
    machine.require_sampler(request.param)
    return ("--sampler", request.param)
