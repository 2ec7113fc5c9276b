"""Reads the text of `perf script`, whichever fields its -F option chose.

A sample is `comm pid/tid [cpu] misc time: period event:`, with any of these left out, and then
either one place on the same line or a call chain on those below. A place is `ip symbol (binary)`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from truestack.formats.perf_event_names import OFF_CPU

_LONGEST_HEADING = 512
_CACHED_LINES = 1 << 17

_TIME = re.compile(r"(?<!\S)(\d{1,11})\.(\d{1,9}):(?!\S)")
_EVENT = re.compile(r"(?<!\S)([\w/-]\S*):(?!\S)")
_PERIOD_AND_EVENT = re.compile(r"\s*(?:(\d{1,18})(?:\s+|$))?(?:([\w/-]\S*):(?!\S))?")
_AFTER_TASK = re.compile(
    r"(?<=\d)(?:\s+\[-?\d+\])?(?:\s+[KUHGgMESp]{1,3})?(?:\s+\d{4}-\d\d-\d\d [\d:.]+)?$"
)
_TASK = re.compile(r"(?:(.*\S)\s+)??(?:(-?\d{1,9})/)?(-?\d{1,9})")
_PERIOD_AFTER_TASK = re.compile(r"((?:.*[\d\]]|\s*))\s+(\d{1,18})")
_PLACE = re.compile(r"\s*(?:0x)?([0-9a-fA-F]{1,16})(?:\s+(.*))?")
# A place on a sample's own line has an address padded to 16 columns, and may follow trace data.
_PADDED_ADDRESS = "|".join(f"{' ' * (16 - size)}[0-9a-f]{{{size}}}" for size in range(1, 17))
_PLACE_IN_LINE = re.compile(rf"(?<=\s)(?:{_PADDED_ADDRESS})(?!\S)")
_BINARY = re.compile(r"(?:^| )\(((?:[^()]|\([^()]*\))*+)\)$")
# What -F can add after a place, or on a line after a chain: registers, branches, the instruction,
# the page's size, and the source text on a line of its own.
_TRAILER = re.compile(
    r" (?:ABI:\d+ |ilen: \d|insn: [0-9a-f]{2}|IPC: \d|0x[0-9a-f]+(?:\(\S*\))?/0x[0-9a-f]"
    r"|[^\s/]++/[^\s/]++/[MP-]N?/[X-]/[A-]/\d|(?:(?:\d+[KMG]|N/A) ?){1,2}$)|^\|\d+ "
)
_UP_TO_BINARY = re.compile(r".*? \([/\[](?:[^()]|\([^()]*\))*+\)(?=\s)")
_PADDED_NUMBER_AT_END = re.compile(r"  [0-9a-f]{1,14}$")
_BRANCH_TARGET = re.compile(rf" => (?:{_PADDED_ADDRESS})(?!\S)")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_SOURCE_LINE = re.compile(r"  (\S.*)?:(\d{1,9})( \(inlined\))?|  \S*\[[0-9a-f]+\]( \(inlined\))?")
_COMMENT = re.compile(r"# ([a-z ]+?) ?: (.*)")
_LOST = re.compile(r"PERF_RECORD_LOST(?:_SAMPLES)?\b.*?lost (?:samples ?:?)?(\d{1,18})")


class Place(NamedTuple):
    address: int
    symbol: str | None
    binary: str | None
    inlined: bool = False
    file: str | None = None
    line: int | None = None


class Task(NamedTuple):
    """perf prints a lone number for either id. It is the thread's by default."""

    name: str | None = None
    pid: int | None = None
    tid: int | None = None


class Sample(NamedTuple):
    task: Task
    time_ns: int | None
    period: int | None
    event: str | None
    # Innermost first.
    places: list[Place]
    has_chain: bool = False

    @property
    def is_off_cpu(self) -> bool:
        return bool(self.event and self.event.startswith(OFF_CPU))


_NO_HEADING = Task(), None, None, None


def looks_like_perf_script(lines: list[str]) -> bool:
    reader = PerfScriptReader()
    samples = list(reader.samples(line + "\n" for line in lines))
    convincing = sum(
        (sample.time_ns is not None and bool(sample.event or sample.places))
        or any(place.binary or (sample.has_chain and place.symbol) for place in sample.places)
        for sample in samples
    )
    return convincing > reader.skipped / 4 or "perf version" in reader.header


