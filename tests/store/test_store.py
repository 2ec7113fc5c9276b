import contextlib
import json
import os
import resource
import sqlite3
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.command import truestack
from tests.support.machine import program
from tests.support.metrics import add, every_metric, read_heap
from tests.support.profiles import Sketch, builtin, js, native
from truestack import store
from truestack.errors import FormatError, OutputError
from truestack.formats import zstd
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.store import layout

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud83d\ude00'\""))


def sketch(text="name"):
    made = Sketch({text: text}, command=[text], warnings=[text], events=["cycles", text], lost=3)
    odd = js(text, 3, 2**40, file=text, tier=text, inlined=True, unsure=text)
    made.run_for(3, native("main"), "a", odd, builtin("sort"))
    made.run_for(2, odd, end=End.BAD_FRAME, thread=made.thread(None, None, text, text), event=1)
    made.run_for(1, "a", count=2**32 - 1, weight_ns=0)
    for _ in range(2):
        made.deopt(odd, js("never sampled", 9, 1), reason=text).compiled("another", text)
    return made


def contents(profile):
    arrays = (profile.stack_parent, profile.stack_frame, profile.samples)
    lists = (profile.processes, profile.threads, profile.frames, profile.deopts)
    return (
        profile.run,
        lists,
        profile.compilations,
        dict(profile.sources),
        [(array.dtype, array.tobytes()) for array in arrays],
    )


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return sketch().save(tmp_path_factory.mktemp("store") / "p.truestack").read_bytes()


def altered(image, statements):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(image)
        database.executescript(statements)
        return database.serialize()


@given(ANY_TEXT)
def test_everything_survives_whatever_its_strings_hold(tmp_path_factory, text):
    made = sketch(text)
    path = made.save(tmp_path_factory.getbasetemp() / "strings.truestack")
    assert contents(store.load(path)) == contents(made.build())


def test_every_metric_and_label_survives(tmp_path):
    made = add(every_metric(), Metric.BLOCKED, 1, "f", **{"\ud83d\0": "'\"\n"})
    profile, loaded = made.build(), store.load(read_heap(made, {}).save(tmp_path / "p"))
    assert loaded.label_sets == profile.label_sets
    assert loaded.all_samples[:-1].tobytes() == profile.all_samples.tobytes()
    assert (loaded.metric, len(loaded.showing(Metric.RETAINED).samples)) == (Metric.CPU, 0)


@pytest.mark.parametrize(
    "statements",
    [
        "ALTER TABLE functions ADD COLUMN colour TEXT; UPDATE functions SET colour = 'x'",
        "CREATE TABLE stalls (id INT); UPDATE run SET json = json_set(json, '$.later', 1)",
        "INSERT INTO columns SELECT max(id) + 1, 'samples.later', x'00' FROM columns",
        "DELETE FROM columns WHERE id >= (SELECT id FROM columns WHERE name = 'samples.metric')",
        "ALTER TABLE frame_states DROP COLUMN unsure_code; DROP TABLE label_sets",
        "CREATE TABLE t AS SELECT name, tid, id, process FROM threads; DROP TABLE threads;"
        " ALTER TABLE t RENAME TO threads",
    ],
)
def test_columns_go_by_name_and_may_be_extra_or_missing(image, statements):
    assert contents(store.parse(altered(image, statements), "p")) == contents(sketch().build())


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("ALTER TABLE threads DROP COLUMN tid", "threads has no column tid"),
        ("DELETE FROM label_sets WHERE id > 1", "missing set of labels"),
        ("UPDATE label_sets SET json = '{}'", "labels repeat"),
        ("UPDATE label_sets SET json = json_object('a', 1) WHERE id = 1", "Expected `str`"),
        ("UPDATE run SET json = json_set(json, '$.pauses.5', -1)", "impossible `pauses`"),
        ("UPDATE run SET json = json_set(json, '$.note_codes[0]', json('{}'))", "damaged"),
        ("UPDATE frame_states SET unsure = 'x', unsure_arguments = '[]'", "a reason lacks"),
    ],
)
def test_damaged_labels_and_reasons_are_refused(statements, cause, tmp_path):
    image = every_metric().save(tmp_path / "p").read_bytes()
    with pytest.raises(FormatError, match=cause):
        store.parse(altered(image, statements), "p")


