"""pprof's gzipped profile.proto, with inlined frames, lines, and labels."""

import gzip
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import unit_of
from truestack.analysis.nodes import NO_NODE, by_state
from truestack.analysis.selection import with_samples
from truestack.formats.pprof_schema import new_profile
from truestack.model.metrics import Metric, Unit
from truestack.model.passes import nearest
from truestack.model.profile import NO_PARENT, End, Profile
from truestack.model.stack_tree import StackTree
from truestack.views.exports.names import distinct_names
from truestack.views.exports.stacks import Paths, totals_by
from truestack.views.exports.tracks import interval_ns, title

# The names of Go's heap profiles, which pprof's flags and the receiving services know.
_SAMPLE_TYPES = {Metric.ALLOCATED: "alloc_space", Metric.RETAINED: "inuse_space"}


def write(profile: Profile, out: BinaryIO) -> None:
    out.write(gzip.compress(message_of(profile).SerializeToString(), compresslevel=6, mtime=0))


def message_of(profile: Profile) -> Any:
    return _Encoder(profile).encode()


class _Encoder:
    def __init__(self, profile: Profile) -> None:
        is_shown = profile.samples["metric"] == profile.metric
        self._profile = with_samples(profile, profile.samples[is_shown])
        # Like Go's heap profiles, a file of either metric of memory holds the other too.
        self._other_memory = profile.samples[~is_shown]
        self._message = new_profile()
        self._strings = {"": 0}
        self._mappings: dict[str, int] = {}

    def encode(self) -> Any:
        run, message = self._profile.run, self._message
        message.time_nanos = round((run.started or 0) * 1e9)
        message.duration_nanos = run.wall_ns or 0
        message.comment.extend(map(self._text, [*run.warnings, *run.notes]))
        # pprof takes the first mapping for the program.
        self._mapping(None)
        self._add_functions()
        places, locations = self._add_sample_types(), self._add_locations()
        self._add_samples(self._profile.samples, places, locations)
        self._add_samples(self._other_memory, {(0, "value"): len(places)}, locations)
        message.string_table.extend(
            text.encode(errors="backslashreplace") for text in self._strings
        )
        return message

    def _add_sample_types(self) -> dict[tuple[int, str], int]:
        """Returns the place among a sample's values of each event's "count" and "value"."""
        profile, message = self._profile, self._message
        events = np.unique(profile.samples["event"]).tolist() or [0]
        places: dict[tuple[int, str], int] = {}
        for event in events:
            own = profile.samples[profile.samples["event"] == event]
            name, unit = profile.event_names[event], unit_of(with_samples(profile, own))
            counted, valued = f"{name}-samples", name
            if len(events) == 1:
                counted, valued = "samples", _SAMPLE_TYPES.get(profile.metric, profile.metric.label)
            types = {"count": (counted, Unit.COUNT)}
            if unit is not Unit.COUNT:
                types["value"] = (valued, unit)
            for column, (kind, its_unit) in types.items():
                places[event, column] = len(places)
                message.sample_type.add(type=self._text(kind), unit=self._text(its_unit))
            if event == events[0]:
                message.period_type.CopyFrom(message.sample_type[-1])
                is_periodic = profile.metric is Metric.CPU and "value" in types
                message.period = round(interval_ns(own)) if is_periodic else 1
                message.default_sample_type = message.period_type.type
        for metric in self._other_memory["metric"][:1].tolist():
            kind = _SAMPLE_TYPES[Metric(metric)]
            message.sample_type.add(type=self._text(kind), unit=self._text(Unit.BYTES))
        return places

    def _add_functions(self) -> None:
        # pprof's views go by name alone. With a system name, it would strip (...) and <...>.
        functions = self._profile.functions
        named = zip(functions, distinct_names(functions), strict=True)
        for number, (function, name) in enumerate(named, 1):
            self._message.function.add(
                id=number,
                name=self._text(name),
                filename=self._text(function.file or ""),
                start_line=function.line,
            )

    def _add_locations(self) -> Paths[int]:
        """A location is a physical frame with all that is inlined into it. Returns their stacks."""
        profile = self._profile
        chains = StackTree()
        chain_of: list[int] = []
        callers: list[int] = []
        nodes = zip(profile.stack_parent.tolist(), profile.stack_frame.tolist(), strict=True)
        for parent, frame in nodes:
            inlined = parent != NO_PARENT and profile.frames[frame].inlined
            chain_of.append(chains.add([frame], chain_of[parent] if inlined else NO_PARENT))
            callers.append(callers[parent] if inlined else parent)
        spelled = Paths(chains.parents, chains.frames, profile.frames)
        leaves = [profile.samples["stack"], self._other_memory["stack"]]
        used = {*callers, *np.unique(np.concatenate(leaves)).tolist()} - {NO_PARENT}
        for chain in sorted({chain_of[node] for node in used}):
            frames = spelled.leaf_first(chain)
            mapping = self._mapping(frames[-1].function.module)
            location = self._message.location.add(id=chain + 1, mapping_id=mapping)
            for each in frames:
                function_id = profile.function_ids[each.function] + 1
                location.line.add(function_id=function_id, line=each.line, column=each.column)
        ids = range(1, len(chains) + 1)
        return Paths(np.array(callers, np.int32), np.array(chain_of, np.int32), ids)

    def _add_samples(
        self, samples: NDArray[np.void], places: dict[tuple[int, str], int], locations: Paths[int]
    ) -> None:
        unsure = by_state(self._profile, lambda state: state.unsure is not None, np.bool_)
        doubtful = nearest(self._profile.stack_parent, unsure) != NO_NODE
        rows = totals_by(samples, "event", "thread", "stack", "end", "labels")
        for event, thread_id, node, end, label_set, count, value in rows:
            values = [0] * len(self._message.sample_type)
            for column, amount in ("count", count), ("value", value):
                if (event, column) in places:
                    values[places[event, column]] = amount
            sample = self._message.sample.add(location_id=locations.leaf_first(node), value=values)
            thread = self._profile.threads[thread_id]
            process = self._profile.processes[thread.process]
            labels = {
                "thread": thread.name,
                "tid": thread.tid,
                "process": process.name,
                "thread_title": thread.title,
                "process_title": process.title,
                "pid": process.pid,
                "host": process.host,
                "end": End(end).label,
                "unsure": "true" if doubtful[node] else None,
            }
            texts = {key: str(each) for key, each in labels.items() if each not in (None, "")}
            for key, text in self._profile.label_sets[label_set]:
                # What a program calls its labels must not change what ours say.
                is_taken = key in labels and texts.get(key) != text
                texts[f"label.{key}" if is_taken else key] = text
            for key, text in texts.items():
                sample.label.add(key=self._text(key), str=self._text(text))

    def _mapping(self, module: str | None) -> int:
        """Marked as fully named, so that pprof never asks a binary or a server about it."""
        name = module or title(self._profile).split(" ")[0]
        if name not in self._mappings:
            self._mappings[name] = len(self._mappings) + 1
            self._message.mapping.add(
                id=self._mappings[name],
                filename=self._text(name),
                has_functions=True,
                has_filenames=True,
                has_line_numbers=True,
                has_inline_frames=True,
            )
        return self._mappings[name]

    def _text(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))
