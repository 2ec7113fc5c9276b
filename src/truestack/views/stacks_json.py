"""A moment's stacks as JSON, for the command and for the API."""

from functools import cache
from typing import Any

from truestack.model.reasons import as_reason
from truestack.model.thread_stacks import Stacks
from truestack.views.exports.jsonl import frame_fields


def stacks_document(stacks: Stacks) -> dict[str, Any]:
    fields = cache(frame_fields)
    return {
        "threads": [
            {
                "pid": thread.pid,
                "tid": thread.tid,
                "thread": thread.name,
                "thread_title": thread.title,
                "state": thread.state.value,
                "held": thread.hold and thread.hold.value,
                "end": thread.end.label,
                "frames": [dict(fields(frame)) for frame in thread.frames],
            }
            for thread in stacks.threads
        ],
        "warnings": list(map(str, stacks.warnings)),
        "warning_codes": [as_reason(warning).code for warning in stacks.warnings],
        "notes": list(map(str, stacks.notes)),
        "note_codes": [as_reason(note).code for note in stacks.notes],
    }
