"""What `truestack import` takes, through to a view of it."""

import gzip
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from fuzz import views
from tests.exports.cases import exported, varied
from tests.support import dumps, foreign_files, made_up_recording, off_cpu
from tests.support.metrics import every_metric
from truestack import store
from truestack.formats import zstd
from truestack.model.metrics import Metric
from truestack.pipeline.importing.load import load

_LARGEST_SEED = 48 << 10
_V8_LOG = rb"""v8-version,13,6,233,17,-node.49,0
shared-library,/bin/node,0x1000,0x2000,0
profiler,begin,1000
code-creation,Builtin,2,14,0x7f00,100,FunctionPrototypeCall
code-creation,RegExp,3,15,0x7000,100,a\x2Cb
script-source,85,/d.js,// \xe9\ud83d\ude00 \\ \x2C x\nfunction leaf(o) { return o.x + 1; }
code-creation,JS,9,37,0x8400,8,leaf /d.js:2:14,0x5d78,~
code-source-info,0x8400,85,26,49,C0O41C4O43C7O47,,
code-creation,JS,12,38,0x9340,204,top /d.js:2:14,0x5e08,*'
code-source-info,0x9340,85,26,49,C11O26C25O41I1C77O43I0,F0O30FO35I0,S0x5d78
tick,0x9360,39,0,0x0,0,0x8404,0x7f08
code-deopt,40,384,0x9340,0,41,deopt-eager,</d.js:2:29> inlined at </d.js:2:18>,wrong map
code-move,0x8400,0x8500
sfi-move,0x5d78,0x6d78
tick,0x7f10,50,1,0x1010,1,0x8504,+4,overflow
code-delete,0x8500
"""
_PERF_SCRIPT = b"""node 7/8 [001] 10.000100:    1001001 cpu-clock:ppp:
\tffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])
\t    7f0000000040 JS:*f /a.js:1:2+0x40 (/tmp/perf-7.map)
\t          401000 inner+0x1 (inlined)
\t          401000 [unknown] (/bin/node)

my app 9 10.001100: 5 cycles:  401000 main+0x1 (/bin/app)
"""


def _imported(data: bytes) -> None:
    Path("input").write_bytes(data)
    views.use(load([Path("input")]), data)


perf_data = v8_log = cpuprofile = heapprofile = perf_script = folded = _imported
chrome_trace = pprof = speedscope = stack_lines = firefox = _imported


def _public_files(kind: str) -> Iterator[bytes]:
    """The small ones among the files that the tests use too, if they are at hand."""
    if corpus := os.environ.get("TRUESTACK_CORPUS"):
        for path in sorted(Path(corpus, kind).iterdir()):
            if path.stat().st_size <= _LARGEST_SEED:
                yield path.read_bytes()


def perf_data_seeds() -> Iterator[bytes]:
    Path("jit-7.dump").write_bytes(dumps.header() + dumps.function("first", 0x20000, 1))
    code = made_up_recording.mapping("//anon", 0x20000, 4096)
    samples = [(2000, 0x20001), (3000, 0x20008)]
    made_up_recording.write(Path("input"), "/jit-7.dump", samples, others=[code])
    yield Path("input").read_bytes()
    yield from made_up_recording.as_pipes(Path("input"))
    for is_raw in (False, True):
        yield off_cpu.recording([off_cpu.Wait(5000, [0x20001, 0x20008])], is_raw=is_raw)
    yield from _public_files("perf-data")


def v8_log_seeds() -> list[bytes]:
    return [_V8_LOG, *_public_files("v8-log")]


def cpuprofile_seeds() -> list[bytes]:
    frame = {"functionName": "f", "url": "file:///a.js", "lineNumber": 1, "columnNumber": 2}
    nodes = [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": frame, "hitCount": 1, "children": [3]},
        {"id": 3, "callFrame": frame, "hitCount": 2, "positionTicks": [{"line": 2, "ticks": 2}]},
    ]
    counted = {"nodes": nodes, "startTime": 5, "endTime": 4000}
    listed = counted | {"samples": [3, 2, 3], "timeDeltas": [100, 1000, -5]}
    old = {"head": frame | {"children": [frame | {"hitCount": 2}]}, "startTime": 1, "endTime": 2}
    texts = [json.dumps(each).encode() for each in (listed, counted, old, {"profile": listed})]
    return [*texts, texts[0][:-5]]


