"""Makes a window into one Parquet file, and its source texts into one each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from truestack.fleet import layout, schema
from truestack.fleet.destination import Origin, Window
from truestack.fleet.frame_columns import as_json, frame_columns, labels_json, number_for
from truestack.fleet.writing.joining import joined_stretches, with_joined_rests
from truestack.fleet.writing.parquet import Coded, Lists, one_row
from truestack.fleet.writing.stack_lists import StackLists, stack_ids, stack_lists
from truestack.model.frames import TRUNCATED, Frame
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import Metric
from truestack.model.profile import End, Profile
from truestack.model.reasons import as_reason
from truestack.model.reasons_catalog import to_json
from truestack.model.stack_tree import StackTree
from truestack.store.writing import run_document

# The fields of a run that have columns of their own, so that the rest is equal in most windows.
_IN_COLUMNS = ("started", "wall_ns", "cpu_ns", "lost", "throttled", "quota")
_RENAMED = {"request": "id", "is_exact": "exact"}


class EncodedWindow(NamedTuple):
    key: str
    data: bytes
    # By key, the file of each text that the window refers to. Most are in the place already.
    sources: dict[str, Callable[[], bytes]]


class WindowEncoder:
    """It remembers the last window's texts, so as not to hash them again."""

    def __init__(self) -> None:
        self._ids_of_texts: dict[str, str] = {}

    def encode(self, window: Window) -> EncodedWindow:
        profile = window.profile
        samples = with_joined_rests(profile)
        stacks = _Stacks(profile, samples["stack"])
        files = {frame.function.file for frame in stacks.frames}
        texts = {file: profile.sources[file] for file in profile.sources if file in files}
        self._ids_of_texts = {
            text: self._ids_of_texts.get(text) or source_id(text) for text in texts.values()
        }
        row = _header(window, samples)
        row |= _tasks(profile, row["origin_id"])
        row |= stacks.columns({file: self._ids_of_texts[text] for file, text in texts.items()})
        row |= _events(profile, samples, stacks)
        row["row_count"] = sum(len(row[name]["offset_ns"]) for name in schema.EVENTS)
        data = one_row(row, schema.WINDOW)
        service, start_ns = layout.service_folder(window.origin.service), row["start_ns"]
        key = layout.WindowKey(
            service,
            layout.date_of(start_ns),
            start_ns,
            row["end_ns"],
            row["window_id"],
            layout.checksum(data),
        )
        sources: dict[str, Callable[[], bytes]] = {
            layout.SourceKey(service, id_).key: partial(
                one_row, {"source_id": id_, "text": text}, schema.SOURCE
            )
            for text, id_ in self._ids_of_texts.items()
        }
        return EncodedWindow(key.key, data, sources)


def source_id(text: str) -> str:
    return layout.content_id(text.encode(errors="backslashreplace"))


def origin_labels(origin: Origin) -> dict[str, str]:
    named = {"host": origin.host, "service": origin.service, "version": origin.version}
    return {**origin.labels, **{key: value for key, value in named.items() if value}}


class _Stacks:
    """Those of a window's samples, deopts and compiled functions, with the frames that they use."""

    def __init__(self, profile: Profile, of_samples: NDArray[np.int32]) -> None:
        numbers: dict[Frame, int] = {TRUNCATED: 0}

        def numbered(frames: Iterable[Frame]) -> list[int]:
            return [numbers.setdefault(frame, len(numbers)) for frame in frames]

        tree, renamed = StackTree(), np.array(numbered(profile.frames), np.int32)
        nodes = tree.graft(profile.stack_parent, profile.stack_frame, renamed)[of_samples]
        # A function that was compiled is kept as a stack of one frame.
        functions = [each.function for each in profile.deopts]
        functions += [each.function for each in profile.compilations]
        others = [tree.add(numbered([Frame(function)])) for function in functions]
        others += [tree.add(numbered(each.stack[::-1])) for each in profile.deopts if each.stack]
        leaves, found = np.unique(np.append(nodes, np.array(others, np.int32)), return_inverse=True)
        lists = stack_lists(tree.parents, tree.frames, leaves, truncated=0)
        is_used = np.bincount(lists.frames, minlength=len(numbers)) > 0
        self.frames = [frame for frame, used in zip(numbers, is_used, strict=True) if used]
        renumbered = (np.cumsum(is_used) - 1).astype(np.int32)[lists.frames]
        self._lists = StackLists(lists.bounds, renumbered, lists.is_cut)
        self.is_cut = lists.is_cut[found[: len(nodes)]]
        # As positions in the window's list.
        sizes = np.cumsum([len(nodes), len(profile.deopts), len(profile.compilations)])
        self.of_samples, self.deoptimized, self.compiled, checks = np.split(found + 1, sizes)
        with_check = iter(checks.tolist())
        self.checks = [next(with_check) if each.stack else None for each in profile.deopts]

    def columns(self, source_ids: Mapping[str, str]) -> dict[str, Any]:
        frames = frame_columns(self.frames, source_ids)
        return {
            "frames": frames.columns,
            "stack_ids": stack_ids(self._lists, frames.hashes),
            "stacks": Lists(self._lists.bounds, (frames.rows + 1)[self._lists.frames]),
        }


