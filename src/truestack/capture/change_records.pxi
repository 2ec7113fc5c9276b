# Reads, from the kernel's records, the changes of threads that the watcher needs.

cdef enum:
    # PERF_RECORD_* in include/uapi/linux/perf_event.h
    RECORD_COMM = 3
    RECORD_EXIT = 4
    RECORD_FORK = 7
    MISC_COMM_EXEC = 1 << 13
    MISC_SWITCH_OUT = 1 << 13
    MISC_SWITCH_OUT_PREEMPT = 1 << 14
    SAMPLE_TIME_OFFSET = 24


cdef inline bint tells_of_change(Header header) noexcept nogil:
    if header.kind == RECORD_COMM:
        return header.misc & MISC_COMM_EXEC != 0
    return header.kind == RECORD_SWITCH or header.kind == RECORD_FORK or header.kind == RECORD_EXIT


cdef Change change_in(const Ring* ring, uint64_t position, Header header) noexcept nogil:
    # Each of these records ends with its time and its event's id.
    cdef uint64_t time = word_at(ring, position + header.size - 16)
    cdef uint64_t task = word_at(ring, position + 8)
    cdef Change change = Change(time, <uint32_t>task, task >> 32, 0, Kind.EXECUTED)
    if header.kind == RECORD_SWITCH:
        if not header.misc & MISC_SWITCH_OUT:
            change.kind = Kind.ARRIVED
        else:
            change.kind = Kind.PREEMPTED if header.misc & MISC_SWITCH_OUT_PREEMPT else Kind.SLEPT
    elif header.kind != RECORD_COMM:
        change.tid = <uint32_t>word_at(ring, position + 16)
        change.kind = Kind.BEGAN if header.kind == RECORD_FORK else Kind.ENDED
    return change


cdef Change change_in_sample(const Ring* ring, uint64_t position, uint64_t sp) noexcept nogil:
    cdef uint64_t time = word_at(ring, position + SAMPLE_TIME_OFFSET)
    cdef uint64_t task = word_at(ring, position + TASK_OFFSET)
    return Change(time, <uint32_t>task, task >> 32, sp, Kind.SAMPLED)
