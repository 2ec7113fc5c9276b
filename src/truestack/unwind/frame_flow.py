"""Unwinding rules for code that has no CFI, found by following its instructions."""

from collections.abc import Mapping
from typing import NamedTuple

from truestack.arch import Architecture
from truestack.model.rules import Rule, Saved, Where
from truestack.unwind.flow import exits, gaps, values
from truestack.unwind.flow.decoder import LONGEST_INSTRUCTION, Decoder, epilogues
from truestack.unwind.flow.effects import WORD, Control
from truestack.unwind.flow.values import CALLER_FP, RETURN_ADDRESS, Known, Value
from truestack.unwind.flow.walk import Paths, Walker


class FrameState(NamedTuple):
    """The frame just before an instruction runs."""

    # CFA = sp + this, and CFA = fp + this. None where the register says nothing of the CFA.
    sp: int | None
    fp: int | None
    # Each is AT_CFA_OFFSET, IN_REGISTER (perhaps its own) or, when lost, UNDEFINED.
    caller_fp: Saved
    return_address: Saved
    # False after sp moved by an amount known only at run time. The places above are still right,
    # but the CFA is not the caller's sp, so only a caller with a frame pointer can be unwound.
    exact: bool = True
    # No path from an entry proves this state: it is the one that fits the code around it.
    inferred: bool = False
    # A register and its distance to the CFA, for when neither sp nor fp has one.
    other_base: tuple[int, int] | None = None

    @property
    def lost(self) -> bool:
        return Where.UNDEFINED in (self.return_address.where, self.caller_fp.where)


class Step(NamedTuple):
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


def follow(
    arch: Architecture,
    code: bytes,
    entries: Mapping[int, FrameState],
    *,
    callees_may_pop: bool = True,
) -> dict[int, Step]:
    """The state at each instruction that branches lead to from `entries`, by offset.

    With `callees_may_pop`, sp is unknown after a call made from a frame.
    """
    starts = {offset: _known(arch, state) for offset, state in entries.items()}
    paths = Walker(Decoder(arch, code), callees_may_pop).walk(starts)
    return _steps(arch, paths, inferred=False)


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
        self._entry = _known(arch, entry or entry_state(arch))
        self._steps: dict[int, Step] | None = None
        self._during_calls: dict[int, FrameState] = {}
        self._gaps_filled = False
        self._elsewhere: FrameState | None = None

    def state_at(self, offset: int) -> FrameState | None:
        """Inside a call instruction, as at a return address minus 1, it is what a callee leaves."""
        if not 0 <= offset < len(self._code):
            return None
        if self._steps is None:
            self._steps = {}
            self._add(self._edges() if self._keeps_frame_pointer else self._reached()[1])
        state = self._find(self._steps, offset) or self._elsewhere
        if state is None and not self._gaps_filled:
            self._gaps_filled = True
            self._add(gaps.fill(*self._reached(), callees_may_pop=True), inferred=True)
            state = self._find(self._steps, offset)
        return state

    def _reached(self) -> tuple[Decoder, Paths]:
        # Not kept: decoded text takes far more memory than states, and few functions need it twice.
        decoder = Decoder(self._arch, self._code)
        return decoder, Walker(decoder, callees_may_pop=True).walk({0: self._entry})

    def _edges(self) -> Paths:
        arch = self._arch
        teardowns = set(epilogues(arch, self._code))
        walker = Walker(
            Decoder(arch, self._code),
            callees_may_pop=True,
            ends_at_calls=True,
            stops_at=lambda offset, known: known.has_frame(arch) and offset not in teardowns,
        )
        prologue = walker.walk({0: self._entry})
        built = prologue.stops[0][1] if prologue.stops else _known(arch, framed_state(arch))
        body = values.after_call(arch, built, callee_may_pop=True)
        self._elsewhere = _state(arch, body, inferred=False)
        self._add(prologue)
        return walker.walk(dict.fromkeys(teardowns - prologue.known.keys(), body))

    def _add(self, paths: Paths, *, inferred: bool = False) -> None:
        arch = self._arch
        self._steps = _steps(arch, paths, inferred=inferred) | (self._steps or {})
        shared: dict[int, FrameState] = {}
        for offset, (_, action) in paths.instructions.items():
            if action.control is Control.CALL:
                known = paths.known[offset]
                if id(known) not in shared:
                    left = values.after_call(arch, known, callee_may_pop=False)
                    shared[id(known)] = _state(arch, left, inferred=inferred)
                self._during_calls.setdefault(offset, shared[id(known)])

    def _find(self, steps: dict[int, Step], offset: int) -> FrameState | None:
        if offset in steps:
            return steps[offset].state
        for start in range(offset - 1, offset - LONGEST_INSTRUCTION, -1):
            if start in steps and offset < start + steps[start].size:
                return self._during_calls.get(start, steps[start].state)
        return None


def _steps(arch: Architecture, paths: Paths, *, inferred: bool) -> dict[int, Step]:
    shared: dict[int, FrameState] = {}
    steps = {}
    for offset, known in paths.known.items():
        if id(known) not in shared:
            shared[id(known)] = _state(arch, known, inferred=inferred)
        steps[offset] = Step(paths.instructions[offset][0], shared[id(known)])
    for offset, excess in exits.heights(arch, paths).items():
        sp = arch.entry_cfa_offset + excess
        state = entry_state(arch)._replace(sp=sp, exact=False, inferred=True)
        steps[offset] = Step(steps[offset].size, state)
    return steps


def _known(arch: Architecture, state: FrameState) -> Known:
    bases = [(arch.sp, state.sp), (arch.fp, state.fp), state.other_base or (arch.sp, None)]
    known = Known({base: -to_cfa for base, to_cfa in bases if to_cfa is not None}, {}, state.exact)
    held: dict[Value, Saved] = {CALLER_FP: state.caller_fp, RETURN_ADDRESS: state.return_address}
    for value, (_, where, operand) in held.items():
        if where in (Where.AT_CFA_OFFSET, Where.IN_REGISTER) and isinstance(operand, int):
            (known.slots if where is Where.AT_CFA_OFFSET else known.registers)[operand] = value
    return known


def _state(arch: Architecture, known: Known, *, inferred: bool) -> FrameState:
    cfa = 0
    if not known.anchor_is_cfa:
        # Any place would do. This one is above all that the rule reads, as a true CFA is.
        cfa = max((slot + WORD for slot in known.slots), default=known.address_in(arch.sp) or 0)
    distances = {
        register: cfa - value
        for register, value in known.registers.items()
        if isinstance(value, int)
    }

    def place(column: int, value: Value) -> Saved:
        if column == arch.fp and known.registers.get(column) == value:
            return Saved(column, Where.IN_REGISTER, column)
        if slots := [slot for slot, held in known.slots.items() if held == value]:
            return Saved(column, Where.AT_CFA_OFFSET, max(slots) - cfa)
        if registers := [register for register, held in known.registers.items() if held == value]:
            return Saved(column, Where.IN_REGISTER, max(registers))
        return Saved(column, Where.UNDEFINED)

    sp, fp = distances.get(arch.sp), distances.get(arch.fp)
    return FrameState(
        sp,
        fp,
        place(arch.fp, CALLER_FP),
        place(arch.return_column, RETURN_ADDRESS),
        known.anchor_is_cfa,
        inferred,
        min(distances.items(), default=None) if sp is None and fp is None else None,
    )
