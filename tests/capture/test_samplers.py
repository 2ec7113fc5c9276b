"""Both samplers must tell the same story of a program whose use of CPU time is known."""

import gc
import os
import re
import signal
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.capturing import (
    capture_of,
    descendants,
    eventually,
    finish,
    is_traced,
    require_sampler,
    running,
)
from truestack import arch
from truestack.capture import perf_rings, perf_sampler, procfs, target
from truestack.capture.perf_rings import KIB, record_size
from truestack.errors import SamplerError
from truestack.model.events import Exited, Forked, Mapped, Named


def about(milliseconds):
    return pytest.approx(milliseconds, rel=0.3)


def path_at(captured, row):
    """The file in which a sample ran, going by the events before it."""
    for event in reversed(captured.events(Mapped)):
        if event.time <= row["time"] and event.start <= int(row["ip"]) < event.start + event.size:
            return event.path
    return None


def test_threads_forks_and_execs_are_followed(sampler, subject):
    captured = capture_of(subject, "tree", sampler=sampler)
    pid = captured.capture.pid
    child, thread = captured.events(Forked)
    assert (child.parent_pid, child.tid, thread.pid) == (pid, child.pid, pid)
    assert [e.pid for e in captured.events(Named) if e.by_exec] == [pid, child.pid]
    assert (thread.tid, "worker") in [(e.tid, e.name) for e in captured.events(Named)]
    assert {e.tid for e in captured.events(Exited)} == {pid, child.pid, thread.tid}
    assert captured.weight_ms(pid) == about(200)
    assert captured.weight_ms(thread.tid) == about(300)
    assert captured.weight_ms(child.pid) == about(400)
    assert captured.capture.cpu_ns / 1e6 == about(900)
    assert len(captured.rows) == about(0.9 * captured.capture.rate_hz)


def test_samples_hold_the_registers_and_the_stack(sampler, subject):
    captured = capture_of(subject, "mark", 150, sampler=sampler)
    host = arch.host()
    numbers = [host.perf_registers[bit] for bit in sorted(host.perf_registers)]
    checked = 0
    for rows, data in (batch.samples for batch in captured.batches):
        for row in rows:
            if path_at(captured, row) == subject:
                values = struct.unpack_from(f"{len(numbers)}Q", data, row["registers_offset"])
                assert values[numbers.index(host.pc)] == row["ip"]
                stack = bytes(data[row["stack_offset"] :][: row["stack_size"]])
                offset = stack.find(b"a mark on the stack")
                if offset < 0:
                    continue  # the program is starting or ending
                # The copy starts at sp, and the mark holds its own address.
                address = values[numbers.index(host.sp)] + offset
                assert struct.unpack_from("24xQ", stack, offset) == (address,)
                checked += 1
    assert checked > len(captured.rows) / 2


def test_a_library_is_mapped_before_its_samples(sampler, subject):
    captured = capture_of(subject, "library", sampler=sampler)
    paths = [path_at(captured, row) for row in captured.rows if not row["in_kernel"]]
    assert None not in paths
    assert sum("libm" in path for path in paths) > len(paths) / 5


def test_exec_from_a_second_thread(sampler, subject):
    captured = capture_of(subject, "thread-exec", sampler=sampler)
    assert captured.status == 0
    assert captured.weight_ms(captured.capture.pid) == about(200)


def test_a_thread_that_wakes_among_200_idle_ones_is_found(sampler, subject):
    captured = capture_of(subject, "idle", 200, sampler=sampler)
    threads = captured.events(Forked)
    assert len(threads) == 201
    assert captured.weight_ms(threads[-1].tid) == about(300)
    idle = {thread.tid for thread in threads[:-1]}
    assert sum(tid in idle for tid in captured.rows["tid"]) < len(captured.rows) / 5


