# What the compiled threads of the recorder share.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_mutex_init(pthread_mutex_t* mutex, void* attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)

cdef extern from "<poll.h>" nogil:
    enum: POLLIN, POLLHUP
    struct pollfd:
        int fd
        short events
        short revents
    int poll(pollfd* fds, unsigned long count, int timeout_ms)

cdef extern from "<sys/uio.h>" nogil:
    struct iovec:
        void* iov_base
        size_t iov_len
    ssize_t process_vm_readv(
        int pid, iovec* local, unsigned long, iovec* remote, unsigned long, unsigned long flags
    )

cdef struct Space:
    uint8_t* start
    uint64_t used, capacity


cdef inline bint reserve(Space* space, uint64_t size, uint64_t limit) noexcept nogil:
    cdef uint64_t needed = space.used + size
    cdef void* grown
    if needed > limit:
        return False
    if needed > space.capacity:
        grown = realloc(space.start, 2 * needed)
        if grown == NULL:
            return False
        space.start, space.capacity = <uint8_t*>grown, 2 * needed
    return True


cdef inline bint extend(Space* space, const void* data, uint64_t size, uint64_t limit) noexcept nogil:
    if not reserve(space, size, limit):
        return False
    if size:
        memcpy(space.start + space.used, data, size)
    space.used += size
    return True


cdef inline int64_t monotonic_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000LL + now.tv_nsec


cdef inline uint64_t control_block(const uint8_t* stack, uint64_t start, uint64_t size) noexcept nogil:
    """Where glibc's x86-64 `tcbhead_t` is, which lies at the top of a thread's stack; or 0."""
    cdef uint64_t[3] words
    cdef uint64_t offset = -start % 64
    while offset + sizeof(words) <= size:
        memcpy(words, stack + offset, sizeof(words))
        if words[0] == words[2] == start + offset != words[1]:
            return start + offset
        offset += 64
    return 0
