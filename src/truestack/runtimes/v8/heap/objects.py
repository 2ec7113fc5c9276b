"""Copies functions and their bytecode out of one heap."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.v8_log import join_surrogates
from truestack.formats.v8_tables import source_positions
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.layout import ScriptWord
from truestack.runtimes.v8.heap.memory import (
    ARRAY_HEADER,
    LARGEST_TABLE,
    Memory,
    UnreadableError,
    half,
    smi,
    strong,
)

SHARED_DATA = 8
# --interpreted-frames-native-stack wraps each bytecode in such an object.
INTERPRETER_DATA_BYTECODE = 8
_DEBUG_INFO_SCRIPT = 24
_UNCOMPILED_NAME, _UNCOMPILED_POSITIONS = 8, 16
_LONGEST_NAME = 1 << 16
# ScopeInfo's flags and limits, in src/objects/scope-info.tq.
_SAVES_CLASS_VARIABLE, _HAS_FUNCTION_NAME, _HAS_INFERRED_NAME = 1 << 10, 3 << 12, 1 << 14
_FEWEST_LOCALS_IN_A_TABLE = 75


class FunctionKey(NamedTuple):
    """Tells a function from all others of its isolate, wherever it moves."""

    script: int
    start: int
    end: int


class Bytecode:
    """Its offsets count from the first instruction, and -1 is the function's entry."""

    def __init__(
        self, pointer: int, epoch: int, size: int, positions: bytes, flag_bits: int, origin: int
    ) -> None:
        """`origin` is a pointer that it shares with the copy which holds a debugger's breaks."""
        self._origin = origin
        self.pointer, self.epoch, self.size, self.positions = pointer, epoch, size, positions
        self._flag_bits = flag_bits
        # Nothing leads from bytecode to its function, so this waits for a frame to show it.
        self.function: SharedFunction | None = None

    def adopt(self, function: "SharedFunction") -> bool:
        """Takes a function for its own if that has this bytecode.

        In a later epoch, the very same bytes there may be those of a new function.
        """
        its, own = function.bytecode, (self._origin, self.epoch, self.positions)
        is_its = its is not None and (its._origin, its.epoch, its.positions) == own
        if is_its and self.function is None:
            self.function = function
        return is_its

    def script_offset(self, offset: int) -> int | None:
        offsets, positions = self._rows
        row = bisect_right(offsets, offset) - 1
        return positions[row] if row >= 0 and positions[row] >= 0 else None

    @cached_property
    def _rows(self) -> tuple[Sequence[int], Sequence[int]]:
        try:
            return source_positions(self.positions, self._flag_bits)[:2]
        except FormatError:
            return (), ()


class SharedFunction(NamedTuple):
    """A SharedFunctionInfo. Its pointers held in the epoch in which it was read."""

    pointer: int
    key: FunctionKey
    name: str
    script: int
    bytecode: Bytecode | None


