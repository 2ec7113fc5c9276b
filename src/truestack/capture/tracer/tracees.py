"""Follows a tree of processes through ptrace's stops, and samples their running threads."""

import os
import time
from signal import SIGTRAP
from typing import NamedTuple

from truestack.capture import procfs
from truestack.capture.cpython.frames import FrameReader
from truestack.capture.tracer import exemptions, ptrace
from truestack.capture.tracer.cpu_use import CpuUse, Thread
from truestack.capture.tracer.mappings import Mappings
from truestack.capture.tracer.outbox import Outbox, Sample
from truestack.capture.tracer.transfers import Transfers
from truestack.capture.tracer.turns import Turn

_ATTACH_ROUNDS = 100


class _Process(NamedTuple):
    cpu: CpuUse
    mappings: Mappings


class Tracees:
    def __init__(self, outbox: Outbox, period_ns: int) -> None:
        self._outbox = outbox
        self._period_ns = period_ns
        self._processes: dict[int, _Process] = {}
        self._threads: dict[int, Thread] = {}
        self._before_exec: int | None = None
        self._ended_cpu_ns = 0
        self._transfers, self._reader = Transfers(), FrameReader()
        # Threads that were asked to stop for a sample, and have not yet.
        self._interrupted: set[int] = set()

    @property
    def cpu_ns(self) -> int:
        return self._ended_cpu_ns + sum(each.cpu.used_ns for each in self._processes.values())

    def follow_from_exec(self, pid: int, now: int) -> None:
        ptrace.seize(pid)
        self._before_exec = pid
        self._add(pid, pid, now)

    def attach(self, root: int, recorder: int, now: int) -> list[int]:
        """Returns the descendants that cannot be traced."""
        refused = []
        seen: set[int] = set()
        for _ in range(_ATTACH_ROUNDS):
            members = [pid for pid in procfs.family(root, recorder) if pid != os.getpid()]
            new = [(pid, tid) for pid in members for tid in procfs.threads(pid) if tid not in seen]
            seized = len(self._threads)
            for pid, tid in new:
                seen.add(tid)
                try:
                    self._seize_running(pid, tid, now)
                except OSError:
                    if pid == root:
                        raise
                    refused.append(pid)
            # What traced threads start is traced already, so a round that adds none is the last.
            if len(self._threads) == seized:
                break
        for pid, process in self._processes.items():
            process.mappings.read(pid, now)
        return sorted(set(refused))

    @property
    def awaits_stops(self) -> bool:
        return bool(self._interrupted)

    def active_threads(self, now: int) -> list[Thread]:
        return [
            thread
            for pid, process in self._processes.items()
            if pid != self._before_exec
            for thread in process.cpu.active(now, self._period_ns)
        ]

    def update(self, threads: list[Thread], now: int) -> list[Thread]:
        """Brings threads up to date, and returns those that still exist."""
        alive = [thread for thread in threads if self._threads.get(thread.tid) is thread]
        for thread in alive:
            self._processes[thread.pid].cpu.update(thread, now)
        return alive

    def interrupt_running(self, threads: list[Thread], turn: Turn, tick: int, now: int) -> None:
        for thread in threads:
            if thread.may_be_running(tick) and thread.tid not in self._interrupted:
                stat = self._check_name(thread, now)
                thread.was_running = stat is not None and stat.state == "R"
                if stat and thread.was_running:
                    self._interrupt(thread, turn, stat.cpu != turn.cpu, now)

    def _interrupt(self, thread: Thread, turn: Turn, is_elsewhere: bool, now: int) -> None:
        if is_elsewhere:
            # It may have got its CPU since the tick.
            self._processes[thread.pid].cpu.update(thread, now)
        if (is_elsewhere or turn.may_have_displaced(thread)) and ptrace.interrupt(thread.tid):
            self._interrupted.add(thread.tid)
            thread.ask_to_stop(now, is_elsewhere=is_elsewhere)

    def settle(self, now: int, at_once: bool = False) -> int:
        """Returns the time before which everything is in the outbox."""
        for pid, process in self._processes.items():
            if pid != self._before_exec:
                process.mappings.settle(now, pid, process.cpu.read_clock(), at_once)
        held = (process.mappings.oldest_held for process in self._processes.values())
        return min((time for time in held if time is not None), default=now) - 1

    def let_go(self) -> bool:
        """Winds up what is under way. True when no thread would notice our leaving."""
        self._transfers.may_begin = False
        for tid in self._transfers.unfinished:
            ptrace.interrupt(tid)
        return not self._interrupted and not self._transfers.unfinished

    def serve_stops(self, until: int) -> bool:
        """Returns False if more may be waiting."""
        while True:
            try:
                tid, status = os.waitpid(-1, os.WNOHANG | ptrace.WAIT_FOR_THREADS_TOO)
            except ChildProcessError:
                return True
            if not tid:
                return True
            now = time.monotonic_ns()
            if os.WIFSTOPPED(status):
                self._on_stop(tid, os.WSTOPSIG(status), status >> 16, now)
            else:
                self._on_death(tid, now)
            self._interrupted.discard(tid)
            if now > until:
                return False

    def _on_stop(self, tid: int, signal: int, event: int, now: int) -> None:
        if event == ptrace.EVENT_EXEC:
            self._on_exec(tid, now)
            if self._leaves(tid, now):
                return
        thread = self._threads.get(tid) or self._on_birth(tid, now)
        if event in (0, ptrace.EVENT_STOP):
            self._on_interruption(tid, thread, signal, event, now)
            return
        if event in (ptrace.EVENT_FORK, ptrace.EVENT_VFORK, ptrace.EVENT_CLONE):
            child = ptrace.event_message(tid)
            if child not in self._threads:
                self._on_birth(child, now, thread)
        elif event == ptrace.EVENT_EXIT and thread:
            process = self._processes[thread.pid]
            process.cpu.update(thread, now)
            process.mappings.settle(now, tid, process.cpu.read_clock(), at_once=True)
        ptrace.resume(tid)

    def _on_interruption(
        self, tid: int, thread: Thread | None, signal: int, event: int, now: int
    ) -> None:
        """A signal, a job-control stop, or a stop that we asked for."""
        is_syscall = signal == ptrace.SYSCALL_STOP
        if is_syscall and self._transfers.passes_entry(tid):
            return
        registers, goes_on = self._transfers.on_stop(tid, is_syscall)
        if registers is not None:
            # A traced thread is woken even by signals that it ignores.
            ptrace.hide_interruption(tid, registers)
        if not event and not is_syscall:
            self._transfers.resume(tid, registers, signal)
        elif event and signal != SIGTRAP:
            ptrace.leave_stopped(tid)
        elif thread and registers and not registers.was_waiting and self._is_due(thread, now):
            stack = ptrace.copy_stack(tid, registers)
            python = self._processes[thread.pid].mappings.python(tid, registers.pc, now)
            described = self._reader.read(python, thread.pid, tid, registers.sp) if python else b""
            self._transfers.resume(tid, registers if goes_on else None)
            self._keep(thread, registers, stack, described, now)
        else:
            self._transfers.resume(tid, registers if goes_on else None)

    def _is_due(self, thread: Thread, now: int) -> bool:
        if thread.tid not in self._interrupted:
            return False
        self._processes[thread.pid].cpu.update(thread, now)
        return thread.had_a_cpu(now)

    def _keep(
        self,
        thread: Thread,
        registers: ptrace.Registers,
        stack: memoryview,
        described: bytes,
        now: int,
    ) -> None:
        process = self._processes[thread.pid]
        thread.count_stop(registers.may_be_in_call)
        if weight := thread.claim_sample(self._period_ns, now):
            state = (registers.pc, registers.as_perf_writes_them(), stack.tobytes(), described)
            process.mappings.add(Sample(now, weight, thread.pid, thread.tid, *state))

    def _seize_running(self, pid: int, tid: int, now: int) -> None:
        try:
            ptrace.seize(tid)
        except OSError:
            stat = procfs.stat(tid)
            if stat is None or stat.is_dead or _is_ours(procfs.status(tid)):
                return
            raise
        if tid != pid:
            self._outbox.tell("Forked", time=now, pid=pid, tid=tid, parent_pid=pid, parent_tid=pid)
        thread = self._add(pid, tid, now)
        thread.forget_past(now)
        self._check_name(thread, now)

    def _on_birth(self, tid: int, now: int, creator: Thread | None = None) -> Thread | None:
        """Its own first stop and its creator's come in either order."""
        status = procfs.status(tid)
        if not _is_ours(status):
            return None
        pid = int(status["Tgid"])
        parent_pid = creator.pid if creator else int(status["PPid"]) if pid == tid else pid
        parent_tid = creator.tid if creator else parent_pid
        parent = self._processes.get(parent_pid) if pid == tid else None
        if parent:
            parent.mappings.read(parent_tid, now - 1)
        self._outbox.tell(
            "Forked", time=now, pid=pid, tid=tid, parent_pid=parent_pid, parent_tid=parent_tid
        )
        thread = self._add(pid, tid, now, parent)
        self._check_name(thread, now)
        return thread

    def _on_exec(self, pid: int, now: int) -> None:
        """The thread that did it has taken over the first thread's id."""
        former = ptrace.event_message(pid)
        self._interrupted.discard(former)
        self._transfers.forget(pid)
        thread = self._add(pid, pid, now)
        thread.forget_past(now)
        if former != pid:
            self._on_death(former, now)
        self._processes[pid].mappings.clear(now)
        self._before_exec = None
        stat = thread.stat()
        thread.name = stat.name if stat else ""
        self._outbox.tell("Named", time=now, pid=pid, tid=pid, name=thread.name, by_exec=True)

    def _leaves(self, pid: int, now: int) -> bool:
        leaves, warning = exemptions.prepare_to_leave(pid, self._threads[pid].name or "")
        if warning:
            self._outbox.warnings.append(warning)
        if leaves:
            self._on_death(pid, now)
            ptrace.detach(pid)
        return leaves

    def _on_death(self, tid: int, now: int) -> None:
        self._transfers.forget(tid)
        thread = self._threads.pop(tid, None)
        if thread is None:
            return
        self._outbox.tell("Exited", time=now, pid=thread.pid, tid=tid)
        process = self._processes[thread.pid]
        process.cpu.remove(tid)
        if not process.cpu.threads:
            process.mappings.clear(now)
            process.cpu.read_clock()
            self._ended_cpu_ns += process.cpu.used_ns
            del self._processes[thread.pid]

    def _add(self, pid: int, tid: int, now: int, parent: _Process | None = None) -> Thread:
        if pid not in self._processes:
            mappings = Mappings(pid, self._outbox, parent.mappings if parent else None, now)
            self._processes[pid] = _Process(CpuUse(pid), mappings)
        thread = self._threads[tid] = Thread(pid, tid, now)
        self._processes[pid].cpu.add(thread)
        return thread

    def _check_name(self, thread: Thread, now: int) -> procfs.Stat | None:
        stat = thread.stat()
        if stat is not None and stat.name != thread.name:
            thread.name = stat.name
            self._outbox.tell("Named", time=now, pid=thread.pid, tid=thread.tid, name=stat.name)
        return stat


def _is_ours(status: dict[str, str]) -> bool:
    return status.get("TracerPid") == str(os.getpid())
