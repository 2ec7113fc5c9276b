"""Reads the stacks and samples of our own export for the Firefox Profiler."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

from truestack.errors import FormatError
from truestack.formats.exported import ExportedTrack
from truestack.formats.json_stream import OPENED, JsonStream, converted
from truestack.model.frames import Owner

OWNER_CATEGORIES = {
    Owner.OWN: "Own code",
    Owner.DEPENDENCY: "Dependencies",
    Owner.RUNTIME: "Runtime",
    Owner.GC: "Garbage collector",
    Owner.COMPILER: "Compiler",
    Owner.NATIVE: "Native",
    Owner.KERNEL: "Kernel",
    Owner.PROFILER: "Profiler",
}

_START = re.compile(r'\s*\{\s*"meta"\s*:\s*\{.*?"importedFrom"\s*:\s*"truestack"', re.DOTALL)

_Small = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Amount = Annotated[float, msgspec.Meta(gt=-1e19, lt=1e19)]


class Category(msgspec.Struct):
    name: str
    subcategories: list[str]


class Remark(msgspec.Struct):
    label: str
    value: str


class _Section(msgspec.Struct):
    entries: list[Remark]


class Meta(msgspec.Struct, rename="camel"):
    categories: list[Category]
    start_time: _Amount = 0
    extra: list[_Section] = []


class _Library(msgspec.Struct):
    path: str


class _Stacks(msgspec.Struct):
    prefix: list[_Small | None]
    frame: list[_Small]


class _Frames(msgspec.Struct, rename="camel"):
    func: list[_Small]
    category: list[_Small]
    subcategory: list[_Small]
    line: list[_Small | None]
    column: list[_Small | None]
    inline_depth: list[_Small]


class _Functions(msgspec.Struct, rename="camel"):
    name: list[_Small]
    resource: list[_Small]
    source: list[_Small | None]
    line_number: list[_Small | None]
    column_number: list[_Small | None]


class _Resources(msgspec.Struct):
    lib: list[_Small]


class _Sources(msgspec.Struct):
    filename: list[_Small]
    content: list[str | None]


class Shared(msgspec.Struct, rename="camel"):
    stack_table: _Stacks
    frame_table: _Frames
    func_table: _Functions
    resource_table: _Resources
    sources: _Sources
    string_array: list[str]


class Samples(msgspec.Struct, rename="camel"):
    stack: list[_Small | None]
    time: list[_Amount]
    weight: list[_Amount]
    weight_type: str
    cpu_ns: list[_Amount] | None = msgspec.field(default=None, name="threadCPUDelta")


class Track(msgspec.Struct):
    name: str
    samples: Samples
    truestack: ExportedTrack | None = None


class Document(NamedTuple):
    meta: Meta
    libraries: list[str]
    shared: Shared
    tracks: list[Track]
    is_cut: bool


def looks_like_our_export(head: str) -> bool:
    return bool(_START.match(head))


def parse(text: Iterable[str]) -> Document:
    stream = JsonStream(text)
    meta = shared = None
    libraries, tracks = [], []
    for path, value in stream.values("/meta", "/libs/*", "/shared", "/threads/*"):
        if value is OPENED:
            continue
        if path == "/meta":
            meta = converted(value, Meta, "meta")
        elif path == "/shared":
            shared = converted(value, Shared, "table")
        elif path == "/libs/*":
            libraries.append(converted(value, _Library, "library").path)
        else:
            tracks.append(converted(value, Track, "thread"))
    if meta is None or shared is None:
        raise FormatError("it is cut short or damaged before the end of its stacks")
    return Document(meta, libraries, shared, tracks, stream.is_cut)
