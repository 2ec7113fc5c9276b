"""Makes a JIT profilable. Needs only the standard library; docs/jit-authors.md is the guide."""

# Spelled out, because importing `typing` would take longer than all the rest of this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from truestack.emit.adopt import adopt_eh_frame
    from truestack.emit.arena import Arena
    from truestack.emit.cfi_builder import Cfi
    from truestack.emit.code_object import Code
    from truestack.emit.emit_error import EmitError
    from truestack.emit.gdb import register_with_gdb
    from truestack.emit.libgcc import register_with_libgcc
    from truestack.emit.llvm.public import profile_llvmlite, profile_numba
    from truestack.emit.source_positions import Function, Position, Script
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
    "profile_llvmlite",
    "profile_numba",
    "register_with_gdb",
    "register_with_libgcc",
]

_MODULES = {
    "adopt": ("adopt_eh_frame",),
    "arena": ("Arena",),
    "cfi_builder": ("Cfi",),
    "code_object": ("Code",),
    "emit_error": ("EmitError",),
    "gdb": ("register_with_gdb",),
    "libgcc": ("register_with_libgcc",),
    "llvm.public": ("profile_llvmlite", "profile_numba"),
    "source_positions": ("Function", "Position", "Script"),
    "writer": ("JitDump",),
}


def __getattr__(name: str) -> object:
    """Loads a name at its first use, so that a program which never compiles pays nothing."""
    for module, names in _MODULES.items():
        if name in names:
            value = getattr(__import__(f"{__name__}.{module}", fromlist=names), name)
            globals()[name] = value
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
