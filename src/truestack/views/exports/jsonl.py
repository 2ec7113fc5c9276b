"""A JSON line for each distinct thread, stack, labels and request, root first, with every frame."""

import json
from typing import Any, BinaryIO

from truestack.model.frames import Frame
from truestack.model.metrics import Unit
from truestack.model.packages import package_of
from truestack.model.profile import End, Profile
from truestack.model.reasons import as_reason
from truestack.views.exports.stacks import Paths, totals_by


def write(profile: Profile, out: BinaryIO) -> None:
    # A frame is encoded once, however many stacks hold it.
    paths = Paths(profile.stack_parent, profile.stack_frame, [*map(_encode, profile.frames)])
    in_bytes = profile.metric.unit is Unit.BYTES
    rows = totals_by(profile.samples, "event", "thread", "stack", "end", "labels", "request")
    for event, thread_id, node, end, labels, request, count, value in rows:
        thread = profile.threads[thread_id]
        process = profile.processes[thread.process]
        head = {
            "pid": process.pid,
            "tid": thread.tid,
            "thread": thread.name,
            "thread_title": thread.title,
            "process_title": process.title,
            "host": process.host,
            "event": profile.event_names[event],
            "count": count,
            "weight_ms": value / 1e6 if value and not in_bytes else None,
            "end": End(end).label,
            "labels": dict(profile.label_sets[labels]),
            "request": request or None,
            **({"bytes": value} if in_bytes else {}),
        }
        frames = ", ".join(paths.root_first(node))
        out.write(f'{json.dumps(head)[:-1]}, "frames": [{frames}]}}\n'.encode())


def _encode(frame: Frame) -> str:
    return json.dumps(frame_fields(frame))


def frame_fields(frame: Frame) -> dict[str, Any]:
    return {
        "name": frame.function.name,
        "title": frame.function.title,
        "kind": frame.function.kind.value,
        "package": package_of(frame.function),
        "file": frame.function.file,
        "line": frame.line,
        "column": frame.column,
        "tier": frame.tier,
        "inlined": frame.inlined,
        "async": frame.awaits,
        "unsure": frame.unsure and str(frame.unsure),
        "unsure_code": frame.unsure and as_reason(frame.unsure).code,
    }
