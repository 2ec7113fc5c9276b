# What /proc and process_vm_readv tell of a thread, without waking it.

cdef enum:
    STACK_STEP = 16384
    # Unless it is the main one, a stack may run on into other memory.
    DEEPEST_THREAD_STACK = 512 << 10

cdef uint64_t DEEPEST = events.DEEPEST_STACK

# The line of /proc/PID/schedstat.
cdef struct Counters:
    long long running, queued, arrivals

# The line of /proc/PID/syscall. `number` is -1, without arguments, outside any call.
cdef struct Call:
    long long number
    unsigned long long[6] arguments
    unsigned long long sp, pc


cdef bint read_line(uint32_t tid, const char* name, char* text, size_t size) noexcept nogil:
    """If it fails, errno says why."""
    cdef char[64] path
    cdef ssize_t length
    snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", tid, tid, name)
    cdef int fd = open_file(path, O_RDONLY | O_CLOEXEC)
    if fd < 0:
        return False
    length = read(fd, text, size - 1)
    close(fd)
    text[max(length, 0)] = 0
    return length > 0


cdef bint read_counters(uint32_t tid, Counters* into) noexcept nogil:
    cdef char[80] text
    into[0] = Counters(0, 0, 0)
    return (
        read_line(tid, "schedstat", text, sizeof(text))
        and sscanf(text, "%lld %lld %lld", &into.running, &into.queued, &into.arrivals) == 3
    )


cdef char state_letter(uint32_t tid) noexcept nogil:
    """As ps shows it; X for a thread that is gone."""
    cdef char[128] text
    cdef const char* name_end = strrchr(text, c")") if read_line(tid, "stat", text, sizeof(text)) else NULL
    return name_end[2] if name_end != NULL and name_end[1] else c"X"


cdef int read_call(uint32_t tid, Call* into) noexcept nogil:
    """0, or EAGAIN for a thread that runs, or another error's number."""
    cdef char[256] text
    cdef unsigned long long* words = into.arguments
    if not read_line(tid, "syscall", text, sizeof(text)):
        return errno
    cdef int count = sscanf(
        text, "%lld %llx %llx %llx %llx %llx %llx %llx %llx", &into.number,
        words, words + 1, words + 2, words + 3, words + 4, words + 5, &into.sp, &into.pc,
    )
    if count == 3:
        into.sp, into.pc = words[0], words[1]
    return 0 if count == 3 or count == 9 else EAGAIN


cdef ssize_t read_memory(uint32_t tid, uint64_t start, void* into, size_t size) noexcept nogil:
    cdef iovec local = iovec(into, size), remote = iovec(<void*>start, size)
    return process_vm_readv(tid, &local, 1, &remote, 1, 0)


cdef uint64_t read_stack(uint32_t tid, bint is_main, uint64_t sp, uint8_t* into) noexcept nogil:
    """Reads up to its top, or `DEEPEST` bytes, and gives the size."""
    cdef uint64_t size = 0, top, most = DEEPEST if is_main else DEEPEST_THREAD_STACK
    cdef uint64_t step = STACK_STEP - sp % 4096
    cdef ssize_t more
    while size + step <= most:
        more = max(read_memory(tid, sp + size, into + size, step), 0)
        top = 0 if is_main else control_block(into + size, sp + size, more)
        if top:
            return top - sp
        size += more
        if <uint64_t>more < step:
            break
        step = STACK_STEP
    return size


cdef int64_t clock_shift(uint32_t pid) noexcept nogil:
    """By how much its time namespace shifts CLOCK_MONOTONIC."""
    cdef char[128] text
    cdef long long seconds = 0, nanoseconds = 0
    # Only a process's own folder has this file.
    if read_line(pid, "../../timens_offsets", text, sizeof(text)):
        sscanf(text, "monotonic %lld %lld", &seconds, &nanoseconds)
    return seconds * 1_000_000_000 + nanoseconds
