"""Frames for code that no branch leads to: the cases of a jump table, and exception handlers."""

from truestack.arch import Architecture
from truestack.unwind.flow import values
from truestack.unwind.flow.decoder import Decoder
from truestack.unwind.flow.effects import Control
from truestack.unwind.flow.paths import Explorer, Paths
from truestack.unwind.flow.values import Known

_MOST_CANDIDATES = 6
# Trials may cover the code this many times over, which keeps the cost linear on data.
_MOST_COVERAGE = 8


def fill(decoder: Decoder, reached: Paths) -> Paths:
    """Tries the frames at indirect jumps on each gap, and keeps one if it alone fits."""
    arch, filled = decoder.arch, Paths()
    known, instructions = dict(reached.known), dict(reached.instructions)
    explorer = Explorer(decoder, callees_may_pop=True, stops_at=lambda offset, _: offset in known)
    at_jumps: list[Known] = []
    _note_jumps(arch, reached, at_jumps)
    # A handler starts in the frame of the call that threw.
    framed = [state for state in known.values() if state.has_frame(arch)][:1]
    at_calls = [values.after_call(arch, state, callee_may_pop=True) for state in framed]
    offset, budget = 0, _MOST_COVERAGE * len(decoder.code)
    while offset < len(decoder.code) and budget > 0 and (at_jumps or at_calls):
        instruction = instructions.get(offset) or decoder.at(offset)
        if instruction is None:
            offset += arch.code_alignment
            continue
        if offset not in known and instruction[1].control not in (Control.PADDING, Control.TRAP):
            for candidates in (at_jumps, at_calls):
                trials = [explorer.explore({offset: state}) for state in candidates]
                budget -= sum(len(trial.known) for trial in trials)
                fitting = [trial for trial in trials if _fits(arch, trial, known, bool(framed))]
                if fitting:
                    paths = _agreed(explorer, offset, fitting)
                    known |= paths.known
                    instructions |= paths.instructions
                    filled.known |= paths.known
                    filled.instructions |= paths.instructions
                    _note_jumps(arch, paths, at_jumps)
                    break
        offset += instruction[0]
    return filled


def _note_jumps(arch: Architecture, paths: Paths, at_jumps: list[Known]) -> None:
    for offset in sorted(paths.exits):
        state = paths.known[offset]
        if paths.instructions[offset][1].control is not Control.INDIRECT_JUMP:
            continue
        if not state.holds(values.RETURN_ADDRESS):
            continue
        for index, other in enumerate(at_jumps):
            if not values.contradict(arch, other, state):
                at_jumps[index] = values.joined(arch, other, state)
                break
        else:
            if len(at_jumps) < _MOST_CANDIDATES:
                at_jumps.append(state)


def _fits(arch: Architecture, trial: Paths, known: dict[int, Known], builds_frame: bool) -> bool:
    for offset, state in trial.known.items():
        calls = trial.instructions[offset][1].control is Control.CALL
        if not state.holds(values.CALLER_FP) or (
            calls and builds_frame and not state.has_frame(arch)
        ):
            return False
    return (
        bool(trial.known)
        and not trial.strays
        and not any(values.contradict(arch, known[offset], state) for offset, state in trial.stops)
        and all(
            trial.known[offset].can_leave(arch)
            for offset in trial.exits
            if trial.instructions[offset][1].control is Control.RETURN
        )
    )


def _agreed(explorer: Explorer, offset: int, trials: list[Paths]) -> Paths:
    """With several frames that fit, only what they have in common is known."""
    if len(trials) == 1:
        return trials[0]
    state = trials[0].known[offset]
    for trial in trials[1:]:
        state = values.joined(explorer.decoder.arch, state, trial.known[offset])
    return explorer.explore({offset: state})
