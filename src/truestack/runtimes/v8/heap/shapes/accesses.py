"""Finds a function in a heap, and the property accesses in its bytecode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.layout import ScriptWord
from truestack.runtimes.v8.heap.memory import LARGEST_TABLE, Memory, UnreadableError, smi, strong
from truestack.runtimes.v8.heap.objects import Bytecode, FunctionKey, Objects, SharedFunction
from truestack.runtimes.v8.heap.script_list import ScriptLists

_Found = TypeVar("_Found")

# The opcodes 0 and 1 widen the operands of the next.
_OPERAND_BYTES = (2, 4)
# A class's initializers are listed apart from their place.
_NEIGHBOURS = 16


class Access(NamedTuple):
    # In its script.
    position: int
    is_store: bool
    # A pointer to the property's name, unless the access is by a key.
    name: int | None
    # In its function's feedback vector.
    slot: int


def find_function(
    memory: Memory, lists: ScriptLists, heap: Heap, objects: Objects, key: FunctionKey
) -> SharedFunction | None:
    """Scripts are listed by their ids, and functions by their starts. Raises UnreadableError."""

    def script_id(script: int) -> int:
        size = 8 * (ScriptWord.ID + 1)
        return smi(memory.fields(script, memory.build.script_type, size)[ScriptWord.ID])

    scripts = lists.last(heap, LARGEST_TABLE)
    near = _around(scripts, script_id, lambda each: each < key.script)
    if (script := next((at for at, each in near if each == key.script), None)) is None:
        return None
    listed = memory.array(memory.word(script - 1 + 8 * ScriptWord.FUNCTIONS))
    pointers = [strong(each) for each in listed if each & 3 == 3 and each > 3]
    functions = _around(pointers, objects.function, lambda each: each.key.start < key.start)
    return next((each for _, each in functions if each.key == key), None)


def _around(
    pointers: Sequence[int], read: Callable[[int], _Found], is_before: Callable[[_Found], bool]
) -> Iterator[tuple[int, _Found]]:
    """Bisects a list that is nearly in order, and holds other objects too. Nearest first."""

    def readable(indexes: range) -> Iterator[tuple[int, _Found]]:
        for index in indexes:
            with suppress(UnreadableError):
                yield index, read(pointers[index])

    low, high = 0, len(pointers)
    while low < high:
        middle = (low + high) // 2
        probe = next(readable(range(middle, min(middle + _NEIGHBOURS, high))), None)
        low, high = (probe[0] + 1, high) if probe and is_before(probe[1]) else (low, middle)
    later = range(low, min(low + _NEIGHBOURS, len(pointers)))
    for indexes in (later, range(low - 1, max(low - _NEIGHBOURS, 0) - 1, -1)):
        yield from ((pointers[index], found) for index, found in readable(indexes))


def accesses(memory: Memory, bytecode: Bytecode) -> Iterator[Access]:
    """Raises UnreadableError."""
    build, opcodes = memory.build, memory.layout.access_opcodes
    code = memory.read(bytecode.pointer - 1 + build.bytecode_header, bytecode.size)
    constants = memory.array(memory.word(bytecode.pointer - 1 + memory.layout.bytecode_constants))
    sizes = build.facts.bytecode_sizes
    count, start = len(sizes) // 3, 0
    while start < len(code):
        is_widened = code[start] < len(_OPERAND_BYTES)
        row, width = (code[start] + 1, _OPERAND_BYTES[code[start]]) if is_widened else (0, 1)
        at = start + is_widened
        if at == len(code) or code[at] >= count or not sizes[row * count + code[at]]:
            raise UnreadableError("not bytecode")
        opcode, end = code[at], at + sizes[row * count + code[at]]
        position = bytecode.script_offset(start) if opcode in opcodes else None
        if position is not None:
            # The slot is the last operand, and a name's index is before it.
            index, slot = (
                int.from_bytes(code[each : each + width], "little")
                for each in (end - 2 * width, end - width)
            )
            is_named = opcode in (opcodes.named_load, opcodes.named_store)
            if is_named and index >= len(constants):
                raise UnreadableError("a name is not among the constants")
            is_store = opcode in (opcodes.named_store, opcodes.keyed_store)
            yield Access(position, is_store, constants[index] if is_named else None, slot)
        start = end
