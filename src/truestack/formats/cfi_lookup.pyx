"""Finds one row of CFI: a search of .eh_frame_hdr's table, and a run of one FDE's program.

cfi.py gives whole tables in pure Python, since `truestack.emit` must run where this cannot be
loaded. The tests hold the two equal.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

import struct

from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import read_pointer
from truestack.model.rules import Rule, Saved, Where

# DW_CFA_*, in DWARF 5, table 7.29, and the extensions in binutils' include/dwarf2.def.
cdef enum:
    ADVANCE_LOC = 0x40, OFFSET = 0x80, RESTORE = 0xC0
    NOP = 0x00, SET_LOC = 0x01, ADVANCE_LOC1 = 0x02, ADVANCE_LOC2 = 0x03, ADVANCE_LOC4 = 0x04
    OFFSET_EXTENDED = 0x05, RESTORE_EXTENDED = 0x06, UNDEFINED = 0x07, SAME_VALUE = 0x08
    REGISTER = 0x09, REMEMBER_STATE = 0x0A, RESTORE_STATE = 0x0B, DEF_CFA = 0x0C
    DEF_CFA_REGISTER = 0x0D, DEF_CFA_OFFSET = 0x0E, DEF_CFA_EXPRESSION = 0x0F, EXPRESSION = 0x10
    OFFSET_EXTENDED_SF = 0x11, DEF_CFA_SF = 0x12, DEF_CFA_OFFSET_SF = 0x13, VAL_OFFSET = 0x14
    VAL_OFFSET_SF = 0x15, VAL_EXPRESSION = 0x16, MIPS_ADVANCE_LOC8 = 0x1D
    NEGATE_RA_STATE_WITH_PC = 0x2C, NEGATE_RA_STATE = 0x2D
    GNU_ARGS_SIZE = 0x2E, GNU_NEGATIVE_OFFSET_EXTENDED = 0x2F

cdef enum:
    REGISTER_COUNT = 256
    LEB_BITS = 70
    NO_REGISTER = -1
    MOST_INTERNED = 1 << 13

cdef struct Column:
    int32_t is_set, where
    # An expression lies at `operand` in the program.
    int64_t operand, length

# It has no padding, and all that is unused is zero, so equal bytes are an equal row.
cdef struct Row:
    int64_t cfa_register, cfa_offset, expression, expression_length, signal_frame, column_count
    Column[REGISTER_COUNT] columns

cdef dict interned = {}
# A machine is large, and a run touches little of it.
cdef list idle_machines = []
cdef tuple WHERE = tuple(sorted(Where))
cdef int IS_UNDEFINED = Where.UNDEFINED, IN_REGISTER = Where.IN_REGISTER
cdef int AT_CFA_OFFSET = Where.AT_CFA_OFFSET, IS_CFA_OFFSET = Where.IS_CFA_OFFSET
cdef int AT_EXPRESSION = Where.AT_EXPRESSION, IS_EXPRESSION = Where.IS_EXPRESSION


def search(const uint8_t[::1] table, int64_t start):
    cdef Py_ssize_t low = 0, high = table.shape[0] // 8, middle
    cdef int32_t number
    while low < high:
        middle = (low + high) // 2
        memcpy(&number, &table[8 * middle], 4)
        if number <= start:
            low = middle + 1
        else:
            high = middle
    if not low:
        return None
    memcpy(&number, &table[8 * low - 4], 4)
    return number


def rule_at(fde, address):
    cie = fde.cie
    cdef Machine machine = idle_machines.pop() if idle_machines else Machine.__new__(Machine)
    machine.begin(cie, cie.instructions + fde.instructions)
    machine.run(len(cie.instructions), 0, 0, <uint64_t>-1)
    copy_row(&machine.initial, &machine.row)
    machine.run(len(machine.program), fde.instructions_address, fde.start, address - fde.start)
    rule = machine.rule(&machine.found)
    idle_machines.append(machine)
    return rule


cdef inline Py_ssize_t size_of(Row* row) noexcept:
    return sizeof(Row) - (REGISTER_COUNT - row.column_count) * sizeof(Column)


cdef inline void copy_row(Row* to, Row* row) noexcept:
    memset(to, 0, size_of(to))
    memcpy(to, row, size_of(row))


cdef inline int64_t wrapped(number) except? -1:
    return <int64_t><uint64_t>(number & 0xFFFFFFFFFFFFFFFF)


cdef class Machine:
    """Runs the CIE's instructions and then the FDE's, which follow each other in `program`."""

    cdef object cie
    cdef bytes program
    cdef const uint8_t* code
    cdef Py_ssize_t at, end
    cdef int64_t data_alignment
    cdef uint64_t code_alignment
    cdef Row row, initial, found

    cdef begin(self, cie, bytes program):
        self.cie, self.program, self.code, self.at = cie, program, program, 0
        memset(&self.row, 0, size_of(&self.row))
        memset(&self.initial, 0, size_of(&self.initial))
        self.code_alignment = min(cie.code_alignment, 0xFFFFFFFFFFFFFFFF)
        self.data_alignment = wrapped(cie.data_alignment)
        self.row.cfa_register, self.row.signal_frame = NO_REGISTER, cie.signal_frame

    cdef run(self, Py_ssize_t end, program_address, start, uint64_t wanted):
        """Goes on to the end even after the row is found, since damage voids the whole FDE."""
        cdef Py_ssize_t first = self.at
        cdef uint64_t location = 0, following
        cdef int operation
        cdef list remembered = []
        cdef bytes state
        self.end = end
        while self.at < end:
            operation, following = self.byte(), location
            if ADVANCE_LOC <= operation < OFFSET:
                following = self.advanced(location, operation - ADVANCE_LOC)
            elif operation >= RESTORE:
                self.set_column(RESTORE_EXTENDED, operation - RESTORE)
            elif operation >= OFFSET:
                self.set_column(OFFSET_EXTENDED, operation - OFFSET)
            elif ADVANCE_LOC1 <= operation <= ADVANCE_LOC4:
                following = self.advanced(location, self.fixed(1 << (operation - ADVANCE_LOC1)))
            elif operation == MIPS_ADVANCE_LOC8:
                following = self.advanced(location, self.fixed(8))
            elif operation == SET_LOC:
                following = self.set_location(first, program_address, start, location)
            elif operation == REMEMBER_STATE:
                if len(remembered) == cfi.MAX_REMEMBERED_STATES:
                    raise FormatError("CFI remembers too many states")
                remembered.append(PyBytes_FromStringAndSize(<char*>&self.row, size_of(&self.row)))
            elif operation == RESTORE_STATE:
                if not remembered:
                    raise FormatError("CFI restores a state that it never remembered")
                state = remembered.pop()
                memset(&self.row, 0, size_of(&self.row))
                memcpy(&self.row, <char*>state, len(state))
            else:
                self.change_row(operation)
            if location <= wanted < following:
                copy_row(&self.found, &self.row)
            location = following
        if location <= wanted:
            copy_row(&self.found, &self.row)

    cdef uint64_t advanced(self, uint64_t location, uint64_t units) noexcept:
        cdef uint64_t room = <uint64_t>-1 - location
        if units and self.code_alignment > room // units:
            return <uint64_t>-1
        return location + units * self.code_alignment

    cdef set_location(self, Py_ssize_t first, program_address, start, uint64_t location):
        program, encoding = self.program[first : self.end], self.cie.pointer_encoding
        try:
            address, after = read_pointer(program, self.at - first, encoding, program_address)
        except (IndexError, struct.error):
            raise FormatError("CFI ends in the middle of an instruction") from None
        if address - start < location:
            raise FormatError("CFI sets its location backwards")
        self.at = first + after
        return address - start

    cdef change_row(self, int operation):
        cdef Row* row = &self.row
        if operation in (DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_SF):
            row.cfa_register = self.leb(False)
            row.expression = row.expression_length = 0
        if operation in (DEF_CFA, DEF_CFA_OFFSET):
            row.cfa_offset = self.leb(False)
        elif operation in (DEF_CFA_SF, DEF_CFA_OFFSET_SF):
            row.cfa_offset = self.factored(self.leb(True))
        elif operation == DEF_CFA_EXPRESSION:
            row.expression = self.block()
            row.expression_length = self.at - row.expression
        elif operation == GNU_ARGS_SIZE:
            self.leb(False)
        elif operation not in (DEF_CFA_REGISTER, NOP, NEGATE_RA_STATE, NEGATE_RA_STATE_WITH_PC):
            self.set_column(operation, self.leb(False))

    cdef set_column(self, int operation, uint64_t number):
        if number >= REGISTER_COUNT:
            raise FormatError(f"CFI names register {number}, which does not exist")
        cdef Column column = Column(True, AT_CFA_OFFSET, 0, 0)
        if operation in (VAL_OFFSET, VAL_OFFSET_SF):
            column.where = IS_CFA_OFFSET
        if operation in (OFFSET_EXTENDED, VAL_OFFSET):
            column.operand = self.factored(self.leb(False))
        elif operation in (OFFSET_EXTENDED_SF, VAL_OFFSET_SF):
            column.operand = self.factored(self.leb(True))
        elif operation == GNU_NEGATIVE_OFFSET_EXTENDED:
            column.operand = self.factored(0 - self.leb(False))
        elif operation == RESTORE_EXTENDED:
            column = self.initial.columns[number]
        elif operation == SAME_VALUE:
            column = Column(False, 0, 0, 0)
        elif operation == UNDEFINED:
            column.where = IS_UNDEFINED
        elif operation == REGISTER:
            column.where, column.operand = IN_REGISTER, self.leb(False)
        elif operation in (EXPRESSION, VAL_EXPRESSION):
            column.where = AT_EXPRESSION if operation == EXPRESSION else IS_EXPRESSION
            column.operand = self.block()
            column.length = self.at - column.operand
        else:
            raise FormatError(f"CFI holds the unknown operation {operation:#x}")
        self.row.columns[number] = column
        self.row.column_count = max(self.row.column_count, <int64_t>number + 1)

    cdef inline int64_t factored(self, uint64_t factor) noexcept:
        return <int64_t>(factor * <uint64_t>self.data_alignment)

    cdef inline int byte(self) except -1:
        if self.at >= self.end:
            raise FormatError("CFI ends in the middle of an instruction")
        self.at += 1
        return self.code[self.at - 1]

    cdef uint64_t fixed(self, int size) except? 0:
        cdef uint64_t value = 0
        cdef int index
        for index in range(size):
            value |= <uint64_t>self.byte() << 8 * index
        return value

    cdef uint64_t leb(self, bint is_signed) except? 0:
        cdef uint64_t value = 0
        cdef int shift, byte
        for shift in range(0, LEB_BITS, 7):
            byte = self.byte()
            value |= <uint64_t>(byte & 0x7F) << shift
            if byte < 0x80:
                if is_signed and byte & 0x40 and shift + 7 < 64:
                    value |= <uint64_t>-1 << (shift + 7)
                return value
        raise FormatError("a number in the unwinding tables is longer than 64 bits")

    cdef Py_ssize_t block(self) except -1:
        """Passes over a block that is prefixed by its length, and gives its start."""
        cdef uint64_t length = self.leb(False)
        if length > <uint64_t>(self.end - self.at):
            raise FormatError("CFI ends in the middle of an instruction")
        self.at += length
        return self.at - length

    cdef rule(self, Row* row):
        """Binaries have few distinct rules, and many rows."""
        if row.cfa_register == NO_REGISTER and not row.expression_length:
            return None
        key = PyBytes_FromStringAndSize(<char*>row, size_of(row))
        rule = interned.get(key)
        if rule is not None:
            return rule
        cdef Column* column
        cdef Py_ssize_t number
        cdef bint points_into_program = row.expression_length > 0
        cdef list saved = []
        for number in range(row.column_count):
            column = &row.columns[number]
            if not column.is_set:
                continue
            operand = <object>column.operand
            if column.where == AT_EXPRESSION or column.where == IS_EXPRESSION:
                operand = self.program[column.operand : column.operand + column.length]
                points_into_program = True
            saved.append(Saved(number, WHERE[column.where], operand))
        expression = self.program[row.expression : row.expression + row.expression_length]
        rule = Rule(
            row.cfa_register, row.cfa_offset, tuple(saved), expression, row.signal_frame != 0
        )
        if not points_into_program and len(interned) < MOST_INTERNED:
            interned[key] = rule
        return rule
