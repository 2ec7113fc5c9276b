"""The system calls that stop a thread and read it. A thread that has died reads as nothing."""

import ctypes
import errno
import mmap
import operator
import os
import struct
from contextlib import suppress
from signal import SIGTRAP
from typing import NamedTuple

from truestack import arch
from truestack.capture import procfs

EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT, EVENT_STOP = 1, 2, 3, 4, 6, 128
SYSCALL_STOP = 0x80 | SIGTRAP
WAIT_FOR_THREADS_TOO = 0x40000000

# Of a stack whose top is known, and of any other: a coroutine's runs on into the heap.
LARGEST_COPY, _LARGEST_BLIND_COPY = 2048 * 1024, 256 * 1024
# In /proc/PID/stat, counted from the field after the name.
_START_OF_STACK = 25

_PEEK_TEXT, _POKE_USER, _CONTINUE, _DETACH, _CONTINUE_UNTIL_SYSCALL = 1, 6, 7, 17, 24
_GET_EVENT_MESSAGE, _GET_REGISTER_SET, _SET_REGISTER_SET = 0x4201, 0x4204, 0x4205
_SEIZE, _INTERRUPT, _LISTEN = 0x4206, 0x4207, 0x4208
_MARK_SYSCALL_STOPS = 1
_FOLLOWED = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT)
_OPTIONS = _MARK_SYSCALL_STOPS | sum(1 << event for event in _FOLLOWED)
_GENERAL_REGISTERS = 1

_HOST = arch.host()
# The kernel's user_regs_struct.
_NAMES = {
    "x86_64": (
        *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx"),
        *("rsi", "rdi", "syscall", "rip", "cs", "eflags", "rsp", "ss", "thread_pointer"),
        *("gs_base", "ds", "es", "fs", "gs"),
    ),
    "aarch64": (*arch.AARCH64.register_names, "pstate"),
}[_HOST.name]
_REGISTER_SET = struct.Struct(f"{len(_NAMES)}Q")
_SP, _PC, _RESULT = (_NAMES.index(_HOST.register_names[n]) for n in (_HOST.sp, _HOST.pc, 0))
_in_perf_order = operator.itemgetter(
    *(_NAMES.index(_HOST.register_names[n]) for _, n in sorted(_HOST.perf_registers.items()))
)
_PERF_REGISTERS = struct.Struct(f"{len(_HOST.perf_registers)}Q")
# AArch64 forgets the call, and its first argument, before a tracer gets to see the thread.
_SYSCALL = _NAMES.index("syscall") if "syscall" in _NAMES else None
_THREAD_POINTER = _NAMES.index("thread_pointer") if "thread_pointer" in _NAMES else None

_NO_SYSCALL = 2**64 - 1
_SYSCALL_WRITE, _SYSCALL_CLOSE, _SYSCALL_SEND = 1, 3, 44
_SYSCALL_INSTRUCTION_SIZE = 2
_SVC = 0xD4000001
_INTERRUPTED = 2**64 - errno.EINTR
_RESTART_UNLESS_HANDLED = 2**64 - 514
_RESTART_CODES = range(2**64 - 516, 2**64 - 511)