@pytest.mark.parametrize("mode", ["epoll", "alarm", "storm", "write", "cut-write"])
def test_waits_and_signals_are_as_without_us(sampler, subject, mode):
    if (sampler, arch.host()) == ("ptrace", arch.AARCH64) and mode not in ("alarm", "storm"):
        pytest.skip("a tracer cannot restart a system call on AArch64")
    assert capture_of(subject, mode, sampler=sampler, rate_hz=2000).status == 0


@pytest.mark.skipif(arch.host() != arch.X86_64, reason="writes are finished on x86-64 only")
@pytest.mark.usefixtures("may_attach")
def test_leaving_in_the_middle_of_a_write_keeps_its_count_true(sampler):
    program = "import os, sys; sys.stderr.write(str(os.write(1, bytes(50_000_000))))"
    with running(sys.executable, "-c", f"input(); {program}") as writer:
        with target.attach(writer.pid, sampler=sampler, rate_hz=2000) as capture:
            print(file=writer.stdin, flush=True)
            received = len(writer.stdout.read(40_000_000))
            capture.stop()
            list(capture.batches())
        received += len(writer.stdout.read())
        assert int(writer.stderr.read()) == received >= 40_000_000


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_program_keeps_its_samples(sampler, subject, number):
    captured = capture_of(subject, "die", int(number), sampler=sampler)
    assert captured.status == -number
    assert captured.weight_ms() == about(200)


def test_job_control_stops_and_continues(sampler, subject):
    capture = target.start([subject, "die", str(int(signal.SIGSTOP))], os.environ, sampler=sampler)
    assert os.waitid(os.P_PID, capture.pid, os.WSTOPPED).si_status == signal.SIGSTOP
    time.sleep(0.2)
    assert procfs.stat(capture.pid).state in "Tt"
    os.kill(capture.pid, signal.SIGCONT)
    assert finish(capture).status == 0


def test_a_duration_ends_the_recording_and_not_the_program(sampler, subject):
    captured = capture_of(subject, "spin", 1000, sampler=sampler, duration=0.2)
    assert captured.status == 0
    assert 0 < captured.weight_ms() < 700
    assert captured.capture.wall_ns >= 0.2e9


def test_the_program_runs_on_while_nobody_reads(sampler, subject):
    capture = target.start([subject, "spin", "400"], os.environ, sampler=sampler)
    os.waitid(os.P_PID, capture.pid, os.WEXITED | os.WNOWAIT)
    assert finish(capture).weight_ms() == about(400)


def test_captures_in_threads_leave_nothing_behind(sampler, subject):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        children = descendants(os.getpid())
        gc.collect()  # or the files of earlier tests may close meanwhile
        return os.listdir("/proc/self/fd"), threading.active_count(), handlers, children

    before = state()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(capture_of, subject, "spin", ms, sampler=sampler) for ms in (150, 300)]
    assert [run.result().weight_ms() for run in runs] == [about(150), about(300)]
    capture_of("true", sampler=sampler)
    assert state() == before


def test_a_reader_that_is_behind_gets_fewer_samples_of_the_same_weight(subject, monkeypatch):
    require_sampler("perf")
    monkeypatch.setattr(perf_sampler, "_BUFFER_LIMIT", 2048 * KIB)
    capture = target.start([subject, "tree"], os.environ, sampler="perf")
    os.waitid(os.P_PID, capture.pid, os.WEXITED | os.WNOWAIT)
    captured = finish(capture)
    child, thread = captured.events(Forked)
    weights = [captured.weight_ms(tid) for tid in (capture.pid, thread.tid, child.pid)]
    assert weights == [about(200), about(300), about(400)]
    (note,) = (each for each in capture.notes if each.code == "rate-lowered")
    assert note.arguments["merged"] > 300
    assert len(captured.rows) + note.arguments["merged"] == round(captured.weight_ms() * 0.999)