class PerfScriptReader:
    """After reading: the `--header` comments, and how many samples were lost or lines skipped."""

    def __init__(self) -> None:
        self.header: dict[str, list[str]] = {}
        self.lost = 0
        self.skipped = 0
        self.is_cut = False

    def samples(self, chunks: Iterable[str]) -> Iterator[Sample]:
        """Takes chunks of whole lines."""
        # Where samples have headings, a chain without one is the rest of a sample that was cut.
        has_headings = False
        first: Sample | None = None
        for index, sample in enumerate(self._blocks(chunks)):
            is_bare = sample.has_chain and sample[:4] == _NO_HEADING
            has_headings |= not is_bare
            if first and has_headings:
                self.skipped += len(first.places)
            elif first:
                yield first
            first = None
            if is_bare and has_headings:
                self.skipped += len(sample.places)
            elif is_bare and not index:
                first = sample
            else:
                yield sample
        if first:
            yield first

    def _blocks(self, chunks: Iterable[str]) -> Iterator[Sample]:
        place_of = lru_cache(_CACHED_LINES)(_place)
        heading: Sample | None = None
        previous: Sample | None = None
        chain: list[Place] = []
        has_tabs = False
        chunk = "\n"
        for chunk in chunks:
            for line in chunk.removesuffix("\n").split("\n"):
                if line.startswith("\t") and (place := place_of(line)):
                    chain.append(place)
                    has_tabs = True
                    continue
                line = _without_trailer(line.rstrip()) if line else line
                following = (
                    _heading(line, not chain and (heading is None or bool(heading.places)))
                    if line
                    else None
                )
                if line and not following:
                    self._continue(line, chain, heading, has_tabs)
                    continue
                if not line and heading and not (chain or heading.places):
                    continue
                if sample := _joined(heading, chain):
                    yield (previous := sample)
                else:
                    self.skipped += heading is not None
                heading, chain, has_tabs = following, [], False
        last = _joined(heading, chain)
        if not chunk.endswith("\n"):
            self.is_cut = _lacks_an_end(last, previous) if last else heading is not None
        if last and not self.is_cut:
            yield last

    def _continue(
        self, line: str, chain: list[Place], heading: Sample | None, has_tabs: bool
    ) -> None:
        """Takes a line that starts no sample."""
        places = chain or (heading.places if heading else [])
        if line.startswith("#"):
            if comment := _COMMENT.match(line):
                self.header.setdefault(comment[1], []).append(comment[2])
        elif "PERF_RECORD_" in line:
            self.lost += int(lost[1]) if (lost := _LOST.search(line)) else 0
        elif places and (source := _SOURCE_LINE.fullmatch(line)):
            inlined = places[-1].inlined or bool(source[3] or source[4])
            places[-1] = places[-1]._replace(inlined=inlined)
            if source[1] and int(source[2]):
                places[-1] = places[-1]._replace(file=source[1], line=int(source[2]))
        elif _is_chained(line) and (place := _place(line)):
            # A lone number after a chain is a field, such as the physical address.
            if place.symbol or not has_tabs:
                chain.append(place)
        else:
            self.skipped += 1


def _without_trailer(line: str) -> str:
    trailer = None if line.startswith("#") else _TRAILER.search(line)
    # A thread may be called `Pool 4K`, and a symbol anything.
    if not trailer or (line.endswith(")") and trailer.start()) or _TIME.search(line, trailer.end()):
        return line
    return line[: trailer.start()].rstrip()


def _sampled_place(text: str) -> str:
    """The last place on a line, after any data address or weight, and before a branch's target."""
    if target := _BRANCH_TARGET.search(text):
        text = text[: target.start()]
    named = [each for each in _PLACE_IN_LINE.finditer(text) if text[each.end() :].strip()]
    return text[named[-1].start() :] if named else text


