"""The words for each finding, as templates that the page fills in too.

A message is a series of sentences. Each is the first of its templates whose arguments the finding
has, and is left out if there is none. In `{argument:style}`, the style is a key of `_styles` here
and of `STYLES` in web/src/views/FindingCard.tsx.
"""

import re
import string
from collections.abc import Callable
from typing import Any

from truestack.analysis.amounts import unit_of
from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.lines import LONG_LINE
from truestack.analysis.spans import WAITS
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.formats.text import counted
from truestack.model.frames import ANONYMOUS, INTERPRETER, Function
from truestack.model.memory import Collection
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.views.terminal.wording import percent
from truestack.views.units import QUANTITIES, byte_rate, byte_size, duration, quantity
from truestack.views.wait_wording import ACTIVITY_WORDS, CAUSE_WORDS, COLLECTING, cpu_count

_ORIGIN = ["{origin:name} sets off the most: {origin_weight:amount}."]
_DEOPT_COST = [
    "That cost about {weight:amount}. All {sites:number} deopt sites cost {sites_weight:share}.",
    "That cost about {weight:amount}, {weight:share}.",
]
_LOST_CODE = "lost its optimized code {count:times} ({reason:text})."

SENTENCES = {
    "hottest": [
        ["{function:name} is the hottest code, with {weight:share}."],
        ["It spends {callee_weight:part} of that in {callee:name}."],
        ["Look at {place:place}."],
    ],
    "garbage-collection": [["Garbage collection takes {weight:share}."], _ORIGIN],
    "compiling": [["Compiling takes {weight:share}."], _ORIGIN],
    "never-optimized": [
        [
            "{function:name} takes {weight:share} and was never optimized:"
            " it ran mostly in {tier:text}."
        ]
    ],
    "deopt-loop": [["{function:name} is in a deopt loop: it " + _LOST_CODE], _DEOPT_COST],
    "deopt-cost": [["{function:name} " + _LOST_CODE], _DEOPT_COST],
}

_LOOK = ["Look at {place:place}."]
_UNSURE = ["That rests on unsure frames.{unsure:nothing}"]
_STALLED = "The event loop stalled {count:stalls} {longest_ns:time}"

# The page gets these findings in words, so their styles are known only here.
_WAIT_SENTENCES = {
    "starved": [
        [
            "The thread {thread:text} was starved of CPU:",
            "The main thread was starved of CPU:",
        ],
        ["it was ready to run but queued for {weight:time}, {weight:wall}."],
        [
            "Its cgroup is limited to {cpus:cpus}, and was throttled for {throttled_ns:time}."
            " Raise that limit, or use less CPU.",
            "Other work had the CPUs. Give it more of them, or run less beside it.",
        ],
    ],
    "sync-call": [
        [
            "{function:name} blocks the event loop in {callee:name} for {weight:time},"
            " {weight:wall}.",
            "{function:name} blocks the event loop for {weight:time}, {weight:wall}.",
        ],
        _UNSURE,
        ["Make the call at {place:place} asynchronous.", "Make that call asynchronous."],
    ],
    "stall": [
        [
            _STALLED + ", in {culprit:name} under {caller:name}.",
            _STALLED + ", in {culprit:name}.",
            _STALLED + ", in {callee:name}.",
            _STALLED + ", with no one function to blame.",
        ],
        _UNSURE,
        [
            "It began with {cause:cause}, and served {route:text}.",
            "It began with {cause:cause}.",
            "It served {route:text}.",
        ],
        ["It was mostly {collection:collection}.", "It was mostly {mostly:activity}."],
    ],
    "serial-awaits": [
        [
            "{function:name} awaits {turns:times} in a row, in a loop of {route:text}.",
            "{function:name} awaits {turns:times} in a row, in a loop.",
        ],
        [
            "The turns after the first add {each_ns:time} each time, {weight:time} in all.",
            "The turns after the first add {weight:time}.",
        ],
        ["Ask for all at once, or start them together."],
        _LOOK,
    ],
}

_MADE_BY = [
    "It is called by {caller:name}, for {route:text}.",
    "It is called by {caller:name}.",
    "It is for {route:text}.",
]
_OUTSIDE = ["These are the contents of buffers, outside the heap.{outside_heap:nothing}"]
_GREW = "grew from {start_bytes:bytes} to {peak_bytes:bytes} in {duration_ns:time}."
_LEAKS = "{function:name} seems to leak {bytes_per_second:rate}"
_GAIN = " by {bytes:bytes} from {start_ns:moment} to {end_ns:moment}."
_WASTED = "makes {bytes_per_second:rate} of garbage"

# These too come to the page in words.
_MEMORY_SENTENCES = {
    "leak": [
        [
            "The heap seems to leak {bytes_per_second:rate}:{whole_heap:nothing}",
            "Buffers that Node filled seem to leak {bytes_per_second:rate}:{native:nothing}",
            _LEAKS + " at {place:place}:",
            _LEAKS + ":",
        ],
        [
            "what stays alive grew in steps, as one array or Map does,"
            + _GAIN
            + "{in_steps:nothing}",
            "what stays alive grew steadily," + _GAIN,
        ],
        ["No one line accounts for that.{whole_heap:nothing}"],
        [
            "Of late, Node's own buffers gained the most.{whole_heap:nothing}{native:nothing}",
            "Of late, {function:name} gained the most, at {place:place}.{whole_heap:nothing}",
            "Of late, {function:name} gained the most.{whole_heap:nothing}",
        ],
        [
            "No JavaScript made them: such buffers hold what was read from a socket or a pipe, as"
            " the bodies of requests do. Look for code that keeps a stream's chunks, or slices of"
            " them, such as a 'data' listener.{native:nothing}",
            *_OUTSIDE,
        ],
        _MADE_BY,
        _UNSURE,
        ["The heap was not read in the last {unread_ns:time}, so that may have stopped."],
    ],
    "garbage": [
        ["{function:name} " + _WASTED + " at {place:place}:", "{function:name} " + _WASTED + ":"],
        ["{bytes:bytes}, {weight:of_all} of all that was allocated."],
        _OUTSIDE,
        _MADE_BY,
        _UNSURE,
    ],
    "memory-growth": [
        [
            "A heap in use in {process:text}{heap:nothing} " + _GREW,
            "The heap in use{heap:nothing} " + _GREW,
            "The resident memory of {process:text} " + _GREW,
            "Resident memory " + _GREW,
        ],
        [
            "That may be a leak, but too few full collections came to tell what stays alive."
            " Record for longer, or let the program exit.{unread:nothing}"
        ],
        ["record {advice:text} shows which lines keep it."],
    ],
}

