"""The tables of strings, sources, functions, frames and stacks that Firefox's threads share."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from truestack.formats.firefox import OWNER_CATEGORIES
from truestack.model.frames import IDLE, Frame, Function, Kind
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.stack_tree import StackTree

# The viewer takes the first grey category as its default, and can hide the transparent one.
_COLORS = {
    "Other": "grey",
    "Idle": "transparent",
    "Own code": "yellow",
    "Dependencies": "green",
    "Runtime": "purple",
    "Garbage collector": "orange",
    "Compiler": "magenta",
    "Native": "blue",
    "Kernel": "brown",
    "Deopts": "red",
    "Profiler": "grey",
    "Stalls": "red",
    "Requests": "lightblue",
}
CATEGORIES = list(_COLORS)

# What the viewer's JavaScript filter keeps.
_SCRIPTED = {Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT, Kind.REGEXP}
_RELEVANT_TO_SCRIPTS = {Kind.BUILTIN, Kind.MARKER}
_LIBRARY_RESOURCE = 1
_ABSENT = -1


def table(columns: str, rows: Iterable[tuple[object, ...]]) -> dict[str, object]:
    """Rows turned into the format's struct of arrays."""
    listed = list(rows)
    names = enumerate(columns.split())
    return {name: [row[place] for row in listed] for place, name in names} | {"length": len(listed)}


class SharedTables:
    """Starts with the profile's stacks, under their own numbers. Markers may add more."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._strings: dict[str, int] = {}
        self._files: dict[str, int] = {}
        self._modules: dict[str, int] = {}
        self._subcategories = {name: {"Other": 0} for name in _COLORS}
        self._functions = dict(profile.function_ids)
        self._frames = list(profile.frames)
        self._marker_stacks = StackTree()
        self._marker_frames: dict[Frame, int] = {}

    def string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def stack(self, frames: Iterable[Frame]) -> int:
        """Adds a stack, given root first."""
        node = self._marker_stacks.add(map(self._marker_frame, frames))
        return len(self._profile.stack_parent) + node

    def finish(self) -> tuple[dict[str, object], list[dict[str, object]], list[dict[str, object]]]:
        """The document's `shared`, its `libs`, and the categories of its `meta`."""
        frames = table(
            "func category subcategory line column inlineDepth"
            " address nativeSymbol innerWindowID originalLocation",
            map(self._frame_row, self._frames),
        )
        functions = table(
            "name isJS relevantForJS resource source lineNumber columnNumber originalLocation",
            map(self._function_row, self._functions),
        )
        shared: dict[str, object] = {
            "stackTable": self._stack_table(),
            "frameTable": frames,
            "funcTable": functions,
            "resourceTable": self._resource_table(),
            "sources": self._source_table(self._profile.sources),
            "nativeSymbols": table("libIndex address name functionSize", []),
            "sourceLocationTable": table("source line column", []),
            "stringArray": list(self._strings),
        }
        categories: list[dict[str, object]] = [
            {"name": name, "color": color, "subcategories": list(self._subcategories[name])}
            for name, color in _COLORS.items()
        ]
        return shared, [_library(module) for module in self._modules], categories

    def _marker_frame(self, frame: Frame) -> int:
        index = self._marker_frames.setdefault(frame, len(self._frames))
        if index == len(self._frames):
            self._frames.append(frame)
        return index

    def _stack_table(self) -> dict[str, object]:
        profile, added = self._profile, self._marker_stacks
        prefixes = [
            None if parent == NO_PARENT else first + parent
            for first, parents in (
                (0, profile.stack_parent),
                (len(profile.stack_parent), added.parents),
            )
            for parent in parents.tolist()
        ]
        frames = [*profile.stack_frame.tolist(), *added.frames.tolist()]
        return {"prefix": prefixes, "frame": frames, "length": len(frames)}

    def _frame_row(self, frame: Frame) -> tuple[object, ...]:
        category = "Idle" if frame == IDLE else OWNER_CATEGORIES[frame.function.owner]
        details = ", ".join(filter(None, [frame.tier, frame.unsure and "unsure"])) or "Other"
        subcategories = self._subcategories[category]
        return (
            self._functions.setdefault(frame.function, len(self._functions)),
            CATEGORIES.index(category),
            subcategories.setdefault(details, len(subcategories)),
            frame.line,
            frame.column,
            int(frame.inlined),
            *(_ABSENT, None, 0, None),
        )

    def _function_row(self, function: Function) -> tuple[object, ...]:
        module, file = function.module, function.file
        return (
            self.string(function.label),
            function.kind in _SCRIPTED,
            function.kind in _RELEVANT_TO_SCRIPTS and not function.internal,
            self._modules.setdefault(module, len(self._modules)) if module else _ABSENT,
            self._files.setdefault(file, len(self._files)) if file and file != module else None,
            function.line,
            function.column,
            None,
        )

    def _resource_table(self) -> dict[str, object]:
        rows = [
            (_LIBRARY_RESOURCE, index, self.string(PurePosixPath(module).name), None)
            for module, index in self._modules.items()
        ]
        return table("type lib name host", rows)

    def _source_table(self, texts: Mapping[str, str]) -> dict[str, object]:
        rows = [(None, self.string(file), 1, 1, None, texts.get(file)) for file in self._files]
        return table("id filename startLine startColumn sourceMapURL content", rows)


def _library(module: str) -> dict[str, object]:
    name = PurePosixPath(module).name
    names = {"name": name, "path": module, "debugName": name, "debugPath": module}
    return {**names, "breakpadId": "", "codeId": None, "arch": None}
