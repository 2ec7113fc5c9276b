"""A pytest plugin: with --strict-skips, a skip fails unless EXPECTED allows it on this machine."""

import os
import platform
import re
import sys
import tempfile

import pytest

from tests.support import machine


def always():
    return True


def off_x86_64():
    return platform.machine() != "x86_64"


def without_perf_event():
    return machine.refusal("perf") is not None


def kernel_version():
    return [int(part) for part in re.findall(r"\d+", platform.release())[:2]]


def without_official_node():
    return not os.path.exists("/usr/bin/node") or os.path.getsize("/usr/bin/node") < 50 << 20


# The start of a reason, and when it is expected on a machine that .ci/run has prepared.
# No condition may ask truestack, or a fault of its own could excuse a test.
EXPECTED = {
    "Deno's binary has no symbols": always,
    "the threading layer tbb is not installed": always,
    "the tests do not run on Python 3.11": lambda: sys.version_info >= (3, 12),
    "TRUESTACK_CORPUS does not name": lambda: not os.environ.get("TRUESTACK_CORPUS"),
    "perf (is refused|cannot (record|sample))": without_perf_event,
    "ptrace is refused|gdb cannot trace": lambda: machine.refusal("ptrace") is not None,
    "the kernel hides its addresses": machine.hides_kernel_addresses,
    "namespaces cannot be made": lambda: not machine.succeeds("unshare", "-pfm", "true"),
    "an ordinary user can make no namespaces": lambda: (
        not machine.succeeds("setpriv", "--reuid=1", "unshare", "--user", "true")
    ),
    "time namespaces cannot be made": lambda: not machine.succeeds("unshare", "-Tf", "true"),
    "this kernel runs no 32-bit": lambda: not machine.succeeds("sh", "-c", "/lib32/libc.so.6"),
    "this Node is a shared library|no Node here can move": without_official_node,
    "this kernel has no PR_SET_MDWE": lambda: kernel_version() < [6, 3],
    "no cgroup with a CPU limit": lambda: machine.cpu_cgroup() is None,
    "Yama lets ptrace": lambda: os.path.exists("/proc/sys/kernel/yama/ptrace_scope"),
    "the user cannot be changed|a setuid file cannot": lambda: (
        not machine.succeeds("setpriv", "--reuid=1", "true")
    ),
    "a setuid file cannot": lambda: bool(os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOSUID),
    ".*(x86-64|on AArch64)": off_x86_64,
    # conda-forge lacks some of these on AArch64.
    r"(Node \d+|deno1?|go|pprof|jdk\d+|glibc\S+|ruby|luajit|julia) is not installed": off_x86_64,
    "(escript|php|pypy3) is not installed": off_x86_64,
    "weed is not installed": off_x86_64,
    r"CPython \S+ is not in|no Ruby here|the .NET SDK|no Node here can move": off_x86_64,
}


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail on any xfail, and on any skip that tests/support/skips.py does not expect",
    )


# Outermost, since pytest's own wrapper is what turns a failure into an xfail.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    if not (report.skipped and config.getoption("strict_skips")):
        return report
    if hasattr(report, "wasxfail"):
        complaint = f"unexpected xfail: {report.wasxfail}"
        del report.wasxfail
    else:
        path, line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if any(re.match(start, reason) and holds() for start, holds in EXPECTED.items()):
            return report
        complaint = f"unexpected skip: {reason}\nat {path}:{line}; see tests/support/skips.py"
    report.outcome, report.longrepr = "failed", complaint
    return report
