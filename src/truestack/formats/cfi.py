"""Runs call frame instructions (DWARF 5, section 6.4.2) to get a function's table of rules."""

import functools
import struct

from truestack.errors import FormatError
from truestack.formats.eh_frame import Cie, Fde, read_block, read_pointer, read_sleb, read_uleb
from truestack.model.rules import Rule, Saved, Where

# These three keep an operand in their low six bits.
ADVANCE_LOC = 0x40
OFFSET = 0x80
RESTORE = 0xC0

NOP = 0x00
SET_LOC = 0x01
ADVANCE_LOC1 = 0x02
ADVANCE_LOC2 = 0x03
ADVANCE_LOC4 = 0x04
OFFSET_EXTENDED = 0x05
RESTORE_EXTENDED = 0x06
UNDEFINED = 0x07
SAME_VALUE = 0x08
REGISTER = 0x09
REMEMBER_STATE = 0x0A
RESTORE_STATE = 0x0B
DEF_CFA = 0x0C
DEF_CFA_REGISTER = 0x0D
DEF_CFA_OFFSET = 0x0E
DEF_CFA_EXPRESSION = 0x0F
EXPRESSION = 0x10
OFFSET_EXTENDED_SF = 0x11
DEF_CFA_SF = 0x12
DEF_CFA_OFFSET_SF = 0x13
VAL_OFFSET = 0x14
VAL_OFFSET_SF = 0x15
VAL_EXPRESSION = 0x16
MIPS_ADVANCE_LOC8 = 0x1D
AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2C
AARCH64_NEGATE_RA_STATE = 0x2D
GNU_ARGS_SIZE = 0x2E
GNU_NEGATIVE_OFFSET_EXTENDED = 0x2F

# Each row copies the saved registers, so these limits keep the work linear.
MAX_REGISTER = 255
MAX_REMEMBERED_STATES = 4096

_ADVANCES = {
    ADVANCE_LOC1: struct.Struct("<B"),
    ADVANCE_LOC2: struct.Struct("<H"),
    ADVANCE_LOC4: struct.Struct("<I"),
    MIPS_ADVANCE_LOC8: struct.Struct("<Q"),
}
# Operation -> where the register is, how its factored offset is read, and that offset's sign.
_OFFSET_RULES = {
    OFFSET_EXTENDED: (Where.AT_CFA_OFFSET, read_uleb, 1),
    OFFSET_EXTENDED_SF: (Where.AT_CFA_OFFSET, read_sleb, 1),
    GNU_NEGATIVE_OFFSET_EXTENDED: (Where.AT_CFA_OFFSET, read_uleb, -1),
    VAL_OFFSET: (Where.IS_CFA_OFFSET, read_uleb, 1),
    VAL_OFFSET_SF: (Where.IS_CFA_OFFSET, read_sleb, 1),
}
_EXPRESSION_RULES = {EXPRESSION: Where.AT_EXPRESSION, VAL_EXPRESSION: Where.IS_EXPRESSION}
_REGISTER_OPERATIONS = frozenset(
    (*_OFFSET_RULES, *_EXPRESSION_RULES, RESTORE_EXTENDED, UNDEFINED, SAME_VALUE, REGISTER)
)
# Whether a return address is signed does not matter: the unwinder strips every one.
_WITHOUT_EFFECT = (NOP, AARCH64_NEGATE_RA_STATE, AARCH64_NEGATE_RA_STATE_WITH_PC)
_NO_REGISTER = -1
_EMPTY = Rule(_NO_REGISTER, 0)


def rows(fde: Fde) -> list[tuple[int, Rule]]:
    """Each rule with the address from which it holds, ascending. Neighbours differ.

    Code for which no CFA is defined yet has no row.
    """
    initial = _initial_rule(fde.cie)
    table = _run(fde.cie, fde.instructions, fde.instructions_address, fde.start, initial)
    return [row for row in table if row[1].cfa_register != _NO_REGISTER or row[1].cfa_expression]


@functools.lru_cache(maxsize=256)
def _initial_rule(cie: Cie) -> Rule:
    return _run(cie, cie.instructions, 0, 0, _EMPTY)[-1][1]