def test_a_file_of_format_1_opens_whole():
    """Every sixth sample of a real recording. It stands for users' files: never renew it."""
    path = Path(__file__).with_name("format-1.truestack")
    profile = store.load(path)
    tables = (
        profile.samples,
        profile.stack_parent,
        profile.frames,
        profile.threads,
        profile.deopts,
        profile.compilations,
    )
    assert list(map(len, tables)) == [104, 964, 473, 5, 6, 153]
    assert (profile.run.command, profile.run.cpu_ns) == (["node", "orders.js"], 632575446)
    sample = profile.samples[38]
    columns = ["time_ns", "weight_ns", "thread", "stack", "count", "event", "end"]
    assert sample[columns].item() == (1824259788, 1001001, 0, 628, 1, 0, 0)
    assert [
        (frame.function.name, *frame[1:5]) for frame in profile.stack(sample["stack"])[-2:]
    ] == [("total", 8, 12, "turbofan", False), ("price", 2, 21, "turbofan", True)]
    deopt = profile.deopts[-1]
    assert (deopt.time_ns, deopt.function.name, deopt.reason) == (
        4669463970,
        "main",
        "Insufficient type feedback for generic named access",
    )
    assert [(frame.function.name, *frame[1:3]) for frame in deopt.stack] == [("main", 26, 11)]
    assert "return item.cents * item.count;" in truestack("report", path, "--lines", "price").stdout


def test_an_empty_profile_survives(tmp_path):
    assert contents(store.load(Sketch().save(tmp_path / "p"))) == contents(Sketch().build())


@pytest.mark.parametrize("name", ["a b?mode=ro#%41", ":memory:", "file:x", "\udcff\n", "x" * 255])
def test_any_file_name_works_and_nothing_else_is_left(tmp_path, name):
    sketch().save(tmp_path / name)
    assert len(store.load(tmp_path / name).samples) == 6
    assert os.listdir(tmp_path) == [name]


def test_sqlite_s_own_shell_reads_the_rows(tmp_path):
    path = sketch("é😀").save(tmp_path / "p")
    query = "PRAGMA integrity_check; SELECT file FROM functions WHERE name = 'é😀'"
    output = subprocess.check_output([program("sqlite3"), path, query], text=True)
    assert output.split() == ["ok", "é😀"]


def test_a_cut_file_is_called_cut(image):
    for size in (16, 70, 99, 100, 4096, len(image) // 2, len(image) - 1):
        with pytest.raises(FormatError, match="p is cut short"):
            store.parse(image[:size], "p")


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("PRAGMA application_id = 7", "not a truestack profile"),
        ("PRAGMA user_version = 3", "newer truestack .format 3.*upgrade"),
        ("DROP TABLE threads", "damaged"),
        ("DROP TABLE run; CREATE VIEW run AS SELECT 0 AS id, '{}'", "damaged"),
        ("DELETE FROM functions WHERE id = 1", "rows are missing from functions"),
        ("DELETE FROM threads WHERE id = 1", "missing thread"),
        ("UPDATE threads SET process = -1", "missing process"),
        ("UPDATE compilations SET function = -1", "damaged"),
        ("UPDATE functions SET kind = 'cobol'", "damaged"),
        ("UPDATE functions SET name = NULL", "damaged"),
        ("UPDATE run SET json = '[1]'", "damaged"),
        ("UPDATE run SET json = printf('%.*c', 100000, '[')", "nested too deeply"),
        ("UPDATE deopts SET time_ns = 9e18", "span decades"),
        ("UPDATE compilations SET time_ns = 1e300", "damaged"),
        ("ALTER TABLE threads ADD COLUMN more AS (zeroblob(1e9))", "computed"),
        ("UPDATE columns SET data = substr(data, 1, length(data) - 3)", "ends early"),
        (
            "UPDATE columns SET data = (SELECT data FROM columns WHERE name = 'stacks.frame') "
            "WHERE name = 'stacks.parent_distance'",
            "missing parent",
        ),
    ],
)
def test_an_inconsistent_file_is_refused(image, statements, message):
    with pytest.raises(FormatError, match=message):
        store.parse(altered(image, statements), "p")


def with_columns(image, blobs):
    updates = (
        f"UPDATE columns SET data = x'{b.hex()}' WHERE name = '{n}'" for n, b in blobs.items()
    )
    return altered(image, ";".join(updates))


@pytest.mark.parametrize(
    "value", [10**400, -(10**400), float("nan"), float("inf"), -(2**40)], ids=type
)
@pytest.mark.parametrize(
    "field", ["rate_hz", "started", "wall_ns", "cpu_ns", "exit_status", "lost", "throttled"]
)
def test_an_impossible_number_in_the_run_is_refused_briefly(image, field, value):
    run = json.dumps({"sampler": "perf", "events": ["a", "b"], field: value})
    with pytest.raises(FormatError, match=r"^p is damaged .{,250}$"):
        store.parse(altered(image, f"UPDATE run SET json = '{run}'"), "p")


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("time_ns", [0, 1, 2, 3, 4, 2**63 - 1], "span decades"),
        ("time_ns", [0, 1, 2, 4, 3, 5], "not in order"),
        ("weight_ns", [2**60] * 6, "span decades"),
        ("weight_ns", [1, 1, 1, 1, 1, -1], "less than one"),
        ("count", [1, 1, 1, 1, 1, 0], "less than one"),
    ],
)
def test_impossible_samples_are_refused(image, column, values, message):
    blob = layout.pack(np.array(values, layout.COLUMN_TYPES[f"samples.{column}"]))
    with pytest.raises(FormatError, match=message):
        store.parse(with_columns(image, {f"samples.{column}": blob}), "p")


