# What the walk yields, and each address space's table of it. walk.pyi states their invariants.

cdef struct Address:
    # As model.code.CodeAddress.
    uint64_t value
    bint is_return, in_chain

cdef struct Entry:
    Address address
    # The next entry in its bucket, or in the list of free ones.
    int32_t next

cdef enum:
    NO_ENTRY = -1
    # Neighbouring addresses share a bucket, so that a range is dropped without a search.
    GRANULE_BITS = 5

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL, NOT_USER_SPACE = 1ULL << 60
cdef int64_t tables_made = 0


cdef inline uint64_t instruction(Address address) noexcept:
    return address.value - address.is_return


@cython.final
cdef class Location:
    cdef public object code, offset, frames, doubt, caller_doubt, late_doubt, source, date
    cdef public bint is_stale, stands_for_described
    cdef readonly Location joined_from
    cdef CompiledStep step
    # Its index among the locations of a window, and that window's number.
    cdef int32_t index
    cdef int64_t window
    # The index of its twin for joined stacks in that window, or 0.
    cdef int32_t twin

    def __init__(self, code, offset, step=None):
        self.code, self.offset = code, offset
        self.step = None if step is None else compiled(step)


@cython.final
cdef class LocationTable:
    cdef readonly int64_t walked_until
    cdef readonly Py_ssize_t size
    cdef int64_t serial
    cdef object locate, locate_interpreted, locate_described
    # `locations[n]` is that of `entries[n]`, or None if the entry is free.
    cdef list locations
    cdef Entry* entries
    cdef int32_t* buckets
    cdef int32_t free
    # There is room for 2 ** bits entries, and there are as many buckets.
    cdef int bits

    def __cinit__(self, locate, locate_interpreted=None, locate_described=None):
        global tables_made
        tables_made += 1
        self.serial, self.locate, self.locate_interpreted = tables_made, locate, locate_interpreted
        self.locations, self.free, self.locate_described = [], NO_ENTRY, locate_described
        self.resize(4)

    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.buckets)

    def drop(self, start, end):
        cdef list dropped = []
        cdef uint64_t first, last, index
        if not self.size or end <= start or end <= 0 or start >= NOT_USER_SPACE:
            return dropped
        first, last = max(start, 0), min(end, <object>NOT_USER_SPACE) - 1
        if (last - first) >> GRANULE_BITS >> self.bits:
            for index in range(1ULL << self.bits):
                self.drop_from(&self.buckets[index], first, last, dropped)
        else:
            for index in range(first >> GRANULE_BITS, (last >> GRANULE_BITS) + 1):
                self.drop_from(self.bucket(index << GRANULE_BITS), first, last, dropped)
        return dropped

    def forget_frames(self):
        global tables_made
        tables_made += 1
        self.serial = tables_made

    def clear(self):
        self.drop(0, NOT_USER_SPACE)
        self.locations, self.free, self.size = [], NO_ENTRY, 0
        self.resize(4)

    cdef Location get(self, Address address):
        cdef int32_t index = self.bucket(instruction(address))[0]
        cdef Address* other
        while index != NO_ENTRY:
            other = &self.entries[index].address
            if (
                other.value == address.value
                and other.is_return == address.is_return
                and other.in_chain == address.in_chain
            ):
                return <Location>self.locations[index]
            index = self.entries[index].next
        fields = address.value, address.is_return, address.in_chain
        cdef Location found = self.locate(tuple.__new__(CodeAddress, fields))
        if found is not None:
            self.add(address, found)
        return found

    cdef inline int32_t* bucket(self, uint64_t address) noexcept:
        return &self.buckets[(address >> GRANULE_BITS) * GOLDEN >> (64 - self.bits)]

    cdef add(self, Address address, Location location):
        cdef int32_t index = self.free
        if index == NO_ENTRY:
            index = len(self.locations)
            if index >> self.bits:
                self.resize(self.bits + 1)
            self.locations.append(location)
        else:
            self.free = self.entries[index].next
            self.locations[index] = location
        self.entries[index].address = address
        self.link(index)
        self.size += 1

    cdef inline void link(self, int32_t index) noexcept:
        cdef int32_t* bucket = self.bucket(instruction(self.entries[index].address))
        self.entries[index].next, bucket[0] = bucket[0], index

    cdef drop_from(self, int32_t* link, uint64_t first, uint64_t last, list dropped):
        cdef int32_t index
        cdef Location location
        while link[0] != NO_ENTRY:
            index = link[0]
            if not first <= instruction(self.entries[index].address) <= last:
                link = &self.entries[index].next
                continue
            location = <Location>self.locations[index]
            location.is_stale = location.source is not None
            if location.is_stale:
                location.step = None  # a window holds the location long after its process
            dropped.append(location)
            link[0] = self.entries[index].next
            self.entries[index].next, self.free = self.free, index
            self.locations[index] = None
            self.size -= 1

    cdef resize(self, int bits):
        """Only while no entry is free."""
        cdef size_t count = <size_t>1 << bits
        cdef int32_t index
        cdef int32_t* buckets = <int32_t*>PyMem_Malloc(count * sizeof(int32_t))
        cdef Entry* entries = NULL
        if buckets != NULL:
            entries = <Entry*>PyMem_Realloc(self.entries, count * sizeof(Entry))
        if entries == NULL:
            PyMem_Free(buckets)
            raise MemoryError()
        PyMem_Free(self.buckets)
        self.entries, self.buckets, self.bits = entries, buckets, bits
        memset(buckets, 0xFF, count * sizeof(int32_t))  # NO_ENTRY
        for index in range(len(self.locations)):
            self.link(index)
