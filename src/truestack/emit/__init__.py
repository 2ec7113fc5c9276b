"""Makes a JIT profilable. Needs only the standard library; docs/jit-authors.md is the guide."""

from truestack.emit.adopt import adopt_eh_frame
from truestack.emit.arena import Arena
from truestack.emit.cfi_builder import Cfi
from truestack.emit.code import Code
from truestack.emit.errors import EmitError
from truestack.emit.gdb import register_with_gdb
from truestack.emit.libgcc import register_with_libgcc
from truestack.emit.source import Function, Position, Script
from truestack.emit.writer import JitDump

__all__ = [
    "Arena",
    "Cfi",
    "Code",
    "EmitError",
    "Function",
    "JitDump",
    "Position",
    "Script",
    "adopt_eh_frame",
    "register_with_gdb",
    "register_with_libgcc",
]
