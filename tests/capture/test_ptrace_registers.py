"""What the tracer makes of a stopped thread's registers."""

import errno

import pytest

from truestack import arch
from truestack.capture.tracer import ptrace

pytestmark = pytest.mark.skipif(
    arch.host() is not arch.X86_64, reason="only x86-64 tells a tracer of the system call"
)

READ, CLOSE, EPOLL_WAIT = 0, 3, 232
RESCHEDULE_VECTOR = 0xFD


@pytest.mark.parametrize(
    ("orig_rax", "was_waiting", "is_restarted"),
    [
        (READ, True, True),
        (EPOLL_WAIT, True, True),
        (CLOSE, True, False),
        (-1, False, False),
        pytest.param(~RESCHEDULE_VECTOR, False, False, id="an interrupt before Linux 5.8"),
    ],
)
def test_rax_is_a_result_only_in_a_system_call(monkeypatch, orig_rax, was_waiting, is_restarted):
    requests = []
    monkeypatch.setattr(ptrace, "_ptrace", lambda *request: requests.append(request))
    values = [0] * 27
    values[10], values[15] = -errno.EINTR % 2**64, orig_rax % 2**64
    found = ptrace.Registers(tuple(values))
    ptrace.hide_interruption(7, found)
    assert (found.was_waiting, bool(requests)) == (was_waiting, is_restarted)