_IN_PACKAGE = re.compile(r".*node_modules/((?:@[^/]+/)?[^/]+)/(.*/)?")


def sentences_for(metric: Metric) -> dict[str, list[list[str]]]:
    """Code that waits or allocates is not hot."""
    if metric is Metric.CPU:
        return SENTENCES
    first, callee, place = (
        ["{function:name} waits the longest, with {weight:share}."],
        *SENTENCES["hottest"][1:],
    )
    if metric not in WAITS:
        first = ["{function:name} made the most, with {weight:share}."]
        callee = ["{callee_weight:part} of that comes from {callee:name}."]
    return SENTENCES | {"hottest": [first, callee, place]}


def whole_name(profile: Profile) -> str:
    """What a share is of, as in "3% of the time"."""
    return QUANTITIES[unit_of(profile)] if profile.metric is Metric.CPU else profile.metric.title


def worded_value(name: str, value: Value | float) -> Value | float:
    return "the interpreter" if (name, value) == ("tier", INTERPRETER) else value


def message(finding: Finding, profile: Profile) -> str:
    arguments = {name: worded_value(name, value) for name, value in finding.arguments.items()}
    arguments["function"] = finding.function
    if finding.weight:
        arguments["weight"] = finding.weight
    styles, sentences = _styles(finding, profile), []
    for templates in (sentences_for(profile.metric) | _WAIT_SENTENCES | _MEMORY_SENTENCES)[
        finding.code
    ]:
        for template in templates:
            pieces = list(string.Formatter().parse(template))
            if all(name in arguments for _, name, _, _ in pieces if name):
                sentences.append(
                    "".join(
                        text + (styles[style](arguments[name]) if name and style else "")
                        for text, name, style, _ in pieces
                    )
                )
                break
    return " ".join(sentences)


def finding_document(finding: Finding, profile: Profile) -> dict[str, Any]:
    """As in `report --json`. A part of the weight becomes a share of all, like the weight."""
    arguments: dict[str, object] = {}
    for name, value in finding.arguments.items():
        if name.endswith("_weight") and isinstance(value, int | float):
            arguments[name.removesuffix("_weight") + "_share"] = value / finding.whole
        elif name.endswith("_ns") and isinstance(value, int | float):
            arguments[name.removesuffix("_ns") + "_ms"] = round(value / 1e6, 3)
        elif not isinstance(value, Place) and name != "culprit":
            arguments[name] = value.name if isinstance(value, Function) else value
    return {
        "code": finding.code,
        "message": message(finding, profile),
        "function": None if finding.function == NO_FUNCTION else finding.function.name,
        "file": finding.at.function.file,
        "line": finding.at.line,
        "share": finding.weight / (finding.whole or 1),
        "arguments": arguments,
    }


def _styles(finding: Finding, profile: Profile) -> dict[str, Callable[[Any], str]]:
    return {
        "text": str,
        "number": "{:,}".format,
        "times": lambda count: {0: "earlier", 1: "once"}.get(count) or counted(count, "time"),
        "name": told_apart,
        "place": lambda place: _short_place(finding.function, Place(place.line)),
        "amount": lambda weight: quantity(weight, unit_of(profile)),
        "share": lambda weight: f"{percent(weight / finding.whole)} of the {whole_name(profile)}",
        "part": lambda weight: percent(weight / finding.weight),
        "time": duration,
        "wall": lambda weight: f"{percent(weight / finding.whole, 0)} of the wall time",
        "stalls": lambda count: "for" if count == 1 else f"{count:,} times, for up to",
        "cpus": cpu_count,
        "cause": CAUSE_WORDS.__getitem__,
        "activity": ACTIVITY_WORDS.__getitem__,
        "collection": lambda kind: COLLECTING[Collection[kind.upper()]],
        "bytes": byte_size,
        "rate": byte_rate,
        "moment": lambda time_ns: f"{time_ns / 1e9:.2f} s",
        "of_all": lambda weight: percent(weight / finding.whole, 0),
        "nothing": lambda _: "",
    }


def told_apart(function: Function) -> str:
    """A name that tells an anonymous function from the next."""
    if function.name != ANONYMOUS:
        return function.name
    column = function.column if (function.column or 0) > LONG_LINE else None
    return f"{function.name} {_short_place(function, Place(function.line or 0, column))}".strip()


def _short_place(function: Function, place: Place) -> str:
    """With the file's name, and the package's where it is a dependency."""
    path = function.file or ""
    name = path.rpartition("/")[2]
    if package := _IN_PACKAGE.match(path):
        path = f"{package[1]}/{'…/' if package[2] else ''}{name}"
    elif name and not path.startswith("node:"):
        path = name
    return ":".join(map(str, filter(None, [path, place.line, place.line and place.column])))
