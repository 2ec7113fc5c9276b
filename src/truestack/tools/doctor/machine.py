"""Tries what sampling needs of the kernel."""

import os
import subprocess
import sys
from collections.abc import Iterator

from truestack.capture import access, procfs, target
from truestack.capture.perf_event import is_filtered, why_no_kernel, with_capability
from truestack.capture.perf_rings import KIB, Rings, record_size
from truestack.capture.perf_sampler import DEFAULT_RATE_HZ
from truestack.errors import SamplerError
from truestack.model.events import Samples
from truestack.symbols.kernel import KernelSymbols
from truestack.tools.doctor.finding import Finding, Verdict

SAMPLERS = {"perf": "perf_event", "ptrace": "ptrace"}

_CAP_SYSLOG = 34  # Linux's include/uapi/linux/capability.h
_PYTHON = (sys.executable, "-I", "-S", "-c")
# Spends its time in the kernel and outside it.
_BUSY = "import os, time\nwhile time.process_time() < 0.15: os.urandom(4096); sum(range(999))"
_IDLE = "import os; os.read(0, 1)"
_ORPHAN = "import os; print(child) if (child := os.fork()) else os.read(0, 1)"
_NEEDS_MEMORY = "stacks and the names of an unprepared Node"


def findings() -> Iterator[Finding]:
    perf, samples = _sampling("perf")
    yield perf
    yield _seccomp()
    yield _locked_memory() if samples else _needs_perf("locked memory")
    yield _kernel_frames(samples) if samples else _needs_perf("kernel symbols")
    yield _sampling("ptrace")[0]
    yield _attaching()
    yield _reading_memory()


def _needs_perf(subject: str) -> Finding:
    return Finding(subject, Verdict.ABSENT, "not tried, as it matters only to perf_event")


def _sampling(sampler: str) -> tuple[Finding, list[Samples]]:
    subject = SAMPLERS[sampler]
    try:
        with target.start([*_PYTHON, _BUSY], os.environ, sampler=sampler) as capture:
            samples = [batch.samples for batch in capture.batches()]
    except SamplerError as error:
        return Finding(subject, Verdict.FAILED, _cause(error)), []
    count = sum(int((rows["stack_size"] > 0).sum()) for rows, _ in samples)
    if not count:
        detail = "it starts but gives no stacks; a sandbox may only pretend to support it"
        return Finding(subject, Verdict.FAILED, detail), []
    return Finding(subject, Verdict.OK, f"took {count} stacks at {capture.rate_hz} Hz"), samples


def _seccomp() -> Finding:
    if is_filtered():
        detail = "a filter denies perf_event_open; in Docker, --cap-add PERFMON lifts that"
        return Finding("seccomp", Verdict.LIMITED, detail)
    detail = "its filter lets perf_event_open through" if procfs.has_seccomp() else "no filter"
    return Finding("seccomp", Verdict.OK, detail)


def _locked_memory() -> Finding:
    try:
        rings = Rings(os.sched_getaffinity(0))
    except SamplerError as error:
        return Finding("locked memory", Verdict.FAILED, str(error))
    rings.close()
    size = record_size(rings.size, DEFAULT_RATE_HZ)
    detail = f"rings of {rings.size // KIB} KiB, stack copies of {size // KIB} KiB"
    if cause := rings.why_cramped(DEFAULT_RATE_HZ):
        return Finding("locked memory", Verdict.LIMITED, f"{detail}, limited {cause}")
    return Finding("locked memory", Verdict.OK, detail)


def _kernel_frames(samples: list[Samples]) -> Finding:
    addresses = [ip for rows, _ in samples for ip in rows["ip"][rows["in_kernel"] != 0].tolist()]
    if not addresses:
        detail = f"time in the kernel is not sampled; {why_no_kernel()}"
        return Finding("kernel symbols", Verdict.LIMITED, detail)
    symbols = KernelSymbols()
    if all(symbols.frame(address).function.name.startswith("[unknown") for address in addresses):
        detail = f"the kernel is sampled, but {_why_no_kernel_names()}"
        return Finding("kernel symbols", Verdict.LIMITED, detail)
    return Finding("kernel symbols", Verdict.OK, "kernel frames are sampled and named")


def _why_no_kernel_names() -> str:
    if not os.path.exists("/proc/kallsyms"):
        return "it was built without /proc/kallsyms"
    remedies = []
    if not procfs.has_capability(_CAP_SYSLOG):
        remedies.append(f"run {with_capability('SYSLOG')}")
    if (procfs.kernel_setting("kptr_restrict") or 0) >= 2:
        remedies.append("set kernel.kptr_restrict=1")
    return "; ".join(filter(None, ["/proc/kallsyms hides its addresses", " and ".join(remedies)]))


def _attaching() -> Finding:
    with subprocess.Popen([*_PYTHON, _IDLE], stdin=subprocess.PIPE) as process:
        try:
            with target.attach(process.pid) as capture:
                return Finding(
                    "record -p", Verdict.OK, f"attaches with {SAMPLERS[capture.sampler]}"
                )
        except SamplerError as error:
            return Finding("record -p", Verdict.FAILED, _cause(error))


def _reading_memory() -> Finding:
    """Yama lets a process read its descendants, so the trial is of one that is not ours."""
    with subprocess.Popen(
        [*_PYTHON, _ORPHAN], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout is not None
        pid = int(parent.stdout.readline())
        parent.wait()
        cause = access.why_memory_is_unreadable(pid)
    if cause:
        return Finding("reading memory", Verdict.LIMITED, f"{_NEEDS_MEMORY} need it, but {cause}")
    return Finding("reading memory", Verdict.OK, f"allowed, for {_NEEDS_MEMORY}")


def _cause(error: SamplerError) -> str:
    return str(error).removeprefix(target.CANNOT_SAMPLE).replace("\n", "; ")
