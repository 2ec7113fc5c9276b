"""Records the programs of tests/node/programs/awaits with --async, and reads their stacks."""

import json
from pathlib import Path

import playwright

from tests.support import machine
from tests.support.recording import NODE_PROGRAMS, record

PROGRAMS = NODE_PROGRAMS / "awaits"
BUILDS = (*machine.NODE_MAJORS, "official")


def node_of(build):
    return (
        Path(playwright.__file__).parent / "driver/node"
        if build == "official"
        else machine.node(build)
    )


def record_async(folder, build, program, *arguments, flags=(), options=(), **more):
    command = node_of(build), *flags, PROGRAMS / program, *arguments
    return record(folder, *command, options=["--async", *options], **more)


def rows_of(recording, metric):
    lines = recording.output("export", "--metric", metric, "-f", "jsonl", "-o", "-").splitlines()
    return [json.loads(line) for line in lines]


def chain_in(frames):
    """The marker that says why it ends, and the name, line and column of each awaiting function."""
    marks = [each["name"] for each in frames if each["kind"] == "marker"]
    awaiting = [[each["name"], each["line"], each["column"]] for each in frames if each["async"]]
    return marks[0] if marks else None, awaiting
