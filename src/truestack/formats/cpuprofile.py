"""Reads V8's .cpuprofile: today's list of nodes, and the older tree under `head`."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from truestack.errors import FormatError

MAX_BYTES = 1 << 30

_START = re.compile(r'\s*\{\s*"')
_OWN_KEY = re.compile(r'"(?:callFrame|functionName|timeDeltas)"\s*:')
_SEPARATORS = re.compile(r"[\s,:]*")

Small = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Microseconds = Annotated[float, msgspec.Meta(gt=-4e15, lt=4e15)]


class LineTicks(msgspec.Struct):
    line: Small
    ticks: _Count


class CallFrame(msgspec.Struct, rename="camel"):
    """Lines and columns count from 0, with -1 for unknown."""

    function_name: str | None = None
    url: str | None = None
    line_number: Small = -1
    column_number: Small = -1
    # A number, often in a string; 0 for a builtin.
    script_id: Any = None


class Node(msgspec.Struct, rename="camel"):
    id: Small
    call_frame: CallFrame
    hit_count: _Count = 0
    children: list[Small] | None = None
    parent: Small | None = None
    position_ticks: list[LineTicks] | None = None


class _Ours(msgspec.Struct):
    event: str | None = None
    timed: bool = True


class _Document(msgspec.Struct, rename="camel"):
    nodes: list[Node]
    start_time: Microseconds = 0
    end_time: Microseconds | None = None
    samples: list[Small] | None = None
    time_deltas: list[Microseconds] | None = None
    timestamps: list[Microseconds] | None = None
    truestack: _Ours = msgspec.field(default_factory=_Ours)


class CpuProfile(NamedTuple):
    nodes: list[Node]
    # Node ids. Without them, only the nodes' hit counts are known.
    samples: Sequence[int]
    # From each sample to the next, and from the start to the first. They may be negative.
    deltas_us: Sequence[float]
    duration_us: float | None
    is_cut: bool
    # In our own export: the event or the metric, as the format has room for neither.
    event: str | None = None
    is_timed: bool = True


def looks_like_cpuprofile(head: str) -> bool:
    return bool(_START.match(head) and _OWN_KEY.search(head))


def parse(text: str) -> CpuProfile:
    with _refusing_unsound():
        try:
            fields, is_cut = json.loads(text), False
        except json.JSONDecodeError as error:
            fields, is_cut = dict(_whole_members(text)), True
            if not fields.get("nodes") and "head" not in fields:
                raise FormatError(f"its JSON is cut short or damaged: {error}") from None
    # The inspector's reply to Profiler.stop is often saved as it came.
    for wrapper in ("result", "profile"):
        if isinstance(fields.get(wrapper), dict):
            fields = fields[wrapper]
    return from_fields(fields, is_cut=is_cut)


def from_fields(fields: dict[str, Any], *, is_cut: bool) -> CpuProfile:
    is_old = "head" in fields
    with _refusing_unsound():
        if is_old:
            fields["nodes"] = list(_flattened(fields["head"]))
        document = msgspec.convert(fields, _Document, strict=False)
    deltas = document.time_deltas or []
    if times := document.timestamps:
        deltas = [time - before for before, time in zip([times[0], *times], times, strict=False)]
    duration = None
    if document.end_time is not None and document.end_time > document.start_time:
        duration = (document.end_time - document.start_time) * (1e6 if is_old else 1)
    samples, ours = document.samples or [], document.truestack
    return CpuProfile(document.nodes, samples, deltas, duration, is_cut, ours.event, ours.timed)


@contextmanager
def _refusing_unsound() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise FormatError("its JSON is nested more deeply than V8 ever writes it") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise FormatError(f"it is not a sound .cpuprofile: {error}") from None


def _flattened(head: object) -> Iterator[dict[str, Any]]:
    """The old tree as today's nodes. It counted lines and columns from 1."""
    pending: list[tuple[object, int | None]] = [(head, None)]
    made_up_id = 0
    while pending:
        tree, parent = pending.pop()
        fields = msgspec.convert(tree, dict[str, Any])
        frame = msgspec.convert(fields, CallFrame, strict=False)
        frame.line_number = max(frame.line_number - 1, -1)
        frame.column_number = max(frame.column_number - 1, -1)
        made_up_id -= 1
        node_id = fields.get("id", made_up_id)
        yield {**fields, "id": node_id, "callFrame": frame, "parent": parent, "children": None}
        children = msgspec.convert(fields.get("children") or [], list[Any])
        pending += [(child, node_id) for child in children]


def _whole_members(text: str) -> Iterator[tuple[str, Any]]:
    """What is whole of a JSON object that is cut short, down to the items of its last array."""
    decode = json.JSONDecoder().raw_decode

    def skip(position: int) -> int:
        separators = _SEPARATORS.match(text, position)
        return separators.end() if separators else position

    position = text.find("{") + 1
    key, items = "", []
    with suppress(json.JSONDecodeError):
        while True:
            name, position = decode(text, skip(position))
            key, position = str(name), skip(position)
            value, position = decode(text, position)
            if position < len(text) or isinstance(value, list):
                yield key, value
    if text.startswith("[", position):
        position += 1
        with suppress(json.JSONDecodeError):
            while True:
                item, position = decode(text, skip(position))
                # A number at the very end may have lost digits.
                if position < len(text):
                    items.append(item)
        yield key, items
