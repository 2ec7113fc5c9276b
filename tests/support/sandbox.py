"""The restrictions under which people really run: seccomp, no privileges, little locked memory."""

import ctypes
import errno
import os
import resource
import shlex
import struct
from pathlib import Path

import pytest

from tests.support import machine

NOBODY = 65534

_SYSCALLS = {
    "x86_64": {"perf_event_open": 298, "ptrace": 101, "pidfd_open": 434, "process_vm_readv": 310},
    "aarch64": {"perf_event_open": 241, "ptrace": 117, "pidfd_open": 434, "process_vm_readv": 270},
}
_LOAD_NUMBER, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_SET_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER_MODE = 38, 22, 2


def denying(*syscalls, code=errno.EPERM):
    """A `preexec_fn` that installs a seccomp filter. Docker's answers EPERM too."""
    steps = [(_LOAD_NUMBER, 0, 0, 0)]
    for name in syscalls:
        number = _SYSCALLS[os.uname().machine][name]
        steps += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL_WITH | code)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl

    def install():
        prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        header = struct.pack("HP", len(steps), ctypes.addressof(program))
        assert prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), header) == 0

    return install


def limiting(which, value, *, soft_only=False):
    """A `preexec_fn` that does as `ulimit`."""
    hard = resource.getrlimit(which)[1] if soft_only else value
    return lambda: resource.setrlimit(which, (value, hard))


def unprivileged():
    """A prefix that runs a command as an ordinary user.

    Run by root, it leaves the one power to read any file, since Python may be in root's home.
    """
    if os.geteuid():
        return []
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return _working([machine.program("setpriv"), *user, *reading], "the user cannot be changed")


def own_namespaces():
    """A prefix that runs a command as pid 1, with mounts of its own."""
    user = ["--map-root-user"] if os.geteuid() else []
    prefix = [machine.program("unshare"), *user, "--pid", "--fork", "--mount-proc", "--kill-child"]
    return _working(prefix, "namespaces cannot be made")


def entering_own_tmp(*programs):
    """Shell commands, for use inside `own_namespaces`, that mount a new /tmp and enter it.

    This checkout and the programs' prefixes stay in sight, in case they are under /tmp.
    """
    tmp = Path("/tmp").resolve()
    needed = [Path(__file__).resolve().parents[2]]
    needed += [Path(program).resolve().parents[1] for program in programs]
    # The working folder goes on being the old /tmp.
    commands = [["cd", tmp], ["mount", "-t", "tmpfs", "none", tmp]]
    for folder in needed:
        if tmp in folder.parents:
            old = folder.relative_to(tmp)
            commands += [["mkdir", "-p", folder], ["mount", "-c", "--rbind", f"./{old}", folder]]
    return " && ".join(shlex.join(map(str, each)) for each in [*commands, ["cd", tmp]])


def _working(prefix, reason):
    if not machine.succeeds(*prefix, "true"):
        pytest.skip(f"{reason} here")
    return prefix