@pytest.mark.parametrize("ring_kib", [32, 64, 512, 1024, 8192])
@pytest.mark.parametrize("rate_hz", [1, 999, 20000])
def test_a_full_ring_has_room_for_a_mapping(ring_kib, rate_hz):
    size = record_size(ring_kib * KIB, rate_hz)
    assert 4 * size <= ring_kib * KIB
    assert size <= 65528
    assert ring_kib * KIB % size > 2 * KIB


@pytest.mark.usefixtures("may_attach")
class TestAttach:
    @pytest.mark.parametrize("extra", [[], ["first thread leaves"]])
    def test_a_running_process_is_described_and_unharmed(self, sampler, subject, extra):
        with running(subject, "serve", 20, *extra) as server:
            server.stdout.readline()
            captured = finish(target.attach(server.pid, sampler=sampler, duration=0.4))
            assert not is_traced(server.pid)
            server.stdin.close()
            assert server.wait() == 0
        names = {event.tid: event.name for event in captured.events(Named)}
        assert list(names.values()).count("idle") == 20
        assert [names[tid] for tid in set(captured.rows["tid"])].count("server") == 2 - len(extra)
        assert subject in {path_at(captured, row) for row in captured.rows}
        assert captured.status is None

    def test_threads_that_start_meanwhile_count_once(self, sampler, subject, monkeypatch):
        family = procfs.family
        monkeypatch.setattr(procfs, "family", lambda *a, **k: time.sleep(0.04) or family(*a, **k))

        def born(captured):
            return [e.tid for e in captured.events(Forked) if e.time > captured.capture.started_ns]

        with running(subject, "churn", 30) as server:
            server.stdout.readline()
            # ptrace misses a thread's time after its last sample, so the period must be short.
            capture = target.attach(server.pid, sampler=sampler, rate_hz=999, duration=60)
            captured = finish(capture, until=lambda so_far: len(born(so_far)) >= 60)
        # Each works for 10 ms. The first ones ran while we attached, and the last may not be done.
        assert sum(map(captured.weight_ms, born(captured)[-42:-2])) == about(400)

    def test_children_are_included_and_its_exit_ends_the_recording(self, sampler, subject):
        with running("sh", "-c", '"$0" serve 0; true', subject) as shell:
            child = int(shell.stdout.readline())
            capture = target.attach(shell.pid, sampler=sampler)
            with capture:
                for batch in capture.batches():
                    if child in batch.samples.rows["pid"]:
                        shell.stdin.close()
            assert shell.wait() == 0

    def test_a_stopped_process_stays_stopped(self, sampler, subject):
        with running(subject, "serve", 0) as server:
            server.stdout.readline()
            server.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, server.pid, os.WSTOPPED)
            captured = finish(target.attach(server.pid, sampler=sampler, duration=0.1))
            assert len(captured.rows) == 0
            eventually(lambda: procfs.stat(server.pid).state == "T")

    def test_a_process_that_has_ended(self):
        with subprocess.Popen(["true"]) as process:
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            with pytest.raises(SamplerError, match="no running process"):
                target.attach(process.pid)

    def test_a_process_that_is_already_traced(self):
        require_sampler("ptrace")
        with target.start(["sleep", "600"], os.environ, sampler="ptrace") as first:
            with pytest.raises(SamplerError, match="already traced by process"):
                target.attach(first.pid, sampler="ptrace")
            os.kill(first.pid, signal.SIGKILL)


def test_short_stack_copies_are_blamed_on_what_limits_them(monkeypatch):
    def rings(most_kib):
        def open_ring(_cpu, size, _opened):
            if size > most_kib * KIB:
                raise PermissionError

        monkeypatch.setattr(perf_rings, "_open_ring", open_ring)
        return perf_rings.Rings({0})

    assert rings(8192).why_cramped(999) is None
    assert rings(8192).why_cramped(20000).startswith("by the rate")
    assert re.fullmatch("by the locked memory.*lower the rate", rings(512).why_cramped(999))
    assert re.fullmatch("by the locked memory.*memlock=-1", rings(64).why_cramped(999))
