"""Finds what a test needs on this machine, or skips the test with the reason."""

import ctypes
import functools
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

NODE_MAJORS = (20, 22, 24, 26)

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_SOFTWARE, _CPU_CLOCK, _EXCLUDE_KERNEL = 1, 0, 1 << 5
# The tracer is a process of its own, and traces its child, as Yama allows.
_TRY_PTRACE = """
import ctypes, subprocess
SEIZE = 0x4206
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
if ctypes.CDLL(None, use_errno=True).ptrace(SEIZE, child.pid, None, None):
    print(ctypes.get_errno())
child.communicate()
"""


def installed(pattern):
    """Matches under TRUESTACK_TOOLS, which holds a prefix for each tool: node24/bin/node."""
    folder = os.environ.get("TRUESTACK_TOOLS")
    return sorted(map(str, Path(folder).glob(pattern))) if folder else []


def program(name):
    found = shutil.which(name) or next(iter(installed(f"*/bin/{name}")), None)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


@functools.cache
def node_major(path):
    version = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
    return int(version.stdout.lstrip("v").split(".")[0])


def usual_node_major():
    """That of the Node on PATH, or else the first in TRUESTACK_TOOLS. None if there is neither."""
    on_path = shutil.which("node")
    if on_path and node_major(on_path) >= NODE_MAJORS[0]:
        return node_major(on_path)
    return next((major for major in NODE_MAJORS if installed(f"node{major}/bin/node")), None)


def node(major=None):
    if major is None:
        if not (major := usual_node_major()):
            pytest.skip(f"no Node of version {NODE_MAJORS[0]} or later is installed")
        if (on_path := shutil.which("node")) and node_major(on_path) == major:
            return on_path
    for path in [*installed(f"node{major}/bin/node"), shutil.which("node")]:
        if path and node_major(path) == major:
            return path
    pytest.skip(f"Node {major} is not installed")


def node_preferring(major):
    """For a test that holds on any Node, so that it runs on a machine with only one."""
    return node(major if installed(f"node{major}/bin/node") else None)


def python(version):
    for path in installed(f"python{version}/bin/python{version}"):
        return path
    pytest.skip(f"CPython {version} is not in TRUESTACK_TOOLS")


def npm_package(name):
    """The folder of a package from tests/package.json."""
    folder = Path(__file__).parents[1] / "node_modules" / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not installed: run `npm install` in tests/")
    return folder


def corpus():
    folder = os.environ.get("TRUESTACK_CORPUS")
    if not folder:
        pytest.skip("TRUESTACK_CORPUS does not name a folder of public test files")
    return Path(folder)


def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def cpu_cgroup():
    """A cgroup, at its usual place, under which we may make one with a limit on CPU time."""
    root = Path("/sys/fs/cgroup")
    control = root / "cgroup.subtree_control"
    if control.exists():
        return root if os.access(root, os.W_OK) and "cpu" in control.read_text().split() else None
    return root / "cpu" if os.access(root / "cpu" / "cpu.cfs_quota_us", os.W_OK) else None


def hides_kernel_addresses():
    return not re.search(r"(?m)^f\w+ T ", Path("/proc/kallsyms").read_text())


@functools.cache
def refusal(sampler):
    """Why the kernel refuses "perf" or "ptrace", if it does.

    This uses none of truestack's code, so that a fault there cannot pass for a refusal.
    """
    if sampler == "perf":
        code = _perf_event_errno()
    else:
        code = int(subprocess.check_output([sys.executable, "-c", _TRY_PTRACE]) or 0)
    return f"{sampler} is refused here: {os.strerror(code)}" if code else None


def require_sampler(sampler):
    if reason := refusal(sampler):
        pytest.skip(reason)


def _perf_event_errno():
    attr = struct.pack("IIQ24xQ16x", _SOFTWARE, 64, _CPU_CLOCK, _EXCLUDE_KERNEL)
    number, *this_process_on_any_cpu = map(
        ctypes.c_long, (_PERF_EVENT_OPEN[os.uname().machine], 0, -1, -1, 0)
    )
    buffer = ctypes.create_string_buffer(attr)
    fd = ctypes.CDLL(None, use_errno=True).syscall(number, buffer, *this_process_on_any_cpu)
    if fd < 0:
        return ctypes.get_errno()
    os.close(fd)
    return 0
