# A growing array of C structs. Every index is checked.

@cython.final
@cython.internal
cdef class Vector:
    """A pointer from `at` or `add` is good until the next `add`."""

    cdef char* items
    cdef Py_ssize_t item_size, count, capacity

    def __dealloc__(self):
        free(self.items)

    cdef inline void* at(self, Py_ssize_t index) except NULL:
        if not 0 <= index < self.count:
            raise IndexError(index)
        return self.items + index * self.item_size

    cdef inline void* add(self) except NULL:
        """The caller fills the new item in."""
        if self.count == self.capacity:
            self.reserve(max(2 * self.capacity, 16))
        self.count += 1
        return self.at(self.count - 1)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        cdef void* items = realloc(self.items, max(capacity, self.count, 1) * self.item_size)
        if items == NULL:
            raise MemoryError
        self.items, self.capacity = <char*>items, max(capacity, self.count)
        return 0


cdef Vector vector_of(Py_ssize_t item_size, Py_ssize_t zeroed=0):
    cdef Vector vector = Vector.__new__(Vector)
    vector.item_size = item_size
    if zeroed:
        vector.reserve(zeroed)
        vector.count = zeroed
        memset(vector.items, 0, zeroed * item_size)
    return vector
