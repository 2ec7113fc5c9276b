"""The short form of what is known at an instruction: just what an unwinder needs."""

from typing import NamedTuple

from truestack.arch import Architecture
from truestack.model.rules import Saved, Where
from truestack.unwind.flow.effects import WORD
from truestack.unwind.flow.values import CALLER_FP, RETURN_ADDRESS, Known, Value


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


def known_in(arch: Architecture, state: FrameState) -> Known:
    bases = [(arch.sp, state.sp), (arch.fp, state.fp), state.other_base or (arch.sp, None)]
    known = Known({base: -to_cfa for base, to_cfa in bases if to_cfa is not None}, {}, state.exact)
    held: dict[Value, Saved] = {CALLER_FP: state.caller_fp, RETURN_ADDRESS: state.return_address}
    for value, (_, where, operand) in held.items():
        if where in (Where.AT_CFA_OFFSET, Where.IN_REGISTER) and isinstance(operand, int):
            (known.slots if where is Where.AT_CFA_OFFSET else known.registers)[operand] = value
    return known


def state_of(arch: Architecture, known: Known, *, inferred: bool = False) -> FrameState:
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
