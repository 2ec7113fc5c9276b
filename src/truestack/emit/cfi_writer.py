"""The one encoder of call frame instructions, as section 6.4.2 of DWARF 5 defines them."""

from truestack.emit.eh_frame_writer import sleb, uleb
from truestack.formats import cfi

# Three operations keep an operand below this in their own low six bits (section 7.24).
_SHORT = 0x40


class CfiWriter:
    """Appends to one FDE's instructions, each in its shortest form. It checks nothing.

    What is written holds from `offset`, which a caller may only raise. Offsets are in bytes, and
    multiples of the alignments, which must be those of the CIE.
    """

    __slots__ = ("_code_alignment", "_data_alignment", "_program", "_written_offset", "offset")

    def __init__(self, code_alignment: int, data_alignment: int) -> None:
        self._code_alignment, self._data_alignment = code_alignment, data_alignment
        self._program = bytearray()
        self.offset = self._written_offset = 0

    def __bytes__(self) -> bytes:
        return bytes(self._program)

    def define_cfa(self, register: int, offset: int) -> None:
        if offset >= 0:
            self._write(cfi.DEF_CFA, uleb(register) + uleb(offset))
        else:
            self._write(cfi.DEF_CFA_SF, uleb(register) + sleb(offset // self._data_alignment))

    def define_cfa_offset(self, offset: int) -> None:
        self._write(cfi.DEF_CFA_OFFSET, uleb(offset))

    def define_cfa_expression(self, expression: bytes) -> None:
        self._write(cfi.DEF_CFA_EXPRESSION, uleb(len(expression)) + expression)

    def at_cfa_offset(self, register: int, offset: int) -> None:
        factored = offset // self._data_alignment
        if register < _SHORT and factored >= 0:
            self._write(cfi.OFFSET + register, uleb(factored))
        else:
            self._write(cfi.OFFSET_EXTENDED_SF, uleb(register) + sleb(factored))

    def is_cfa_offset(self, register: int, offset: int) -> None:
        self._write(cfi.VAL_OFFSET_SF, uleb(register) + sleb(offset // self._data_alignment))

    def in_register(self, register: int, holder: int) -> None:
        self._write(cfi.REGISTER, uleb(register) + uleb(holder))

    def at_expression(self, register: int, expression: bytes) -> None:
        self._write(cfi.EXPRESSION, uleb(register) + uleb(len(expression)) + expression)

    def is_expression(self, register: int, expression: bytes) -> None:
        self._write(cfi.VAL_EXPRESSION, uleb(register) + uleb(len(expression)) + expression)

    def undefined(self, register: int) -> None:
        self._write(cfi.UNDEFINED, uleb(register))

    def restore(self, register: int) -> None:
        if register < _SHORT:
            self._write(cfi.RESTORE + register)
        else:
            self._write(cfi.RESTORE_EXTENDED, uleb(register))

    def remember_state(self) -> None:
        self._write(cfi.REMEMBER_STATE)

    def restore_state(self) -> None:
        self._write(cfi.RESTORE_STATE)

    def _write(self, operation: int, operands: bytes = b"") -> None:
        program = self._program
        if distance := self.offset - self._written_offset:
            self._written_offset = self.offset
            steps = distance // self._code_alignment
            if steps < _SHORT:
                program.append(cfi.ADVANCE_LOC + steps)
            elif steps < 2**8:
                program += bytes((cfi.ADVANCE_LOC1, steps))
            elif steps < 2**16:
                program += bytes((cfi.ADVANCE_LOC2, *steps.to_bytes(2, "little")))
            else:
                program += bytes((cfi.ADVANCE_LOC4, *steps.to_bytes(4, "little")))
        program.append(operation)
        program += operands
