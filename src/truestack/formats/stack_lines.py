"""Reads the JSON lines that `export -f jsonl` writes."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from truestack.formats.exported import Count, Id
from truestack.model.frames import Kind

_START = re.compile(r'\s*\{(?=[^\n]*"weight_ms"\s*:)(?=[^\n]*"frames"\s*:\s*\[)')

_Position = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


class LineFrame(msgspec.Struct, frozen=True, rename={"awaits": "async"}):
    name: str
    kind: Kind
    title: str | None = None
    package: str | None = None
    file: str | None = None
    line: _Position | None = None
    column: _Position | None = None
    tier: str | None = None
    inlined: bool = False
    awaits: bool = False
    unsure: str | None = None
    unsure_code: str | None = None


class Line(msgspec.Struct):
    count: Count
    end: str
    frames: list[LineFrame]
    event: str = "cpu-clock"
    weight_ms: Annotated[float, msgspec.Meta(ge=0)] | None = None
    bytes: Count | None = None
    labels: dict[str, str] = {}
    host: str | None = None
    pid: Id | None = None
    process_title: str | None = None
    tid: Id | None = None
    thread: str | None = None
    thread_title: str | None = None


def looks_like_stack_lines(head: str) -> bool:
    return bool(_START.match(head))


class StackLinesReader:
    def __init__(self) -> None:
        self.skipped = 0

    def lines(self, chunks: Iterable[str]) -> Iterator[Line]:
        """`chunks` hold whole lines."""
        decode = msgspec.json.Decoder(Line, strict=False).decode
        for chunk in chunks:
            for text in filter(str.strip, chunk.split("\n")):
                try:
                    yield decode(text)
                except (msgspec.DecodeError, RecursionError):
                    self.skipped += 1
