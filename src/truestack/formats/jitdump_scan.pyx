# cython: wraparound=False
"""Finds the loads in a stretch of a jitdump that is plainly sound, without copying their code."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from truestack.formats import jitdump

# struct jr_code_load, in Linux's tools/perf/util/jitdump.h.
cdef struct LoadHead:
    uint32_t kind, length
    uint64_t time
    uint32_t pid, tid
    uint64_t vma, address, size, index

# jr_code_debug_info and jr_code_unwinding_info begin as a load does.
cdef struct OtherHead:
    uint32_t kind, length
    uint64_t time, unwinding_size, row_count

cdef uint32_t LOAD = jitdump.LOAD, DEBUG_INFO = jitdump.DEBUG_INFO
cdef uint32_t UNWINDING_INFO = jitdump.UNWINDING_INFO
cdef uint64_t MAX_NAME = jitdump.MAX_NAME, MAX_RECORD = jitdump.MAX_RECORD
cdef uint64_t UNWINDING_HEAD = jitdump.UNWINDING_HEAD.size, LEAST_ROW = jitdump.LINE_ROW.size + 1
cdef uint64_t LONGEST_ROW = jitdump.MAX_PATH, ALIGNMENT = 8


cdef bint is_plainly_other(const char* record) noexcept:
    cdef OtherHead head
    memcpy(&head, record, sizeof(head))
    if head.kind == UNWINDING_INFO and head.length >= UNWINDING_HEAD:
        return head.unwinding_size <= head.length - UNWINDING_HEAD < head.unwinding_size + ALIGNMENT
    if head.kind == DEBUG_INFO and head.length >= sizeof(head) and head.row_count < head.length:
        return head.row_count * LEAST_ROW <= head.length - sizeof(head) <= head.row_count * LONGEST_ROW
    return False


def scan_loads(bytes buffer not None, Py_ssize_t at, uint64_t last_time, origin, list loads not None):
    """Adds loads from `at` on, for as long as records are whole and loads are in order of time.

    `origin` is the buffer's offset in the file. Gives the start and the end of the last record
    that it passed, both `at` if there was none, and the time of the last load.
    """
    cdef const char* data = buffer
    cdef const char* name
    cdef const char* name_end
    cdef const char* code
    cdef Py_ssize_t size = len(buffer), last = at
    cdef LoadHead head
    new, load = tuple.__new__, jitdump.Load
    while 0 <= at <= size - <Py_ssize_t>sizeof(head):
        memcpy(&head, data + at, sizeof(head))
        if head.length > MAX_RECORD or head.length > size - at:
            break
        if not is_plainly_other(data + at):
            if head.kind != LOAD or head.time < last_time:
                break
            if head.size >= head.length or head.length - head.size <= sizeof(head):
                break
            name, code = data + at + sizeof(head), data + at + head.length - head.size
            name_end = <const char*>memchr(name, 0, code - name)
            if name_end == NULL or <uint64_t>(code - name) > MAX_NAME:
                break
            label = name[: name_end - name].decode("utf-8", "replace")
            loads.append(new(load, (
                origin + at, head.length, head.time, head.pid, head.tid, head.vma, head.address,
                head.size, head.index, label, b"", b"",
            )))
            last_time = head.time
        last, at = at, at + head.length
    return last, at, last_time
