from libc.stdint cimport int32_t


cdef class StackTree:
    cdef int32_t[::1] _parents, _frames, _slots
    cdef int32_t _count

    cdef int32_t child(self, int32_t parent, int32_t frame) except -2
    cdef Py_ssize_t _slot(self, int32_t parent, int32_t frame) except -1
    cdef _grow(self)