def heapprofile_seeds() -> list[bytes]:
    frame = {"functionName": "f", "url": "file:///a.js", "lineNumber": 1, "columnNumber": 2}
    leaf = {"callFrame": {"functionName": "(deopt)"}, "selfSize": 48, "id": 3, "children": []}
    site = {"callFrame": frame, "selfSize": 524368, "id": 2, "children": [leaf]}
    head = {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "id": 1, "children": [site]}
    listed = {"head": head, "samples": [{"size": 524368, "nodeId": 2, "ordinal": 1}]}
    texts = [json.dumps(each).encode() for each in (listed, {"head": head}, {"profile": listed})]
    return [*texts, texts[1][:-5]]


def perf_script_seeds() -> list[bytes]:
    return [_PERF_SCRIPT, *_public_files("perf-script")]


def folded_seeds() -> Iterator[bytes]:
    text = "main;JS:*f /a.js:1:2_[j];g_[i];read_[k] 12\nmain;é (a.py:3) 1.5\n"
    yield text.encode()
    yield text.replace("\n", "\r\n").encode("utf-16")
    yield zstd.compress(text.encode())
    yield b"# austin: 3.7.0\n# mode: full\nP1;T0:2;a.py:f:3;:GC: 40,0,-8\n# duration: 50\n"
    yield b'process 1:"a";thread (2): b;f<[u8; 4]> (a.so) 1e3\n 2\n'


def chrome_trace_seeds() -> list[bytes]:
    events = foreign_files.trace_events()
    texts = [json.dumps(each).encode() for each in ({"traceEvents": events}, events)]
    return [*texts, texts[0][:-30]]


def pprof_seeds() -> list[bytes]:
    stacks = [(["main", "f"], [2, 20], {"route": "a", "size": 3}), (["main"], [1, 10], {})]
    others = [
        foreign_files.pprof(types, stacks, file=file)
        for file in ("/a.js", "/a.go")
        for types in ("samples/count cpu/nanoseconds", "inuse_objects/count inuse_space/bytes")
    ]
    return [*others, *map(gzip.decompress, _exports("pprof"))]


def speedscope_seeds() -> list[bytes]:
    events = [("O", 0, 0), ("O", 1, 1), ("C", 1, 2.5), ("C", 0, 4)]
    evented = foreign_files.speedscope(["a", "b"], foreign_files.evented(events))
    return [evented.encode(), *_exports("speedscope")]


def stack_lines_seeds() -> list[bytes]:
    return _exports("jsonl")


def firefox_seeds() -> list[bytes]:
    return _exports("firefox")


def _exports(name: str) -> list[bytes]:
    profiles = varied(), *map(every_metric().build().showing, (Metric.BLOCKED, Metric.RETAINED))
    return [exported(each, name, Path()).read_bytes() for each in profiles]


def saved_profile(data: bytes) -> None:
    """An SQLite file, or else a change to one: checksums and pages stop most plain mutations."""
    if len(data) > 3 and not store.is_profile(data):
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(Path("seed.truestack").read_bytes())
            _change_a_value(database, data)
            image = database.serialize()
    else:
        image = data
    views.use(store.parse(image, "input"), data)


def saved_profile_seeds() -> Iterator[bytes]:
    Path("input").write_bytes(_V8_LOG)
    store.save(load([Path("input")]), Path("seed.truestack"))
    yield Path("seed.truestack").read_bytes()
    for table in range(11):
        yield bytes([table, 1, 1, 0])


def _change_a_value(database: sqlite3.Connection, data: bytes) -> None:
    """Three bytes choose a table, a row and a column. The others go over the value."""
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
    table, new = tables[data[0] % len(tables)], data[3:]
    cursor = database.execute(f"SELECT * FROM {table}")
    if not (rows := cursor.fetchall()):
        return
    row = rows[data[1] % len(rows)]
    column = data[2] % len(row) or 1
    value: object = int.from_bytes(new[:8], "little", signed=True)
    if isinstance(row[column], bytes):
        value = zstd.compress(_overwritten(zstd.decompress(row[column]), new))
    elif isinstance(row[column], str):
        value = _overwritten(row[column].encode(), new).decode(errors="replace")
    name = cursor.description[column][0]
    database.execute(f'UPDATE {table} SET "{name}" = ? WHERE id = ?', (value, row[0]))
    database.commit()


def _overwritten(old: bytes, change: bytes) -> bytes:
    at = change[0] % (len(old) + 1)
    return old[:at] + change[1:] + old[at + len(change) - 1 :]