def _run(
    cie: Cie, program: bytes, program_address: int, location: int, initial: Rule
) -> list[tuple[int, Rule]]:
    register, offset, ordered, expression, _ = initial
    signal_frame = cie.signal_frame
    defaults = {entry.register: entry for entry in ordered}
    saved = defaults.copy()
    saved_changed = False
    remembered: list[tuple[int, int, bytes, dict[int, Saved]]] = []
    table: list[tuple[int, Rule]] = []
    at, end = 0, len(program.rstrip(b"\0"))
    try:
        while True:
            following: int | None = None
            if at < end:
                operation = program[at]
                at += 1
                if ADVANCE_LOC <= operation < OFFSET:
                    following = location + (operation - ADVANCE_LOC) * cie.code_alignment
                elif operation == DEF_CFA_OFFSET:
                    offset, at = read_uleb(program, at)
                elif operation >= OFFSET or operation in _REGISTER_OPERATIONS:
                    at = _set_register(operation, program, at, cie, saved, defaults)
                    saved_changed = True
                elif operation in _ADVANCES:
                    field = _ADVANCES[operation]
                    following = location + field.unpack_from(program, at)[0] * cie.code_alignment
                    at += field.size
                elif operation in (DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_SF):
                    register, at = read_uleb(program, at)
                    expression = b""
                    if operation == DEF_CFA:
                        offset, at = read_uleb(program, at)
                    elif operation == DEF_CFA_SF:
                        offset, at = read_sleb(program, at)
                        offset *= cie.data_alignment
                elif operation == REMEMBER_STATE:
                    if len(remembered) == MAX_REMEMBERED_STATES:
                        raise FormatError(f"CFI remembers over {MAX_REMEMBERED_STATES} states")
                    remembered.append((register, offset, expression, saved.copy()))
                elif operation == RESTORE_STATE:
                    if not remembered:
                        raise FormatError("CFI restores a state that it never remembered")
                    register, offset, expression, saved = remembered.pop()
                    saved_changed = True
                elif operation == DEF_CFA_OFFSET_SF:
                    offset, at = read_sleb(program, at)
                    offset *= cie.data_alignment
                elif operation == DEF_CFA_EXPRESSION:
                    start, at = read_block(program, at)
                    expression = program[start:at]
                elif operation == SET_LOC:
                    following, at = read_pointer(program, at, cie.pointer_encoding, program_address)
                    if following < location:
                        raise FormatError("CFI sets its location backwards")
                elif operation == GNU_ARGS_SIZE:
                    _, at = read_uleb(program, at)
                elif operation not in _WITHOUT_EFFECT:
                    raise FormatError(f"CFI holds the unknown operation {operation:#x}")
                if following is None or following == location:
                    continue
            # The location moves on or the program is over, so the current row is complete.
            if saved_changed:
                ordered, saved_changed = tuple(sorted(saved.values())), False
            rule = Rule(register, offset, ordered, expression, signal_frame)
            if not table or table[-1][1] != rule:
                table.append((location, rule))
            if following is None:
                return table
            location = following
    except (IndexError, struct.error):
        raise FormatError("CFI ends in the middle of an instruction") from None


def _set_register(
    operation: int,
    program: bytes,
    at: int,
    cie: Cie,
    saved: dict[int, Saved],
    defaults: dict[int, Saved],
) -> int:
    """Applies one instruction about a saved register, and returns the offset after it."""
    if operation >= RESTORE:
        operation, register = RESTORE_EXTENDED, operation - RESTORE
    elif operation >= OFFSET:
        operation, register = OFFSET_EXTENDED, operation - OFFSET
    else:
        register, at = read_uleb(program, at)
        if register > MAX_REGISTER:
            raise FormatError(f"CFI names register {register}, which does not exist")
    if operation in _OFFSET_RULES:
        where, read, sign = _OFFSET_RULES[operation]
        factor, at = read(program, at)
        saved[register] = Saved(register, where, sign * factor * cie.data_alignment)
    elif operation == RESTORE_EXTENDED and register in defaults:
        saved[register] = defaults[register]
    elif operation == UNDEFINED:
        saved[register] = Saved(register, Where.UNDEFINED)
    elif operation == REGISTER:
        holder, at = read_uleb(program, at)
        saved[register] = Saved(register, Where.IN_REGISTER, holder)
    elif operation in _EXPRESSION_RULES:
        start, at = read_block(program, at)
        saved[register] = Saved(register, _EXPRESSION_RULES[operation], program[start:at])
    else:
        saved.pop(register, None)
    return at
