import pytest

from tests.support import machine

VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]


@pytest.fixture(params=VERSIONS)
def python(request):
    """Debian's 3.11 is stripped and not position-independent. The others have their symbols."""
    if request.param != "3.11":
        return machine.python(request.param)
    return machine.program("/usr/bin/python3.11")


@pytest.fixture
def ptrace():
    machine.require_sampler("ptrace")
    return ["--sampler", "ptrace", "-F", 999]
