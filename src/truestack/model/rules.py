"""How to get from one frame to its caller. CFI, code analysis and runtimes all speak this."""

from enum import IntEnum
from typing import NamedTuple


class Where(IntEnum):
    """Where the caller's value of a register is, in the terms of DWARF section 6.4.1."""

    UNDEFINED = 0
    AT_CFA_OFFSET = 1
    IS_CFA_OFFSET = 2
    IN_REGISTER = 3
    AT_EXPRESSION = 4
    IS_EXPRESSION = 5


class Saved(NamedTuple):
    register: int
    where: Where
    # An offset, a register number or a DWARF expression, as `where` asks.
    operand: int | bytes = 0


class Rule(NamedTuple):
    """One row of a CFI table. A register that `saved` leaves out keeps its value."""

    cfa_register: int
    cfa_offset: int
    # In order of register number.
    saved: tuple[Saved, ...] = ()
    # Replaces register and offset when it is not empty.
    cfa_expression: bytes = b""
    # The caller was interrupted, so its pc is an instruction to run and not a return address.
    signal_frame: bool = False
