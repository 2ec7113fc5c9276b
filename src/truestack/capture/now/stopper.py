"""A process that stops threads, once each, for as long as it takes to copy them.

It is apart from truestack, in a session of its own, so that whatever ends or suspends truestack
leaves no thread stopped and no call failed. It stays until every thread has been let go.
"""

import ctypes
import os
import signal
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from truestack.capture import procfs
from truestack.capture.cpython.finding import Describe, describer
from truestack.capture.now.calls import wait_of
from truestack.capture.now.thread_copy import REGISTERS, StackBounds, ThreadCopy
from truestack.capture.scheduling import wake_promptly
from truestack.capture.tracer import ptrace
from truestack.capture.tracer.outbox import receive, send
from truestack.capture.tracer.transfers import Transfers

_STDIN, _STDOUT = 0, 1
_DETACH, _SEIZE, _MARK_SYSCALL_STOPS = 17, 0x4206, 1

_libc = ctypes.CDLL(None, use_errno=True)
_sending = threading.Lock()


class Request(NamedTuple):
    tid: int
    bounds: StackBounds
    # Of its process, whose Python frames are then read too.
    pid: int | None = None


class Reply(NamedTuple):
    tid: int
    # None if it has ended, or has begun a wait that a stop would disturb.
    copy: ThreadCopy | None = None
    is_refused: bool = False


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(EOFError):
        while True:
            # A thread can be slow to stop, and none should wait for another.
            threading.Thread(target=_serve, args=receive(_STDIN)).start()


def may_be_stopped(tid: int) -> bool:
    stat, wait = procfs.stat(tid), wait_of(tid)
    if stat is None or stat.state not in "RST":
        return False
    return wait is None or stat.state == "T" or wait.survives_a_stop


def _serve(tid: int, bounds: StackBounds, pid: int | None) -> None:
    wake_promptly()
    describe = describer(pid)
    try:
        with open(f"/proc/{tid}/mem", "rb", 0) as memory:
            if not may_be_stopped(tid):
                _answer(Reply(tid))
                return
            # Unlike the sampler, this follows no forks.
            if _ptrace(_SEIZE, tid, _MARK_SYSCALL_STOPS):
                raise OSError(ctypes.get_errno(), "ptrace")
            _copy(tid, bounds, memory.fileno(), describe)
    except OSError:
        stat = procfs.stat(tid)
        _answer(Reply(tid, is_refused=stat is not None and not stat.is_exiting))


def _copy(tid: int, bounds: StackBounds, memory: int, describe: Describe) -> None:
    ptrace.interrupt(tid)
    stop = _next_stop(tid)
    if stop is None or (registers := ptrace.registers(tid)) is None:
        _ptrace(_DETACH, tid, stop.signal if stop else 0)
        _answer(Reply(tid, is_refused=stop is not None))
        return
    when, stack = time.monotonic_ns(), b""
    if not stop.is_job_control:
        ptrace.hide_interruption(tid, registers)
    with suppress(OSError, OverflowError):
        stack = os.pread(memory, bounds.size_above(registers.sp), registers.sp)
    described = describe(tid, registers.sp)
    wait = wait_of(tid) if registers.was_waiting else None
    transfers = Transfers()
    _let_go(tid, stop, registers, transfers)
    values = struct.unpack(f"{len(REGISTERS)}Q", registers.as_perf_writes_them())
    known = dict(zip(REGISTERS, values, strict=True))
    is_running = not (stop.is_job_control or registers.was_waiting)
    call = wait.name if wait else None
    _answer(Reply(tid, ThreadCopy(when, known, stack, is_running, call, described)))
    _finish(tid, transfers)


class _Stop(NamedTuple):
    # One that was on its way to the thread, and must still reach it.
    signal: int
    is_job_control: bool
    is_syscall: bool


def _next_stop(tid: int) -> _Stop | None:
    try:
        status = os.waitpid(tid, ptrace.WAIT_FOR_THREADS_TOO)[1]
    except ChildProcessError:
        return None
    if not os.WIFSTOPPED(status):
        return None
    number, event = os.WSTOPSIG(status), status >> 16
    is_syscall = number == ptrace.SYSCALL_STOP
    is_job_control = bool(event) and number != signal.SIGTRAP
    return _Stop(0 if event or is_syscall else number, is_job_control, is_syscall)


def _let_go(
    tid: int, stop: _Stop, registers: ptrace.Registers | None, transfers: Transfers
) -> None:
    """Detaches, unless the stop has cut short a write, which is then sent on."""
    is_cut_short = registers is not None and registers.rest_of_transfer() is not None
    is_handled = stop.signal and procfs.has_signal(tid, "SigCgt", stop.signal)
    if is_cut_short and not (stop.is_job_control or is_handled):
        transfers.resume(tid, registers, stop.signal)
    else:
        _ptrace(_DETACH, tid, stop.signal)


def _finish(tid: int, transfers: Transfers) -> None:
    while transfers.unfinished and (stop := _next_stop(tid)):
        if not (stop.is_syscall and transfers.passes_entry(tid)):
            registers, goes_on = transfers.on_stop(tid, stop.is_syscall)
            _let_go(tid, stop, registers if goes_on else None, transfers)


def _ptrace(request: int, tid: int, data: int) -> int:
    result: int = _libc.ptrace(*map(ctypes.c_long, (request, tid, 0, data)))
    return result


def _answer(reply: Reply) -> None:
    # A reader that is suspended must not hold up a write that has yet to be finished.
    threading.Thread(target=_send, args=(reply,)).start()


def _send(reply: Reply) -> None:
    with _sending, suppress(BrokenPipeError):
        send(_STDOUT, reply)
