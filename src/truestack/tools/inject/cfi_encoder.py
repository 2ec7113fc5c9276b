"""Turns a table of rules back into call frame instructions."""

from truestack.arch import Architecture
from truestack.emit.tables import Preamble, sleb, uleb
from truestack.formats import cfi
from truestack.model.rules import Rule, Saved, Where
from truestack.tools.tables import Rows

_OPERATIONS = {
    Where.UNDEFINED: cfi.UNDEFINED,
    Where.AT_CFA_OFFSET: cfi.OFFSET_EXTENDED_SF,
    Where.IS_CFA_OFFSET: cfi.VAL_OFFSET_SF,
    Where.IN_REGISTER: cfi.REGISTER,
    Where.AT_EXPRESSION: cfi.EXPRESSION,
    Where.IS_EXPRESSION: cfi.VAL_EXPRESSION,
}
_SHORT_ADVANCE = 0x40


def plain_preamble(arch: Architecture) -> Preamble:
    """The CIE that `encode` assumes: nothing is scaled, and no register is saved yet."""
    instructions = bytes((cfi.DEF_CFA, arch.sp, arch.entry_cfa_offset))
    return Preamble(1, 1, arch.return_column, instructions)


def encode(rows: Rows, size: int) -> bytes:
    program = bytearray()
    location, current = 0, Rule(-1, 0)
    for offset, rule in rows:
        if rule == current or offset >= size:
            continue
        if (distance := offset - location) >= _SHORT_ADVANCE:
            program += bytes((cfi.ADVANCE_LOC4,)) + distance.to_bytes(4, "little")
        elif distance:
            program.append(cfi.ADVANCE_LOC + distance)
        if rule.cfa_expression:
            program += bytes((cfi.DEF_CFA_EXPRESSION,)) + _block(rule.cfa_expression)
        elif rule[:2] != current[:2] or current.cfa_expression:
            program += bytes((cfi.DEF_CFA_SF,)) + uleb(rule.cfa_register) + sleb(rule.cfa_offset)
        kept = {saved.register for saved in rule.saved}
        for saved in current.saved:
            if saved.register not in kept:
                program += bytes((cfi.RESTORE_EXTENDED,)) + uleb(saved.register)
        program += b"".join(_save(saved) for saved in rule.saved if saved not in current.saved)
        location, current = offset, rule
    return bytes(program)


def _save(saved: Saved) -> bytes:
    register, where, operand = saved
    head = bytes((_OPERATIONS[where],)) + uleb(register)
    if isinstance(operand, bytes):
        return head + _block(operand)
    if where is Where.UNDEFINED:
        return head
    return head + (uleb(operand) if where is Where.IN_REGISTER else sleb(operand))


def _block(data: bytes) -> bytes:
    return uleb(len(data)) + data
