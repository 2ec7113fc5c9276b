"""What the files of V8's inspector, .cpuprofile and .heapprofile, have in common."""

import re

from truestack.errors import FormatError
from truestack.formats import cpuprofile
from truestack.formats.cpuprofile import CallFrame
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import (
    ANONYMOUS,
    GARBAGE_COLLECTOR,
    OUTSIDE_HEAP,
    Frame,
    Function,
    Kind,
    Owner,
    marker,
)
from truestack.model.profile import Process, Thread
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.named_stacks import MARKERS
from truestack.runtimes.v8.code import regexp_frame
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.scripts import file_name

ROOT = "(root)"
# V8 keeps a CPU sample's innermost 255 frames, does not say if there were more, and then drops
# its own stubs. So a stack may be cut from the first depth, or the second if its root has callers.
V8_DEPTH, V8_SUSPECT_DEPTH = 240, 128
# V8's heap sampler names its own state where no JavaScript was running, and adds "(deopt)" to a
# stack that was being rebuilt. Datadog's client adds "(external)".
_STATES = {
    "(GC)": GARBAGE_COLLECTOR,
    "(external)": OUTSIDE_HEAP,
    **{
        name: marker(name, Owner.COMPILER)
        for name in ("(PARSER)", "(COMPILER)", "(BYTECODE_COMPILER)", "(deopt)")
    },
    **{name: marker(name) for name in ("(V8 API)", "(EXTERNAL)", "(IDLE)", "(JS)", "(LOGGING)")},
}
_NODE_FILE_NAME = re.compile(
    r"(?:CPU|Heap)\.\d{8}\.\d{6}\.(\d{1,9})\.(\d{1,9})\.\d+\.(?:cpu|heap)profile"
)


def whole_text(source: Input) -> str:
    if source.file().stat().st_size > cpuprofile.MAX_BYTES:
        raise FormatError(
            f"it exceeds the limit of {cpuprofile.MAX_BYTES >> 30} GiB for its format"
        )
    return source.whole_text()


def add_thread(builder: ProfileBuilder, name: str) -> None:
    """Node's default file name holds the pid and the worker's number."""
    named = _NODE_FILE_NAME.match(name)
    process = builder.add_process(Process(int(named[1]) if named else None, None))
    worker = f"worker {named[2]}" if named and int(named[2]) else None
    builder.add_thread(Thread(process, None, worker))


def frame_of(call: CallFrame) -> Frame:
    # JSON may hold half of a surrogate pair, which cannot be printed.
    name, url = (
        (text or "").encode(errors="replace").decode() for text in (call.function_name, call.url)
    )
    if not url and name in MARKERS:
        return MARKERS[name]
    if not url and name == ROOT:
        return Frame(Function(name, Kind.MARKER, Owner.RUNTIME))
    if not url and name.startswith("RegExp: "):
        return regexp_frame(name.removeprefix("RegExp: "))
    if not url and name and call.line_number < 0:
        return Frame(Function(name, Kind.BUILTIN, Owner.RUNTIME))
    file = file_name(url)
    kind = Kind.WASM if url.startswith("wasm://") else Kind.JS
    line, column = (max(each + 1, 0) or None for each in (call.line_number, call.column_number))
    owner = script_owner(file) if file else Owner.OWN
    return Frame(Function(name or ANONYMOUS, kind, owner, file or None, line, column))


def heap_frame(call: CallFrame) -> Frame:
    if not call.url and call.function_name in _STATES:
        return _STATES[call.function_name]
    frame = frame_of(call)
    # Of a script that has been collected, V8 knows only the names of its functions.
    if frame.function.kind is Kind.BUILTIN and call.script_id not in (None, 0, "0"):
        frame = Frame(frame.function._replace(kind=Kind.JS, owner=Owner.OWN))
    is_script = frame.function.kind is Kind.JS
    return frame._replace(unsure=reasons.HEAPPROFILE_HIDES_INLINED) if is_script else frame