def _header(window: Window, samples: NDArray[np.void]) -> dict[str, Any]:
    run, stalls = window.profile.run, window.profile.stalls
    if run.started is None or run.wall_ns is None:
        raise ValueError("a window must have a date and a length")
    # A float holds no more of a date than its microseconds.
    start_ns, origin = round(run.started * 1e6) * 1000, labels_json(origin_labels(window.origin))
    remarks = [(True, each) for each in run.warnings] + [(False, each) for each in run.notes]
    rest = run_document(replace(run, warnings=[], notes=[]))
    return {
        "format": layout.FORMAT,
        "window_id": layout.content_id(f"{window.watcher} {window.number}".encode()),
        "watcher": window.watcher,
        "start_ns": start_ns,
        "end_ns": start_ns + run.wall_ns,
        "origin_id": number_for(origin),
        "origin": origin,
        "host": window.origin.host,
        "version": window.origin.version or None,
        "dropped": window.dropped,
        "cpu_ns": run.cpu_ns,
        "sampled_ns": int(samples["value"][samples["metric"] == Metric.CPU].sum()),
        "lost": run.lost,
        "throttled": run.throttled,
        "quota_cpus": run.quota and run.quota.cpus,
        "quota_throttled_ns": run.quota and run.quota.throttled_ns,
        "retained_count": int((samples["metric"] == Metric.RETAINED).sum()),
        "stall_count": len(stalls),
        "longest_stall_ns": int(stalls["span_ns"].max(initial=0)),
        "run": as_json({key: value for key, value in rest.items() if key not in _IN_COLUMNS}),
        "shapes": [as_json(msgspec.to_builtins(each)) for each in window.profile.shapes.items()],
        "remarks": {
            "is_warning": [is_warning for is_warning, _ in remarks],
            "code": [as_reason(each).code for _, each in remarks],
            "reason": [as_json(to_json(each)) for _, each in remarks],
        },
    }


def _tasks(profile: Profile, origin_id: int) -> dict[str, Any]:
    """Titles are no part of an id, as they change while a process runs."""
    ids = [number_for(origin_id, each.pid, each.name) for each in profile.processes]
    processes = [
        (id_, each.pid, each.name, each.title, each.parent)
        for id_, each in zip(ids, profile.processes, strict=True)
    ]
    threads = [
        (number_for(ids[each.process], each.tid), each.process + 1, each.tid, each.name, each.title)
        for each in profile.threads
    ]
    return {
        "processes": _by_column(processes, schema.PROCESS),
        "threads": _by_column(threads, schema.THREAD),
    }


def _events(profile: Profile, samples: NDArray[np.void], stacks: _Stacks) -> dict[str, Any]:
    labels = [labels_json(dict(each)) for each in profile.label_sets]
    events = profile.run.events
    is_cpu = samples["metric"] == Metric.CPU
    ends = np.where(stacks.is_cut, End.TOO_DEEP, samples["end"])
    deopts = [
        (d.time_ns, d.process + 1, function, check, *d[3:7], bool(d.routine))
        for d, function, check in zip(
            profile.deopts, stacks.deoptimized.tolist(), stacks.checks, strict=True
        )
    ]
    compilations = [
        (each.time_ns, each.process + 1, function, each.tier)
        for each, function in zip(profile.compilations, stacks.compiled.tolist(), strict=True)
    ]
    return {
        "samples": _columns(
            "samples",
            samples,
            stack=stacks.of_samples,
            metric=Coded([each.label for each in Metric], samples["metric"]),
            event=Coded([*events, None], np.where(is_cpu, samples["event"], np.int32(len(events)))),
            walk_end=Coded([each.label for each in End], ends),
            labels=Coded(labels, samples["labels"]),
            request=samples["request"],
        ),
        "stretches": _columns("stretches", joined_stretches(profile.stretches, profile.stalls)),
        "stalls": _columns("stalls", profile.stalls),
        "requests": _columns(
            "requests", profile.requests, labels=Coded(labels, profile.requests["labels"])
        ),
        "memory": _columns(
            "memory",
            profile.memory,
            gauge=Coded([each.label for each in Gauge], profile.memory["gauge"]),
        ),
        "collections": _columns(
            "collections",
            profile.collections,
            kind=Coded([each.label for each in Collection], profile.collections["kind"]),
        ),
        "deopts": _by_column(deopts, schema.EVENTS["deopts"]),
        "compilations": _by_column(compilations, schema.EVENTS["compilations"]),
    }


def _columns(table: str, rows: NDArray[np.void], **given: Any) -> dict[str, Any]:
    given |= {"offset_ns": rows["time_ns"], "thread": rows["thread"] + 1}
    rest = (name for name in schema.EVENTS[table] if name not in given)
    return given | {name: rows[_RENAMED.get(name, name)] for name in rest}


def _by_column(rows: Sequence[Sequence[Any]], names: Iterable[str]) -> dict[str, Any]:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}
