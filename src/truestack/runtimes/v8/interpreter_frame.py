"""What an interpreted frame of V8's holds, and so which bytecode it runs."""

from collections.abc import Sequence

from truestack.model.code import InterpreterFrame, Slot
from truestack.runtimes.v8.processors import CONVENTIONS

# kContextOffset, kBytecodeArrayFromFp, kBytecodeOffsetFromFp, in src/execution/frame-constants.h.
# Of the context only the tag is kept, since its address differs from closure to closure.
_SLOTS = Slot(-8, mask=1), Slot(-32), Slot(-40)
_LOWER_HALF = 0xFFFFFFFF
_LARGEST_OFFSET = 1 << 26


def decode(
    context_tag: int | None,
    bytecode: int | None,
    offset: int | None,
    bytecode_register: int | None,
    offset_register: int | None,
) -> Sequence[tuple[int, int]] | None:
    # The interpreter builds other frames too, which have an even marker in the context's place.
    if context_tag == 0:
        return None
    if bytecode is None or offset is None:
        return ()
    saved = bytecode, _small_integer(offset)
    # While a handler runs, the offset's slot is stale and the registers are current.
    is_current = bytecode_register == bytecode
    if is_current and offset_register is not None and offset_register < _LARGEST_OFFSET:
        return (bytecode, offset_register), saved
    return (saved,)


def _small_integer(word: int) -> int:
    """It fills the upper half; or under pointer compression, as in Chromium, the lower one.

    See SmiTagging, in include/v8-internal.h. An offset counts a header, and so is never 0.
    """
    return (word & _LOWER_HALF) >> 1 or word >> 32


INTERPRETER_FRAMES = {
    arch: InterpreterFrame(_SLOTS, conventions.bytecode_registers, decode)
    for arch, conventions in CONVENTIONS.items()
}
