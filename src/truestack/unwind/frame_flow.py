"""Unwinding rules for code that has no CFI, found by following its instructions."""

from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from truestack.arch import Architecture
from truestack.model.rules import Rule, Saved, Where
from truestack.unwind.flow import exits, gaps, values
from truestack.unwind.flow.decoder import LONGEST_INSTRUCTION, Decoder, epilogues
from truestack.unwind.flow.effects import WORD, Control
from truestack.unwind.flow.states import FrameState, known_in, state_of
from truestack.unwind.flow.walk import Paths, Walker

__all__ = [
    "FlowRules",
    "FrameState",
    "entry_state",
    "frame_pointer_rule",
    "framed_state",
    "rule_for",
]


class _Step(NamedTuple):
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
        self._steps: dict[int, _Step] = {}
        self._during_calls: dict[int, FrameState] = {}
        self._followed = False
        self._gaps_filled = keeps_frame_pointer
        self._elsewhere: FrameState | None = None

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
        ends = (offset + step.size for offset, step in self._steps.items())
        table = dict.fromkeys([0, *ends], self._elsewhere)
        table |= {offset: step.state for offset, step in self._steps.items()}
        rows = sorted(row for row in table.items() if row[0] < len(self._code))
        return [next(run) for _, run in groupby(rows, key=itemgetter(1))]

    def _follow(self) -> None:
        if not self._followed:
            self._followed = True
            self._add(self._edges() if self._keeps_frame_pointer else self._reached()[1])

    def _fill_gaps(self) -> None:
        if not self._gaps_filled:
            self._gaps_filled = True
            self._add(gaps.fill(*self._reached()), inferred=True)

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
            ends_at_frameless_calls=True,
            stops_at=lambda offset, known: offset not in teardowns and known.has_frame_record(arch),
        )
        prologue = walker.walk({0: self._entry})
        built = prologue.stops[0][1] if prologue.stops else known_in(arch, framed_state(arch))
        body = values.after_call(arch, built, callee_may_pop=True)
        self._elsewhere = state_of(arch, body)
        self._add(prologue)
        return walker.walk(dict.fromkeys(teardowns - prologue.known.keys(), body))

    def _add(self, paths: Paths, *, inferred: bool = False) -> None:
        arch = self._arch
        self._steps = _steps(arch, paths, inferred=inferred) | self._steps
        shared: dict[int, FrameState] = {}
        for offset, (_, action) in paths.instructions.items():
            if action.control is Control.CALL:
                known = paths.known[offset]
                if id(known) not in shared:
                    left = values.after_call(arch, known, callee_may_pop=False)
                    shared[id(known)] = state_of(arch, left, inferred=inferred)
                self._during_calls.setdefault(offset, shared[id(known)])

    def _find(self, offset: int) -> FrameState | None:
        steps = self._steps
        if offset in steps:
            return steps[offset].state
        for start in range(offset - 1, offset - LONGEST_INSTRUCTION, -1):
            if start in steps and offset < start + steps[start].size:
                return self._during_calls.get(start, steps[start].state)
        return self._elsewhere


def _steps(arch: Architecture, paths: Paths, *, inferred: bool) -> dict[int, _Step]:
    shared: dict[int, FrameState] = {}
    steps = {}
    for offset, known in paths.known.items():
        if id(known) not in shared:
            shared[id(known)] = state_of(arch, known, inferred=inferred)
        steps[offset] = _Step(paths.instructions[offset][0], shared[id(known)])
    for offset, excess in exits.heights(arch, paths).items():
        sp = arch.entry_cfa_offset + excess
        state = entry_state(arch)._replace(sp=sp, exact=False, inferred=True)
        steps[offset] = _Step(steps[offset].size, state)
    return steps
