"""What the tools that write folded stacks say in a name: a process, a thread, a file or a line."""

import re
from typing import NamedTuple

from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    TRUNCATED,
    UNKNOWN,
    UNRESOLVED,
    Frame,
    Function,
    Kind,
    Owner,
)
from truestack.pipeline.importing.named_stacks import MARKERS
from truestack.pipeline.importing.printed_names import jit_frame, native_frame
from truestack.runtimes.cpython.owners import file_owner
from truestack.symbols.kernel import kernel_frame

_MARKERS = MARKERS | {
    "[truncated]": TRUNCATED,
    ":GC:": GARBAGE_COLLECTOR,
    # Other tools also write it for a binary without symbols, so it is not known to be a JIT's.
    UNKNOWN: MARKERS[UNKNOWN]._replace(function=Function(UNKNOWN, Kind.NATIVE, Owner.OWN)),
}
# Where Austin, bcc and async-profiler could not read a part of the stack.
_GAP = re.compile(
    r":?:INVALID:|\[Missed (?:User|Kernel) Stack\]|\[(?:unknown|not_walkable)_(?:not_)?Java\]"
)
# flamegraph.pl's annotations, and async-profiler's for interpreted and C1-compiled Java.
_ANNOTATION = re.compile(r"(.+)_\[([kjiw01])\]")
_PY_SPY_FRAME = re.compile(r"(\S+) \((.+\.py[xw]?|<[^()]+>)(?::(-?\d{1,9}))?\)")
_PY_SPY_NATIVE_FRAME = re.compile(r"(.+) \(([^()\s]+\.so[.\d]*)(?::0)?\)")
# V8's label without its tag, as 0x writes it.
_SCRIPT_FRAME = re.compile(r"([~^+*]?)([^:]*? (?:/|file://|node:).*:\d{1,9}:\d{1,9})")
_AUSTIN_FRAME = re.compile(r"(.*):([^:]+):(-?\d{1,9})")
_AUSTIN_LINE = re.compile(r"L(\d{1,9})")
_AUSTIN_PROCESS = re.compile(r"P(\d{1,9})")
_AUSTIN_THREAD = re.compile(r"T(?:\d+:)?(?:(\d{1,9})|(?:0x)?[0-9a-f]+)")
_PY_SPY_PROCESS = re.compile(r'process (\d{1,9}):"(.*)"')
_PY_SPY_THREAD = re.compile(r"thread \((?:(?P<tid>\d{1,9})|0x[0-9A-Fa-f]+)\)(?:: (?P<name>.*))?")
_ASYNC_PROFILER_THREAD = re.compile(r"\[(?:(?P<name>.*) )?tid=(?P<tid>\d{1,9})\]")


class Task(NamedTuple):
    pid: int | None = None
    process_name: str | None = None
    tid: int | None = None
    thread_name: str | None = None
    is_austin: bool = False


_NO_TASK = Task()


def split_task(names: list[str]) -> tuple[Task, list[str]]:
    """Takes off the names at the root that stand for a process or a thread, and for no function."""
    if not names or not names[0].startswith(("P", "process ", "thread (", "[")):
        return _NO_TASK, names
    process = _AUSTIN_PROCESS.fullmatch(names[0])
    if process and len(names) > 1 and (thread := _AUSTIN_THREAD.fullmatch(names[1])):
        tid = int(thread[1]) if thread[1] else None
        task = Task(int(process[1]), None, tid, None if thread[1] else names[1], is_austin=True)
        return task, _with_lines_joined(names[2:])
    task = _NO_TASK
    # py-spy lists a process's ancestors before it.
    while names and (process := _PY_SPY_PROCESS.fullmatch(names[0])):
        task, names = Task(int(process[1]), process[2]), names[1:]
    root = names[0] if names else ""
    if thread := _PY_SPY_THREAD.fullmatch(root) or _ASYNC_PROFILER_THREAD.fullmatch(root):
        tid = int(thread["tid"]) if thread["tid"] else None
        name = thread["name"] or (root if tid is None else None)
        task, names = task._replace(tid=tid, thread_name=name), names[1:]
    return task, names


def is_process(name: str) -> bool:
    return bool(_PY_SPY_PROCESS.fullmatch(name))


def _with_lines_joined(names: list[str]) -> list[str]:
    """Before version 3, Austin wrote a frame as two: `name (file);L12`."""
    joined: list[str] = []
    for name in names:
        if name[:1] == "L" and joined and (line := _AUSTIN_LINE.fullmatch(name)):
            joined[-1] = f"{joined[-1].removesuffix(')')}:{line[1]})"
        else:
            joined.append(name)
    return joined


def austin_frame(name: str) -> Frame:
    """Austin writes `file:function:line`, and austinp native and kernel frames in that form too."""
    if not (parts := _AUSTIN_FRAME.fullmatch(name)):
        return folded_frame(name)
    file, function, line = parts.groups()
    if function.endswith("_[k]") or not file:
        return folded_frame(function)
    if native := re.fullmatch(r"(.+)@(?:0x)?[0-9a-f]+|(.+\.so[.\d]*)", file):
        return native_frame(function, native[1] or native[2])
    return _python_frame(function, file, line)


def folded_frame(name: str) -> Frame:
    if name in _MARKERS:
        return _MARKERS[name]
    if _GAP.fullmatch(name):
        return UNRESOLVED._replace(function=UNRESOLVED.function._replace(name=name))
    if annotated := _ANNOTATION.fullmatch(name):
        if annotated[2] == "k":
            return kernel_frame(annotated[1])
        return jit_frame(annotated[1])._replace(inlined=annotated[2] == "i")
    if python := _PY_SPY_FRAME.fullmatch(name):
        return _python_frame(*python.groups())
    if native := _PY_SPY_NATIVE_FRAME.fullmatch(name):
        return native_frame(native[1], native[2])
    if (known := jit_frame(name)).function.kind is not Kind.JIT:
        return known
    if script := _SCRIPT_FRAME.fullmatch(name):
        known = jit_frame(f"JS:{name}")
        return known if script[1] else known._replace(tier=None)
    # Nothing says that it is a library's, so it is shown among the user's own functions.
    frame = native_frame(name or UNKNOWN, None)
    if frame.function.owner is Owner.NATIVE:
        return Frame(frame.function._replace(owner=Owner.OWN))
    return frame


def _python_frame(name: str, file: str, line: str | None) -> Frame:
    return Frame(Function(name, Kind.PYTHON, file_owner(file), file), int(line or 0) or None)
