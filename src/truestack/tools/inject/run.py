"""Copies a recording, with mappings added for the code in its jitdumps."""

import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import BinaryIO

from truestack import arch
from truestack.formats import perf_writer
from truestack.formats.perf_data import PerfData
from truestack.formats.perf_data_features import Feature
from truestack.tools.inject.copies import second_copies
from truestack.tools.inject.edits import Edits, Home
from truestack.tools.inject.frame_chooser import FrameChooser
from truestack.tools.inject.grouping import PAGE, REACH, Ranges, groups
from truestack.tools.inject.image import Image, Member
from truestack.tools.inject.occupants import Occupants
from truestack.tools.inject.perf_recording import Recording
from truestack.tools.inject.sources import Notify, Source, find_sources
from truestack.tools.line_bias import line_bias, line_tables

# Past this many line tables, only those of functions that a sample points into are converted.
_ALWAYS_WITH_LINES = 5000


@dataclass
class Summary:
    dumps: int = 0
    functions: int = 0
    files: list[Path] = field(default_factory=list)
    # What was wrong, and in how many functions.
    repairs: Counter[str] = field(default_factory=Counter)


def inject(
    data: PerfData, output: BinaryIO, *, input_folder: Path, output_folder: Path, notify: Notify
) -> Summary:
    recording = Recording(data)
    sources = [each for each in find_sources(recording, input_folder, notify) if each.placements]
    edits = Edits(recording)
    for source in sources:
        mappings = recording.mappings_of[min(source.markers)]
        for copy, missing in list(second_copies(mappings, source.placements)):
            edits.drop(copy)
            source.placements.extend(missing)
            source.placements.sort(key=lambda placement: placement.time)
    injection = _Injection(recording, sources, edits, notify)
    for source, occupants in zip(sources, _occupants(recording, sources), strict=True):
        folder = source.dump.path.parent
        writable = os.access(folder, os.W_OK)
        injection.add(source, occupants, (folder if writable else output_folder).absolute())
    perf_writer.write(output, data, edits.records())
    return injection.summary


def _occupants(recording: Recording, sources: list[Source]) -> list[Occupants]:
    found = [Occupants(source.placements) for source in sources]
    if Feature.AUXTRACE in recording.data.features or not recording.has_times:
        # A hardware trace can lead anywhere, and without times no occupant can be ruled out.
        for occupants in found:
            occupants.seen[:] = True
    elif found:
        low, high = min(each.bounds[0] for each in found), max(each.bounds[1] for each in found)
        mask = min((source.dump.architecture or arch.X86_64).address_mask for source in sources)
        for addresses, times in recording.words_between(low, high, mask):
            for occupants in found:
                near = (addresses >= occupants.bounds[0]) & (addresses <= occupants.bounds[1])
                if near.any():
                    occupants.see(addresses[near], times[near])
    return found


class _Injection:
    def __init__(
        self, recording: Recording, sources: list[Source], edits: Edits, notify: Notify
    ) -> None:
        self.summary = Summary(dumps=len(sources))
        self._edits = edits
        self._recording = recording
        self._notify = notify
        # For all processes together, since a child inherits its parent's tables.
        code = [(each.address, each.end) for source in sources for each in source.placements]
        used = [mapping for mapping in recording.mappings if mapping.access]
        self._used = Ranges(code + [mapping.span for mapping in used])
        self._precious = Ranges(code + [each.span for each in used if not each.has_no_file])

    def add(self, source: Source, occupants: Occupants, folder: Path) -> None:
        dump, placements = source.dump, source.placements
        seen, contested = occupants.seen.tolist(), occupants.contested.tolist()
        with_lines = [function for function in dump.functions if function.lines]
        if len(with_lines) > _ALWAYS_WITH_LINES:
            sampled = (each.function for each in compress(placements, seen))
            with_lines[_ALWAYS_WITH_LINES:] = sampled
        lines = {table.function.load.offset: table for table in line_tables(with_lines)}
        if bias := line_bias(list(lines.values())):
            self.summary.repairs["late lines"] += len(lines)
        chooser = FrameChooser(dump.architecture, self.summary.repairs)
        # Each function at a reused address may need another file, so it must be in a sample.
        wanted = [index for index in range(len(placements)) if seen[index] or not contested[index]]

        ours = Ranges((placement.address, placement.end) for placement in placements)
        homes: dict[int, Home] = {}
        for group in groups(placements, wanted):
            members = [
                Member(
                    placements[index],
                    chooser.frames(placements[index].function, seen=seen[index]),
                    lines.get(placements[index].function.load.offset),
                )
                for index in group
            ]
            home = self._write(Image(dump.elf_machine, members, bias), min(source.markers), folder)
            ours.add(home.base, home.base + home.tables_size)
            homes |= dict.fromkeys(group, home)

        family = self._recording.family(set(source.markers))
        for index in wanted:
            # A child may write to its parent's dump. Other pids are wrong, or another namespace's.
            writer = placements[index].function.load.pid
            from_child = writer in family and writer not in source.markers
            for pid in [writer] if from_child else source.markers:
                self._edits.map_code(pid, placements[index], homes[index])
                if contested[index]:
                    self._edits.forget_rules(pid, placements[index].time)
        self._edits.protect(family, ours, since=placements[0].time)
        self.summary.functions += len(dump.functions)

    def _write(self, image: Image, pid: int, folder: Path) -> Home:
        size = image.tables_size + -image.tables_size % PAGE
        room = (image.start, size, image.end - REACH)
        base = self._used.room_below(*room) or self._precious.room_below(*room)
        if base is None:
            self._notify(f"no address is free for the tables of the code at {image.start:#x}")
            base, size = (image.start - size) // PAGE * PAGE, 0
        else:
            self._used.add(base, base + size)
            self._precious.add(base, base + size)
        path = image.write(folder, pid, base)
        self.summary.files.append(path)
        return Home(os.fsencode(path), base, size)
