from libc.stdint cimport int64_t, uint32_t, uint64_t

from truestack.capture.plumbing cimport Space

cpdef enum Kind:
    ARRIVED
    SLEPT
    PREEMPTED
    BEGAN
    # It was there already, in some state.
    FOUND
    EXECUTED
    ENDED
    SAMPLED
    # Any thread's changes may be missing.
    LOST

cdef struct Change:
    int64_t time
    uint32_t pid, tid
    # Of a sample.
    uint64_t sp
    Kind kind


cdef class Switches:
    cdef void collect(self, Space* changes) noexcept nogil
