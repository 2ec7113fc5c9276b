import os

import pytest

from tests.support import machine, sandbox
from truestack.capture import procfs


@pytest.fixture(autouse=True)
def _may_read_a_sibling():
    if os.geteuid() and procfs.kernel_setting("yama/ptrace_scope"):
        pytest.skip("Yama lets a process read its descendants only")


@pytest.fixture(params=["perf", "ptrace"])
def only(request):
    """Options for a command that may copy running threads in just one way."""
    machine.require_sampler(request.param)
    other = "ptrace" if request.param == "perf" else "perf_event_open"
    return {"preexec_fn": sandbox.denying(other)}