_libc = ctypes.CDLL(None, use_errno=True)
_ptrace = _libc.ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long
_read_memory = _libc.process_vm_readv
_read_memory.argtypes = (ctypes.c_int, *(ctypes.c_void_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
_read_memory.restype = ctypes.c_ssize_t

_IoVector = ctypes.c_size_t * 2
_registers = ctypes.create_string_buffer(_REGISTER_SET.size)
# A mapping takes memory only as far as it is used.
_stack = (ctypes.c_char * LARGEST_COPY).from_buffer(mmap.mmap(-1, LARGEST_COPY, mmap.MAP_PRIVATE))
_stack_vector = _IoVector(ctypes.addressof(_stack), LARGEST_COPY)


class Registers(NamedTuple):
    values: tuple[int, ...]
    # On AArch64: the instruction before the pc, and the one at it.
    instructions: tuple[int, ...] = ()

    @property
    def pc(self) -> int:
        return self.values[_PC]

    @property
    def sp(self) -> int:
        return self.values[_SP]

    @property
    def may_be_in_call(self) -> bool:
        """Any negative number is none: before Linux 5.8 an interrupt left its ~vector there."""
        return _SVC in self.instructions if _SYSCALL is None else self.values[_SYSCALL] < 2**63

    @property
    def was_waiting(self) -> bool:
        """Whether the stop cut short a system call that would have slept."""
        if self.instructions[1:] == (_SVC,):  # the kernel has already prepared to restart it
            return True
        result = self.values[_RESULT]
        return self.may_be_in_call and (result == _INTERRUPTED or result in _RESTART_CODES)

    @property
    def bytes_moved(self) -> int:
        """The result of a system call, or 0 if it failed."""
        return self.values[_RESULT] if self.values[_RESULT] < 2**63 else 0

    def having_moved(self, count: int) -> "Registers":
        return Registers((*self.values[:_RESULT], count, *self.values[_RESULT + 1 :]))

    def rest_of_transfer(self) -> "Registers | None":
        """After a call that moved only some of its bytes: the registers that move the others."""
        call = _NO_SYSCALL if _SYSCALL is None else self.values[_SYSCALL]
        if call not in (_SYSCALL_WRITE, _SYSCALL_SEND):
            return None
        named, moved = dict(zip(_NAMES, self.values, strict=True)), self.bytes_moved
        if not 0 < moved < named["rdx"]:
            return None
        named["rsi"] += moved
        named["rdx"] -= moved
        named["rip"] -= _SYSCALL_INSTRUCTION_SIZE
        named["rax"], named["syscall"] = call, _NO_SYSCALL
        return Registers(tuple(named.values()))

    def about_to_call(self, call: int, first: int, second: int, third: int) -> "Registers":
        """For a pc at a syscall instruction of x86-64."""
        named = dict(zip(_NAMES, self.values, strict=True))
        named.update(rax=call, rdi=first, rsi=second, rdx=third, syscall=_NO_SYSCALL)
        return Registers(tuple(named.values()))

    def as_perf_writes_them(self) -> bytes:
        return _PERF_REGISTERS.pack(*_in_perf_order(self.values))


def seize(tid: int) -> None:
    """Starts tracing without stopping the thread. The kernel lets it go when we end."""
    if _ptrace(_SEIZE, tid, None, _OPTIONS):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def interrupt(tid: int) -> bool:
    return not _ptrace(_INTERRUPT, tid, None, None)


def resume(tid: int, signal: int = 0) -> None:
    _ptrace(_CONTINUE, tid, None, signal)


def resume_until_syscall(tid: int, signal: int = 0) -> None:
    _ptrace(_CONTINUE_UNTIL_SYSCALL, tid, None, signal)


def finish_syscall(tid: int) -> None:
    """From a stop inside a call that has done its work, to the stop at its end."""
    resume_until_syscall(tid)
    os.waitid(os.P_PID, tid, os.WSTOPPED | os.WEXITED | os.WNOWAIT | WAIT_FOR_THREADS_TOO)


def detach(tid: int) -> None:
    _ptrace(_DETACH, tid, None, None)


def leave_stopped(tid: int) -> None:
    """Lets a thread stay in a job-control stop, from which SIGCONT can still wake it."""
    _ptrace(_LISTEN, tid, None, None)


def event_message(tid: int) -> int:
    message = ctypes.c_ulong()
    _ptrace(_GET_EVENT_MESSAGE, tid, None, ctypes.byref(message))
    return message.value


def registers(tid: int) -> Registers | None:
    """None also for 32-bit code."""
    vector = _IoVector(ctypes.addressof(_registers), _REGISTER_SET.size)
    if _ptrace(_GET_REGISTER_SET, tid, _GENERAL_REGISTERS, vector):
        return None
    if vector[1] != _REGISTER_SET.size:
        return None
    values = _REGISTER_SET.unpack(_registers)
    if _SYSCALL is not None:
        return Registers(values)
    pair = _ptrace(_PEEK_TEXT, tid, values[_PC] - 4, None) % 2**64
    return Registers(values, (pair % 2**32, pair >> 32))


def set_registers(tid: int, wanted: Registers) -> None:
    _REGISTER_SET.pack_into(_registers, 0, *wanted.values)
    vector = _IoVector(ctypes.addressof(_registers), _REGISTER_SET.size)
    _ptrace(_SET_REGISTER_SET, tid, _GENERAL_REGISTERS, vector)


def hide_interruption(tid: int, found: Registers) -> None:
    """Makes a call such as epoll_wait start again, where our stop would make it fail with EINTR.

    If a signal handler runs next, the kernel still turns the result into EINTR.
    """
    if _SYSCALL is None or found.values[_RESULT] != _INTERRUPTED:
        return
    if found.may_be_in_call and found.values[_SYSCALL] != _SYSCALL_CLOSE:
        _ptrace(_POKE_USER, tid, 8 * _RESULT, _RESTART_UNLESS_HANDLED)


def copy_stack(tid: int, found: Registers) -> memoryview:
    """From sp up to the first unreadable page. Good until the next call."""
    sp = found.sp
    # A thread's control block lies at the top of its stack, and other memory may follow it.
    if _THREAD_POINTER is not None and 0 < found.values[_THREAD_POINTER] - sp <= LARGEST_COPY:
        return _copy(tid, sp, found.values[_THREAD_POINTER] - sp)
    copy = _copy(tid, sp, _LARGEST_BLIND_COPY)
    if len(copy) == _LARGEST_BLIND_COPY < (size := _top_of_first_stack(tid) - sp) <= LARGEST_COPY:
        return _copy(tid, sp, size)
    return copy


def _top_of_first_stack(tid: int) -> int:
    fields = procfs.read(f"/proc/{tid}/task/{tid}/stat").rpartition(b") ")[2].split()
    return int(fields[_START_OF_STACK]) if len(fields) > _START_OF_STACK else 0


def _copy(tid: int, sp: int, size: int) -> memoryview:
    copied = _read_memory(tid, _stack_vector, 1, _IoVector(sp, size), 1, 0)
    if copied < 0:
        # Docker 20.10's seccomp profile allows ptrace and denies this call. The file is slower.
        with suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", 0) as memory:
            copied = os.preadv(memory.fileno(), [memoryview(_stack)[:size]], sp)
    return memoryview(_stack)[: max(copied, 0)]
