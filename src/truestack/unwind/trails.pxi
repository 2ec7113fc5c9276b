# A walk's frames with their places on the stack, by which two walks of a thread are compared.

cdef enum:
    # A cut walk is known by its outermost frames, which lie this near the end of its copy.
    OVERLAP_BYTES = 16384
    MOST_OVERLAPPING = 16
    LEAST_OVERLAPPING = 3

# How alike two walks are where they overlap.
cdef enum Likeness:
    # Every byte of the frames, and so their arguments and locals too.
    SAME_BYTES
    # Their stack addresses and the places that they return to.
    SAME_FRAMES
    LIKENESSES

cdef struct Link:
    # `sp` is 0 for a kernel frame. `content` sums up the frame's bytes, and `path` its callers.
    uint64_t sp, content, path
    int32_t location


cdef inline uint64_t overlap_start(Machine* machine) noexcept:
    cdef uint64_t size = machine.stack_size
    return machine.stack_start + size - min(size // 2, <uint64_t>OVERLAP_BYTES)


cdef uint64_t digest(Machine* machine, uint64_t start, uint64_t end) noexcept:
    cdef uint64_t total = 0, word
    while start < end and read_stack(machine, start, &word):
        word = (word ^ start) * GOLDEN
        total += word ^ word >> 29
        start += 8
    return total


@cython.final
@cython.no_gc
cdef class Trail:
    """Innermost first. A cut walk's leaves out the last frame, which was only partly copied."""

    cdef Link* links
    cdef int count
    # When the stack was like this, and how long the thread had run by then.
    cdef int64_t time, ran_ns

    def __cinit__(self, int count):
        self.links = <Link*>PyMem_Malloc(count * sizeof(Link))
        if self.links == NULL:
            raise MemoryError()
        self.count = count

    def __dealloc__(self):
        PyMem_Free(self.links)

    cdef Trail copy(self):
        cdef Trail twin = Trail(self.count)
        memcpy(twin.links, self.links, self.count * sizeof(Link))
        return twin

    cdef void sum_paths(self) noexcept:
        cdef uint64_t path = 0
        cdef int index
        for index in range(self.count - 1, -1, -1):
            self.links[index].path = path
            path = (path ^ path >> 32 ^ <uint64_t>(self.links[index].location + 1)) * GOLDEN

    cdef int find(self, Trail cut, int overlap, Likeness likeness) noexcept:
        """The index of the caller of the other's last `overlap` frames; 0 if they are absent."""
        cdef const Link* wanted = cut.links + cut.count - overlap
        cdef int start, index
        for start in range(self.count - overlap):
            for index in range(overlap):
                if (
                    self.links[start + index].sp != wanted[index].sp
                    or self.links[start + index].location != wanted[index].location
                    or likeness == SAME_BYTES
                    and self.links[start + index].content != wanted[index].content
                ):
                    break
            else:
                return start + overlap
        return 0

    cdef Trail under(self, Trail cut, int overlap):
        """With the other's inner frames, if it overlaps byte for byte. It is no newer for that."""
        cdef int seam = self.find(cut, overlap, SAME_BYTES)
        if not seam or seam >= cut.count or cut.count + self.count - seam > MOST_FRAMES:
            return self
        cdef Trail longer = Trail(cut.count + self.count - seam)
        memcpy(longer.links, cut.links, cut.count * sizeof(Link))
        memcpy(longer.links + cut.count, self.links + seam, (self.count - seam) * sizeof(Link))
        longer.time, longer.ran_ns = self.time, self.ran_ns
        longer.sum_paths()
        return longer