class Objects:
    """What has been read in one epoch of one heap. Every method raises UnreadableError.

    A dead function looks whole until it is swept, though what it points to may be another's by
    then. So only those count that their scripts still list, and scripts that the isolate does.
    """

    def __init__(self, memory: Memory, heap: Heap, is_listed: Callable[[int], bool]) -> None:
        self._heap, self._epoch, self._is_listed = heap, heap.epoch, is_listed
        self._memory, self._build, self._layout = memory, memory.build, memory.layout
        self._functions: dict[int, SharedFunction] = {}
        self._bytecodes: dict[int, Bytecode] = {}
        # The id of each, and its list of functions.
        self._scripts: dict[int, tuple[int, int]] = {}

    def shared_by(self, closure: int) -> int:
        """A closure that has been moved keeps its fields for a while, but not its map."""
        return self._memory.word(closure - 1 + self._build.function_shared)

    def function(self, pointer: int) -> SharedFunction:
        known = self._functions.get(pointer)
        if known is None or known.bytecode is None:  # it may have been compiled since
            known = self._read_function(pointer)
            if self._heap.refresh() != self._epoch:
                raise UnreadableError("a function of another epoch")
            self._functions[pointer] = known
            if known.bytecode is not None:
                known.bytecode.function = known
        return known

    def bytecode(self, pointer: int) -> Bytecode:
        if (known := self._bytecodes.get(pointer)) is None:
            memory, positions = self._memory, self._layout.bytecode_positions
            fields = memory.fields(pointer, self._build.bytecode_type, positions + 8)
            if not 0 < (size := smi(fields[1])) <= LARGEST_TABLE:
                raise UnreadableError("bytecode is too long")
            table = memory.byte_array(fields[positions // 8]) or b""
            origin = fields[positions // 8] if table else pointer
            flag_bits = self._layout.position_flag_bits
            known = Bytecode(pointer, self._epoch, size, table, flag_bits, origin)
            self._bytecodes[pointer] = known
        return known

    def bytecode_in(self, data: int) -> Bytecode | None:
        """For what a function or its Sparkplug code holds in the place of its bytecode."""
        memory, build = self._memory, self._build
        kind = memory.type_of(data) if data & 1 else None
        if kind == build.code_type:
            data = memory.word(data - 1 + self._layout.code_deopt_data)
            kind = memory.type_of(data)
        if kind == build.interpreter_data_type:
            data, kind = memory.word(data - 1 + INTERPRETER_DATA_BYTECODE), build.bytecode_type
        return self.bytecode(data) if kind == build.bytecode_type else None

    def _read_function(self, pointer: int) -> SharedFunction:
        memory, layout = self._memory, self._layout
        fields = memory.fields(pointer, self._build.shared_type, layout.shared_literal_id + 4)
        data, named_by = fields[SHARED_DATA // 8], fields[layout.shared_name // 8]
        script = fields[layout.shared_script // 8]
        if script not in self._scripts and memory.type_of(script) == self._build.debug_info_type:
            script = memory.word(script - 1 + _DEBUG_INFO_SCRIPT)
        script_id, functions = self._script(script)
        entry = functions - 1 + ARRAY_HEADER + 8 * half(fields, layout.shared_literal_id)
        if strong(memory.word(entry)) != pointer:
            raise UnreadableError("a dead function")
        if named_by & 1 and memory.type_of(named_by) == self._build.scope_type:
            names, start, end = self._from_scope(named_by - 1)
        else:
            names, start, end = self._from_uncompiled(named_by, data)
        if not 0 <= start <= end:
            raise UnreadableError("a function ends before it starts")
        name = next(filter(None, (memory.string(each, _LONGEST_NAME) for each in names)), "")
        key = FunctionKey(script_id, start, end)
        return SharedFunction(pointer, key, join_surrogates(name), script, self.bytecode_in(data))

    def _script(self, pointer: int) -> tuple[int, int]:
        if pointer not in self._scripts:
            fields = self._memory.fields(
                pointer, self._build.script_type, 8 * (ScriptWord.FUNCTIONS + 1)
            )
            if not self._is_listed(pointer):
                raise UnreadableError("a dead script")
            self._scripts[pointer] = smi(fields[ScriptWord.ID]), fields[ScriptWord.FUNCTIONS]
        return self._scripts[pointer]

    def _from_scope(self, address: int) -> tuple[list[int], int, int]:
        """Pointers to its name and to the one that V8 inferred, and its place in the script."""
        memory, is_recent = self._memory, self._layout.scope_starts_with_positions
        _, flags, _, locals_, start, end = memory.words(address, 6)
        flags, count = flags if is_recent else smi(flags), smi(locals_)
        if not 0 <= count < LARGEST_TABLE:
            raise UnreadableError("a scope is too large")
        skipped = count + (count if count < _FEWEST_LOCALS_IN_A_TABLE else 1)
        skipped += bool(flags & _SAVES_CLASS_VARIABLE) + (6 if is_recent else 4)
        named, inferred = 2 * bool(flags & _HAS_FUNCTION_NAME), bool(flags & _HAS_INFERRED_NAME)
        slots = memory.words(address + 8 * skipped, named + inferred + (0 if is_recent else 2))
        if not is_recent:
            start, end = slots[-2:]
        return [*slots[: bool(named)], *slots[named : named + inferred]], smi(start), smi(end)

    def _from_uncompiled(self, name: int, data: int) -> tuple[list[int], int, int]:
        if self._memory.type_of(data) not in self._build.uncompiled_types:
            raise UnreadableError("not a function of JavaScript")
        fields = self._memory.words(data - 1, 3)
        end, start = divmod(fields[_UNCOMPILED_POSITIONS // 8], 1 << 32)
        return [name, fields[_UNCOMPILED_NAME // 8]], start, end
