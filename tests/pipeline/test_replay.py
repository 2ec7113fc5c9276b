"""Code is keyed on process, time and address."""

import json

import pytest

from tests.support import dumps
from tests.support.replays import MS, Taken, batch, new_replay, paths, replayed, stacks
from truestack.model.events import ANONYMOUS_MEMORY, Exited, Forked, Mapped, Named
from truestack.pipeline import replay as replay_module
from truestack.pipeline.recorded_target import RecordedTarget, SideFiles

CODE = 0x10000
ROOT = dumps.Body(b"\x90" * 32, bytes.fromhex("0710"))


def function(name, time, address=CODE, pid=7):
    return dumps.function(name, address, time, ROOT, time=time * MS, pid=pid)


def start(folder, *records, pid=7, time=0):
    dump = folder / f"jit-{pid}.dump"
    dump.write_bytes(dumps.header(pid) + b"".join(records))
    return [
        Named(time * MS, pid, pid, "toy", by_exec=True),
        Mapped(time * MS, pid, CODE, 0x4000, 0, ANONYMOUS_MEMORY),
        Mapped(time * MS, pid, 0x20000, 0x1000, 0, str(dump)),
    ]


def sample(time, address=CODE, pid=7):
    return Taken(time * MS, {"rip": address, "rsp": 0x7000}, [0] * 4, pid)


def test_an_address_names_the_code_that_it_held_at_the_time(tmp_path):
    events = start(tmp_path, function("A", 10), function("B", 100))
    assert paths(replayed(events, [sample(150), sample(50)], tmp_path)) == ["A", "B"]


def test_moved_code_keeps_its_name_and_its_unwinding(tmp_path):
    move = dumps.move(CODE, CODE + 0x1000, 32, 10, time=20 * MS)
    events = start(tmp_path, function("A", 10), move)
    assert paths(replayed(events, [sample(30, CODE + 0x1008)], tmp_path)) == ["A"]


def test_a_fork_inherits_what_was_there_and_an_exec_loses_it(tmp_path):
    events = start(tmp_path, function("A", 10), function("B", 100))
    events += [Forked(50 * MS, 8, 8, 7, 7), Named(200 * MS, 8, 8, "other", by_exec=True)]
    profile = replayed(events, [sample(150), sample(160, pid=8), sample(250, pid=8)], tmp_path)
    assert paths(profile) == ["B", "A", "(truncated) [unknown]"]
    assert [process[:2] for process in profile.processes] == [(7, "toy"), (8, "toy"), (8, "other")]


def test_a_pid_that_is_used_again_starts_empty(tmp_path):
    events = [*start(tmp_path, function("A", 10)), Exited(50 * MS, 7, 7)]
    events.append(Forked(60 * MS, 7, 7, 1, 1))
    assert paths(replayed(events, [sample(20), sample(70)], tmp_path)) == [
        "A",
        "(truncated) [unknown]",
    ]


def test_a_perf_map_names_a_reused_address_by_its_last_line_and_says_so(tmp_path):
    (tmp_path / "perf-7.map").write_text("10000 20 A\n10000 20 B\n10100 20 C\n")
    events = [Mapped(0, 7, CODE, 0x4000, 0, ANONYMOUS_MEMORY)]
    reused, single = stacks(replayed(events, [sample(1), sample(2, CODE + 0x100)], tmp_path))
    assert (reused[-1].function.name, single[-1].function.name) == ("B", "C")
    assert "more than one function" in reused[-1].unsure
    assert "more than one function" not in single[-1].unsure


class Running(RecordedTarget):
    live = True


def with_a_dump_that_lags(folder, flushed, buffered, taken):
    files = SideFiles([], folder)
    replay = new_replay(new_target=lambda pid, _: Running(files, pid))
    replay.feed(batch(start(folder, *flushed), taken, until=500 * MS))
    with (folder / "jit-7.dump").open("ab") as dump:
        dump.write(b"".join(buffered))
    replay.feed(batch())
    return replay.finish(0)


def test_samples_wait_for_a_dump_that_is_still_in_its_writers_buffer(tmp_path):
    taken = [sample(50), sample(150)]
    profile = with_a_dump_that_lags(tmp_path, [function("A", 10)], [function("B", 100)], taken)
    assert paths(profile) == ["A", "B"]
    assert not any(frame.unsure for stack in stacks(profile) for frame in stack)


def test_samples_wait_for_an_empty_file_that_turns_out_to_be_a_dump(tmp_path):
    (dump := tmp_path / "compiled.bin").touch()
    events = [*start(tmp_path)[:2], Mapped(0, 7, 0x20000, 0x1000, 0, str(dump))]
    files = SideFiles([], tmp_path)
    replay = new_replay(new_target=lambda pid, _: Running(files, pid))
    replay.feed(batch(events, [sample(50)], until=500 * MS))
    dump.write_bytes(dumps.header() + function("A", 10))
    replay.feed(batch())
    assert paths(replay.finish(0)) == ["A"]


