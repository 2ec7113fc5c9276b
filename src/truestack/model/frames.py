"""Functions and frames as a profile names them. Both are values: equal fields, same thing."""

from enum import StrEnum
from typing import NamedTuple

from truestack.model.model_reasons import FUNCTION_UNKNOWN
from truestack.model.reasons import Reason


class Kind(StrEnum):
    JS = "js"
    PYTHON = "python"
    WASM = "wasm"
    JIT = "jit"
    BUILTIN = "builtin"
    REGEXP = "regexp"
    NATIVE = "native"
    KERNEL = "kernel"
    MARKER = "marker"


class Owner(StrEnum):
    """Whose code a function is, which is how the summary splits time."""

    OWN = "own"
    DEPENDENCY = "dependency"
    RUNTIME = "runtime"
    GC = "gc"
    COMPILER = "compiler"
    NATIVE = "native"
    KERNEL = "kernel"
    # Work that the program does only because it is profiled.
    PROFILER = "profiler"


class Function(NamedTuple):
    name: str
    kind: Kind
    owner: Owner
    # The source file; for native code without line information, the binary.
    file: str | None = None
    # Where the function starts, counted from 1.
    line: int | None = None
    column: int | None = None
    # The binary that holds a native function.
    module: str | None = None
    # A runtime's machinery, which reports fold into its caller unless asked.
    internal: bool = False
    # What the source calls a function that has no name, such as `filter callback in dedupe`.
    title: str | None = None
    # Only where its path does not tell. `packages.package_of` answers for every function.
    package: str | None = None

    @property
    def label(self) -> str:
        """What people are shown. Programs get `name` and `title` apart."""
        return self.title or self.name


class Frame(NamedTuple):
    function: Function
    # The place being executed, counted from 1.
    line: int | None = None
    column: int | None = None
    tier: str | None = None
    inlined: bool = False
    # Why this frame may be wrong or may hide others.
    unsure: Reason | None = None
    # It is suspended, and awaits the rest of the stack. JSON calls this `async`.
    awaits: bool = False
    # In awaited time: this call of its function had come past this await before, so it is in a
    # later turn of a loop.
    repeats: bool = False


def marker(name: str, owner: Owner = Owner.RUNTIME, unsure: Reason | None = None) -> Frame:
    return Frame(Function(name, Kind.MARKER, owner), unsure=unsure)


def as_machinery(frame: Frame, owner: Owner) -> Frame:
    return frame._replace(function=frame.function._replace(owner=owner, internal=True))


TRUNCATED = marker("(truncated)", Owner.NATIVE)
UNRESOLVED = marker("(unresolved function)", unsure=FUNCTION_UNKNOWN)
GARBAGE_COLLECTOR = marker("(garbage collector)", Owner.GC)
IDLE = marker("(idle)")
PROGRAM = marker("(program)")
# Each is the whole stack of blocked time whose own is not known.
SHORT_WAITS = marker("(waits too short to see)", Owner.NATIVE)
UNSEEN_WAIT = marker("(stack not seen)", Owner.NATIVE)
# Ends the stack of bytes that are not in a runtime's heap, such as the contents of a Buffer.
OUTSIDE_HEAP = marker("(outside the heap)")

ANONYMOUS = "(anonymous)"
UNKNOWN = "[unknown]"

INTERPRETER = "interpreter"
