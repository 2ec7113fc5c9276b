# Reads the outer part of a running thread's stack, just after a sample whose copy may lack it.

cdef enum:
    THREAD_BITS = 10
    # What the walk needs in order to tell that a read goes with a sample.
    OVERLAP_BYTES = 16384
    # Bounds the cost of reading, and of walking what was read.
    BYTES_PER_MICROSECOND = 384
    LARGEST_BURST = 4 << 20
    LARGEST_DEBT = 32 << 20
    # While the recorder is behind, reads become half as frequent with each further step.
    UNTHINNED_BYTES = 16 << 20
    THINNING_STEP = 3 << 20
    MOST_BYTES = 48 << 20
    # Of the frame that starts a thread.
    ROOT_FRAME_BYTES = 256

cdef uint64_t BLOCK = events.READ_BLOCK, DEEPEST = events.DEEPEST_STACK

cdef struct Read:
    int64_t time
    uint64_t start, tid, first_block, block_count

cdef struct Followed:
    uint32_t pid, tid
    # The sp of its root frame, or 0.
    uint64_t top
    # Its copies run on into other memory, so a full one is no sign of a deep stack.
    bint fills_copies
    bint has_many_stacks, is_refused
    # What its samples since the last round need, if `end` is not 0.
    uint64_t start, end
    # Its last read, which is still in the buffer if this is the batch being filled.
    uint64_t batch
    Read last


