"""V8's code source holds what is alive, and reads common lines as the general parser does."""

import os
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.test_v8_log import FIELDS, LOG
from truestack.arch import X86_64
from truestack.formats.v8_log_reader import V8LogReader
from truestack.model.code import BytecodeLoaded, CodeLoaded, CodeMoved
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.runtimes.v8.code import ProcessContext
from truestack.runtimes.v8.extents import Extents
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.log_store import LogStore
from truestack.runtimes.v8.row_objects import LoggedCode
from truestack.runtimes.v8.scripts import Scripts

HEAD = b"v8-version,13,6\n"
HEAP, FUNCTIONS, PAGE, MS, MB = 0x1000_0000, 0x2000_0000, 1 << 18, 10**6, 1 << 20
FOREVER = 1 << 60


def new_isolate(*chunks):
    reports = Reports(SourceTexts())
    around = ProcessContext(X86_64, reports, lambda _: None, set())
    isolate = Isolate(around, Scripts(reports, lambda _: None))
    feed(isolate, *chunks)
    return isolate, reports


def feed(isolate, *chunks):
    return [event for chunk in chunks for event in isolate.feed(chunk)]


def compiled(number, start, ms, size=40, text="", script=None):
    """A function, as our agent logs it, with its script unless an earlier one is named."""
    function, known = FUNCTIONS + start - HEAP, script is not None
    lines = [
        f"code-creation,JS,9,{1000 * ms},{start:#x},{size},f{number} :1:1,{function:#x},~",
        *([] if known else [f"script-source,{number},<unknown>,{text}\\n{number}"]),
        f"code-source-info,{start:#x},{script if known else number},0,9,C0O{len(text) + 1},,",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def frame_at(isolate, start):
    row = isolate.table.bytecode_at(start)
    return row and LoggedCode(isolate.objects, row).frames(0)[0]


def name_at(isolate, start, ms):
    isolate.table.advance(ms * MS)
    frame = frame_at(isolate, start)
    return frame and frame.function.name


@pytest.mark.parametrize("count", [2_000, 20_000])
def test_rows_follow_what_is_alive(count):
    isolate, _ = new_isolate(HEAD)
    for first in range(0, count, 500):
        # Each round lies a little differently, so few start where an earlier one did.
        starts = (HEAP + 64 * each + first // 500 % 3 * 8 for each in range(500))
        feed(isolate, *(compiled(first + n, start, first + n) for n, start in enumerate(starts)))
        isolate.forget_scripts()
        isolate.table.advance(isolate.table.time)
        assert frame_at(isolate, HEAP + first // 500 % 3 * 8).function.name == f"f{first}"
    code, functions, scripts = isolate.table.counts
    assert (functions, scripts) == (500, 500)
    assert 500 <= code < 800


def test_replaced_bytecode_is_found_until_the_replay_reaches_its_successor():
    isolate, _ = new_isolate(HEAD, compiled(1, HEAP, 10), compiled(2, HEAP, 11))
    assert [name_at(isolate, HEAP, ms) for ms in (9, 10, 11)] == [None, "f1", "f2"]


def test_moved_bytecode_has_both_places_until_a_later_line_dates_the_move():
    there = HEAP + PAGE
    move = f"code-move,{HEAP:#x},{there:#x}\ndelete,MemoryChunk,{HEAP:#x}\n".encode()
    isolate, _ = new_isolate(HEAD, compiled(1, HEAP, 10), move)
    assert name_at(isolate, HEAP, 5000) == name_at(isolate, there, 5000) == "f1"
    feed(isolate, compiled(2, there + 64, 6000))
    assert name_at(isolate, HEAP, 6000) == "f1"
    assert (name_at(isolate, HEAP, 7000), name_at(isolate, there, 7000)) == (None, "f1")


@pytest.mark.parametrize("line", ["new,MemoryChunk,{:#x},262144\n", "delete,MemoryChunk,{:#x}\n"])
def test_a_page_that_comes_or_goes_holds_nothing(line):
    isolate, _ = new_isolate(HEAD, compiled(1, HEAP + 64, 1), compiled(2, HEAP + PAGE, 2))
    feed(isolate, line.format(HEAP).encode(), compiled(3, HEAP + 2 * PAGE, 3))
    assert [name_at(isolate, start, 9000) for start in (HEAP + 64, HEAP + PAGE)] == [None, "f2"]


def test_a_script_without_code_keeps_its_text_for_functions_that_are_compiled_later():
    isolate, _ = new_isolate(HEAD, compiled(1, HEAP, 1), compiled(2, HEAP, 2))
    feed(isolate, compiled(3, HEAP + 64, 9000, script=1))
    isolate.table.advance(FOREVER)
    assert frame_at(isolate, HEAP + 64).line == 2


def test_only_functions_that_are_shown_get_a_history():
    isolate, reports = new_isolate(HEAD, compiled(1, HEAP, 1), compiled(2, HEAP + 64, 2))
    assert name_at(isolate, HEAP, 9) == "f1"
    feed(isolate, f"code-creation,JS,10,7000,0x7000,64,f1 :1:1,{FUNCTIONS:#x},^\n".encode())
    isolate.report(0, is_complete=True)
    history = [(each.time_ns, each.function.name, each.tier) for each in reports.compilations]
    assert history == [(MS, "f1", "interpreter"), (7 * MS, "f1", "sparkplug")]


def test_a_long_script_is_read_in_pieces_that_may_end_inside_an_escape():
    log = HEAD + compiled(1, HEAP, 1, text="\\u20ac\\x2Cab\\n" * 500_000)
    isolate, _ = new_isolate(*(log[at : at + 100_003] for at in range(0, len(log), 100_003)))
    isolate.table.advance(FOREVER)
    script = isolate.objects.function(isolate.table.bytecode_at(HEAP).function).script
    assert script.text.units == "€,ab\n" * 500_000 + "\n1"


def shown(events):
    return [
        (*event[:3], event.code.frames(30)) if type(event) is not CodeMoved else event
        for event in events
        if isinstance(event, CodeLoaded | BytecodeLoaded | CodeMoved) and event[2] > 0
    ]


@given(st.lists(st.tuples(st.integers(2, 200), FIELDS | st.binary(max_size=3)), max_size=3))
def test_the_table_reads_a_line_as_the_parser_does(changes):
    fields = LOG.split(b",")
    for index, value in changes:
        fields[index % len(fields)] = value
    log = b",".join(fields).replace(b"code-creation,Builtin", b"map-create")
    (scanning, _), (parsing, _) = new_isolate(), new_isolate()
    scanning.table.announces_bytecode = parsing.table.announces_bytecode = True
    parsed = [parsing.apply(record) for record in V8LogReader().feed(log)]
    assert shown(feed(scanning, log)) == shown(parsed)


def allocated(descriptor):
    return os.fstat(descriptor).st_blocks * 512


def test_the_store_keeps_only_blocks_that_something_refers_to():
    store, seeded = LogStore(), random.Random(1)
    texts = [seeded.randbytes(1 << 16) for _ in range(200)]
    blocks = list(map(store.add, texts))
    descriptor = store._file.descriptor
    assert allocated(descriptor) > 8 * MB
    blocks = blocks[::50]
    assert allocated(descriptor) < MB
    assert [block.read() for block in blocks] == texts[::50]


def test_a_dump_keeps_only_the_instructions_that_something_refers_to(tmp_path):
    records = [struct.pack("<I", number) * 2500 for number in range(1, 2001)]
    (path := tmp_path / "dump").write_bytes(b"".join(records))
    with path.open("rb") as file:
        extents = Extents(file)
        held = [extents.holding(at, at + 10_000) for at in range(0, 20_000_000, 10_000)][::200]
        kept = [os.pread(file.fileno(), 10_000, at) for at in range(0, 20_000_000, 2_000_000)]
        assert (len(held), kept) == (10, records[::200])
        assert allocated(file.fileno()) < 6 * MB


def test_a_page_that_gets_new_code_is_watched_no_longer():
    isolate, _ = new_isolate(HEAD, compiled(1, HEAP, 1), compiled(2, HEAP + PAGE, 2))
    pages = isolate.table.watch_pages()
    feed(isolate, compiled(3, HEAP + PAGE + 64, 3))
    assert pages == {HEAP, FUNCTIONS}
