# Finds and reads libuv's loops. The offsets are those of `uv_loop_t`, which every 1.x keeps, and of
# `uv__loop_internal_fields_t` in src/uv-common.h since 1.45. Each reading is validated.

cdef enum:
    INTERNAL_FIELDS_AT = 40
    # The handle by which the thread pool wakes the loop. It points back to the loop.
    WAKER_AT = 176
    HANDLE_LOOP_AT = 8
    HANDLE_TYPE_AT = 16
    UV_ASYNC = 1
    TIME_AT = 544
    # A mutex before the handle is this much larger in glibc for AArch64.
    LARGER_MUTEX = 8
    UV_METRICS_IDLE_TIME = 1

cdef struct InternalFields:
    uint32_t flags
    uint64_t polls, events, events_waiting
    uint64_t[13] reserved
    int64_t entry_time, idle_time

cdef struct Loop:
    uint64_t address, padding
    # Added to its times, it gives ours.
    int64_t to_our_clock

cdef struct Reading:
    int64_t time
    # How many polls it has begun.
    uint64_t polls
    # Since when it has waited in its poll, or 0; and for how long it has in earlier ones.
    int64_t idle_since, idle_before
    # When it last looked at the clock, rounded down to a millisecond. It does after each poll.
    int64_t looked


cdef inline uint64_t word(const uint8_t* place) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, place, 8)
    return value


cdef inline bint has_waker(const uint8_t* handle, uint64_t loop) noexcept nogil:
    return word(handle + HANDLE_LOOP_AT) == loop and <uint32_t>word(handle + HANDLE_TYPE_AT) == UV_ASYNC


cdef bint read_loop(uint32_t tid, const Loop* loop, Reading* into) noexcept nogil:
    """False if it is closed, of an older libuv, or keeps no account of its idle time."""
    cdef uint8_t[TIME_AT + LARGER_MUTEX + 8] public
    cdef InternalFields internal
    cdef int index
    if (
        read_memory(tid, loop.address, public, sizeof(public)) != sizeof(public)
        or not has_waker(public + WAKER_AT + loop.padding, loop.address)
        or read_memory(tid, word(public + INTERNAL_FIELDS_AT), &internal, sizeof(internal))
        != sizeof(internal)
        or not internal.flags & UV_METRICS_IDLE_TIME
    ):
        return False
    for index in range(13):
        if internal.reserved[index]:
            return False
    into.time, into.polls, into.idle_before = monotonic_ns(), internal.polls, internal.idle_time
    into.idle_since = internal.entry_time + loop.to_our_clock if internal.entry_time else 0
    into.looked = word(public + TIME_AT + loop.padding) * MILLISECOND + loop.to_our_clock
    return 0 <= into.idle_since <= into.time


cdef bint find_in(
    uint32_t tid, const uint8_t* memory, uint64_t start, uint64_t size, Loop* loop
) noexcept nogil:
    """The last loop in a copy, which on a stack is the outermost."""
    cdef Reading reading
    cdef int64_t handle = <int64_t>size - size % 8 - HANDLE_TYPE_AT - 8
    while handle >= WAKER_AT:
        loop.address = word(memory + handle + HANDLE_LOOP_AT)
        loop.padding = start + handle - WAKER_AT - loop.address
        if (loop.padding == 0 or loop.padding == LARGER_MUTEX) and read_loop(tid, loop, &reading):
            return True
        handle -= 8
    loop.address = 0
    return False


cdef bint find_default_loop(uint32_t pid, uint8_t* scratch, Loop* loop) noexcept nogil:
    """It is a static variable of the executable, or of a library named for libuv or Node."""
    cdef char[64] name
    cdef char[4096] program
    cdef char[4352] line
    cdef char[8] rights
    cdef unsigned long long start, end, data_end = 0
    cdef int path_at
    cdef const char* path
    cdef bint is_candidate, is_found = False
    snprintf(name, sizeof(name), "/proc/%u/exe", pid)
    program[max(readlink(name, program, sizeof(program) - 1), 0)] = 0
    snprintf(name, sizeof(name), "/proc/%u/maps", pid)
    cdef FILE* maps = fopen(name, "re")
    while maps != NULL and not is_found and fgets(line, sizeof(line), maps) != NULL:
        line[strcspn(line, "\n")] = path_at = 0
        sscanf(line, "%llx-%llx %7s %*s %*s %*s %n", &start, &end, rights, &path_at)
        if not path_at or rights[1] != c"w":
            continue
        path = line + path_at
        if path[0] == c"/":
            is_candidate = not strcmp(path, program) or strstr(path, "/libuv") or strstr(path, "/libnode")
            data_end = end if is_candidate else 0
        elif start == data_end:
            # The zeroed variables begin in the file's last page, and a loop may straddle its end.
            is_candidate, start = True, start - 4096
        else:
            is_candidate = False
        if is_candidate:
            end = start + max(read_memory(pid, start, scratch, min(end - start, DEEPEST)), 0)
            is_found = find_in(pid, scratch, start, end - start, loop)
    if maps != NULL:
        fclose(maps)
    return is_found
