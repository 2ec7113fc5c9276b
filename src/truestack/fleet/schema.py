"""The columns of a window's file, which has one row. docs/fleet-format.md says what they mean.

The types are those that every engine reads. No name is a word of SQL's.
"""

from typing import TypeAlias

from truestack.model.wall_time import STATES

INT, LONG, FLAG, TEXT = "INTEGER", "BIGINT", "BOOLEAN", "VARCHAR"

# One of the above, a list of one type, or a struct.
Type: TypeAlias = "str | list[Type] | dict[str, Type]"

# What readers need to choose a window, and to describe it.
HEADER: dict[str, Type] = {
    "format": INT,
    "window_id": TEXT,
    "watcher": TEXT,
    "start_ns": LONG,
    "end_ns": LONG,
    "origin_id": LONG,
    "origin": TEXT,
    "host": TEXT,
    "version": TEXT,
    "dropped": LONG,
    "cpu_ns": LONG,
    "sampled_ns": LONG,
    "lost": LONG,
    "throttled": LONG,
    "quota_cpus": "DOUBLE",
    "quota_throttled_ns": LONG,
    "row_count": LONG,
    "retained_count": LONG,
    "stall_count": LONG,
    "longest_stall_ns": LONG,
    "run": TEXT,
    "remarks": [{"is_warning": FLAG, "code": TEXT, "reason": TEXT}],
    "shapes": [TEXT],
}

PROCESS: dict[str, Type] = {
    "process_id": LONG,
    "pid": LONG,
    "process_name": TEXT,
    "process_title": TEXT,
    "parent_pid": LONG,
}
THREAD: dict[str, Type] = {
    "thread_id": LONG,
    "process": INT,
    "tid": LONG,
    "thread_name": TEXT,
    "thread_title": TEXT,
}
FRAME: dict[str, Type] = {
    "name": TEXT,
    "title": TEXT,
    "kind": TEXT,
    "owner": TEXT,
    "file": TEXT,
    "function_line": LONG,
    "function_col": LONG,
    "module": TEXT,
    "package": TEXT,
    "is_internal": FLAG,
    "source_id": TEXT,
    "line": LONG,
    "col": LONG,
    "tier": TEXT,
    "inlined": FLAG,
    "unsure": TEXT,
    "awaits": FLAG,
    "repeats": FLAG,
}

# Each of these lists is in order of `offset_ns`, which counts from the window's start. `thread`,
# `process`, `stack` and `compiled` are positions in the window's lists, from 1 as in SQL.
EVENTS: dict[str, dict[str, Type]] = {
    "samples": {
        "offset_ns": LONG,
        "thread": INT,
        "stack": INT,
        "metric": TEXT,
        "event": TEXT,
        "walk_end": TEXT,
        "labels": TEXT,
        "request": LONG,
        "count": LONG,
        "value": LONG,
    },
    "stretches": {
        "offset_ns": LONG,
        "thread": INT,
        "span_ns": LONG,
        **{f"{state}_ns": LONG for state in STATES},
    },
    "stalls": {"offset_ns": LONG, "thread": INT, "span_ns": LONG, "error_ns": LONG},
    "requests": {
        "offset_ns": LONG,
        "thread": INT,
        "labels": TEXT,
        "request": LONG,
        "is_open": FLAG,
        "count": LONG,
        "span_ns": LONG,
    },
    "memory": {"offset_ns": LONG, "thread": INT, "gauge": TEXT, "bytes": LONG},
    "collections": {
        "offset_ns": LONG,
        "thread": INT,
        "kind": TEXT,
        "is_exact": FLAG,
        "count": LONG,
        "span_ns": LONG,
        "longest_ns": LONG,
        "error_ns": LONG,
    },
    "deopts": {
        "offset_ns": LONG,
        "process": INT,
        "compiled": INT,
        "stack": INT,
        "tier": TEXT,
        "kind": TEXT,
        "reason": TEXT,
        "explanation": TEXT,
        "is_routine": FLAG,
    },
    "compilations": {"offset_ns": LONG, "process": INT, "compiled": INT, "tier": TEXT},
}

WINDOW: dict[str, Type] = {
    **HEADER,
    "processes": [PROCESS],
    "threads": [THREAD],
    "frames": [FRAME],
    # Apart, since an engine reads the whole of a list, and sums need only the ids.
    "stack_ids": [LONG],
    "stacks": [[INT]],
    **{name: [fields] for name, fields in EVENTS.items()},
}
SOURCE: dict[str, Type] = {"source_id": TEXT, "text": TEXT}


def sql_type(kind: Type) -> str:
    """In DuckDB's words."""
    if isinstance(kind, list):
        return f"{sql_type(kind[0])}[]"
    if isinstance(kind, dict):
        return f"STRUCT({', '.join(f'{name} {sql_type(each)}' for name, each in kind.items())})"
    return kind
