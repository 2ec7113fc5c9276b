"""A window as one OTLP request: a profile for each metric, over one dictionary."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from truestack import __version__
from truestack.fleet.destination import Window
from truestack.fleet.push.contents import messages, valid_text
from truestack.fleet.push.otlp_schema import Request
from truestack.fleet.push.variables import HOST, SERVICE, VERSION

# From the labels of our pprof to OpenTelemetry's conventions. The others keep their names.
_TEXTS = {"thread": "thread.name", "process": "process.executable.name", "host": HOST}
_NUMBERS = {"tid": "thread.id", "pid": "process.pid"}
_CONVENTIONAL = {*_TEXTS.values(), *_NUMBERS.values(), SERVICE}


def request_for(window: Window, attributes: Mapping[str, str]) -> Any:
    """None for a window without samples."""
    request, origin = Request(), window.origin
    resource = request.resource_profiles.add()
    own = {SERVICE: origin.service, HOST: origin.host, VERSION: origin.version}
    given = {key: value for key, value in own.items() if value}
    for key, value in {**attributes, **origin.labels, **given}.items():
        if value:
            pair = resource.resource.attributes.add(key=valid_text(key))
            pair.value.string_value = valid_text(value)
    scope = resource.scope_profiles.add(scope={"name": "truestack", "version": __version__})
    dictionary = _Dictionary(request.dictionary)
    for place, pprof in enumerate(messages(window.profile)):
        # The same in each attempt, so that a receiver can know a repeat.
        identity = f"{window.watcher} {window.number} {place}".encode()
        profile = scope.profiles.add(profile_id=hashlib.blake2b(identity, digest_size=16).digest())
        _fill(profile, pprof, dictionary)
    return request if scope.profiles else None


class _Dictionary:
    """Each table starts with its zero value, and holds nothing twice and nothing unused."""

    def __init__(self, message: Any) -> None:
        self._message = message
        self._places: dict[tuple[str, Hashable], int] = {}
        self._strings: dict[str, int] = {}
        self.text("")
        for table in "mapping", "location", "function", "link", "attribute", "stack":
            getattr(message, f"{table}_table").add()

    def text(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self._message.string_table.append(text)
        return self._strings[text]

    def mapping(self, file: str) -> int:
        return self._place("mapping", file, filename_strindex=self.text(file))

    def function(self, name: str, file: str, line: int) -> int:
        fields = {"name_strindex": self.text(name), "filename_strindex": self.text(file)}
        return self._place("function", (name, file, line), start_line=line, **fields)

    def location(self, mapping: int, lines: list[tuple[int, int, int]]) -> int:
        rows = [
            dict(zip(("function_index", "line", "column"), each, strict=True)) for each in lines
        ]
        return self._place("location", (mapping, *lines), mapping_index=mapping, lines=rows)

    def stack(self, locations: tuple[int, ...]) -> int:
        return self._place("stack", locations, location_indices=locations)

    def attribute(self, key: str, value: str | int | tuple[str, ...]) -> int:
        held: dict[str, object]
        if isinstance(value, tuple):
            held = {"array_value": {"values": [{"string_value": each} for each in value]}}
        else:
            held = {"int_value" if isinstance(value, int) else "string_value": value}
        return self._place("attribute", (key, value), key_strindex=self.text(key), value=held)

    def _place(self, table: str, identity: Hashable, **fields: object) -> int:
        if (table, identity) not in self._places:
            rows = getattr(self._message, f"{table}_table")
            self._places[table, identity] = len(rows)
            rows.add(**fields)
        return self._places[table, identity]


def _fill(profile: Any, pprof: Any, dictionary: _Dictionary) -> None:
    texts = [each.decode() for each in pprof.string_table]
    # pprof has the count of samples before their value. OTLP has room for one.
    for ours, its in (
        (profile.sample_type, pprof.sample_type[-1]),
        (profile.period_type, pprof.period_type),
    ):
        ours.type_strindex = dictionary.text(texts[its.type])
        ours.unit_strindex = dictionary.text(texts[its.unit])
    profile.time_unix_nano, profile.duration_nano = pprof.time_nanos, pprof.duration_nanos
    profile.period = pprof.period
    if comments := tuple(texts[each] for each in pprof.comment):
        profile.attribute_indices.append(dictionary.attribute("pprof.profile.comment", comments))

    locations = _locations(pprof, texts, dictionary)
    labels = {(each.key, each.str) for sample in pprof.sample for each in sample.label if each.str}
    attributes = {
        (key, value): dictionary.attribute(*_attribute(texts[key], texts[value]))
        for key, value in sorted(labels)
    }
    totals: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for sample in pprof.sample:
        stack = dictionary.stack(tuple(map(locations.__getitem__, sample.location_id)))
        own = sorted(attributes[each.key, each.str] for each in sample.label if each.str)
        totals[stack, tuple(own)] += sample.value[-1]
    for (stack, indices), value in totals.items():
        profile.samples.add(stack_index=stack, attribute_indices=indices, values=[value])


def _locations(pprof: Any, texts: list[str], dictionary: _Dictionary) -> dict[int, int]:
    files = {each.id: texts[each.filename] for each in pprof.mapping}
    functions = {
        each.id: dictionary.function(texts[each.name], texts[each.filename], each.start_line)
        for each in pprof.function
    }
    return {
        each.id: dictionary.location(
            dictionary.mapping(files[each.mapping_id]),
            [(functions[line.function_id], line.line, line.column) for line in each.line],
        )
        for each in pprof.location
    }


def _attribute(key: str, value: str) -> tuple[str, str | int]:
    if key in _NUMBERS:
        return _NUMBERS[key], int(value)
    return f"label.{key}" if key in _CONVENTIONAL else _TEXTS.get(key, key), value
