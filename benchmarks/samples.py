"""Reads each profiler's output into one shape, so that all are judged by the same rules."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from truestack import store
from truestack.model import frames as model
from truestack.model.profile import End

_TRUNCATED = model.TRUNCATED.function.name


class Role(Enum):
    SCRIPT = auto()
    BUILTIN = auto()
    # Tied to no code and no file.
    UNKNOWN = auto()
    OTHER = auto()


class Frame(NamedTuple):
    name: str
    role: Role
    line: int | None = None
    unsure: bool = False
    detail: str = ""
    # The function's place, counted from 1.
    file: str = ""
    start_line: int | None = None
    start_column: int | None = None
    tier: str | None = None

    @property
    def marked(self) -> bool:
        """Whether a reader is told that something may be wrong or missing here."""
        return self.unsure or self.role is Role.UNKNOWN or self.name == _TRUNCATED


class Sample(NamedTuple):
    """Frames are root first. `whole` says that they reach the thread's entry."""

    frames: tuple[Frame, ...]
    whole: bool
    main_thread: bool


def read_truestack(path: Path) -> list[Sample]:
    profile = store.load(path)
    columns = (profile.samples[name].tolist() for name in ("thread", "stack", "end"))
    keys = list(zip(*columns, strict=True))
    main = [thread.tid == profile.processes[thread.process].pid for thread in profile.threads]
    convert = cache(_truestack_frame)
    distinct = {
        (thread, node, end): Sample(
            tuple(map(convert, profile.stack(node))), end == End.ROOT, main[thread]
        )
        for thread, node, end in set(keys)
    }
    return [distinct[key] for key in keys]


def _truestack_frame(frame: model.Frame) -> Frame:
    function = frame.function
    if function.kind is model.Kind.JS or function.name == model.UNRESOLVED.function.name:
        role = Role.SCRIPT
    elif function.kind is model.Kind.BUILTIN:
        role = Role.BUILTIN
    else:
        role = Role.UNKNOWN if function.name == model.UNKNOWN else Role.OTHER
    notes = (function.kind, frame.tier, frame.inlined and "inlined", frame.unsure)
    detail = ", ".join(str(note) for note in notes if note)
    place = function.file or "", function.line, function.column
    unsure = frame.unsure is not None
    return Frame(function.name, role, frame.line, unsure, detail, *place, frame.tier)


def read_cpuprofile(path: Path) -> list[Sample]:
    """V8 keeps no native frames, so none of its stacks is whole."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    stacks: dict[int, tuple[Frame, ...]] = {profile["nodes"][0]["id"]: ()}
    pending = list(stacks)
    while pending:
        parent = pending.pop()
        for child in nodes[parent].get("children", ()):
            stacks[child] = (*stacks[parent], _cpuprofile_frame(nodes[child]["callFrame"]))
            pending.append(child)
    # A node's lines come as totals. Dealing them out to its samples keeps the counts.
    lines: dict[int, list[int]] = defaultdict(list)
    for node in nodes.values():
        for row in node.get("positionTicks", ()):
            lines[node["id"]] += [row["line"]] * row["ticks"]
    samples = []
    for node in profile["samples"]:
        frames = stacks[node]
        if lines[node] and frames[-1].role is Role.SCRIPT:
            frames = (*frames[:-1], frames[-1]._replace(line=lines[node].pop()))
        samples.append(Sample(frames, False, True))
    return samples


def _cpuprofile_frame(call_frame: dict[str, Any]) -> Frame:
    name = call_frame["functionName"]
    unresolved = name == model.UNRESOLVED.function.name
    url, line, column = (call_frame[key] for key in ("url", "lineNumber", "columnNumber"))
    # Evaluated text has lines and no URL. A script's top level may have a URL and no line.
    is_script = (url or line >= 0) and not url.startswith("wasm:")
    role = Role.SCRIPT if is_script or unresolved else Role.OTHER
    start = {"start_line": max(line, 0) + 1, "start_column": max(column, 0) + 1}
    return Frame(name, role, unsure=unresolved, file=url, **start)


PERF_SCRIPT_FIELDS = "pid,tid,ip,sym,dso"
_PERF_HEADER = re.compile(r"\s*(\d+)/(\d+)\s*$")
_PERF_FRAME = re.compile(r"\s+[0-9a-f]+ (.*) \((.*)\)$")
_PERF_SCRIPT = re.compile(r"(?:JS|Eval|Script):o?[~^+*]?'?(.*?) ?\S*$")
_PERF_BUILTIN = re.compile(r"(?:Builtins_|Builtin:|BytecodeHandler:)(.*)")
# perf often stops one or two frames short of the entry, and is given the benefit of those.
_ENTRIES = re.compile(r"_start|_dl_start.*|__libc_start.*|_*(GI_+)?clone3?|start_thread")


def read_perf_script(lines: Iterable[str]) -> list[Sample]:
    samples = []
    frames: list[Frame] = []
    main_thread = False
    for line in lines:
        if header := _PERF_HEADER.match(line):
            main_thread = header[1] == header[2]
        elif frame := _PERF_FRAME.match(line):
            frames.append(_perf_frame(frame[1], frame[2]))
        elif frames:
            whole = any(_ENTRIES.fullmatch(frame.name) for frame in frames[-3:])
            samples.append(Sample(tuple(reversed(frames)), whole, main_thread))
            frames = []
    return samples


def _perf_frame(symbol: str, binary: str) -> Frame:
    if script := _PERF_SCRIPT.match(symbol):
        return Frame(script[1], Role.SCRIPT)
    if builtin := _PERF_BUILTIN.match(symbol):
        return Frame(builtin[1], Role.BUILTIN)
    anonymous = binary in ("[unknown]", "//anon") or binary.endswith(".map")
    return Frame(symbol, Role.UNKNOWN if symbol == "[unknown]" and anonymous else Role.OTHER)