def _heading(line: str, may_be_bare: bool) -> Sample | None:
    """The sample that a line starts. With `-F ip,sym` and no chains, that is a bare place."""
    if line.startswith("#") or "PERF_RECORD_" in line or _SOURCE_LINE.fullmatch(line):
        return None
    if time := _TIME.search(line, 0, _LONGEST_HEADING):
        time_ns = int(time[1]) * 10**9 + int(time[2].ljust(9, "0"))
        task = _task(line[: time.start()])
        sample = _after_time(task, time_ns, line[time.end() :])
        if time_ns >= 2**63:
            # `--off-cpu` gives its sums a time that only puts them last.
            return sample._replace(time_ns=None) if sample.is_off_cpu else None
        return sample
    chained = _is_chained(line)
    inline = _PLACE_IN_LINE.search(line, len(line) - len(line.lstrip()) + 1)
    if chained and not inline:
        is_alone = may_be_bare and _PLACE_IN_LINE.match(line, 1)
        return Sample(Task(), None, None, None, _places(line)) if is_alone else None
    end = inline.start() if inline else len(line)
    if end > _LONGEST_HEADING:
        return None
    event = _EVENT.search(line, 0, end)
    before, period = line[: event.start() if event else end].rstrip(), None
    if split := _PERIOD_AFTER_TASK.fullmatch(before):
        before, period = split[1], int(split[2])
    task = _task(before)
    if task.tid is None and not event and not inline and len(before.strip()) > 15:
        return None
    return Sample(task, None, period, event[1] if event else None, _places(line[end:]))


def _is_chained(line: str) -> bool:
    """Whether a line is a place whose tab an editor has turned into spaces, or dropped."""
    fields = _PLACE.fullmatch(line)
    return fields is not None and (line[0] == " " or (len(fields[1]) > 2 and line.endswith(")")))


def _joined(heading: Sample | None, chain: list[Place]) -> Sample | None:
    if chain:
        return Sample(*(heading or _NO_HEADING)[:4], chain, True)
    # Without any of these, the line may have been anything.
    if heading and (heading.places or heading.event or heading.time_ns is not None):
        return heading
    return None


def _lacks_an_end(last: Sample, previous: Sample | None) -> bool:
    """Whether the last line has fewer fields than its like before it."""
    earlier = [*(previous.places if previous else []), *last.places[:-1]]
    if not last.places:
        return bool(earlier)
    end = last.places[-1]
    return bool(earlier and earlier[0].binary and not end.binary and not end.inlined)


def _after_time(task: Task, time_ns: int, rest: str) -> Sample:
    fields = _PERIOD_AND_EVENT.match(rest)
    period, event, end = (fields[1], fields[2], fields.end()) if fields else (None, None, 0)
    inline = _PLACE_IN_LINE.search(rest, end if event else 0)
    if inline and not event and inline.start() < end - len(period or ""):
        period = None
    tail = rest[inline.start() :] if inline else rest[end:]
    # Text that has lost its padding still has a place if that ends with a binary.
    places = _places(tail) if inline or tail.endswith(")") else []
    return Sample(task, time_ns, int(period) if period else None, event, places)


@lru_cache(4096)
def _task(text: str) -> Task:
    text = _AFTER_TASK.sub("", text.strip(), count=1)
    if ids := _TASK.fullmatch(text):
        return Task(ids[1], int(ids[2]) if ids[2] else None, int(ids[3]))
    return Task(text.partition(" [")[0].rstrip() or None)


def _places(text: str) -> list[Place]:
    return [place] if (place := _place(_sampled_place(text))) else []


def _place(text: str) -> Place | None:
    fields = _PLACE.fullmatch(text.rstrip())
    if not fields:
        return None
    symbol, binary = fields[2] or "", None
    if not symbol.endswith(")") and (known := _UP_TO_BINARY.match(symbol)):
        symbol = known[0]
    elif physical_address := _PADDED_NUMBER_AT_END.search(symbol):
        symbol = symbol[: physical_address.start()]
    if named := _BINARY.search(symbol):
        symbol, binary = (
            symbol[: named.start()],
            _OFFSET.sub("", named[1]).removesuffix(" (deleted)"),
        )
    inlined = binary == "inlined"
    symbol = _OFFSET.sub("", symbol.strip())
    return Place(int(fields[1], 16), symbol or None, None if inlined else binary, inlined)
