"""Unwinding rules for code that has no CFI, found by following its instructions."""

from enum import Enum, auto
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from truestack.arch import Architecture
from truestack.model.rules import Rule, Saved, Where
from truestack.unwind.flow import exits, gaps, values
from truestack.unwind.flow.decoder import LONGEST_INSTRUCTION, Decoder, epilogues
from truestack.unwind.flow.effects import WORD, Control
from truestack.unwind.flow.paths import Explorer, Paths
from truestack.unwind.flow.states import FrameState, known_in, state_of

__all__ = [
    "FlowRules",
    "FrameState",
    "Shape",
    "entry_state",
    "frame_pointer_rule",
    "framed_state",
    "holds_no_code",
    "rule_for",
]


class Shape(Enum):
    """What code shows itself to be, when it is followed from its first byte as if just called."""

    FRAMED_FUNCTION = auto()
    FRAMELESS_FUNCTION = auto()
    # It runs or branches off its end, or returns from a frame that it did not build.
    PART_OF_A_FUNCTION = auto()
    # It leaves only by jumps, as both a stub and a basic block do.
    UNCLEAR = auto()


def holds_no_code(code: bytes) -> bool:
    """Whether these are the bytes of memory that had yet to be filled: zeros, or x86-64's traps."""
    return bool(code) and (not any(code[:4]) or (len(code) > 1 and not code.strip(b"\xcc")))


class _Instruction(NamedTuple):
    size: int
    state: FrameState


def entry_state(arch: Architecture) -> FrameState:
    """At the first instruction of a function that was called."""
    column = arch.return_column
    return FrameState(
        sp=arch.entry_cfa_offset,
        fp=None,
        caller_fp=Saved(arch.fp, Where.IN_REGISTER, arch.fp),
        return_address=Saved(column, Where.AT_CFA_OFFSET, -WORD)
        if arch.entry_cfa_offset
        else Saved(column, Where.IN_REGISTER, column),
    )


def framed_state(arch: Architecture) -> FrameState:
    """With fp pointing at the caller's fp, and the return address above that."""
    return FrameState(
        sp=None,
        fp=2 * WORD,
        caller_fp=Saved(arch.fp, Where.AT_CFA_OFFSET, -2 * WORD),
        return_address=Saved(arch.return_column, Where.AT_CFA_OFFSET, -WORD),
    )


def rule_for(arch: Architecture, state: FrameState) -> Rule:
    if state.fp is not None:
        base = arch.fp, state.fp
    else:
        base = state.other_base or (arch.sp, state.sp or 0)
    if state.caller_fp == (arch.fp, Where.IN_REGISTER, arch.fp):
        return Rule(*base, (state.return_address,))
    return Rule(*base, (state.caller_fp, state.return_address))


def frame_pointer_rule(arch: Architecture) -> Rule:
    return rule_for(arch, framed_state(arch))


