"""On x86-64, V8 14 fills code with `int3` as it deoptimizes it, from the start to the exits."""

from collections.abc import Callable

_FILLED = b"\xcc" * 4


def original_instructions(
    read: Callable[[int, int], bytes | None], start: int, size: int
) -> bytes | None:
    """From a process's memory. The start is read again, in case V8 has overtaken the first read."""
    instructions = read(start, size)
    if instructions is None or instructions.startswith(_FILLED):
        return None
    return None if read(start, len(_FILLED)) == _FILLED else instructions
