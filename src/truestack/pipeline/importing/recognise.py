"""Tells a file's format from its first bytes. Names and suffixes play no part."""

import re
from enum import Enum

from truestack import store
from truestack.errors import FormatError
from truestack.formats import (
    chrome_trace,
    cpuprofile,
    firefox,
    folded,
    heapprofile,
    jitdump,
    perf_data,
    perf_map,
    perf_script,
    positions_file,
    pprof,
    speedscope,
    stack_lines,
)
from truestack.formats.input import Input
from truestack.pipeline.importing.foreign_formats import refusal

_LINES_EXAMINED = 2000
_V8_LINE = re.compile(
    r"(?:v8-version|v8-platform|shared-library|profiler|code-(?:creation|deopt|move|source-info)"
    r"|sfi-move|script(?:-source|-details)?|tick|new|heap-capacity|map(?:-create|-details)?),"
)
_V8_PROOF = re.compile(r"v8-version,\d|(?:code-\w+|tick|shared-library),.*0x[0-9a-f]")


class UnknownFormatError(FormatError):
    """Nothing in a file says that it is a profile, of any tool."""


class Format(Enum):
    """The importer of a recording is `import_x` in `from_x.py`, for its name here."""

    PROFILE = "saved profile"
    PERF_DATA = "perf.data"
    PERF_SCRIPT = "perf script text"
    CPUPROFILE = ".cpuprofile"
    HEAPPROFILE = ".heapprofile"
    CHROME_TRACE = "Chrome trace"
    PPROF = "pprof profile"
    SPEEDSCOPE = "speedscope's JSON"
    STACK_LINES = "JSON lines"
    FIREFOX = "export for the Firefox Profiler"
    FOLDED = "folded stacks"
    V8_LOG = "V8 log"
    JITDUMP = "jitdump"
    POSITIONS = "positions file"
    PERF_MAP = "perf map"


# Each may hold what looks like a part of those after it.
_JSON_FORMATS = {
    Format.STACK_LINES: stack_lines.looks_like_stack_lines,
    Format.FIREFOX: firefox.looks_like_our_export,
    Format.CHROME_TRACE: chrome_trace.looks_like_trace,
    Format.SPEEDSCOPE: speedscope.looks_like_speedscope,
}


def recognise(source: Input) -> Format:
    head = source.head
    if store.is_profile(head):
        return Format.PROFILE
    if head[:8] in (perf_data.MAGIC, *perf_data.OTHER_MAGICS):
        return Format.PERF_DATA
    if head[:4] in (jitdump.MAGIC, jitdump.MAGIC[::-1]):
        return Format.JITDUMP
    if pprof.looks_like_pprof(head):
        return Format.PPROF
    text = source.head_text
    for kind, fits in _JSON_FORMATS.items():
        if fits(text):
            return kind
    if text.startswith(perf_data.MAGIC.decode()):
        raise FormatError("it is a perf.data that was damaged by being saved as text")
    if message := refusal(head, text):
        raise FormatError(message)
    if "\0" not in text[:1024] and (found := _text_format(text)):
        return found
    raise UnknownFormatError(
        "it is not a truestack profile, perf.data, perf script text, V8 log, .cpuprofile,"
        " .heapprofile, Chrome trace, pprof profile, speedscope's JSON or folded stacks"
    )


def _text_format(text: str) -> Format | None:
    if heapprofile.looks_like_heapprofile(text):
        return Format.HEAPPROFILE
    if cpuprofile.looks_like_cpuprofile(text):
        return Format.CPUPROFILE
    lines = text.split("\n", _LINES_EXAMINED)[:_LINES_EXAMINED]
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise FormatError("it is empty")
    v8_lines = [line for line in filled if _V8_LINE.match(line)]
    is_mostly_v8 = filled[0] in v8_lines[:1] or len(v8_lines) > len(filled) / 4
    if is_mostly_v8 and any(map(_V8_PROOF.match, v8_lines)):
        return Format.V8_LOG
    if filled[0].startswith("{") and f'"{positions_file.FORMAT}"' in filled[0]:
        return Format.POSITIONS
    unindented = [line for line in filled if not line[0].isspace()]
    entries = perf_map.PerfMapReader().feed("\n".join([*unindented, ""]).encode())
    if sum(entry.start > 0xFFFF for entry in entries) > len(filled) / 3:
        return Format.PERF_MAP
    if perf_script.looks_like_perf_script(lines):
        return Format.PERF_SCRIPT
    return Format.FOLDED if folded.looks_folded(lines) or "# austin: " in filled[0] else None
