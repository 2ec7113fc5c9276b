"""The perf_event_open system call, and the reason when it is refused."""

import ctypes
import errno
import os
import resource

from truestack import arch
from truestack.capture import access, capture_reasons, procfs
from truestack.errors import SamplerError
from truestack.formats.perf_records import EventAttr
from truestack.model.reasons import Reason

_SYSCALL = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC = 1 << 3
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_HIGHEST_USABLE_PARANOIA = 2

_libc = ctypes.CDLL(None, use_errno=True)


def open_event(attr: EventAttr, tid: int, cpu: int, flags: int = _CLOSE_ON_EXEC) -> int:
    number = _SYSCALL[arch.host().name]
    arguments = map(ctypes.c_long, (tid, cpu, -1, flags))
    fd: int = _libc.syscall(ctypes.c_long(number), attr.pack(), *arguments)
    if fd < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return fd


def is_filtered() -> bool:
    """Whether seccomp stops the call before the kernel sees it."""
    if not procfs.has_seccomp():
        return False
    try:
        # The kernel looks at the flags before any permission, and calls these invalid.
        os.close(open_event(EventAttr(), 0, -1, flags=-1))
    except OSError as error:
        return error.errno != errno.EINVAL
    return False


def refusal(error: OSError, pid: int | None = None) -> SamplerError:
    """Explains a failure to watch the process `pid`, or our own."""
    paranoia = procfs.kernel_setting("perf_event_paranoid")
    denied = error.errno in (errno.EACCES, errno.EPERM)
    if error.errno == errno.ENOSYS and paranoia is None:
        reason = "this kernel or sandbox has no perf_event support"
    elif is_filtered():
        reason = (
            "a seccomp filter denies perf_event_open, as Docker's does; "
            "to allow it, start the container with --cap-add PERFMON"
        )
    elif error.errno in (errno.EMFILE, errno.ENFILE):
        reason = (
            "perf_event needs a descriptor for each thread on each CPU, and the limit is "
            f"{resource.getrlimit(resource.RLIMIT_NOFILE)[0]}; raise it with ulimit -n"
        )
    elif denied and pid is not None:
        reason = access.why_not_ours(pid)
    elif denied and paranoia and paranoia > _HIGHEST_USABLE_PARANOIA and not _is_privileged():
        reason = (
            f"kernel.perf_event_paranoid is {paranoia}, which denies perf_event_open; "
            "to allow it, run sudo sysctl kernel.perf_event_paranoid=2"
        )
    elif denied:
        reason = (
            "a security module such as SELinux or AppArmor denies perf_event_open; "
            "its audit log names the rule"
        )
    else:
        reason = f"perf_event_open failed ({error.strerror}); it needs Linux 4.4 or later"
    return SamplerError(reason)


def with_capability(name: str) -> str:
    """How to run so as to have it. Root in a container lacks it, and sudo cannot give it."""
    return "with sudo" if os.geteuid() else f"in a container started with --cap-add {name}"


def why_no_kernel() -> Reason:
    paranoia = procfs.kernel_setting("perf_event_paranoid")
    if paranoia is not None and paranoia <= 1:
        return capture_reasons.KERNEL_DENIED
    return capture_reasons.KERNEL_NEEDS_PRIVILEGE(how=with_capability("PERFMON"))


def _is_privileged() -> bool:
    return procfs.has_capability(_CAP_SYS_ADMIN, _CAP_PERFMON)
