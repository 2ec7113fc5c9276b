"""Tells a `CfiWriter` how each rule of a table differs from the one before."""

from truestack.arch import Architecture
from truestack.emit.cfi_writer import CfiWriter
from truestack.emit.eh_frame_writer import Preamble
from truestack.model.rules import Rule, Saved, Where
from truestack.tools.unwinding_records import Rows


def plain_preamble(arch: Architecture) -> Preamble:
    """The CIE that `encode` assumes: nothing is scaled, and no register is saved yet."""
    writer = CfiWriter(code_alignment=1, data_alignment=1)
    writer.define_cfa(arch.sp, arch.entry_cfa_offset)
    return Preamble(1, 1, arch.return_column, bytes(writer))


def encode(rows: Rows, size: int) -> bytes:
    writer = CfiWriter(code_alignment=1, data_alignment=1)
    current = Rule(-1, 0)
    for offset, rule in rows:
        if offset >= size:
            continue
        writer.offset = offset
        if rule.cfa_expression:
            if rule.cfa_expression != current.cfa_expression:
                writer.define_cfa_expression(rule.cfa_expression)
        elif (
            rule.cfa_register != current.cfa_register
            or rule.cfa_offset != current.cfa_offset
            or current.cfa_expression
        ):
            writer.define_cfa(rule.cfa_register, rule.cfa_offset)
        kept = {saved.register for saved in rule.saved}
        for saved in current.saved:
            if saved.register not in kept:
                writer.restore(saved.register)
        for saved in rule.saved:
            if saved not in current.saved:
                _save(writer, saved)
        current = rule
    return bytes(writer)


def _save(writer: CfiWriter, saved: Saved) -> None:
    register, where, operand = saved.register, saved.where, saved.operand
    if isinstance(operand, bytes):
        by_expression = (
            writer.at_expression if where is Where.AT_EXPRESSION else writer.is_expression
        )
        by_expression(register, operand)
    elif where is Where.AT_CFA_OFFSET:
        writer.at_cfa_offset(register, operand)
    elif where is Where.IS_CFA_OFFSET:
        writer.is_cfa_offset(register, operand)
    elif where is Where.IN_REGISTER:
        writer.in_register(register, operand)
    else:
        writer.undefined(register)
