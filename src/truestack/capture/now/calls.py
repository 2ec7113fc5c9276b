"""The system call that a thread waits in, which /proc tells without waking it."""

from typing import NamedTuple

from truestack import arch
from truestack.capture import procfs

EPOLL = frozenset(["epoll_wait", "epoll_pwait", "epoll_pwait2"])

_HOST = arch.host()
# Numbers on x86-64 and AArch64. After a stop, the kernel itself resumes all but those of epoll,
# with the time that they had left.
_NUMBERS = {
    "poll": (7, None),
    "select": (23, None),
    "pause": (34, None),
    "nanosleep": (35, 101),
    "wait4": (61, 260),
    "rt_sigsuspend": (130, 133),
    "futex": (202, 98),
    "restart_syscall": (219, 128),
    "clock_nanosleep": (230, 115),
    "epoll_wait": (232, None),
    "waitid": (247, 95),
    "pselect6": (270, 72),
    "ppoll": (271, 73),
    "epoll_pwait": (281, 22),
    "epoll_pwait2": (441, 441),
}
_NAMES = {numbers[_HOST is arch.AARCH64]: name for name, numbers in _NUMBERS.items()}
# A call keeps these. vfork holds its return address in the first.
_ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9") if _HOST is arch.X86_64 else ()
_EPOLL_TIMEOUT, _FOR_EVER = 3, 0xFFFFFFFF


class Wait(NamedTuple):
    # None outside any call, as in a page fault, and for a call that is not listed here.
    name: str | None
    arguments: tuple[int, ...]
    sp: int
    pc: int

    @property
    def registers(self) -> dict[int, int]:
        kept = zip(map(_HOST.register, _ARGUMENT_REGISTERS), self.arguments, strict=False)
        return {**dict(kept), _HOST.sp: self.sp, _HOST.pc: self.pc}

    @property
    def survives_a_stop(self) -> bool:
        """We can restart epoll on x86-64, but its timeout would start again too."""
        if self.name not in EPOLL:
            return self.name is not None
        is_endless = self.arguments[_EPOLL_TIMEOUT] & _FOR_EVER == _FOR_EVER
        return _HOST is arch.X86_64 and self.name != "epoll_pwait2" and is_endless


def call_name(number: int) -> str | None:
    return _NAMES.get(number)


def wait_of(tid: int) -> Wait | None:
    """None for a thread that runs, or has ended."""
    words = procfs.read(f"/proc/{tid}/task/{tid}/syscall").split()
    if len(words) < 3:
        return None
    number, *arguments, sp, pc = (int(word, 0) for word in words)
    return Wait(call_name(number), tuple(arguments), sp, pc) if sp else None
