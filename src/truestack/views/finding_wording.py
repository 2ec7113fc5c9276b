"""Fills in the templates of finding_sentences.py, and gives a finding as JSON."""

import re
import string
from collections.abc import Callable, Iterator
from typing import Any

from truestack.analysis.amounts import unit_of
from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.lines import LONG_LINE
from truestack.analysis.patterns.ambiguity import Ambiguity, Growth
from truestack.analysis.spans import WAITS
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.formats.text import counted
from truestack.model.frames import ANONYMOUS, INTERPRETER, Function, Kind
from truestack.model.memory import Collection
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.shapes import SeenShapes
from truestack.views.finding_sentences import MEMORY_SENTENCES, SENTENCES, WAIT_SENTENCES, Cure
from truestack.views.shape_wording import shapes_document, shapes_sentence
from truestack.views.terminal.wording import percent
from truestack.views.units import QUANTITIES, byte_rate, byte_size, duration, quantity
from truestack.views.wait_wording import ACTIVITY_WORDS, CAUSE_WORDS, COLLECTING, cpu_count

_LONGEST_PATTERN = 100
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
    if isinstance(value, SeenShapes):
        return shapes_sentence(value)
    if isinstance(value, Ambiguity):
        return _pattern_cure(value)
    return "the interpreter" if (name, value) == ("tier", INTERPRETER) else value


def _pattern_cure(fault: Ambiguity) -> str:
    part, limit = _shortened(fault.part), "or limit the input's length."
    if fault.growth is Growth.EXPONENTIAL:
        return (
            f"{part} can match one text in exponentially many ways:"
            f" rewrite it so that each character fits only one of its parts, {limit}"
        )
    if fault.rival:
        return (
            f"{part} and the later {_shortened(fault.rival)} can share one text in many ways:"
            f" make them match different characters, {limit}"
        )
    return f"{part} is run again from each place in the text: anchor the pattern's start, {limit}"


def _shortened(pattern: str) -> str:
    return pattern if len(pattern) <= _LONGEST_PATTERN else pattern[:_LONGEST_PATTERN] + "…"


def message(finding: Finding, profile: Profile) -> str:
    return " ".join(sentence for sentence, _ in _sentences(finding, profile))


def cure(finding: Finding, profile: Profile) -> str | None:
    """The part of its message that says what usually helps."""
    return next((sentence for sentence, is_cure in _sentences(finding, profile) if is_cure), None)


def _sentences(finding: Finding, profile: Profile) -> Iterator[tuple[str, bool]]:
    arguments = {name: worded_value(name, value) for name, value in finding.arguments.items()}
    arguments["function"] = finding.function
    if finding.weight:
        arguments["weight"] = finding.weight
    styles = _styles(finding, profile)
    known = sentences_for(profile.metric) | WAIT_SENTENCES | MEMORY_SENTENCES
    for templates in known[finding.code]:
        for template in templates:
            pieces = list(string.Formatter().parse(template))
            if all(name in arguments for _, name, _, _ in pieces if name):
                filled = (
                    text + (styles[style](arguments[name]) if name and style else "")
                    for text, name, style, _ in pieces
                )
                yield "".join(filled), isinstance(templates, Cure)
                break


def finding_document(finding: Finding, profile: Profile) -> dict[str, Any]:
    """As in `report --json`. A part of the weight becomes a share of all, like the weight."""
    arguments: dict[str, object] = {}
    for name, value in finding.arguments.items():
        if name.endswith("_weight") and isinstance(value, int | float):
            arguments[name.removesuffix("_weight") + "_share"] = value / finding.whole
        elif name.endswith("_ns") and isinstance(value, int | float):
            arguments[name.removesuffix("_ns") + "_ms"] = round(value / 1e6, 3)
        elif isinstance(value, SeenShapes):
            arguments |= shapes_document(value)
        elif isinstance(value, Ambiguity):
            arguments |= {key: each for key, each in value._asdict().items() if each}
        elif name in ("unsure", "by", "background"):
            arguments["by_key" if name == "by" else name] = True
        elif not isinstance(value, Place) and name not in ("culprit", "explanation"):
            arguments[name] = value.name if isinstance(value, Function) else value
    return {
        "code": finding.code,
        "message": message(finding, profile),
        "cure": cure(finding, profile),
        "function": None if finding.function == NO_FUNCTION else finding.function.name,
        "title": finding.function.title,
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
    if function.kind is Kind.REGEXP:
        return _shortened(function.name)
    if function.label != ANONYMOUS:
        return function.label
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
