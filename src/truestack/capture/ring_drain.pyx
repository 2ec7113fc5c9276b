"""Empties perf's rings without the GIL, so that nothing Python does can cost a sample.

When the reader falls behind, the rate is lowered here. The kernel cannot do it: its
PERF_EVENT_IOC_PERIOD changes one event, and not those that threads have inherited from it
(`_perf_event_period` in kernel/events/core.c).

So each thread's samples are gathered in *groups*, and one of each group is kept, with the period of
them all. It is drawn by reservoir sampling: the nth sample takes the place of the one kept with a
chance of 1 in n. Hence a thread's periods add up as before, exactly, and every sample is as likely
to be kept as any other of its group, wherever the group ends. A group is one sample while the
buffer is under half full, and doubles in size with each further 32nd of it. `take` ends all groups.
"""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EINTR, ENOSYS, EPERM, errno
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset
from posix.signal cimport SIG_BLOCK, sigaddset, sigemptyset, sigset_t
from posix.unistd cimport close, read

from truestack.capture.plumbing cimport *
from truestack.capture.waits.changes cimport Change, Kind, Switches

from array import array
from threading import get_native_id

import numpy as np

from truestack.model import events

cdef extern from "<sys/eventfd.h>" nogil:
    enum: EFD_CLOEXEC
    int eventfd(unsigned int value, int flags)
    int eventfd_read(int fd, uint64_t* value)
    int eventfd_write(int fd, uint64_t value)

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
    # PERF_RECORD_* in include/uapi/linux/perf_event.h
    RECORD_LOST = 2
    RECORD_SAMPLE = 9
    RECORD_SWITCH = 14
    RECORD_DISCARDED = 0  # no record of the kernel's has this type
    # A sample is: header, ip, pid and tid, time, further words, call chain, registers, stack.
    TASK_OFFSET = 16
    BEFORE_FURTHER_WORDS = 32
    ID_OFFSET = 32
    PERIOD_OFFSET = 40
    GROUP_BITS = 12
    FALLBACK_POLL_MS = 100
    # Samples wake the draining thread one by one for this long after a deep one.
    PROMPT_FOR_NS = 1_000_000_000
    SPARES = 4
    LARGEST_SPARE = 16 << 20
    MOST_CHANGE_BYTES = 16 << 20

cdef struct Header:
    uint32_t kind
    uint16_t misc
    uint16_t size

# perf_event_mmap_page in include/uapi/linux/perf_event.h, from its 1,024th byte.
cdef struct Control:
    uint64_t head
    uint64_t tail
    uint64_t data_offset
    uint64_t data_size

# The latest samples of one thread by one event. It is open while `batch` is the one being filled.
cdef struct Group:
    uint64_t batch, task, event_id
    uint64_t samples, period
    uint64_t offset, size  # of the record that stands for them

cdef struct Ring:
    Control* control
    const uint8_t* data
    uint64_t size

# A sample in a ring. It ends with the size of a stack's space, that space, and how much is filled.
cdef struct Sample:
    const Ring* ring
    uint64_t position
    Header header
    uint64_t stack_offset, filled
    uint64_t size  # without the space that the kernel did not fill


cdef inline void copy_out(const Ring* ring, uint64_t position, void* into, uint64_t size) noexcept nogil:
    cdef uint64_t start = position & (ring.size - 1)
    cdef uint64_t first = min(size, ring.size - start)
    memcpy(into, ring.data + start, first)
    memcpy(<uint8_t*>into + first, ring.data, size - first)


cdef inline uint64_t word_at(const Ring* ring, uint64_t position) noexcept nogil:
    cdef uint64_t value
    copy_out(ring, position, &value, 8)
    return value


cdef void write_sample(const Sample* sample, uint8_t* record, uint64_t size) noexcept nogil:
    """Cuts the stack's space so that the record has this size, which is at least the sample's."""
    cdef Header header = sample.header
    cdef uint64_t space = size - 16 - sample.stack_offset
    copy_out(sample.ring, sample.position, record, size)
    if size < header.size:
        header.size = size
        memcpy(record, &header, sizeof(Header))
        memcpy(record + sample.stack_offset, &space, 8)
        memcpy(record + size - 8, &sample.filled, 8)


cdef inline uint64_t scrambled(uint64_t value) noexcept nogil:
    """SplitMix64, which makes a counter look random."""
    value *= 0x9E3779B97F4A7C15ULL
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31


include "stack_reader.pxi"
include "prompt_wakes.pxi"
include "change_records.pxi"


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