class FlowRules:
    """The states of one function, worked out when first asked for.

    `keeps_frame_pointer` promises a frame everywhere but in the prologue and the epilogues, so
    only those are disassembled. A call from the prologue is taken to build the frame, as the one
    in V8's baseline code does.
    """

    def __init__(
        self,
        arch: Architecture,
        code: bytes,
        *,
        keeps_frame_pointer: bool,
        entry: FrameState | None = None,
    ) -> None:
        self._arch = arch
        self._code = code
        self._keeps_frame_pointer = keeps_frame_pointer
        self._entry = known_in(arch, entry or entry_state(arch))
        self._instructions: dict[int, _Instruction] = {}
        self._during_calls: dict[int, FrameState] = {}
        self._followed = False
        self._gaps_filled = keeps_frame_pointer
        self._elsewhere: FrameState | None = None
        self._shape = Shape.FRAMED_FUNCTION

    @property
    def shape(self) -> Shape:
        self._follow()
        return self._shape

    def state_at(self, offset: int) -> FrameState | None:
        """Inside a call instruction, as at a return address minus 1, it is what a callee leaves."""
        if not 0 <= offset < len(self._code):
            return None
        self._follow()
        if state := self._find(offset):
            return state
        self._fill_gaps()
        return self._find(offset)

    def table(self) -> list[tuple[int, FrameState | None]]:
        """Each state with the offset from which it holds."""
        self._follow()
        self._fill_gaps()
        ends = (offset + each.size for offset, each in self._instructions.items())
        table = dict.fromkeys([0, *ends], self._elsewhere)
        table |= {offset: each.state for offset, each in self._instructions.items()}
        rows = sorted(row for row in table.items() if row[0] < len(self._code))
        return [next(run) for _, run in groupby(rows, key=itemgetter(1))]

    def _follow(self) -> None:
        if not self._followed:
            self._followed = True
            if self._keeps_frame_pointer:
                self._add(self._edges())
            else:
                paths = self._reached()[1]
                self._add(paths)
                self._shape = _shape_of(self._arch, paths)

    def _fill_gaps(self) -> None:
        if not self._gaps_filled:
            self._gaps_filled = True
            self._add(gaps.fill(*self._reached()), inferred=True)

    def _reached(self) -> tuple[Decoder, Paths]:
        # Not kept: decoded text takes far more memory than states, and few functions need it twice.
        decoder = Decoder(self._arch, self._code)
        return decoder, Explorer(decoder, callees_may_pop=True).explore({0: self._entry})

    def _edges(self) -> Paths:
        arch = self._arch
        teardowns = set(epilogues(arch, self._code))
        explorer = Explorer(
            Decoder(arch, self._code),
            callees_may_pop=True,
            ends_at_frameless_calls=True,
            stops_at=lambda offset, known: offset not in teardowns and known.has_frame_record(arch),
        )
        prologue = explorer.explore({0: self._entry})
        built = prologue.stops[0][1] if prologue.stops else known_in(arch, framed_state(arch))
        body = values.after_call(arch, built, callee_may_pop=True)
        self._elsewhere = state_of(arch, body)
        self._add(prologue)
        return explorer.explore(dict.fromkeys(teardowns - prologue.known.keys(), body))

    def _add(self, paths: Paths, *, inferred: bool = False) -> None:
        arch = self._arch
        self._instructions = _instructions_on(arch, paths, inferred=inferred) | self._instructions
        shared: dict[int, FrameState] = {}
        for offset, (_, action) in paths.instructions.items():
            if action.control is Control.CALL:
                known = paths.known[offset]
                if id(known) not in shared:
                    left = values.after_call(arch, known, callee_may_pop=False)
                    shared[id(known)] = state_of(arch, left, inferred=inferred)
                self._during_calls.setdefault(offset, shared[id(known)])

    def _find(self, offset: int) -> FrameState | None:
        found = self._instructions
        if offset in found:
            return found[offset].state
        for start in range(offset - 1, offset - LONGEST_INSTRUCTION, -1):
            if start in found and offset < start + found[start].size:
                return self._during_calls.get(start, found[start].state)
        return self._elsewhere


def _shape_of(arch: Architecture, paths: Paths) -> Shape:
    if any(known.has_frame(arch) for known in paths.known.values()):
        return Shape.FRAMED_FUNCTION
    ways_out = [(paths.instructions[at][1].control, paths.known[at]) for at in paths.exits]
    returns = [known for control, known in ways_out if control is Control.RETURN]
    if any(known.can_leave(arch) for known in returns):
        return Shape.FRAMELESS_FUNCTION
    if (
        None in paths.strays
        or any(control is Control.BRANCH for control, _ in ways_out)
        or any(not known.holds(values.RETURN_ADDRESS) for known in returns)
    ):
        return Shape.PART_OF_A_FUNCTION
    return Shape.UNCLEAR


def _instructions_on(
    arch: Architecture, paths: Paths, *, inferred: bool
) -> dict[int, _Instruction]:
    shared: dict[int, FrameState] = {}
    found = {}
    for offset, known in paths.known.items():
        if id(known) not in shared:
            shared[id(known)] = state_of(arch, known, inferred=inferred)
        found[offset] = _Instruction(paths.instructions[offset][0], shared[id(known)])
    for offset, excess in exits.heights(arch, paths).items():
        sp = arch.entry_cfa_offset + excess
        state = entry_state(arch)._replace(sp=sp, exact=False, inferred=True)
        found[offset] = _Instruction(found[offset].size, state)
    return found
