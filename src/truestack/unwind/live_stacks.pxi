# Keeps the reads of live stacks until the samples before them have been walked.

cdef enum:
    MOST_READ_BYTES_HELD = 64 << 20

cdef Py_ssize_t READ_BLOCK = events.READ_BLOCK, DEEPEST_STACK = events.DEEPEST_STACK


cdef bint is_unchanged(earlier, later) except -1:
    """Whether the later read is the end of the earlier one. Within a batch they share blocks."""
    if earlier is None or earlier.data is not later.data or earlier.start > later.start:
        return False
    skipped = (later.start - earlier.start) // READ_BLOCK
    return earlier.blocks[skipped:].tobytes() == later.blocks.tobytes()


@cython.final
cdef class LiveStacks:
    # By thread, a deque of `StackRead`, oldest first.
    cdef dict by_thread
    # The time of the last read and the size of each batch.
    cdef object batches
    cdef uint8_t[::1] assembled

    def __init__(self):
        self.by_thread, self.batches = {}, deque()
        self.assembled = np.empty(DEEPEST_STACK, np.uint8)  # takes no memory until it is used

    cdef add(self, reads):
        for read in reads:
            self.by_thread.setdefault(read.tid, deque()).append(read)
        if reads:
            self.batches.append((reads[-1].time, len(reads[-1].data)))
        while sum([size for _, size in self.batches]) > MOST_READ_BYTES_HELD:
            self.forget(self.batches[0][0] + 1)

    cdef forget(self, int64_t before):
        while self.batches and self.batches[0][0] < before:
            self.batches.popleft()
        for tid in list(self.by_thread):
            self.after(tid, before)

    cdef object after(self, tid, int64_t time):
        """The thread's first read from that time on, or None. Earlier ones are forgotten."""
        reads = self.by_thread.get(tid)
        while reads and reads[0].time < time:
            reads.popleft()
        if reads:
            return reads[0]
        self.by_thread.pop(tid, None)
        return None

    cdef load(self, read, Machine* machine):
        """Puts the read in the place of the machine's stack copy, until the next call."""
        cdef const uint8_t[::1] data = read.data
        cdef const uint32_t[::1] blocks = read.blocks
        cdef Py_ssize_t index, count = min(blocks.shape[0], DEEPEST_STACK // READ_BLOCK)
        for index in range(count):
            if blocks[index] + READ_BLOCK > data.shape[0]:
                raise IndexError("a read of a stack points outside its data")
            memcpy(&self.assembled[index * READ_BLOCK], &data[blocks[index]], READ_BLOCK)
        machine.stack, machine.stack_start = &self.assembled[0], read.start
        machine.stack_size = count * READ_BLOCK