@pytest.mark.parametrize(("size", "waits"), [(None, False), (4096, True)])
def test_samples_wait_for_erlangs_dump_only_if_it_ends_as_a_buffer_does(tmp_path, size, waits):
    events = start(tmp_path, function("a:f/0", 10), dumps.record(9, bytes(8192), time=20 * MS))
    events.insert(1, Mapped(0, 7, 0x30000, 0x1000, 0, "/otp/beam.smp"))
    (dump := tmp_path / "jit-7.dump").write_bytes(dump.read_bytes()[:size])
    files = SideFiles([], tmp_path)
    replay = new_replay(new_target=lambda pid, _: Running(files, pid))
    replay.feed(batch(events, [sample(50)], until=500 * MS))
    assert paths(replay.cut(0)) == ([] if waits else ["a:f/0"])


def test_past_the_bound_new_code_is_named_later_and_replaced_code_is_doubted(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_module, "MOST_HELD_BYTES", 0)
    buffered = [function("B", 100), function("C", 110, CODE + 0x100)]
    taken = [sample(50), sample(150), sample(160, CODE + 0x100)]
    profile = with_a_dump_that_lags(tmp_path, [function("A", 10)], buffered, taken)
    before, after, new = (stack[-1] for stack in stacks(profile))
    assert (before.function.name, before.unsure) == ("A", None)
    assert "other code had taken this address" in after.unsure
    assert new.function.name == "C"


def test_a_dump_on_another_clock_is_dated_by_its_first_load(tmp_path):
    wall_clock = 1_700_000_000_000
    events = start(tmp_path, function("A", wall_clock))
    freed = {
        "type": "free",
        "time": (wall_clock + 100) * MS,
        "index": 0,
        "address": CODE,
        "size": 1,
    }
    lines = [{"format": "truestack-positions", "version": 1}, freed]
    (tmp_path / "jit-7.positions").write_text("\n".join(map(json.dumps, lines)))
    profile = replayed(events, [sample(50), sample(150)], tmp_path)
    assert paths(profile) == ["A", "(truncated) [unknown]"]


def test_a_jit_function_named_as_a_threads_entry_does_not_end_a_chain(tmp_path):
    events = start(tmp_path, function("start_thread", 1), function("caller", 2, CODE + 0x100))
    user = -512
    profile = replayed(events, [Taken(10 * MS, chain=(user, CODE, CODE + 0x105))], tmp_path)
    assert paths(profile) == ["(truncated) caller start_thread"]


def test_a_fork_of_python_that_loads_wasmtime_is_still_python(tmp_path):
    (tmp_path / "perf-8.map").write_text("10000 b py::work:/app.py\n")
    events = [
        Mapped(0, 7, 0x400000, 0x1000, 0, "/gone/python3.13"),
        Forked(10 * MS, 8, 8, 7, 7),
        Mapped(20 * MS, 8, CODE, 0x4000, 0, ANONYMOUS_MEMORY),
        Mapped(30 * MS, 8, 0x500000, 0x1000, 0, "/gone/_libwasmtime.so"),
    ]
    [stack] = stacks(replayed(events, [sample(40, pid=8)], tmp_path))
    assert stack[-1].function[:2] == ("work", "python")


def test_a_runtime_is_recognised_after_an_upgrade_has_replaced_its_file(tmp_path):
    (tmp_path / "perf-7.map").write_text("10000 20 JS:*hot /a.js:1:1\n")
    events = [
        Mapped(0, 7, 0x400000, 0x1000, 0, "/gone/node (deleted)"),
        Mapped(0, 7, CODE, 0x4000, 0, ANONYMOUS_MEMORY),
    ]
    [stack] = stacks(replayed(events, [sample(10)], tmp_path))
    assert stack[-1].function[:2] == ("hot", "js")


def test_a_fork_of_python_still_knows_the_wasmtime_that_it_inherited(tmp_path):
    (tmp_path / "perf-8.map").write_text("10000 20 wasm[0]::function[1]::leaf\n")
    events = [
        Mapped(0, 7, 0x400000, 0x1000, 0, "/gone/python3.13"),
        Mapped(0, 7, 0x500000, 0x1000, 0, "/gone/_libwasmtime.so"),
        Forked(10 * MS, 8, 8, 7, 7),
        Mapped(20 * MS, 8, CODE, 0x4000, 0, ANONYMOUS_MEMORY),
    ]
    [stack] = stacks(replayed(events, [sample(40, pid=8)], tmp_path))
    assert stack[-1].function[:2] == ("leaf", "wasm")
