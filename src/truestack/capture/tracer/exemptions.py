"""Programs that cannot work while they are traced, and are let go at their exec.

A debugger cannot trace a child that is ours. A setuid program has been denied its privileges by
the time that we see it, so it is made to repeat its exec, untraced.
"""

import os
import stat
import struct
from contextlib import suppress

from truestack import arch
from truestack.capture import capture_reasons, procfs
from truestack.capture.tracer import ptrace
from truestack.model.reasons import Reason

_DEBUGGERS = frozenset(
    ["gdb", "gdb-multiarch", "gdbserver", "lldb", "lldb-server", "strace", "ltrace", "rr", "dlv"]
)
_CAP_SYS_PTRACE = 19
_AT_EXECFN = 31
_PATH_MAX = 4096
_EXECVE = 59
# syscall, and if that returns: mov edi, 126; mov eax, SYS_exit_group; syscall
_CALL_OR_EXIT = bytes.fromhex("0f05 bf7e000000 b8e7000000 0f05")


def prepare_to_leave(pid: int, name: str) -> tuple[bool, Reason | None]:
    """At the stop after an exec: whether to detach now, and what to tell the user."""
    if name in _DEBUGGERS:
        return True, capture_reasons.DEBUGGER_NOT_SAMPLED(name=name)
    with suppress(OSError):
        if _was_denied_privileges(pid):
            if arch.host() is arch.X86_64 and _repeat_exec(pid):
                return True, capture_reasons.SETUID_NOT_SAMPLED(name=name)
            return False, capture_reasons.SETUID_DENIED(name=name)
    return False, None


def _was_denied_privileges(pid: int) -> bool:
    exe = f"/proc/{pid}/exe"
    file = os.stat(exe)
    has_capabilities = "security.capability" in os.listxattr(exe)
    if not (has_capabilities or file.st_mode & (stat.S_ISUID | stat.S_ISGID)):
        return False
    status = procfs.status(pid)
    if not status or procfs.has_capability(_CAP_SYS_PTRACE):
        return False
    if status.get("NoNewPrivs") == "1" or os.statvfs(exe).f_flag & os.ST_NOSUID:
        return False
    user, group = (int(status[key].split()[1]) for key in ("Uid", "Gid"))
    return bool(
        (file.st_mode & stat.S_ISUID and user != file.st_uid)
        or (file.st_mode & stat.S_ISGID and group != file.st_gid)
        or (has_capabilities and user != 0)
    )


def _repeat_exec(pid: int) -> bool:
    """The new stack holds the path, arguments and environment just as execve takes them."""
    if (found := ptrace.registers(pid)) is None:
        return False
    path_at = dict(struct.iter_unpack("QQ", procfs.read(f"/proc/{pid}/auxv"))).get(_AT_EXECFN, 0)
    with suppress(OSError), open(f"/proc/{pid}/mem", "r+b", 0) as memory:
        path = os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, path_at).partition(b"\0")[0])
        base = "root" if os.path.isabs(path) else "cwd"
        # Not so for a script, whose arguments the kernel has changed already.
        if not os.path.samefile(f"/proc/{pid}/{base}/{path}", f"/proc/{pid}/exe"):
            return False
        (count,) = struct.unpack("Q", os.pread(memory.fileno(), 8, found.sp))
        os.pwrite(memory.fileno(), _CALL_OR_EXIT, found.pc)
        # The first exec would overwrite the call's number with its result.
        ptrace.finish_syscall(pid)
        arguments = found.sp + 8
        environment = arguments + 8 * (count + 1)
        ptrace.set_registers(pid, found.about_to_call(_EXECVE, path_at, arguments, environment))
        return True
    return False
