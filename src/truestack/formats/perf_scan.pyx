# cython: wraparound=False
"""Finds the fields of every sample in a run of perf event records."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from truestack.model.events import RAW_SAMPLE

cdef extern from *:
    int popcount "__builtin_popcountll"(unsigned long long) nogil

# The constants are those of include/uapi/linux/perf_event.h.
cdef enum:
    HEADER_SIZE = 8
    RECORD_SAMPLE = 9
    CPU_MODE = 7
    MODE_KERNEL = 1
    REGISTERS_64_BIT = 2

# tools/perf/util/bpf_off_cpu.c: the mark of user addresses and 32 of them, and the time of sums.
cdef enum:
    OFF_CPU_CHAIN = 33
cdef uint64_t OFF_CPU_TIME = 0xFFFFFFFF00000000

cdef enum:  # sample_type
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    IDENTIFIER = 1 << 16

cdef enum:  # read_format
    READ_TIMES = 1 << 0 | 1 << 1
    READ_GROUP = 1 << 3
    READ_PER_VALUE = 1 << 2 | 1 << 4

cdef enum:  # branch_sample_type
    BRANCH_HW_INDEX = 1 << 17
    BRANCH_COUNTERS = 1 << 19

cdef packed struct Layout:
    uint64_t sample_type
    uint64_t read_format
    uint64_t branch_sample_type
    uint64_t register_mask
    uint64_t weight_ns
    uint64_t period_is_time
    uint64_t is_off_cpu
    uint64_t period

cdef packed struct Row:
    int64_t time
    int64_t weight_ns
    uint64_t ip
    int64_t chain_offset
    int64_t registers_offset
    uint64_t register_mask
    int64_t stack_offset
    int32_t pid
    int32_t tid
    int32_t chain_length
    int32_t stack_size
    int32_t event
    int32_t in_kernel
    uint64_t period

cdef struct Header:
    uint32_t kind
    uint16_t misc
    uint16_t size

# Reads within one record. Going past its end sets `overrun`, and moves nothing.
cdef struct Cursor:
    const uint8_t* data
    Py_ssize_t at
    Py_ssize_t end
    bint overrun


cdef inline bint skip(Cursor* cursor, uint64_t count, uint64_t item_size) noexcept:
    if count > <uint64_t>(cursor.end - cursor.at) // item_size:
        cursor.overrun = True
        return False
    cursor.at += count * item_size
    return True


cdef inline void read(Cursor* cursor, void* into, size_t size) noexcept:
    if skip(cursor, 1, size):
        memcpy(into, cursor.data + cursor.at - size, size)


cdef inline uint64_t word(Cursor* cursor) noexcept:
    cdef uint64_t value = 0
    read(cursor, &value, 8)
    return value


cdef void skip_counters(Cursor* cursor, uint64_t read_format) noexcept:
    cdef uint64_t values = word(cursor) if read_format & READ_GROUP else 1
    skip(cursor, popcount(read_format & READ_TIMES), 8)
    skip(cursor, values, 8 + 8 * popcount(read_format & READ_PER_VALUE))


cdef void skip_branches(Cursor* cursor, uint64_t branch_sample_type) noexcept:
    cdef uint64_t count = word(cursor)
    skip(cursor, popcount(branch_sample_type & BRANCH_HW_INDEX), 8)
    skip(cursor, count, 32 if branch_sample_type & BRANCH_COUNTERS else 24)


cdef bint read_wait(Cursor* raw, Row* row) noexcept:
    """Since Linux 6.16, a wait is in the raw data, and the other fields are of some other thread."""
    read(raw, &row.pid, 4)
    read(raw, &row.tid, 4)
    row.weight_ns = row.period = word(raw)
    count = word(raw)
    row.chain_offset = raw.at
    row.chain_length = <int32_t>count
    skip(raw, count, 8)
    return not raw.overrun


cdef bint read_sample(Cursor* cursor, const Layout* layout, Row* row) noexcept:
    """Goes as far as the user stack: no later field is of use."""
    cdef uint64_t fields = layout.sample_type, count, used
    cdef uint32_t raw_size = 0
    cdef Cursor raw
    row.weight_ns = layout.weight_ns
    row.period = layout.period
    row.registers_offset = -1
    skip(cursor, popcount(fields & IDENTIFIER), 8)
    if fields & IP:
        row.ip = word(cursor)
    if fields & TID:
        read(cursor, &row.pid, 4)
        read(cursor, &row.tid, 4)
    if fields & TIME:
        row.time = word(cursor)
    skip(cursor, popcount(fields & (ADDR | ID | STREAM_ID | CPU)), 8)
    if fields & PERIOD:
        row.period = word(cursor)
        if layout.period_is_time:
            row.weight_ns = row.period
    if fields & READ:
        skip_counters(cursor, layout.read_format)
    if fields & CALLCHAIN:
        count = word(cursor)
        row.chain_offset = cursor.at
        row.chain_length = <int32_t>count
        skip(cursor, count, 8)
    if fields & RAW:
        read(cursor, &raw_size, 4)
        raw = Cursor(cursor.data, cursor.at, cursor.at + raw_size, False)
        if skip(cursor, raw_size, 1) and layout.is_off_cpu and not read_wait(&raw, row):
            return False
    if fields & BRANCH_STACK:
        skip_branches(cursor, layout.branch_sample_type)
    if fields & REGS_USER:
        abi = word(cursor)
        if abi == REGISTERS_64_BIT:
            row.registers_offset = cursor.at
            row.register_mask = layout.register_mask
        if abi:
            skip(cursor, popcount(layout.register_mask), 8)
    if fields & STACK_USER:
        count = word(cursor)
        row.stack_offset = cursor.at
        if count and skip(cursor, count, 1):
            used = word(cursor)
            if used > count:
                return False
            row.stack_size = <int32_t>used
    if layout.is_off_cpu:
        # Past a full stack, perf goes on into what an earlier one left in its buffer.
        row.chain_length = min(row.chain_length, OFF_CPU_CHAIN)
        row.in_kernel = False
        if <uint64_t>row.time >= OFF_CPU_TIME:
            return not cursor.overrun and row.weight_ns >= 0
    return not cursor.overrun and row.time >= 0 and row.weight_ns >= 0


def record_offsets(const uint8_t[::1] data):
    cdef Py_ssize_t at = 0
    cdef Header header
    offsets = []
    while data.shape[0] - at >= HEADER_SIZE:
        memcpy(&header, &data[at], HEADER_SIZE)
        if not HEADER_SIZE <= header.size <= data.shape[0] - at:
            break
        offsets.append(at)
        at += header.size
    return offsets, at


def scan(const uint8_t[::1] data, layouts, dict event_of_id, int id_word):
    cdef const Layout[::1] layout_of = layouts
    if RAW_SAMPLE.itemsize != sizeof(Row):
        raise ValueError("the tables do not have the compiled layout")
    offsets, end = record_offsets(data)
    rows = np.empty(len(offsets), RAW_SAMPLE)
    cdef uint8_t[::1] row_bytes = rows.view(np.uint8)
    cdef Py_ssize_t at, count = 0, damaged = 0
    cdef Header header
    cdef Cursor cursor, id_cursor
    cdef Row row
    others = []
    for at in offsets:
        memcpy(&header, &data[at], HEADER_SIZE)
        if header.kind != RECORD_SAMPLE:
            others.append(at)
            continue
        cursor = Cursor(&data[0], at + HEADER_SIZE, at + header.size, False)
        memset(&row, 0, sizeof(Row))
        if id_word >= 0:
            id_cursor = cursor
            skip(&id_cursor, id_word, 8)
            row.event = event_of_id.get(word(&id_cursor), -1)
        row.in_kernel = header.misc & CPU_MODE == MODE_KERNEL
        if row.event >= 0 and read_sample(&cursor, &layout_of[row.event], &row):
            memcpy(&row_bytes[count * sizeof(Row)], &row, sizeof(Row))
            count += 1
        else:
            damaged += 1
    return rows[:count], others, damaged + (end < data.shape[0])
