import re
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from truestack.errors import FormatError
from truestack.formats.perf_records import AttrFlag, EventAttr, RecordDecoder, RecordType
from truestack.formats.perf_records import SampleField as Field
from truestack.model.events import KERNEL_PART_ONLY, Exited, Forked, Mapped, Named

TIMED = EventAttr(sample_type=Field.TID | Field.TIME, flags=AttrFlag.SAMPLE_ID_ALL)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def record(kind, body, misc=2):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def decode(attr, *records):
    return RecordDecoder([(attr, ())]).decode(b"".join(records))


# In the order of linux/perf_event.h, which is not that of the bits.
SAMPLE_FIELDS = {
    Field.IDENTIFIER: words(1),
    Field.IP: words(0x1234),
    Field.TID: struct.pack("<ii", 7, 8),
    Field.TIME: words(99),
    Field.ADDR: words(2),
    Field.ID: words(1),
    Field.STREAM_ID: words(3),
    Field.CPU: words(4),
    Field.PERIOD: words(5000),
    Field.READ: words(2, 10, 11, *[12, 13, 14] * 2),
    Field.CALLCHAIN: words(2, 0xA, 0xB),
    Field.RAW: struct.pack("<I", 12) + b"r" * 12,
    Field.BRANCH_STACK: words(2, 6, *[20, 21, 22] * 2, 30, 31),
    Field.REGS_USER: words(2, 0xC, 0xD),
    Field.STACK_USER: words(16) + b"stack" + bytes(11) + words(5),
}


def sample_with(fields):
    attr = EventAttr(0x1, 0, 250, sum(fields), 0b11111, 0, 0, 1 << 17 | 1 << 19, 0b101)
    body = b"".join(part for field, part in SAMPLE_FIELDS.items() if field in fields)
    return attr, record(RecordType.SAMPLE, body)


@given(st.sets(st.sampled_from(list(SAMPLE_FIELDS))))
def test_any_choice_of_fields(others):
    fields = others | {Field.STACK_USER}
    (row,), data = decode(*sample_with(fields)).samples
    assert data[row["stack_offset"] :][: row["stack_size"]] == b"stack"
    assert row["weight_ns"] == (5000 if Field.PERIOD in fields else 250)
    assert row["period"] == row["weight_ns"]
    assert (row["ip"], row["time"]) == (0x1234 * (Field.IP in fields), 99 * (Field.TIME in fields))
    chain = data[row["chain_offset"] :][: 8 * row["chain_length"]]
    assert chain == (words(0xA, 0xB) if Field.CALLCHAIN in fields else b"")
    if Field.REGS_USER in fields:
        assert data[row["registers_offset"] :].startswith(words(0xC, 0xD))
    else:
        assert row["registers_offset"] == -1


def test_a_period_that_is_no_time_is_kept_apart_from_the_weight():
    attr, sample = sample_with({Field.PERIOD})
    page_faults = attr._replace(config=2)
    (row,), _ = decode(page_faults, sample).samples
    assert (row["period"], row["weight_ns"]) == (5000, 0)


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255))), st.integers(0, 40))
def test_damage_never_points_outside_the_data(changes, cut):
    attr, sample = sample_with(set(SAMPLE_FIELDS))
    data = bytearray(sample * 2)
    for place, value in changes:
        data[place % len(data)] = value
    rows, kept = decode(attr, bytes(data[: len(data) - cut])).samples
    for row in rows:
        assert 0 <= row["stack_size"] <= len(kept) - row["stack_offset"]
        assert 0 <= 8 * row["chain_length"] <= len(kept) - row["chain_offset"]
        assert row["registers_offset"] + 16 <= len(kept)


@given(st.lists(st.tuples(st.integers(0, 14), st.binary(max_size=90), st.integers(0, 65535))))
def test_junk_records_cost_only_themselves(junk):
    exit_ = record(RecordType.EXIT, struct.pack("<iiiiq", 1, 0, 2, 0, 5) + words(0, 5))
    assert decode(TIMED, *(record(*each) for each in junk), exit_).events[-1] == Exited(5, 1, 2)


def test_a_cut_record_is_counted_and_the_rest_kept():
    attr, sample = sample_with(set(SAMPLE_FIELDS))
    decoder = RecordDecoder([(attr, ())])
    assert len(decoder.decode((sample * 3)[:-1]).samples.rows) == 2
    assert decoder.damaged == 1