cdef class RingDrain(Switches):
    cdef public bint reader_was_hurried
    cdef readonly uint64_t merged
    cdef list _views
    cdef Ring* _rings
    cdef pollfd* _polled  # the rings, the descriptor that ends `run`, `_request`, the wakes
    cdef int _count
    cdef uint64_t _chain_offset, _register_bytes
    cdef pthread_mutex_t _lock
    cdef Space _space
    cdef Space[SPARES] _spares
    cdef uint64_t _limit, _dropped
    cdef int _request, _reply
    cdef bint _is_running, _has_periods
    # By a hash of the thread. A collision only ends a group early.
    cdef Group[1 << GROUP_BITS] _groups
    cdef uint64_t _batch, _random
    cdef StackReader _reader
    cdef list _events
    cdef uint64_t _sp_offset
    cdef readonly list stack_reads
    cdef public bint keeps_changes
    cdef Space _changes
    cdef bint _lost_changes

    def __cinit__(self, rings, int stop_fd, int further_words, int register_count, uint64_t limit):
        cdef uint8_t[::1] view
        self._request, self._reply = eventfd(0, EFD_CLOEXEC), eventfd(0, EFD_CLOEXEC)
        if self._request < 0 or self._reply < 0:
            PyErr_SetFromErrno(OSError)
        self._count = len(rings)
        self._rings = <Ring*>calloc(self._count + 1, sizeof(Ring))
        self._polled = <pollfd*>calloc(self._count + 3, sizeof(pollfd))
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
        self._polled[self._count + 1] = pollfd(self._request, POLLIN, 0)
        self._events, self.stack_reads = [], []
        self._has_periods = further_words >= 2
        self._batch = 1
        self._chain_offset = BEFORE_FURTHER_WORDS + 8 * further_words
        self._register_bytes = 8 * register_count
        self._limit = limit
        pthread_mutex_init(&self._lock, NULL)

    def __dealloc__(self):
        self.close_descriptors()
        free(self._rings)
        free(self._polled)
        free(self._space.start)
        free(self._changes.start)
        for index in range(SPARES):
            free(self._spares[index].start)

    def read_deep_stacks(self, event_fds, int sp_index):
        if not 0 <= 8 * sp_index < <int>self._register_bytes:
            raise ValueError("the samples have no such register")
        self._reader, self._events, self._sp_offset = StackReader(), list(event_fds), 8 * sp_index

    @property
    def refused_pid(self):
        return 0 if self._reader is None else self._reader.refused_pid

    def learn_extents(self, extents):
        cdef uint64_t tid, top
        cdef bint was_cut
        for tid, (top, was_cut) in extents.items() if self._reader is not None else ():
            with nogil:
                pthread_mutex_lock(&self._lock)
                self._reader.learn(tid, top, was_cut)
                pthread_mutex_unlock(&self._lock)

    def run(self, unsigned int reader, int urgent_nice):
        cdef int index
        cdef uint64_t requests
        cdef PromptWakes wakes = PromptWakes(self._events)
        self._polled[self._count + 2] = pollfd(wakes.fd, POLLIN, 0)
        self._is_running = True
        with nogil:
            while not self._polled[self._count].revents:
                poll(self._polled, self._count + 3, FALLBACK_POLL_MS)
                if self._polled[self._count + 2].revents:
                    wakes.acknowledge()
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
                if self._polled[self._count + 1].revents:
                    eventfd_read(self._request, &requests)
                    eventfd_write(self._reply, 1)
                if self._reader is not None:
                    wakes.switch(monotonic_ns() - self._reader.needed_at < PROMPT_FOR_NS)
            wakes.close()
        self._is_running = False

    def take(self):
        cdef Records records = Records()
        cdef Records read_data = Records(), read_blocks = Records(), reads = Records()
        cdef Space fresh = self.spare()
        # Stacks that were deep in the last batch are likely to be so in the next.
        read_data._space = self.spare() if self.stack_reads else Space(NULL, 0, 0)
        cdef uint64_t dropped, replies
        cdef bint is_running = self._is_running
        with nogil:
            # A reader that lost its CPU while it held the lock would let the rings overflow.
            if is_running:
                eventfd_write(self._request, 1)
                while eventfd_read(self._reply, &replies) < 0 and errno == EINTR:
                    pass
            pthread_mutex_lock(&self._lock)
            if not is_running:
                self.drain_all()
            records._space, self._space = self._space, fresh
            self._batch += 1
            if self._reader is not None:
                self._reader.exchange(&read_data._space, &read_blocks._space, &reads._space)
            dropped, self._dropped = self._dropped, 0
            pthread_mutex_unlock(&self._lock)
        records._drain = read_data._drain = self
        self.stack_reads = listed(reads, read_blocks, read_data) if reads._space.used else []
        return memoryview(records), dropped

    cdef void collect(self, Space* changes) noexcept nogil:
        cdef Change loss = Change(0, 0, 0, 0, Kind.LOST)
        pthread_mutex_lock(&self._lock)
        self.drain_all()
        if not extend(changes, self._changes.start, self._changes.used, -1) or self._lost_changes:
            extend(changes, &loss, sizeof(Change), -1)
        self._changes.used = self._lost_changes = 0
        pthread_mutex_unlock(&self._lock)

    cdef Space spare(self) noexcept:
        cdef Space found = Space(NULL, 0, 0)
        cdef int index
        for index in range(SPARES):
            if found.start == NULL:
                found, self._spares[index] = self._spares[index], found
        return found

    cdef void recycle(self, Space* space) noexcept:
        cdef int index
        for index in range(SPARES):
            if space.start and not self._spares[index].start and space.used <= LARGEST_SPARE:
                self._spares[index], space.start = Space(space.start, 0, space.capacity), NULL

    def close(self):
        self._count = 0
        self._views, self.stack_reads = [], []
        self.close_descriptors()

    cdef void close_descriptors(self) noexcept:
        if self._request >= 0:
            close(self._request)
        if self._reply >= 0:
            close(self._reply)
        self._request = self._reply = -1

    cdef void drain_all(self) noexcept nogil:
        cdef int index
        for index in range(self._count):
            self.drain(&self._rings[index])
        if self._reader is not None:
            self._reader.read_due()

    cdef void drain(self, const Ring* ring) noexcept nogil:
        cdef uint64_t head = load_acquire(&ring.control.head), tail = ring.control.tail
        cdef Header header
        while tail < head:
            copy_out(ring, tail, &header, sizeof(Header))
            if not sizeof(Header) <= header.size <= min(head - tail, ring.size):
                break
            if self.keeps_changes and header.kind == RECORD_LOST:
                self._lost_changes = True
            elif self.keeps_changes and tells_of_change(header):
                self.keep_change(change_in(ring, tail, header))
            if header.kind == RECORD_SAMPLE:
                self.keep_sample(ring, tail, header)
            elif header.kind == RECORD_SWITCH:
                pass
            elif reserve(&self._space, header.size, 2 * self._limit):  # mappings matter more
                self.keep(ring, tail, header.size)
            else:
                self._dropped += 1
            tail += header.size
            store_release(&ring.control.tail, tail)
        store_release(&ring.control.tail, head)

    cdef void keep_change(self, Change change) noexcept nogil:
        if not extend(&self._changes, &change, sizeof(Change), MOST_CHANGE_BYTES):
            self._lost_changes = True

    cdef void keep_sample(self, const Ring* ring, uint64_t position, Header header) noexcept nogil:
        cdef uint64_t at = self._chain_offset, space, filled, registers, sp
        at += 8 + 8 * <uint16_t>word_at(ring, position + at)
        registers = at + 8
        at += 8 + (self._register_bytes if word_at(ring, position + at) else 0)
        space = word_at(ring, position + at)
        filled = word_at(ring, position + header.size - 8)
        cdef Sample sample = Sample(ring, position, header, at, filled, header.size)
        if 0 < space <= header.size and at + 16 + space == header.size and filled <= space:
            sample.size = at + 16 + max((filled + 7) // 8 * 8, 8ULL)
            if self._reader is not None and at > registers:
                sp = word_at(ring, position + registers + self._sp_offset)
                self._reader.notice(&sample, sp)
                if self.keeps_changes:
                    self.keep_change(change_in_sample(ring, position, sp))
        if not (self.keep_in_group(&sample) if self._has_periods else self.append(&sample)):
            self._dropped += 1

    cdef bint keep_in_group(self, const Sample* sample) noexcept nogil:
        cdef uint64_t task = word_at(sample.ring, sample.position + TASK_OFFSET)
        cdef uint64_t event_id = word_at(sample.ring, sample.position + ID_OFFSET)
        cdef uint64_t period = word_at(sample.ring, sample.position + PERIOD_OFFSET)
        cdef Group* group = &self._groups[scrambled(task + event_id) >> (64 - GROUP_BITS)]
        cdef uint64_t end = self._space.used
        cdef uint32_t discarded = RECORD_DISCARDED
        if sample.size < self._chain_offset:
            return self.append(sample)
        if not (
            group.batch == self._batch
            and group.task == task
            and group.event_id == event_id
            and group.samples < self.group_size()
        ):
            if not self.append(sample):
                return False
            group[0] = Group(self._batch, task, event_id, 1, period, end, sample.size)
            return True
        self._random += 1
        if scrambled(self._random) % (group.samples + 1) == 0:
            if sample.size <= group.size <= sample.header.size:
                write_sample(sample, self._space.start + group.offset, group.size)
            elif self.append(sample):
                memcpy(self._space.start + group.offset, &discarded, 4)
                group.offset, group.size = end, sample.size
            else:
                return False
        group.samples += 1
        group.period += period
        memcpy(self._space.start + group.offset + PERIOD_OFFSET, &group.period, 8)
        self.merged += 1
        return True

    cdef uint64_t group_size(self) noexcept nogil:
        cdef uint64_t used_32nds = 32 * self._space.used // self._limit
        return 1 if used_32nds < 16 else 2ULL << min(used_32nds - 16, 32ULL)

    cdef bint append(self, const Sample* sample) noexcept nogil:
        if not reserve(&self._space, sample.size, self._limit):
            return False
        write_sample(sample, self._space.start + self._space.used, sample.size)
        self._space.used += sample.size
        return True

    cdef void keep(self, const Ring* ring, uint64_t position, uint64_t size) noexcept nogil:
        copy_out(ring, position, self._space.start + self._space.used, size)
        self._space.used += size
