"""Empties perf's rings without the GIL, so that nothing Python does can cost a sample."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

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

cdef extern from "<sys/resource.h>" nogil:
    enum: PRIO_PROCESS
    int setpriority(int which, unsigned int who, int nice)

cdef extern from * nogil:
    """
    #define load_acquire(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define store_release(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    """
    uint64_t load_acquire(uint64_t* place)
    void store_release(uint64_t* place, uint64_t value)

cdef enum:
    RECORD_SAMPLE = 9
    # A sample is: header, ip, pid and tid, time, further words, call chain, registers, stack.
    BEFORE_FURTHER_WORDS = 32
    FALLBACK_POLL_MS = 100
    SPARES = 2
    LARGEST_SPARE = 16 << 20

cdef struct Header:
    uint32_t kind
    uint16_t misc
    uint16_t size

# perf_event_mmap_page, from its 1,024th byte.
cdef struct Control:
    uint64_t head
    uint64_t tail
    uint64_t data_offset
    uint64_t data_size

cdef struct Space:
    uint8_t* start
    uint64_t used, capacity

cdef struct Ring:
    Control* control
    const uint8_t* data
    uint64_t size


cdef inline void copy_out(const Ring* ring, uint64_t position, void* into, uint64_t size) noexcept nogil:
    cdef uint64_t start = position & (ring.size - 1)
    cdef uint64_t first = min(size, ring.size - start)
    memcpy(into, ring.data + start, first)
    memcpy(<uint8_t*>into + first, ring.data, size - first)


cdef inline uint64_t word_at(const Ring* ring, uint64_t position) noexcept nogil:
    cdef uint64_t value
    copy_out(ring, position, &value, 8)
    return value


@cython.no_gc_clear
cdef class Records:
    """Lends what was drained without a copy. Its memory then serves again, free of page faults."""

    cdef RingDrain _drain
    cdef Space _space

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self._space.start, self._space.used, True, flags)

    def __dealloc__(self):
        if self._drain is not None:
            self._drain.recycle(&self._space)
        free(self._space.start)


