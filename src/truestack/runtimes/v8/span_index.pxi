# Objects on V8's heap, by address.

cdef enum:
    # A few dozen objects share a bucket, and few lie in two.
    BUCKET_BITS = 14


@cython.no_gc
cdef class Span:
    cdef readonly uint64_t start
    # At least 1, and `start + size` does not overflow.
    cdef readonly uint32_t size


cdef Py_ssize_t first_ending_after(list bucket, uint64_t address) except -1:
    cdef Py_ssize_t low = 0, high = len(bucket), middle
    cdef Span span
    while low < high:
        middle = (low + high) // 2
        span = <Span>bucket[middle]
        if span.start + span.size > address:
            high = middle
        else:
            low = middle + 1
    return low


@cython.final
cdef class SpanIndex:
    """Spans never overlap. Each is in every bucket that it reaches into, in order of address."""

    cdef dict buckets
    cdef Py_ssize_t count
    # The bucket used last, or None. Objects are mostly allocated one after another.
    cdef list recent
    cdef uint64_t recent_number

    def __cinit__(self):
        self.buckets = {}

    cdef inline list bucket(self, uint64_t number):
        if self.recent is None or number != self.recent_number:
            self.recent, self.recent_number = self.buckets.get(number), number
        return self.recent

    cdef Span at(self, uint64_t start):
        cdef list bucket = self.bucket(start >> BUCKET_BITS)
        if bucket is None:
            return None
        cdef Py_ssize_t index = first_ending_after(bucket, start)
        if index < len(bucket) and (<Span>bucket[index]).start == start:
            return <Span>bucket[index]
        return None

    cdef Span first_within(self, uint64_t start, uint64_t end):
        cdef list bucket
        cdef Py_ssize_t index
        cdef uint64_t number
        for number in range(start >> BUCKET_BITS, ((end - 1) >> BUCKET_BITS) + 1):
            bucket = self.bucket(number)
            if bucket is not None:
                index = first_ending_after(bucket, start)
                if index < len(bucket) and (<Span>bucket[index]).start < end:
                    return <Span>bucket[index]
        return None

    cdef int add(self, Span span) except -1:
        """Its place must be free."""
        cdef list bucket
        cdef uint64_t number, last = span.start + span.size - 1
        for number in range(span.start >> BUCKET_BITS, (last >> BUCKET_BITS) + 1):
            bucket = self.bucket(number)
            if bucket is None:
                self.buckets[number] = [span]
            else:
                bucket.insert(first_ending_after(bucket, span.start), span)
        self.count += 1
        return 0

    cdef int remove(self, Span span) except -1:
        """It must be in the index."""
        cdef list bucket
        cdef uint64_t number, last = span.start + span.size - 1
        for number in range(span.start >> BUCKET_BITS, (last >> BUCKET_BITS) + 1):
            bucket = self.bucket(number)
            del bucket[first_ending_after(bucket, span.start)]
            if not bucket:
                del self.buckets[number]
                self.recent = None
        self.count -= 1
        return 0
