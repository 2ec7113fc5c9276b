"""Tells which of the kernel's rules keeps us from reading or stopping a process.

The kernel answers EPERM or EACCES for them all, so they are tried here in its own order: that of
__ptrace_may_access in kernel/ptrace.c, and then of the security modules.
"""

import os
import shlex
import sys
from contextlib import suppress

from truestack.capture import access_reasons as reasons
from truestack.capture import procfs
from truestack.model.reasons import Reason

_CAP_SYS_PTRACE = 19
# The inodes of the host's namespaces, from include/linux/proc_ns.h.
_FIRST_NAMESPACES = {"user": 0xEFFFFFFD, "pid": 0xEFFFFFFC}


def why_memory_is_unreadable(pid: int) -> Reason | None:
    """None if it can be read, or if the process has ended."""
    if (task := procfs.live_thread(pid)) is None or not _is_memory_denied(task):
        return None
    status = procfs.status(task)
    # The files of a process that is exiting become root's.
    if "VmSize" not in status:
        return None
    return _by_credentials(pid, task, status) or _by_yama(pid) or reasons.SECURITY_MODULE(pid=pid)


def why_not_ours(pid: int) -> Reason:
    """For a process that may not even be sampled, in which Yama has no say."""
    task = procfs.live_thread(pid) or pid
    return _by_credentials(pid, task, procfs.status(task)) or reasons.SECURITY_MODULE(pid=pid)


def why_ptrace_is_denied(pid: int, *, is_consenting: bool = False) -> Reason:
    """After a refusal. A child of ours consents to its tracer, which satisfies Yama's scope 1."""
    task = procfs.live_thread(pid) or pid
    status = procfs.status(task)
    if (tracer := int(status.get("TracerPid", 0))) != 0:
        return reasons.ALREADY_TRACED(pid=pid, tracer=tracer)
    if not is_consenting and not procfs.may_inspect(pid):
        return why_not_ours(pid)
    if by_yama := _by_yama(pid, above=int(is_consenting)):
        return by_yama
    return reasons.PTRACE_FILTERED if procfs.has_seccomp() else why_not_ours(pid)


def why_not_found(pid: int) -> str:
    missing = f"there is no running process with the id {pid}"
    if b"hidepid=" in procfs.read("/proc/self/mounts") and not procfs.has_capability(
        _CAP_SYS_PTRACE
    ):
        return f"{missing}, or /proc's hidepid hides it; for another user's, {_remedy()}"
    if not _is_in_first_namespace("pid"):
        return (
            f"{missing} in this container; to see those of another, "
            "start this one with --pid=container:NAME, or use the id on the host"
        )
    return missing


def _is_memory_denied(task: int) -> bool:
    try:
        os.close(os.open(f"/proc/{task}/mem", os.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _by_credentials(pid: int, task: int, status: dict[str, str]) -> Reason | None:
    """With CAP_SYS_PTRACE alone, another user's /proc/PID/mem is still closed by its mode."""
    if not status:
        return None
    if not _is_in_first_namespace("user") and _uid_map(task) != _uid_map("self"):
        return reasons.OTHER_USER_NAMESPACE(pid=pid)
    ours = procfs.status("self")
    if procfs.has_capability(_CAP_SYS_PTRACE) and _id(ours, "Uid") == 0:
        return None
    if (user := _other_id(status, ours, "Uid")) is not None:
        return reasons.OTHER_USER(pid=pid, user=user, remedy=_remedy())
    if (group := _other_id(status, ours, "Gid")) is not None:
        return reasons.OTHER_GROUP(pid=pid, group=group, remedy=_remedy())
    if int(status["CapPrm"], 16) & ~int(ours["CapEff"], 16):
        return reasons.MORE_CAPABLE(pid=pid, remedy=_remedy())
    with suppress(OSError):
        # Such a process's files are root's, which tells nothing where it is root itself.
        owner = os.stat(f"/proc/{task}/mem").st_uid
        if owner != _id(ours, "Uid") or (owner == 0 and not procfs.may_inspect(pid)):
            return reasons.NOT_DUMPABLE(pid=pid, remedy=_remedy())
    return None


def _by_yama(pid: int, above: int = 0) -> Reason | None:
    scope = procfs.kernel_setting("yama/ptrace_scope") or 0
    if scope >= 3:
        return reasons.YAMA_FOR_GOOD
    if scope > above and not procfs.has_capability(_CAP_SYS_PTRACE):
        return reasons.YAMA(scope=scope, pid=pid, remedy=_remedy())
    return None


def _remedy() -> Reason:
    """sudo cannot give a capability that a container has dropped."""
    ours = procfs.status("self")
    if _id(ours, "Uid") == 0 or not int(ours["CapBnd"], 16) >> _CAP_SYS_PTRACE & 1:
        return reasons.WITH_CAPABILITY
    # With a full path, since sudo has a PATH of its own.
    script = sys.argv[0] if sys.argv else ""
    if os.path.basename(script) == "truestack":
        words = [os.path.abspath(script), *sys.argv[1:]]
    else:
        words = [sys.executable, *sys.orig_argv[1:]]
    return reasons.WITH_SUDO(command=shlex.join(words))


def _id(status: dict[str, str], field: str) -> int:
    """The effective one."""
    return int(status[field].split()[1])


def _other_id(status: dict[str, str], ours: dict[str, str], field: str) -> int | None:
    """Its real, effective and saved ids must all be ours."""
    theirs = map(int, status[field].split()[:3])
    return next((each for each in theirs if each != _id(ours, field)), None)


def _uid_map(task: int | str) -> bytes:
    return procfs.read(f"/proc/{task}/uid_map")


def _is_in_first_namespace(kind: str) -> bool:
    try:
        return os.stat(f"/proc/self/ns/{kind}").st_ino == _FIRST_NAMESPACES[kind]
    except OSError:
        return True
