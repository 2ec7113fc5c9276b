"""What a sampler tells the watcher about threads."""


cdef class Switches:
    cdef void collect(self, Space* changes) noexcept nogil:
        """Appends, in any order, every `Change` that had happened when the call began."""
