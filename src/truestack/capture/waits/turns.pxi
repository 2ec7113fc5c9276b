# Times a loop's turns from readings of it. A turn runs from the return of one poll to the next poll.
#
# libuv stamps both ends of a poll that waits, so those times are exact. A poll that does not wait
# leaves only a count, and lies between two readings.

cdef struct Moment:
    int64_t time, error

cdef struct Turn:
    int64_t time, span, error
    uint32_t pid, tid
    # It began before the first poll, or ended with the loop: some of it is no turn at all.
    int64_t is_at_edge


cdef inline int64_t idle_until(const Reading* reading, int64_t time) noexcept nogil:
    return reading.idle_before + (max(time - reading.idle_since, 0) if reading.idle_since else 0)


cdef inline bint has_turned(const Reading* before, const Reading* after) noexcept nogil:
    return (
        after.polls != before.polls
        or after.idle_before != before.idle_before
        or after.idle_since != before.idle_since
    )


cdef inline int64_t idle_between(const Reading* before, const Reading* after) noexcept nogil:
    cdef int64_t idle = idle_until(after, after.time) - idle_until(before, before.time)
    return min(max(idle, 0), after.time - before.time)


cdef Moment turn_start(const Reading* before, const Reading* after) noexcept nogil:
    """Of the turn that was under way at `after`, and not at `before`."""
    cdef int64_t earliest = before.time + idle_between(before, after)
    if before.idle_since and after.polls == before.polls:
        return Moment(earliest, 0)
    # A timer that is set during the turn looks at the clock too, so this may be late.
    cdef int64_t guess = min(max(after.looked + MILLISECOND // 2, earliest), after.time)
    return Moment(guess, max(guess - earliest, min(after.time - guess, MILLISECOND)))


cdef Moment turn_end(const Reading* before, const Reading* after) noexcept nogil:
    """Of the turn that was under way at `before`, and not at `after`."""
    if after.idle_since and after.polls <= before.polls + 1 and after.idle_before == before.idle_before:
        return Moment(max(after.idle_since, before.time), 0)
    cdef int64_t latest = after.time - idle_between(before, after)
    if after.looked > before.time:
        latest = min(latest, after.looked + 2 * MILLISECOND)
    return Moment((before.time + latest) // 2, (latest - before.time) // 2)
