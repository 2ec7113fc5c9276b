"""Decodes the packed tables of V8's code, as they lie in its heap. v8_tables.pyi describes each."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from truestack.errors import FormatError

cdef enum:
    MOST_OPERANDS = 9
    WIDEST_PREFIX = 1

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end

cdef struct Opcodes:
    const uint8_t* operands
    int count, begin, frame

cdef struct Operation:
    int opcode
    uint64_t[MOST_OPERANDS] operands


cdef inline Cursor cursor_over(bytes data, Py_ssize_t offset) except *:
    cdef const uint8_t* start = data
    if not 0 <= offset <= len(data):
        raise FormatError("an index points outside its table")
    return Cursor(start + offset, start + len(data))


cdef inline int take_number(Cursor* cursor, uint64_t* value) except -1:
    """Seven bits to a byte, the lowest first."""
    cdef int shift = 0
    value[0] = 0
    while cursor.at != cursor.end and shift < 64:
        value[0] |= <uint64_t>(cursor.at[0] & 0x7F) << shift
        cursor.at += 1
        if cursor.at[-1] < 0x80:
            return 0
        shift += 7
    raise FormatError("a number in a table has no end")


cdef inline uint64_t from_zigzag(uint64_t value) noexcept:
    return (value >> 1) ^ (0 - (value & 1))


cdef inline int64_t from_low_sign(uint64_t value) noexcept:
    return -<int64_t>(value >> 1) if value & 1 else <int64_t>(value >> 1)


def source_positions(bytes table not None, int flag_bits):
    cdef Cursor cursor = cursor_over(table, 0)
    cdef uint64_t delta, code_offset = <uint64_t>-1, position = 0
    cdef Py_ssize_t row = 0
    numbers = memoryview(bytearray(3 * 4 * (len(table) // 2 + 1))).cast("i")
    cdef int32_t[::1] cells = numbers
    while cursor.at != cursor.end:
        take_number(&cursor, &delta)
        # A negative delta differs from its complement only in what kind of position it is.
        code_offset += delta >> flag_bits
        take_number(&cursor, &delta)
        position += from_zigzag(delta)
        if code_offset + 1 >> 31:
            raise FormatError("a position lies outside any code")
        cells[row] = <int32_t>code_offset
        # With the lowest bit, it is a line of V8's own source.
        cells[row + 1] = -1 if position & 1 else <int32_t>(position >> 1 & 0x3FFFFFFF) - 1
        cells[row + 2] = <int32_t>(position >> 31 & 0xFFFF) - 1
        row += 3
    return numbers[0:row:3], numbers[1:row:3], numbers[2:row:3]


def baseline_offsets(bytes table not None, bytes bytecode not None, bytes sizes not None):
    cdef Cursor cursor = cursor_over(table, 0)
    cdef const uint8_t* code = bytecode
    cdef const uint8_t* size_of = sizes
    cdef Py_ssize_t at = 0, row = 0, scale, length = len(bytecode), opcodes = len(sizes) // 3
    cdef uint64_t pc, extent
    numbers = memoryview(bytearray(2 * 4 * (len(table) + 1))).cast("i")
    cdef int32_t[::1] cells = numbers
    take_number(&cursor, &pc)
    while cursor.at != cursor.end and at < length and not pc >> 31:
        cells[row], cells[row + 1] = <int32_t>pc, <int32_t>at
        row += 2
        scale = code[at] + 1 if code[at] <= WIDEST_PREFIX else 0
        at += scale > 0
        if at == length or code[at] >= opcodes:
            raise FormatError("bytecode holds an unknown instruction")
        at += size_of[scale * opcodes + code[at]]
        take_number(&cursor, &extent)
        pc += extent
    if cursor.at != cursor.end or at != length:
        raise FormatError("a table of offsets does not end with its bytecode")
    return numbers[0:row:2], numbers[1:row:2]


cdef Opcodes opcodes_of(known) except *:
    cdef bytes operands = known.operands
    if max(operands) > MOST_OPERANDS:
        raise ValueError("too many operands")
    return Opcodes(operands, len(operands), known.begin, known.frame)


cdef inline int take_operation(Cursor* cursor, Opcodes* known, Operation* operation) except -1:
    cdef int index
    if cursor.at == cursor.end:
        raise FormatError("a translation has no end")
    operation.opcode = cursor.at[0]
    cursor.at += 1
    if operation.opcode >= known.count:
        operation.operands[0] = operation.opcode - known.count
        operation.opcode = known.count - 1
        return 0
    for index in range(known.operands[operation.opcode]):
        take_number(cursor, &operation.operands[index])
    return 0


cdef inline bint is_one_of_pair(Operation* operation, int first) noexcept:
    return 0 <= operation.opcode - first <= 1


def translated_frames(bytes translations not None, Py_ssize_t index, opcodes):
    cdef Opcodes known = opcodes_of(opcodes)
    cdef Cursor own = cursor_over(translations, index), base = Cursor(NULL, NULL)
    cdef Operation operation
    cdef uint64_t copied
    # The base is read in step, but only when something is copied from it.
    cdef Py_ssize_t behind = 1
    cdef list frames = []
    take_operation(&own, &known, &operation)
    if not is_one_of_pair(&operation, known.begin) or operation.operands[0] > <uint64_t>index:
        raise FormatError("an index is not that of a translation")
    if operation.operands[0]:
        base = cursor_over(translations, index - operation.operands[0])
    while own.at != own.end:
        take_operation(&own, &known, &operation)
        if is_one_of_pair(&operation, known.begin):
            break
        if operation.opcode != known.count - 1:
            add_frame(frames, &known, &operation)
            behind += 1
            continue
        copied = operation.operands[0]
        while behind:
            take_operation(&base, &known, &operation)
            behind -= 1
        while copied:
            take_operation(&base, &known, &operation)
            add_frame(frames, &known, &operation)
            copied -= 1
    return frames


cdef inline int add_frame(list frames, Opcodes* known, Operation* operation) except -1:
    if is_one_of_pair(operation, known.frame):
        frames.append((from_low_sign(operation.operands[1]), from_low_sign(operation.operands[0])))
    return 0


def translated_functions(bytes translations not None, opcodes):
    cdef Opcodes known = opcodes_of(opcodes)
    cdef Cursor cursor = cursor_over(translations, 0)
    cdef Operation operation
    cdef set literals = set()
    while cursor.at != cursor.end:
        take_operation(&cursor, &known, &operation)
        if is_one_of_pair(&operation, known.frame):
            literals.add(from_low_sign(operation.operands[1]))
    return literals
