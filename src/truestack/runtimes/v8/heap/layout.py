"""Where each V8 that a test covers keeps what we read. Offsets count from an object's start.

These are for x86-64 and AArch64 without pointer compression, as Node is built. What V8 publishes
for debuggers (the `v8dbg_` symbols) is in `Constants`; the rest is here.
"""

from enum import IntEnum
from typing import NamedTuple

# A weak reference whose object has died.
CLEARED = 3


class ScriptWord(IntEnum):
    """The same in all versions. From src/objects/script.tq."""

    SOURCE = 1
    NAME = 2
    LINE_OFFSET = 3
    COLUMN_OFFSET = 4
    ID = 8
    FUNCTIONS = 11


class TranslationOpcodes(NamedTuple):
    """From src/deoptimizer/translation-opcode.h. The last opcode copies from a base."""

    # How many each has.
    operands: bytes
    # The first of the two that begin a translation, and of the two for a JavaScript frame.
    begin: int
    frame: int


def _opcodes(operands: str, begin: int, frame: int) -> TranslationOpcodes:
    return TranslationOpcodes(bytes(map(int, operands)), begin, frame)


class AccessOpcodes(NamedTuple):
    """GetNamedProperty and the like, in src/interpreter/bytecodes.h."""

    named_load: int
    keyed_load: int
    named_store: int
    keyed_store: int


class Layout(NamedTuple):
    # A page's header has its Heap and the start of its objects, or leads to what has them.
    page_has_metadata: bool
    page_heap: int
    heap_isolate: int
    # Heap::ms_count_, between gc_state_ and gc_count_.
    heap_full_collections: int
    # ThreadLocalTop's isolate_ and thread_id_.
    isolate_itself: int
    isolate_thread: int

    code_deopt_data: int  # or Sparkplug's bytecode
    code_positions: int  # or Sparkplug's offsets
    code_flags: int
    code_size: int  # the metadata's size follows
    regexp_kind: int

    bytecode_positions: int
    bytecode_constants: int
    access_opcodes: AccessOpcodes
    vector_slots: int
    shared_name: int
    shared_script: int
    shared_literal_id: int
    # Whether a ScopeInfo has its positions before its names, and flags that are not a Smi.
    scope_starts_with_positions: bool

    # Indexes in DeoptimizationData. The eager count follows the first exit, and then the lazy one.
    deopt_first_exit: int
    deopt_entries: int
    translation_opcodes: TranslationOpcodes
    position_flag_bits: int
    # Of the four words that open Maglev's table of safepoints. Their encoding follows.
    safepoint_count_word: int


_NODE_20 = Layout(
    page_has_metadata=False,
    page_heap=16,
    heap_isolate=80,
    heap_full_collections=576,
    isolate_itself=272,
    isolate_thread=288,
    code_deopt_data=16,
    code_positions=24,
    code_flags=48,
    code_size=56,
    regexp_kind=3,
    bytecode_positions=32,
    bytecode_constants=16,
    access_opcodes=AccessOpcodes(0x2D, 0x2F, 0x32, 0x34),
    vector_slots=56,
    shared_name=16,
    shared_script=32,
    shared_literal_id=52,
    scope_starts_with_positions=False,
    deopt_first_exit=8,
    deopt_entries=11,
    translation_opcodes=_opcodes("103311313111112111111115333401111121", 2, 23),
    position_flag_bits=1,
    safepoint_count_word=0,
)
_NODE_22 = _NODE_20._replace(
    page_has_metadata=True,
    page_heap=24,
    heap_isolate=24,
    heap_full_collections=432,
    isolate_itself=368,
    isolate_thread=376,
    code_deopt_data=8,
    code_positions=16,
    code_size=52,
    bytecode_positions=24,
    bytecode_constants=40,
    access_opcodes=AccessOpcodes(0x2F, 0x31, 0x35, 0x37),
    translation_opcodes=_opcodes("5333213432103311111111111111111101111121", 12, 0),
)
_NODE_24 = _NODE_22._replace(
    page_heap=64,
    heap_full_collections=568,
    isolate_itself=416,
    isolate_thread=424,
    code_flags=52,
    code_size=56,
    access_opcodes=AccessOpcodes(0x33, 0x35, 0x39, 0x3B),
    vector_slots=48,
    shared_name=24,
    shared_script=40,
    shared_literal_id=60,
    scope_starts_with_positions=True,
    deopt_first_exit=9,
    deopt_entries=12,
    translation_opcodes=_opcodes("643321343331003311101111111111111111101111121", 14, 0),
    safepoint_count_word=1,
)
_NODE_25 = _NODE_24._replace(isolate_itself=424, isolate_thread=432, position_flag_bits=2)
_NODE_26 = _NODE_25._replace(heap_isolate=8, heap_full_collections=576, regexp_kind=4)

LAYOUTS = {
    (11, 3): _NODE_20,
    (12, 4): _NODE_22,
    (13, 6): _NODE_24,
    (14, 1): _NODE_25,
    (14, 6): _NODE_26,
}
