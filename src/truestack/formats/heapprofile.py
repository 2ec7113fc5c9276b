"""Reads V8's .heapprofile: the tree of its sampling heap profiler."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from truestack.errors import FormatError
from truestack.formats.cpuprofile import CallFrame

_START = re.compile(r'\s*\{\s*"')
_OWN_KEY = re.compile(r'"selfSize"\s*:|"samples"\s*:\s*\[\s*\{[^{}]{0,200}"nodeId"\s*:')
# The last string may lack its end.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_CLOSER = {"[": "]", "{": "}"}

_Bytes = Annotated[float, msgspec.Meta(ge=0, lt=2**53)]


class _Node(msgspec.Struct, rename="camel"):
    call_frame: CallFrame
    self_size: _Bytes = 0
    id: int | None = None
    children: list[Any] | None = None


class _Sample(msgspec.Struct, rename="camel"):
    node_id: int


class _Document(msgspec.Struct):
    head: dict[str, Any]
    samples: list[_Sample] | None = None


class Site(NamedTuple):
    """A function under its callers, with what it allocated itself."""

    # The index of an earlier site.
    parent: int | None
    call_frame: CallFrame
    # V8 has scaled it up from the samples, whose number older files do not give.
    size: int
    sample_count: int


class HeapProfile(NamedTuple):
    sites: list[Site]
    is_cut: bool


def looks_like_heapprofile(head: str) -> bool:
    return bool(_START.match(head) and _OWN_KEY.search(head))


def parse(text: str) -> HeapProfile:
    try:
        try:
            fields, is_cut = json.loads(text), False
        except json.JSONDecodeError as error:
            fields, is_cut = _whole_part(text[: error.pos]), True
            if not fields:
                raise FormatError(f"its JSON is cut short or damaged: {error}") from None
        # The inspector's reply to HeapProfiler.stopSampling is often saved as it came.
        for wrapper in ("result", "profile"):
            if isinstance(fields.get(wrapper), dict):
                fields = fields[wrapper]
        return HeapProfile(_sites(msgspec.convert(fields, _Document, strict=False)), is_cut)
    except RecursionError:
        raise FormatError("its JSON is nested more deeply than V8 ever writes it") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise FormatError(f"it is not a sound .heapprofile: {error}") from None


def _sites(document: _Document) -> list[Site]:
    counts: Counter[int | None] = Counter(sample.node_id for sample in document.samples or ())
    sites: list[Site] = []
    pending: list[tuple[object, int | None]] = [(document.head, None)]
    while pending:
        tree, parent = pending.pop()
        node = msgspec.convert(tree, _Node, strict=False)
        pending += [(child, len(sites)) for child in reversed(node.children or ())]
        sites.append(Site(parent, node.call_frame, round(node.self_size), counts.pop(node.id, 0)))
    return sites


def _whole_part(start: str) -> Any:
    """The start of a JSON text up to its last whole object, with all that is open there closed."""
    end = 0
    for token in _STRING_OR_BRACKET.finditer(start):
        if token[0] in ("[", "]", "}"):
            end = token.end()
    closers = []
    for token in _STRING_OR_BRACKET.finditer(start, 0, end):
        if token[0] in _CLOSER:
            closers.append(_CLOSER[token[0]])
        elif token[0] in _CLOSER.values():
            del closers[-1:]
    with suppress(json.JSONDecodeError):
        return json.loads(start[:end] + "".join(reversed(closers)))
    return None
