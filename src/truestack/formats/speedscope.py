"""Reads speedscope's own JSON, as its file-format-schema.json describes it."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from truestack.errors import FormatError
from truestack.formats.exported import ExportedTrack
from truestack.formats.json_stream import OPENED, JsonStream, converted
from truestack.model.profile import NO_PARENT
from truestack.model.stack_tree import StackTree

_START = re.compile(
    r'\s*\{(?:.*?"\$schema"\s*:\s*"https:\\?/\\?/www\.speedscope'
    r'|.*?"shared"\s*:\s*\{\s*"frames"\s*:|.*?"type"\s*:\s*"(?:sampled|evented)")',
    re.DOTALL,
)
_FRAME, _PROFILE = "/shared/frames/*", "/profiles/*"
_PARTS = ("name", "unit", "startValue", "truestack", "samples/*", "weights/*", "events/*")

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Position = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Value = Annotated[float, msgspec.Meta(gt=-1e30, lt=1e30)]


class Frame(msgspec.Struct):
    name: str
    file: str | None = None
    line: _Position | None = None
    col: _Position | None = None


class _Event(msgspec.Struct):
    type: Literal["O", "C"]
    at: _Value
    frame: _Index


@dataclass
class Track:
    """One of the file's profiles. An evented one has a sample from each event to the next."""

    name: str = ""
    unit: str | None = None
    start: float = 0
    ours: ExportedTrack | None = None
    # Nodes of the document's tree.
    stacks: "array[int]" = field(default_factory=lambda: array("i"))
    weights: "array[float]" = field(default_factory=lambda: array("d"))
    # Only of an evented one: where each sample starts.
    times: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass
class Document:
    exporter: str = ""
    frames: list[Frame] = field(default_factory=list)
    # Its items are indices of frames, which the file may lack.
    tree: StackTree = field(default_factory=StackTree)
    tracks: list[Track] = field(default_factory=list)
    is_cut: bool = False


def looks_like_speedscope(head: str) -> bool:
    return bool(_START.match(head))


def parse(text: Iterable[str]) -> Document:
    document, stream = Document(), JsonStream(text)
    reader = _TrackReader(document.tree)
    for path, value in stream.values("/exporter", _FRAME, *(f"{_PROFILE}/{x}" for x in _PARTS)):
        if path == _PROFILE:
            reader = _TrackReader(document.tree)
            document.tracks.append(reader.track)
        elif value is OPENED:
            continue
        elif path == _FRAME:
            document.frames.append(converted(value, Frame, "frame"))
        elif path == "/exporter":
            document.exporter = str(value)
        else:
            reader.add(path[len(_PROFILE) + 1 :], value)
    document.is_cut = stream.is_cut
    for track in document.tracks:
        whole = min(len(track.stacks), len(track.weights))
        if not stream.is_cut and len(track.stacks) != len(track.weights):
            raise FormatError(f"its profile {track.name!r} has not as many weights as samples")
        del track.stacks[whole:], track.weights[whole:]
    return document


class _TrackReader:
    def __init__(self, tree: StackTree) -> None:
        self.track = Track()
        self._tree = tree
        # Of an evented profile: each open frame with its node, and the time of the last event.
        self._open: list[tuple[int, int]] = []
        self._last: float | None = None

    def add(self, part: str, value: Any) -> None:
        track = self.track
        match part:
            case "samples/*":
                track.stacks.append(self._tree.add(converted(value, list[_Index], "stack")))
            case "weights/*":
                track.weights.append(converted(value, float, "weight"))
            case "events/*":
                self._add_event(converted(value, _Event, "event"))
            case "name":
                track.name = str(value or "")
            case "unit":
                track.unit = converted(value, str, "unit")
            case "startValue":
                track.start = converted(value, float, "startValue")
            case "truestack":
                track.ours = converted(value, ExportedTrack, "description of a thread")

    def _add_event(self, event: _Event) -> None:
        node = self._open[-1][1] if self._open else NO_PARENT
        if self._last is not None and event.at < self._last:
            raise FormatError(f"its events go back in time, at {event.at:g}")
        if self._open and self._last is not None and event.at > self._last:
            self.track.stacks.append(node)
            self.track.times.append(self._last)
            self.track.weights.append(event.at - self._last)
        self._last = event.at
        if event.type == "O":
            self._open.append((event.frame, self._tree.add([event.frame], node)))
        elif not self._open or self._open.pop()[0] != event.frame:
            raise FormatError(f"its event at {event.at:g} closes a frame that is not the innermost")
