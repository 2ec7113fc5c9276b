"""Makes an imported profile's positions those of the user's files, and drops impossible ones."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.profile import Profile
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.script_file import ScriptFile, has_place, read_file
from truestack.pipeline.titles import Titles
from truestack.runtimes.v8.owners import script_owner
from truestack.symbols.source_text import SourceText

_POSITIONS = range(1, 2**31)
_DIFFERS = "it is not the text that ran, as after an edit or under a loader that compiles it"


class Positions:
    """Serves any number of profiles, and reads each script and map once."""

    def __init__(self) -> None:
        self._versions = cache(_versions)
        self._titles = Titles()

    def corrected(self, profile: Profile) -> Profile:
        frames = {frame: _possible(frame) for frame in _all_frames(profile)}
        by_script: dict[str, list[Frame]] = defaultdict(list)
        for frame, possible in frames.items():
            file = frame.function.file or ""
            # Where the profile has a file's text, its positions were worked out from that.
            is_settled = file in profile.sources or not (possible.function.line or possible.line)
            # A page's inline scripts start at places that no rule for a script's text allows.
            is_script = file.startswith("/") and not file.endswith((".html", ".htm"))
            if frame.function.kind is Kind.JS and is_script and not is_settled:
                by_script[file].append(frame)
        sources = dict(profile.sources)
        unmapped: dict[str, str] = {}
        faults = []
        for file, originals in by_script.items():
            placed, fault = self._place(file, [frames[x] for x in originals], sources, unmapped)
            frames.update(zip(originals, placed, strict=True))
            # Many packages are published without the maps that they link, which no user can mend.
            if fault and script_owner(file) is Owner.OWN:
                faults.append((file, fault))
        if faults:
            (file, fault), *others = faults
            profile.run.warnings.append(
                reasons.source_map_unusable(file=file, cause=fault, more=len(others))
            )
        if any(old != new for old, new in frames.items()):
            profile = replace(_relabelled(profile, frames), sources=sources)
        return self._titles.added(profile, unmapped | sources)

    def _place(
        self, file: str, frames: list[Frame], sources: dict[str, str], unmapped: dict[str, str]
    ) -> tuple[list[Frame], str | None]:
        """The frames of one script, and what kept them from being mapped.

        Adds the texts that they are in: those of a map to `sources`, and its own to `unmapped`.
        """
        if not (versions := self._versions(file)):
            return frames, None
        script = next((each for each in versions if each.could_have_run(frames)), None)
        if script is None:
            return [_possible(frame, versions[0].source) for frame in frames], _DIFFERS
        unmapped[file] = script.source.text
        if not script.source_map:
            return frames, script.map_fault
        mapped = list(map(script.mapped_frame, frames))
        for original in dict.fromkeys(frame.function.file or file for frame in mapped):
            if (text := script.source_map.text(original)) is not None:
                sources.setdefault(original, text)
        return mapped, None


def _versions(path: str) -> list[ScriptFile]:
    """The texts that may have run: CommonJS keeps a byte-order mark, and ES modules drop it."""
    if (data := read_file(path)) is None:
        return []
    text = data.decode(errors="replace")
    return [ScriptFile(path, each) for each in dict.fromkeys([text.removeprefix("\ufeff"), text])]


def _possible(frame: Frame, source: SourceText | None = None) -> Frame:
    function = frame.function
    start = _possible_place(function.line, function.column, source)
    if start != (function.line, function.column):
        frame = frame._replace(function=function._replace(line=start[0], column=start[1]))
    # Lines within a function are no better than its start, and 1:1 is the start of any text.
    if source and function.line and start in ((None, None), (1, 1)):
        return frame._replace(line=None, column=None)
    at = _possible_place(frame.line, frame.column, source)
    return frame if at == (frame.line, frame.column) else frame._replace(line=at[0], column=at[1])


def _possible_place(
    line: int | None, column: int | None, source: SourceText | None
) -> tuple[int | None, int | None]:
    if column is not None and column not in _POSITIONS:
        column = None
    if line is None:
        return None, column
    is_possible = line in _POSITIONS and (source is None or has_place(source, line, column))
    return (line, column) if is_possible else (None, None)


def _all_frames(profile: Profile) -> list[Frame]:
    """Also a frame for each function that is named outside a stack."""
    functions = {each.function for each in profile.deopts}
    functions |= {each.function for each in profile.compilations}
    checks = (frame for deopt in profile.deopts for frame in deopt.stack)
    return [*profile.frames, *checks, *map(Frame, functions)]


def _relabelled(profile: Profile, frames: Mapping[Frame, Frame]) -> Profile:
    def function(old: Function) -> Function:
        return frames[Frame(old)].function

    ids: dict[Frame, int] = {}
    labels = np.array([ids.setdefault(frames[each], len(ids)) for each in profile.frames], np.int32)
    tree = StackTree()
    samples, others = profile.samples.copy(), profile.other_samples.copy()
    nodes = tree.graft(profile.stack_parent, profile.stack_frame, labels)
    samples["stack"], others["stack"] = nodes[samples["stack"]], nodes[others["stack"]]
    return replace(
        profile,
        frames=list(ids),
        stack_parent=tree.parents,
        stack_frame=tree.frames,
        samples=samples,
        other_samples=others,
        deopts=[
            each._replace(
                function=function(each.function), stack=tuple(frames[at] for at in each.stack)
            )
            for each in profile.deopts
        ],
        compilations=[
            each._replace(function=function(each.function)) for each in profile.compilations
        ],
    )
