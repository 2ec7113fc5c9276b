"""Reads V8's CPU profiles out of the Trace Event Format, which DevTools, Chromium and Node save."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from truestack.errors import FormatError
from truestack.formats import cpuprofile
from truestack.formats.cpuprofile import CpuProfile, Microseconds, Node, Small
from truestack.formats.exported import Id
from truestack.formats.json_stream import JsonStream, converted

_START = re.compile(
    r'\s*(?:\[\s*\{\s*".{0,4096}?\bph"\s*:|\{.*?"traceEvents"\s*:'
    r'|\{\s*"metadata"\s*:\s*\{.{0,4096}?"source"\s*:\s*"DevTools")',
    re.DOTALL,
)
_BARE, _WRAPPED = "/*", "/traceEvents/*"


class _Tree(msgspec.Struct):
    nodes: list[Node] = []
    samples: list[Small] = []


class _Data(msgspec.Struct, rename="camel"):
    start_time: Microseconds | None = None
    cpu_profile: _Tree = msgspec.field(default_factory=_Tree)
    time_deltas: list[Microseconds] = []
    lines: list[Small] = []
    columns: list[Small] = []


class _Arguments(msgspec.Struct):
    data: _Data = msgspec.field(default_factory=_Data)


class _Event(msgspec.Struct):
    pid: Id | None = None
    tid: Id | None = None
    ts: Microseconds = 0
    id: str | int | None = None


class _Chunk(NamedTuple):
    ts: float
    # Of a `Profile` event, which starts one: its thread and its time. A chunk's own thread is V8's.
    start: tuple[int | None, float] | None
    nodes: list[Node]
    samples: "array[int]"
    deltas_us: "array[float]"
    lines: "array[int]"
    columns: "array[int]"


class ThreadProfile(NamedTuple):
    pid: int | None
    tid: int | None
    # On the trace's clock; the first delta counts from here.
    start_us: float
    profile: CpuProfile
    # For each sample, counted from 1; 0 where V8 knew none. Both may be empty.
    lines: "array[int]"
    columns: "array[int]"


@dataclass
class Trace:
    profiles: list[ThreadProfile] = field(default_factory=list)
    process_names: dict[int | None, str] = field(default_factory=dict)
    thread_names: dict[tuple[int | None, int | None], str] = field(default_factory=dict)
    is_cut: bool = False
    # Profiles whose first events are missing, as when a ring buffer has dropped them.
    headless: int = 0


def looks_like_trace(head: str) -> bool:
    return bool(_START.match(head))


def parse(text: Iterable[str]) -> Trace:
    trace, stream = Trace(), JsonStream(text)
    chunks: dict[tuple[int | None, str | int | None], list[_Chunk]] = {}
    path = ""
    for path, fields in stream.values(_BARE, _WRAPPED):  # noqa: B007
        if not isinstance(fields, dict):
            continue
        name, phase = fields.get("name"), fields.get("ph")
        if phase == "P" and name in ("Profile", "ProfileChunk"):
            event = converted(fields, _Event, "event")
            data = converted(fields.get("args", {}), _Arguments, name).data
            key = event.pid, event.id
            chunks.setdefault(key, []).append(_chunk(event, data, is_start=name == "Profile"))
        elif phase == "M" and name in ("process_name", "thread_name"):
            _add_name(trace, fields)
        elif name == "CpuProfile":
            _add_embedded(trace, fields)
    # The format lets a bare array lack its closing bracket.
    trace.is_cut = stream.is_cut and (stream.is_damaged or stream.path != "" or path != _BARE)
    for (pid, _), its_chunks in chunks.items():
        _add_profiles(trace, pid, its_chunks)
    return trace


def _chunk(event: _Event, data: _Data, *, is_start: bool) -> _Chunk:
    samples = data.cpu_profile.samples
    if len(samples) != len(data.time_deltas):
        raise FormatError("a ProfileChunk has not as many times as samples")
    # V8 leaves out the lines of a chunk in which it knows none.
    lines, columns = (
        array("i", each if len(each) == len(samples) else [0] * len(samples))
        for each in (data.lines, data.columns)
    )
    start = (event.tid, event.ts if data.start_time is None else data.start_time)
    return _Chunk(
        event.ts,
        start if is_start else None,
        data.cpu_profile.nodes,
        array("i", samples),
        array("d", data.time_deltas),
        lines,
        columns,
    )


def _add_profiles(trace: Trace, pid: int | None, chunks: list[_Chunk]) -> None:
    """Threads write a profile's chunks apart, so the file's order is not theirs. Ids are reused."""
    runs: list[list[_Chunk]] = []
    for chunk in sorted(chunks, key=lambda each: (each.ts, each.start is None)):
        if chunk.start or not runs:
            runs.append([])
        runs[-1].append(chunk)
    for run in runs:
        first = run[0]
        tid, start_us = first.start or (None, first.ts - sum(first.deltas_us))
        trace.headless += first.start is None
        nodes: list[Node] = []
        samples, deltas_us, lines, columns = array("i"), array("d"), array("i"), array("i")
        for chunk in run:
            nodes += chunk.nodes
            samples += chunk.samples
            deltas_us += chunk.deltas_us
            lines += chunk.lines
            columns += chunk.columns
        profile = CpuProfile(nodes, samples, deltas_us, None, is_cut=False)
        trace.profiles.append(ThreadProfile(pid, tid, start_us, profile, lines, columns))


def _add_name(trace: Trace, fields: dict[str, Any]) -> None:
    match fields:
        case {"name": "process_name", "pid": int(pid), "args": {"name": str(name)}}:
            trace.process_names[pid] = name
        case {"pid": int(pid), "tid": int(tid), "args": {"name": str(name)}}:
            trace.thread_names[pid, tid] = name


def _add_embedded(trace: Trace, fields: dict[str, Any]) -> None:
    """DevTools saves a profile of Node, and once saved every profile, whole in one event."""
    match fields:
        case {"args": {"data": {"cpuProfile": dict(embedded)}}}:
            event = converted(fields, _Event, "event")
            start_us = converted({"ts": embedded.get("startTime", event.ts)}, _Event, "time").ts
            profile = cpuprofile.from_fields(embedded, is_cut=False)
            none = array("i")
            trace.profiles.append(
                ThreadProfile(event.pid, event.tid, start_us, profile, none, none)
            )
