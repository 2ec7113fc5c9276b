"""Each raises FormatError for a damaged table, and takes time in proportion to its length."""

from collections.abc import Sequence
from typing import Protocol

class TranslationOpcodes(Protocol):
    @property
    def operands(self) -> bytes: ...
    @property
    def begin(self) -> int: ...
    @property
    def frame(self) -> int: ...

def source_positions(
    table: bytes, flag_bits: int
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """Code offsets, script offsets and inlining ids, with -1 for what a row lacks.

    `flag_bits` are those below each delta of the code offset. V8's src/codegen/
    source-position-table.cc writes these.
    """

def baseline_offsets(
    table: bytes, bytecode: bytes, sizes: bytes
) -> tuple[Sequence[int], Sequence[int]]:
    """Where Sparkplug's code for each bytecode starts, and that bytecode's offset.

    `sizes` has three rows: of each opcode alone, and after either prefix. V8 reads such a table in
    src/baseline/bytecode-offset-iterator.cc.
    """

def translated_frames(
    translations: bytes, index: int, opcodes: TranslationOpcodes
) -> list[tuple[int, int]]:
    """The JavaScript frames that a deopt would build, outermost first.

    Each is the index of its function among the literals, and an offset in its bytecode. V8's
    src/deoptimizer/frame-translation-builder.cc writes these.
    """

def translated_functions(translations: bytes, opcodes: TranslationOpcodes) -> set[int]:
    """The indexes of all functions that `translated_frames` can give."""
