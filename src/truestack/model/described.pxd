# An interpreter's frames, as they were read while their thread stood still. They travel as a sample's
# chain: a `Described`, its frames from the innermost, and then their descriptions, padded to words.
# Only the runtime knows what a description says.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    # Negated, it is a context mark that perf does not use.
    DESCRIBED_MARK = 4094

cdef enum Extent:
    WHOLE
    # The frames led to something that is none.
    BROKEN
    TOO_MANY

cdef struct Described:
    uint64_t mark
    uint32_t count, extent

cdef struct DescribedFrame:
    # An address within the native frame that runs it, or 0 if that is not known.
    uint64_t anchor
    # Of its description, counted from the first. An empty one stands for frames that were unreadable.
    uint32_t offset, size