cdef class RingDrain:
    cdef public bint reader_was_hurried
    cdef list _views
    cdef Ring* _rings
    cdef pollfd* _polled  # the rings, then the descriptor that ends `run`
    cdef int _count
    cdef uint64_t _chain_offset, _register_bytes
    cdef pthread_mutex_t _lock
    cdef Space _space
    cdef Space[SPARES] _spares
    cdef uint64_t _limit, _dropped

    def __cinit__(self, rings, int stop_fd, int further_words, int register_count, uint64_t limit):
        cdef uint8_t[::1] view
        self._count = len(rings)
        self._rings = <Ring*>calloc(self._count + 1, sizeof(Ring))
        self._polled = <pollfd*>calloc(self._count + 1, sizeof(pollfd))
        if self._rings == NULL or self._polled == NULL:
            raise MemoryError
        self._views = []
        for index, (fd, memory) in enumerate(rings):
            view = memory
            self._views.append(view)
            control = <Control*>&view[1024]
            if control.data_offset + control.data_size > <uint64_t>view.shape[0]:
                raise ValueError("the ring is larger than its mapping")
            self._rings[index] = Ring(control, &view[control.data_offset], control.data_size)
            self._polled[index] = pollfd(fd, POLLIN, 0)
        self._polled[self._count] = pollfd(stop_fd, POLLIN, 0)
        self._chain_offset = BEFORE_FURTHER_WORDS + 8 * further_words
        self._register_bytes = 8 * register_count
        self._limit = limit
        pthread_mutex_init(&self._lock, NULL)

    def __dealloc__(self):
        free(self._rings)
        free(self._polled)
        free(self._space.start)
        for index in range(SPARES):
            free(self._spares[index].start)

    def run(self, unsigned int reader, int urgent_nice):
        cdef int index
        with nogil:
            while not self._polled[self._count].revents:
                poll(self._polled, self._count + 1, FALLBACK_POLL_MS)
                for index in range(self._count):
                    if self._polled[index].revents & POLLHUP:
                        self._polled[index].fd = -1
                pthread_mutex_lock(&self._lock)
                self.drain_all()
                # A reader that gets no CPU may hold the GIL, so only this thread can help it.
                if self._space.used > self._limit // 4 and not self.reader_was_hurried:
                    self.reader_was_hurried = True
                    setpriority(PRIO_PROCESS, reader, urgent_nice)
                pthread_mutex_unlock(&self._lock)

    def take(self):
        cdef Records records = Records()
        cdef Space fresh = Space(NULL, 0, 0)
        cdef uint64_t dropped
        cdef int index
        for index in range(SPARES):
            if fresh.start == NULL:
                fresh, self._spares[index] = self._spares[index], fresh
        with nogil:
            pthread_mutex_lock(&self._lock)
            self.drain_all()
            records._space, self._space = self._space, fresh
            dropped, self._dropped = self._dropped, 0
            pthread_mutex_unlock(&self._lock)
        records._drain = self
        return memoryview(records), dropped

    cdef void recycle(self, Space* space) noexcept:
        cdef int index
        for index in range(SPARES):
            if space.start and not self._spares[index].start and space.used <= LARGEST_SPARE:
                self._spares[index], space.start = Space(space.start, 0, space.capacity), NULL

    def close(self):
        self._count = 0
        self._views = []

    cdef void drain_all(self) noexcept nogil:
        cdef int index
        for index in range(self._count):
            self.drain(&self._rings[index])

    cdef void drain(self, const Ring* ring) noexcept nogil:
        cdef uint64_t head = load_acquire(&ring.control.head), tail = ring.control.tail
        cdef Header header
        while tail < head:
            copy_out(ring, tail, &header, sizeof(Header))
            if not sizeof(Header) <= header.size <= min(head - tail, ring.size):
                break
            if header.kind == RECORD_SAMPLE:
                self.keep_sample(ring, tail, header)
            elif self.reserve(header.size, 2 * self._limit):  # mappings matter more than samples
                self.keep(ring, tail, header.size)
            tail += header.size
            store_release(&ring.control.tail, tail)
        store_release(&ring.control.tail, head)

    cdef void keep_sample(self, const Ring* ring, uint64_t position, Header header) noexcept nogil:
        """Keeps only the part of the stack's space that the kernel filled."""
        cdef uint64_t at = self._chain_offset, space, filled
        cdef uint8_t* record
        at += 8 + 8 * <uint16_t>word_at(ring, position + at)
        at += 8 + (self._register_bytes if word_at(ring, position + at) else 0)
        space = word_at(ring, position + at)
        filled = word_at(ring, position + header.size - 8)
        if not self.reserve(header.size, self._limit):
            self._dropped += 1
        elif not 0 < space <= header.size or at + 16 + space != header.size or filled > space:
            self.keep(ring, position, header.size)
        else:
            space = max((filled + 7) // 8 * 8, 8ULL)
            record = self._space.start + self._space.used
            header.size = at + 16 + space
            self.keep(ring, position, header.size)
            memcpy(record, &header, sizeof(Header))
            memcpy(record + at, &space, 8)
            memcpy(record + header.size - 8, &filled, 8)

    cdef void keep(self, const Ring* ring, uint64_t position, uint64_t size) noexcept nogil:
        copy_out(ring, position, self._space.start + self._space.used, size)
        self._space.used += size

    cdef bint reserve(self, uint64_t size, uint64_t limit) noexcept nogil:
        cdef uint64_t needed = self._space.used + size
        cdef void* grown
        if needed > limit:
            return False
        if needed > self._space.capacity:
            grown = realloc(self._space.start, 2 * needed)
            if grown == NULL:
                return False
            self._space.start, self._space.capacity = <uint8_t*>grown, 2 * needed
        return True
