"""Runs a command as a service manager would: python confined.py SETTINGS COMMAND...

It is for a new mount namespace. SETTINGS is JSON, with the arguments of `main`.
"""

import ctypes
import errno
import json
import os
import stat
import sys
from pathlib import Path

_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 32, 4096, 16384
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind=None, flags=0, options=None):
    words = [each and os.fsencode(each) for each in (source, target, kind)]
    if _libc.mount(*words, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def expose(needed):
    """Python may be in root's home. The user gets to see those folders, and no capability."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(map(Path, needed))}
    closed = {
        next(
            (each for each in folder.parents[::-1] if not each.stat().st_mode & stat.S_IXOTH), None
        )
        for folder in handles
    }
    for folder in closed - {None}:
        mount("none", folder, "tmpfs", options=b"mode=755")
    for folder, handle in handles.items():
        folder.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{handle}", folder, flags=_BIND | _RECURSIVE)


def make_read_only(writable):
    for line in Path("/proc/self/mounts").read_text().splitlines():
        point = line.split()[1]
        if point not in writable and not point.startswith("/proc") and os.path.exists(point):
            _libc.mount(None, point.encode(), None, _REMOUNT | _BIND | _READ_ONLY, None)
    assert not os.access("/var/tmp", os.W_OK)


def filter_calls(allowed, refused):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    default, other = (_REFUSE, _ALLOW) if allowed else (_ALLOW, _REFUSE)
    rules = ctypes.c_void_p(seccomp.seccomp_init(default))
    for name in allowed or refused:
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            assert seccomp.seccomp_rule_add(rules, other, number, 0) == 0
    assert seccomp.seccomp_load(rules) == 0


def main(user, needed, writable, capabilities=(), allowed=(), refused=()):
    os.umask(0o022)
    expose([*needed, *writable])
    make_read_only(writable)
    filter_calls(allowed, refused)
    kept = ",".join(["-all", *(f"+{each}" for each in capabilities)])
    options = [f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
    options += [f"--{which}={kept}" for which in ("bounding-set", "inh-caps", "ambient-caps")]
    os.chdir("/")
    os.execvp("setpriv", ["setpriv", *options, *sys.argv[2:]])


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
