"""Reads the table of source positions in a code-source-info line of V8's log."""

from libc.stdint cimport int64_t

cdef enum:
    MOST_DIGITS = 10
    UNKNOWN = -1

cdef struct Cursor:
    const unsigned char* at
    const unsigned char* end


cdef inline bint take(Cursor* cursor, unsigned char letter) noexcept:
    if cursor.at == cursor.end or cursor.at[0] != letter:
        return False
    cursor.at += 1
    return True


cdef inline int64_t number(Cursor* cursor) noexcept:
    cdef int64_t value = 0
    cdef int digits = 0
    while cursor.at != cursor.end and digits < MOST_DIGITS and c'0' <= cursor.at[0] <= c'9':
        value = 10 * value + cursor.at[0] - c'0'
        cursor.at += 1
        digits += 1
    return value if digits else UNKNOWN


def position_rows(bytes text not None, bytes mark not None):
    cdef const unsigned char* start = text
    cdef Cursor cursor = Cursor(start, start + len(text))
    cdef unsigned char letter = mark[0]
    cdef Py_ssize_t row = 0
    cdef int64_t offset, inlining
    numbers = memoryview(bytearray(3 * 8 * text.count(mark[:1]))).cast("q")
    cdef int64_t[::1] cells = numbers
    while cursor.at != cursor.end:
        if not take(&cursor, letter):
            cursor.at += 1
            continue
        cells[row] = number(&cursor)
        offset = inlining = UNKNOWN
        if take(&cursor, c'O'):
            # The one negative offset is V8's own for a position that it does not know.
            offset = UNKNOWN if take(&cursor, c'-') and number(&cursor) else number(&cursor)
            if take(&cursor, c'I'):
                inlining = number(&cursor)
                offset = UNKNOWN if inlining == UNKNOWN else offset
        if cursor.at != cursor.end and cursor.at[0] != letter:
            offset = inlining = UNKNOWN
        cells[row + 1], cells[row + 2] = offset, inlining
        row += 3
    return numbers[0::3], numbers[1::3], numbers[2::3]
