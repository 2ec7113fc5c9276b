"""Samples by stopping threads with ptrace, for where perf_event is refused."""

import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from truestack import arch
from truestack.capture import access, capture_reasons, procfs
from truestack.capture.launch import HeldChild, Program
from truestack.capture.snapshot import mapped
from truestack.capture.tracer.main import HALT, Reply, Request
from truestack.capture.tracer.outbox import Event, Report, Sample, receive, send
from truestack.capture.waits.watch import Watch
from truestack.errors import SamplerError
from truestack.model import events
from truestack.model.events import END_OF_TIME, RAW_SAMPLE, Batch, Samples, TaskEvent
from truestack.model.reasons import Reason

# benchmarks/ptrace_cost.py measures what each rate costs.
DEFAULT_RATE_HZ = 149
HIGHEST_RATE_HZ = 4999

_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); import truestack.capture.tracer.main as m; m.main()"
)
_EXIT_SECONDS = 2
# Up to this, a batch takes all that waits: a process's files can be reached only while it lives.
_FULL_BATCH_BYTES = 4 << 20


class PtraceSampler:
    name = "ptrace"

    def __init__(self, rate_hz: int | None, waits: bool = False) -> None:
        self.notes: list[Reason] = [capture_reasons.PTRACE_SEES_NO_KERNEL]
        self.warnings: list[Reason] = []
        self.rate_hz = min(rate_hz or DEFAULT_RATE_HZ, HIGHEST_RATE_HZ)
        if rate_hz and rate_hz > self.rate_hz:
            self.warnings.append(capture_reasons.RATE_CAPPED_BY_PTRACE(rate_hz=self.rate_hz))
        self.cpu_ns = 0
        self._complete_until = self._merged = self._reports_seen = self._busy_reports = 0
        self._halted = False
        if not procfs.read("/proc/self/schedstat").strip(b"0 \n"):
            raise SamplerError(
                "the ptrace sampler needs /proc/PID/schedstat, which is missing here"
            )
        self._tracer = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, Path(__file__).parents[2]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._tracer.stdin is not None
        assert self._tracer.stdout is not None
        self._requests, self._reports = self._tracer.stdin.fileno(), self._tracer.stdout.fileno()
        self.watch = Watch(None) if waits else None

    def launch(self, program: Program) -> HeldChild:
        child = HeldChild(program, tracer=self._tracer.pid)
        try:
            self._ask(Request(child.pid, False, time.monotonic_ns(), self.rate_hz))
        except BaseException:
            child.abandon()
            raise
        if self.watch:
            self.watch.add(child.pid, child.pid)
        return child

    def attach(self, pid: int, time_ns: int) -> None:
        self._ask(Request(pid, True, time_ns, self.rate_hz))
        if self.watch:
            for tid in procfs.threads(pid):
                self.watch.add(pid, tid)

    def take(self, *, promptly: bool = False) -> Batch:
        waiting = select.poll()
        waiting.register(self._reports, select.POLLIN)
        reports: list[Report] = []
        size = 0
        while self._complete_until != END_OF_TIME and (self._halted or waiting.poll(0)):
            try:
                reports.append(receive(self._reports))
            except EOFError:
                self.warnings.append(capture_reasons.tracer_ended(killed=self._tracer.wait() < 0))
                self._complete_until = END_OF_TIME
            else:
                said = dict.fromkeys(reports[-1].warnings)
                self.warnings += [each for each in said if each not in self.warnings]
                self.cpu_ns = reports[-1].cpu_ns
                self._complete_until = reports[-1].complete_until or END_OF_TIME
                size += sum(sample.size for sample in reports[-1].samples)
                if not self._halted and len(reports) > 1 and size > _FULL_BATCH_BYTES:
                    break
        self._merged += sum(report.merged for report in reports)
        self._reports_seen += len(reports)
        self._busy_reports += sum(report.is_busy for report in reports)
        if self._merged and self._complete_until == END_OF_TIME:
            self.notes.append(capture_reasons.RATE_LOWERED(merged=self._merged))
        if 2 * self._busy_reports > self._reports_seen and self._complete_until == END_OF_TIME:
            self.notes.append(capture_reasons.PTRACE_ON_A_BUSY_MACHINE)
        batch = Batch(
            [_event(event) for report in reports for event in report.events],
            _samples([sample for report in reports for sample in report.samples]),
            self._complete_until,
            sum(report.lost for report in reports),
        )
        if self.watch:
            self.watch.follow(batch)
        return batch

    def halt(self) -> None:
        if self.watch:
            self.watch.halt()
        self._tracer.send_signal(HALT)
        self._halted = True

    def close(self) -> None:
        if self.watch:
            self.watch.close()
        with self._tracer:
            for pipe in (self._tracer.stdin, self._tracer.stdout):
                if pipe is not None:
                    pipe.close()
            with suppress(subprocess.TimeoutExpired):
                self._tracer.wait(_EXIT_SECONDS)
            self._tracer.kill()

    def _ask(self, request: Request) -> None:
        try:
            send(self._requests, request)
            reply: Reply = receive(self._reports)
        except (EOFError, BrokenPipeError) as error:
            raise SamplerError("the tracer ended at once; a sandbox may forbid ptrace") from error
        if reply.errno:
            is_ours = not request.is_running
            raise SamplerError(access.why_ptrace_is_denied(request.pid, is_consenting=is_ours))
        self.warnings += [
            capture_reasons.CHILD_LEFT_OUT(cause=access.why_ptrace_is_denied(pid))
            for pid in reply.left_out
        ]


def _event(event: Event) -> TaskEvent:
    make = mapped if event.kind == "Mapped" else getattr(events, event.kind)
    made: TaskEvent = make(**event.fields)
    return made


def _samples(samples: list[Sample]) -> Samples:
    rows = np.zeros(len(samples), RAW_SAMPLE)
    if samples:
        for field in ("time", "weight_ns", "pid", "tid"):
            rows[field] = [getattr(sample, field) for sample in samples]
        rows["ip"] = np.array([sample.pc for sample in samples], np.uint64)
        rows["register_mask"] = sum(1 << bit for bit in arch.host().perf_registers)
        rows["stack_size"] = [len(sample.stack) for sample in samples]
        rows["chain_length"] = [len(sample.described) // 8 for sample in samples]
        sizes = rows["stack_size"] + len(samples[0].registers) + 8 * rows["chain_length"]
        rows["registers_offset"] = np.cumsum(sizes) - sizes
        rows["stack_offset"] = rows["registers_offset"] + len(samples[0].registers)
        rows["chain_offset"] = rows["stack_offset"] + rows["stack_size"]
    parts = (part for each in samples for part in (each.registers, each.stack, each.described))
    return Samples(rows, b"".join(parts))