def zeros(size):
    """A zstd frame of that many, made of run-length blocks without ever holding them."""
    block = 1 << 17
    more, last = ((block << 3 | 2 | final).to_bytes(3, "little") + b"\0" for final in (0, 1))
    return (
        b"\x28\xb5\x2f\xfd\xc0\x38" + size.to_bytes(8, "little") + more * (size // block - 1) + last
    )


@pytest.mark.parametrize(
    "inflated", [*layout.COLUMN_TYPES, "frames.", "stacks.", "samples.", "sources"]
)
def test_what_unpacks_to_gigabytes_is_refused_unread(image, inflated):
    assert zstd.decompress(zeros(1 << 18)) == bytes(1 << 18)
    blobs = {
        name: zeros(dtype.itemsize << 27)
        for name, dtype in layout.COLUMN_TYPES.items()
        if name.startswith(inflated)
    }
    sources = f"UPDATE sources SET data = x'{zeros(1 << 30).hex()}'"
    damaged = with_columns(image, blobs) if blobs else altered(image, sources)
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match="p is damaged"):
            dict(store.parse(damaged, "p").sources)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_millions_of_equal_samples_at_an_even_pace_open(image):
    count = 5_000_000
    values = {"time_ns": np.arange(count) * 10**6, "weight_ns": 10**6, "count": 1}
    blobs = {
        name: layout.pack(np.full(count, values.get(name.removeprefix("samples."), 0), dtype))
        for name, dtype in layout.COLUMN_TYPES.items()
        if name.startswith("samples.")
    }
    assert store.parse(with_columns(image, blobs), "p").samples["count"].sum() == count


def test_saved_positions_below_one_are_unknown(tmp_path):
    made, frame = Sketch(), js("f", -3, -195)
    made.run_for(1, frame := frame._replace(function=frame.function._replace(line=0, column=-9)))
    profile = store.load(made.deopt(frame).save(tmp_path / "p"))
    for each in (profile.stack(profile.samples["stack"][0])[-1], profile.deopts[0].stack[0]):
        assert (each.line, each.column, each.function.line, each.function.column) == (None,) * 4


def test_sources_are_decoded_only_when_read(image):
    profile = store.parse(altered(image, "UPDATE sources SET data = x'00'"), "p")
    assert "name" in profile.sources
    with pytest.raises(FormatError, match="p is damaged"):
        profile.sources["name"]


@given(st.data())
def test_flipped_bytes_give_a_profile_or_one_line(image, data):
    used = [offset for offset, byte in enumerate(image) if byte]
    damaged = bytearray(image)
    for offset in data.draw(st.lists(st.sampled_from(used), min_size=1, max_size=4)):
        damaged[offset] ^= data.draw(st.integers(1, 255))
    message = ""
    try:
        dict(store.parse(bytes(damaged), "p").sources)
    except FormatError as error:
        message = str(error)
    assert message.isprintable()


def test_the_command_line_names_the_fault_in_one_line(image, tmp_path):
    (tmp_path / "cut").write_bytes(image[:5000])
    (tmp_path / "newer").write_bytes(altered(image, "PRAGMA user_version = 9"))
    (tmp_path / "foreign").write_bytes(altered(image, "PRAGMA application_id = 0"))
    for name, cause in [("cut", "cut short"), ("newer", "newer"), ("foreign", "foreign")]:
        [line] = truestack("report", tmp_path / name, status=1).stderr.splitlines()
        assert cause in line


def test_a_path_that_cannot_be_written_is_found_beforehand(tmp_path):
    with pytest.raises(OutputError, match="No such file"):
        store.check_writable(tmp_path / "missing" / "p")
    with pytest.raises(OutputError, match="folder"):
        store.check_writable(tmp_path)
    (tmp_path / "p").write_text("earlier")
    store.check_writable(tmp_path / "p")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("p", "earlier")]


def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "p").symlink_to("/dev/full")
    with pytest.raises(OutputError, match="No space left"):
        sketch().save(tmp_path / "p")


def test_the_previous_profile_is_kept_as_old(tmp_path):
    for text in ("first", "second", "third"):
        store.save(sketch(text).build(), tmp_path / "p", keep_old=True)
    saved = {path.name: store.load(path).run.command for path in tmp_path.iterdir()}
    assert saved == {"p": ["third"], "p.old": ["second"]}


def test_a_write_that_fails_displaces_nothing(tmp_path):
    (tmp_path / "p").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OutputError, match="too large"):
            store.save(sketch().build(), tmp_path / "p", keep_old=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("p", "earlier")]
