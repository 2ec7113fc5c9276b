"""Imported jitdumps, positions files and perf maps that have gaps, are cut, or are long."""

import json
import tracemalloc

import pytest

from tests.support import dumps
from tests.support.replays import MS, Taken, batch, new_replay, replayed, stacks
from truestack.model.events import ANONYMOUS_MEMORY, Mapped, Named
from truestack.pipeline.recorded_target import RecordedTarget, SideFiles
from truestack.runtimes import target

CODE, OTHER = 0x10000, 0x10100
ROOT = dumps.Body(b"\x90" * 32, bytes.fromhex("0710"))
START = [Named(0, 7, 7, "toy", by_exec=True), Mapped(0, 7, CODE, 0x40000, 0, ANONYMOUS_MEMORY)]


def function(name, index, time, address=CODE):
    return dumps.function(name, address, index, ROOT, time=time * MS)


def sample(time, address=CODE):
    return Taken(time * MS, {"rip": address, "rsp": 0x7000, "rbp": 0}, [0] * 4)


def with_dump(folder, *records):
    (folder / "jit-7.dump").write_bytes(dumps.header() + b"".join(records))
    return [*START, Mapped(0, 7, 0x90000, 0x1000, 0, str(folder / "jit-7.dump"))]


def named(folder, events, *taken):
    """Each sample's innermost name and its doubt, and the warnings as one text."""
    profile = replayed(events, taken, folder)
    leaves = [(stack[-1].function.name, stack[-1].unsure or "") for stack in stacks(profile)]
    return leaves, " ".join(profile.run.warnings)


def padded_to_a_buffer(*records):
    """With a record of an unknown kind first, so that the file ends at a multiple of 4096."""
    spare = 4096 - len(dumps.header() + b"".join(records)) - 16
    return [dumps.record(9, bytes(spare), time=MS), *records]


BEFORE = [function("other", 1, 5, OTHER), function("old", 2, 10)]
LOST = function("lost", 3, 100)


@pytest.mark.parametrize(
    ("middle", "cause"),
    [(b"", "code indices"), (b"\xff" * len(LOST), "no record"), (LOST[:-40], "no record")],
    ids=["missing", "junk", "torn"],
)
def test_a_gap_doubts_earlier_code_but_not_later_code(tmp_path, middle, cause):
    events = with_dump(tmp_path, *BEFORE, middle, function("new", 4, 200, OTHER))
    taken = sample(7, OTHER), sample(150), sample(250, OTHER)
    (before, stale, new), warnings = named(tmp_path, events, *taken)
    assert (before, new) == (("other", ""), ("new", ""))
    assert cause in stale[1]
    assert cause in warnings


@pytest.mark.parametrize("indices", [(1, 3, 2, 4), (10, 20, 30, 40), (1, 3, 5, 7), (0, 0, 0, 0)])
def test_indices_that_are_out_of_turn_or_no_count_show_no_gap(tmp_path, indices):
    records = [function("f", index, 10, CODE + 64 * n) for n, index in enumerate(indices)]
    assert named(tmp_path, with_dump(tmp_path, *records), sample(50)) == ([("f", "")], "")


def test_junk_between_loads_that_follow_each_other_doubts_nothing(tmp_path):
    events = with_dump(tmp_path, *BEFORE, b"\xff" * 50, function("new", 3, 20, OTHER))
    leaves, warnings = named(tmp_path, events, sample(50))
    assert (leaves, "damaged" in warnings) == ([("old", "")], True)


def test_tables_whose_load_is_lost_do_not_describe_the_next(tmp_path):
    tables = dumps.unwinding(*dumps.tables(32, ROOT.cfi), time=20 * MS)
    bare = dumps.load("bare", OTHER, ROOT.code, 4, time=30 * MS)
    events = with_dump(tmp_path, *BEFORE, tables, b"\xff" * 90, bare)
    [stack] = stacks(replayed(events, [sample(50, OTHER)], tmp_path))
    assert [frame.function.name for frame in stack] == ["(truncated)", "bare"]


def test_a_cut_dump_is_doubted_from_the_time_of_the_record_that_is_cut(tmp_path):
    events = with_dump(tmp_path, *BEFORE, LOST[:30])
    (before, after), warnings = named(tmp_path, events, sample(50), sample(150))
    assert before == ("old", "")
    assert "middle of a record" in after[1]
    assert "middle of a record" in warnings


def test_a_lost_buffer_doubts_nothing_in_a_jit_that_reuses_no_address(tmp_path):
    cut = function("last", 3, 20, CODE + 0x200)[:-10]
    leaves, warnings = named(
        tmp_path, with_dump(tmp_path, *padded_to_a_buffer(*BEFORE, cut)), sample(50)
    )
    assert (leaves, "buffer" in warnings) == ([("old", "")], True)


@pytest.mark.parametrize(
    "records",
    [[*BEFORE, LOST[:-10]], [*BEFORE, function("again", 3, 20, OTHER), LOST[:20]]],
    ids=["in the cut record", "earlier"],
)
def test_a_lost_buffer_is_doubted_in_a_jit_that_does(tmp_path, records):
    [(_, doubt)], _ = named(
        tmp_path, with_dump(tmp_path, *padded_to_a_buffer(*records)), sample(150)
    )
    assert "other code may have taken" in doubt


def test_a_dump_without_a_record_is_given_as_the_cause(tmp_path):
    assert "no whole record" in named(tmp_path, with_dump(tmp_path), sample(50))[1]


def test_blank_instructions_that_cannot_be_read_elsewhere_are_given_as_the_cause(tmp_path):
    events = with_dump(tmp_path, dumps.load("blank", CODE, bytes(32), 1))
    [(name, doubt)], warnings = named(tmp_path, events, sample(50))
    assert (name, bool(doubt), "blank bytes" in warnings) == ("blank", True, True)