cdef list listed(reads, blocks, data):
    offsets, data = np.frombuffer(blocks, np.uint32), memoryview(data)
    rows = np.frombuffer(reads, np.uint64).reshape(-1, sizeof(Read) // 8).tolist()
    return [
        events.StackRead(time, tid, start, offsets[first : first + count], data)
        for time, start, tid, first, count in rows
    ]


@cython.final
cdef class StackReader:
    cdef uint32_t refused_pid
    # When a sample last needed a read.
    cdef int64_t needed_at
    # By a hash of the thread. A collision only loses what was learned.
    cdef Followed[1 << THREAD_BITS] threads
    cdef Followed* due[1 << THREAD_BITS]
    cdef int due_count
    # Distinct blocks of memory; for each read, the offsets of its blocks; and the `Read`s.
    cdef Space data, blocks, reads
    cdef uint8_t* scratch
    cdef uint64_t batch
    cdef int64_t credit, credited_at

    def __cinit__(self):
        self.scratch, self.needed_at = <uint8_t*>malloc(DEEPEST), -PROMPT_FOR_NS
        if self.scratch == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.data.start)
        free(self.blocks.start)
        free(self.reads.start)
        free(self.scratch)

    cdef Followed* thread(self, uint64_t tid) noexcept nogil:
        cdef Followed* thread = &self.threads[scrambled(tid) >> (64 - THREAD_BITS)]
        if thread.tid != tid:
            if thread.end:
                return NULL
            memset(thread, 0, sizeof(Followed))
            thread.tid = tid
        return thread

    cdef void exchange(self, Space* data, Space* blocks, Space* reads) noexcept nogil:
        """Gives up what was read, for empty spaces."""
        data[0], self.data = self.data, data[0]
        blocks[0], self.blocks = self.blocks, blocks[0]
        reads[0], self.reads = self.reads, reads[0]
        self.batch += 1

    cdef void learn(self, uint64_t tid, uint64_t top, bint was_cut) noexcept nogil:
        cdef Followed* thread = self.thread(tid)
        if thread == NULL:
            return
        thread.fills_copies = not was_cut
        # Coroutines have tops of their own, and one says nothing of the stack next to it.
        if top and thread.top and max(top, thread.top) - min(top, thread.top) > OVERLAP_BYTES:
            thread.has_many_stacks = True
        thread.has_many_stacks &= not was_cut
        if top or thread.has_many_stacks:
            thread.top = 0 if thread.has_many_stacks else top

    cdef void notice(self, const Sample* sample, uint64_t sp) noexcept nogil:
        cdef uint64_t task = word_at(sample.ring, sample.position + TASK_OFFSET)
        cdef Followed* thread = self.thread(task >> 32)
        cdef uint64_t size = sample.filled
        cdef bint is_full = sample.stack_offset + 16 + size == sample.header.size
        cdef uint64_t start = (sp + size - min(size, <uint64_t>OVERLAP_BYTES)) // BLOCK * BLOCK, end
        if thread == NULL or thread.is_refused or not size:
            return
        if is_full and not thread.top and not thread.fills_copies:
            copy_out(sample.ring, sample.position + sample.stack_offset + 8, self.scratch, size)
            thread.top = control_block(self.scratch, sp, size)
        if sp <= thread.top and thread.top - sp < 4 * DEEPEST:
            end = thread.top + ROOT_FRAME_BYTES
            if sp + size >= thread.top or end - start > DEEPEST:
                return
        elif is_full and not thread.fills_copies:
            end = start + DEEPEST
        else:
            return
        if not thread.end:
            self.due[self.due_count] = thread
            self.due_count += 1
        elif start > thread.start and end - thread.start <= DEEPEST:
            start = thread.start
        thread.pid, thread.start, thread.end = <uint32_t>task, start, end

    cdef void read_due(self) noexcept nogil:
        cdef Followed* thread
        cdef int index
        if not self.due_count:
            return
        self.needed_at = monotonic_ns()
        self.credit += (self.needed_at - self.credited_at) // 1000 * BYTES_PER_MICROSECOND
        self.credit, self.credited_at = min(self.credit, <int64_t>LARGEST_BURST), self.needed_at
        # The credit may not reach to all, so each round starts with another.
        for index in range(self.due_count):
            thread = self.due[(index + scrambled(self.needed_at) // 2) % self.due_count]
            if self.credit > 0:
                self.read(thread)
            thread.end = 0
        self.due_count = 0

    cdef void read(self, Followed* thread) noexcept nogil:
        cdef uint64_t top, wanted = (thread.end - thread.start + BLOCK - 1) // BLOCK * BLOCK
        cdef iovec local = iovec(self.scratch, wanted), remote = iovec(<void*>thread.start, wanted)
        cdef ssize_t size = process_vm_readv(thread.tid, &local, 1, &remote, 1, 0)
        if size < 0:
            if errno == EPERM or errno == ENOSYS:
                thread.is_refused, self.refused_pid = True, thread.pid
            return
        cdef Read read = Read(monotonic_ns(), thread.start, thread.tid, self.blocks.used // 4, 0)
        cdef uint64_t surplus = self.data.used - min(self.data.used, <uint64_t>UNTHINNED_BYTES)
        # A read that comes to no end is probably of no use.
        cdef uint64_t price = 8 * size if size == <ssize_t>DEEPEST else size
        self.credit -= <int64_t>min(price << surplus // THINNING_STEP, LARGEST_DEBT)
        top = 0 if thread.top else control_block(self.scratch, thread.start, size)
        if top:
            thread.top, size = top, min(<uint64_t>size, top - thread.start + BLOCK)
        read.block_count = size // BLOCK
        if (
            read.block_count
            and reserve(&self.data, size, MOST_BYTES)
            and reserve(&self.blocks, 4 * read.block_count, MOST_BYTES // 8)
            and reserve(&self.reads, sizeof(Read), MOST_BYTES // 8)
        ):
            self.keep(thread, &read)

    cdef void keep(self, Followed* thread, const Read* read) noexcept nogil:
        """Shares the blocks that have not changed since the thread's last read."""
        cdef uint32_t* blocks = <uint32_t*>self.blocks.start
        cdef uint64_t index, earlier, offset
        cdef const uint8_t* block
        for index in range(read.block_count):
            block, offset = self.scratch + index * BLOCK, self.data.used
            earlier = read.start // BLOCK + index - thread.last.start // BLOCK
            if thread.batch == self.batch and earlier < thread.last.block_count:
                offset = blocks[thread.last.first_block + earlier]
            if offset == self.data.used or memcmp(self.data.start + offset, block, BLOCK):
                offset = self.data.used
                memcpy(self.data.start + offset, block, BLOCK)
                self.data.used += BLOCK
            blocks[read.first_block + index] = offset
        self.blocks.used += 4 * read.block_count
        memcpy(self.reads.start + self.reads.used, read, sizeof(Read))
        self.reads.used += sizeof(Read)
        thread.batch, thread.last = self.batch, read[0]