def test_task_records():
    place = struct.pack("<iiQQQ", 7, 8, 0x1000, 0x2000, 0x30)
    name, trailer = b"/a \xff\0\0\0\0", words(0, 42)
    by_inode = place + struct.pack("<IIQQII", 1, 2, 77, 0, 5, 2) + name + trailer
    by_id = place + struct.pack("<B3x20sII", 3, b"abc", 5, 2) + name + trailer
    fork = struct.pack("<iiiiq", 9, 7, 9, 8, 43) + trailer
    batch = decode(
        TIMED,
        record(RecordType.MMAP, place + name + trailer),
        record(RecordType.MMAP2, by_inode),
        record(RecordType.MMAP2, by_id, misc=1 << 14),
        record(RecordType.MMAP2, by_inode, misc=1 << 13),
        record(RecordType.COMM, struct.pack("<ii8s", 7, 7, b"node") + trailer, misc=1 << 13),
        record(RecordType.FORK, fork),
        record(RecordType.FORK, fork, misc=1 << 13),
        record(999, b"unknown!"),
    )
    mapped = Mapped(42, 7, 0x1000, 0x2000, 0x30, "/a \udcff")
    assert batch.events == [
        mapped,
        mapped._replace(inode=77),
        mapped._replace(build_id=b"abc"),
        Named(42, 7, 7, "node", by_exec=True),
        Forked(43, 9, 9, 7, 8),
    ]


def test_losses_that_perf_states_twice_count_once():
    lost, again = record(RecordType.LOST, words(1, 5)), record(RecordType.LOST_SAMPLES, words(12))
    batch = decode(EventAttr(), lost, lost, record(RecordType.THROTTLE, words(0, 0, 0)), again)
    assert (batch.lost, batch.throttled) == (12, 1)


@pytest.mark.parametrize(("flags", "weight"), [(AttrFlag.FREQ, 4_000_000), (0, 0)])
def test_the_period_of_cycles_is_not_a_time(flags, weight):
    cycles = EventAttr(type=0, sample_period=250, sample_type=Field.PERIOD, flags=flags)
    assert decode(cycles, record(RecordType.SAMPLE, words(123))).samples.rows["weight_ns"] == weight


@pytest.mark.parametrize(("fields", "in_kernel"), [(0, KERNEL_PART_ONLY), (Field.REGS_USER, 1)])
def test_an_event_without_user_chains_needs_registers_to_show_a_user_part(fields, in_kernel):
    attr = EventAttr(sample_type=fields, flags=AttrFlag.EXCLUDE_CALLCHAIN_USER)
    samples = (record(RecordType.SAMPLE, words(0), misc=mode) for mode in (1, 2))
    assert decode(attr, *samples).samples.rows["in_kernel"].tolist() == [in_kernel, 0]


def test_attrs_of_any_size():
    attr = EventAttr(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
    assert EventAttr.parse(attr.pack() + b"more") == attr
    oldest = struct.pack("<II", 1, 64) + attr.pack()[8:]
    assert EventAttr.parse(oldest) == EventAttr(1, 2, 3, 4, 5, 6, 7)
    with pytest.raises(FormatError):
        EventAttr.parse(attr.pack()[:70])


def test_events_that_cannot_be_told_apart_are_refused():
    with pytest.raises(FormatError, match="told apart"):
        RecordDecoder([(TIMED, [1]), (EventAttr(sample_type=Field.IP), [2])])


@pytest.mark.parametrize(
    "events",
    [
        ["-e", "cpu-clock:u,task-clock:u", "--call-graph", "dwarf,1024", "-d", "--sample-cpu"],
        ["-e", "cpu-clock/call-graph=fp/u", "-e", "task-clock/call-graph=no/u", "-R"],
    ],
)
def test_samples_equal_those_of_perf_script(tmp_path, events):
    perf, path = machine.program("perf"), tmp_path / "perf.data"
    work = ["sh", "-c", "i=0; while [ $i -lt 90000 ]; do i=$((i+1)); done"]
    if subprocess.run([perf, "record", "-qN", "-o", path, *events, *work], check=False).returncode:
        pytest.skip("perf cannot record here")
    data = path.read_bytes()
    entry, attrs_at, attrs_size, records_at, records_size = struct.unpack_from("<5Q", data, 16)
    attrs = []
    for offset in range(attrs_at, attrs_at + attrs_size, entry):
        ids_at, ids_size = struct.unpack_from("<QQ", data, offset + entry - 16)
        ids = struct.unpack_from(f"<{ids_size // 8}Q", data, ids_at)
        attrs.append((EventAttr.parse(data[offset : offset + entry]), ids))
    rows = RecordDecoder(attrs).decode(data[records_at:][:records_size]).samples.rows
    script = [perf, "script", "-i", path, "-G", "--ns", "-F", "tid,time,event,ip"]
    lines = re.findall(
        r"(\d+) +(\d+)\.(\d+): +(\S+) +(\w+)", subprocess.check_output(script, text=True)
    )
    expected = [
        (int(tid), int(seconds + fraction), event.startswith("task"), int(ip, 16))
        for tid, seconds, fraction, event, ip in lines
    ]
    assert len(expected) > 20
    assert sorted(rows[["tid", "time", "event", "ip"]].tolist()) == sorted(expected)
