"""A JSON line for each distinct thread and stack, root first, with every frame."""

import json
from typing import BinaryIO

from truestack.model.frames import Frame
from truestack.model.profile import End, Profile
from truestack.views.exports.stacks import Paths, summed


def write(profile: Profile, out: BinaryIO) -> None:
    # A frame is encoded once, however many stacks hold it.
    paths = Paths(profile.stack_parent, profile.stack_frame, [*map(_encode, profile.frames)])
    rows = summed(profile.samples, "event", "thread", "stack", "end")
    for event, thread_id, node, end, count, weight_ns in rows:
        thread = profile.threads[thread_id]
        process = profile.processes[thread.process]
        head = {
            "pid": process.pid,
            "tid": thread.tid,
            "thread": thread.name,
            "host": process.host,
            "event": profile.run.events[event],
            "count": count,
            "weight_ms": weight_ns / 1e6 if weight_ns else None,
            "end": End(end).label,
        }
        frames = ", ".join(paths.root_first(node))
        out.write(f'{json.dumps(head)[:-1]}, "frames": [{frames}]}}\n'.encode())


def _encode(frame: Frame) -> str:
    return json.dumps(
        {
            "name": frame.function.name,
            "kind": frame.function.kind,
            "file": frame.function.file,
            "line": frame.line,
            "column": frame.column,
            "tier": frame.tier,
            "inlined": frame.inlined,
            "unsure": frame.unsure,
        }
    )