def positions(*indices):
    lines = [{"format": "truestack-positions", "version": 1}]
    lines.append({"type": "function", "id": 0, "name": "described"})
    lines += [{"type": "code", "index": index, "function": 0} for index in indices]
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_code_whose_positions_may_be_lost_is_marked(tmp_path):
    (tmp_path / "jit-7.positions").write_text(positions(2, 3)[:-20])
    events = with_dump(tmp_path, *BEFORE, function("late", 3, 20, CODE + 0x200))
    taken = sample(50, OTHER), sample(51), sample(52, CODE + 0x200)
    (plain, described, lost), warnings = named(tmp_path, events, *taken)
    assert (plain, described) == (("other", ""), ("described", ""))
    assert "positions file" in lost[1]
    assert "positions file is damaged" in warnings


def test_a_dump_that_ends_where_its_positions_are_cut_has_stopped_too(tmp_path):
    (tmp_path / "jit-7.positions").write_text(positions(2, 3)[:-20])
    [(_, doubt)], _ = named(tmp_path, with_dump(tmp_path, *BEFORE), sample(50))
    assert "positions file, which ends in mid-line" in doubt


def test_a_dump_that_is_read_in_portions_gives_the_same_names(tmp_path, monkeypatch):
    monkeypatch.setattr(target, "_CHUNK_BYTES", 300)
    (tmp_path / "jit-7.positions").write_text(positions(*range(2, 60, 2)))
    events = with_dump(tmp_path, *(function(f"f{n}", n, 10 * n) for n in range(1, 60)))
    leaves, warnings = named(tmp_path, events, *(sample(10 * n + 5) for n in range(1, 60)))
    assert leaves == [(f"f{n}" if n % 2 else "described", "") for n in range(1, 60)]
    assert warnings == ""


def map_doubts(folder, text, *addresses):
    """Leaves out the doubt that every frame of an imported map has: that of its caller."""
    (folder / "perf-7.map").write_bytes(text)
    leaves, warnings = named(folder, START, *(sample(1 + n, x) for n, x in enumerate(addresses)))
    return [(name, "" if "caller" in doubt else doubt) for name, doubt in leaves], warnings


@pytest.mark.parametrize("gap", [b"\0\0\0\0\0\0", b"10000 2"])
def test_a_gap_in_a_map_doubts_the_lines_before_it(tmp_path, gap):
    text = b"10000 20 old\n" + gap + b"\n10100 20 new\n"
    (old, new), warnings = map_doubts(tmp_path, text, CODE, OTHER)
    assert ("has a gap" in old[1], new, "has a gap" in warnings) == (True, ("new", ""), True)


def test_a_name_of_two_lines_is_no_gap(tmp_path):
    assert map_doubts(tmp_path, b"10000 20 /a\nb/\n10100 20 f\n", CODE)[0] == [("/a", "")]


def test_a_map_that_ends_in_mid_line_is_doubted(tmp_path):
    leaves, warnings = map_doubts(tmp_path, b"10000 20 old\n10100 20 cut_sh", CODE, OTHER)
    assert ["mid-line" in doubt for _, doubt in leaves] == [True, True]
    assert "mid-line" in warnings


def test_a_map_that_lost_its_last_buffer_doubts_only_the_name_that_is_cut(tmp_path):
    text = b"10000 20 old\n10100 20 ".ljust(4096, b"x")
    (old, cut), warnings = map_doubts(tmp_path, text, CODE, OTHER)
    assert (old, "cut short" in cut[1], "buffer" in warnings) == (("old", ""), True, True)


def test_a_block_written_over_the_jump_before_it_replaces_nothing(tmp_path):
    leaves, _ = map_doubts(tmp_path, b"10000 20 first\n1001b 20 next\n", CODE, CODE + 0x1C)
    assert leaves == [("first", ""), ("next", "")]


def test_a_map_takes_over_where_the_dump_has_stopped(tmp_path):
    events = with_dump(tmp_path, *BEFORE, LOST[:30])
    (tmp_path / "perf-7.map").write_text("10000 20 old\n10000 20 lost\n10200 20 listed\n")
    leaves, _ = named(tmp_path, events, sample(50), sample(150), sample(160, CODE + 0x200))
    assert [name for name, _ in leaves] == ["old", "lost", "listed"]
    assert leaves[0][1] == ""


class Running(RecordedTarget):
    live = True


@pytest.mark.parametrize("kind", [RecordedTarget, Running], ids=["imported", "live"])
@pytest.mark.parametrize("source", ["dump", "map"])
def test_memory_follows_what_is_alive(tmp_path, monkeypatch, source, kind):
    monkeypatch.setattr(target, "_CHUNK_BYTES", 4096)

    def peak(count):
        places = [(n, CODE + 32 * (n % 50)) for n in range(count)]
        events = START
        if source == "dump":
            loads = (dumps.load(f"f{n}", at, ROOT.code, n, time=MS + n) for n, at in places)
            events = with_dump(tmp_path, *loads)
        else:
            (tmp_path / "perf-7.map").write_text("".join(f"{at:x} 20 f{n}\n" for n, at in places))
        replay = new_replay(new_target=lambda pid, _: kind(SideFiles([], tmp_path), pid))
        tracemalloc.start()
        try:
            replay.feed(batch(events, [sample(50)], until=100 * MS))
            replay.feed(batch())
            most = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert stacks(replay.finish(0))[0][-1].function.name == f"f{count - 50}"
        return most

    peak(100)  # imports the disassembler
    assert peak(4000) < 1.5 * peak(1000)
