# Puts an interpreter's frames, which were read from its memory, among the native ones. A native frame
# reaches from its sp to its caller's, and calls those whose anchors lie within it.

@cython.final
cdef class DescribedStack:
    """Those of the sample being walked, innermost first."""

    cdef const uint8_t* frames
    cdef const uint8_t* descriptions
    cdef size_t described_bytes
    cdef Described head
    # The last frame's, since a recursion repeats it.
    cdef DescribedFrame last
    cdef Location last_location

    cdef bint load(self, const uint8_t[::1] data, RawSample* row) except -1:
        """False if the row's chain is an ordinary one."""
        cdef size_t size = 8 * <size_t>row.chain_length, listed
        if row.chain_length < 2 or not 0 <= row.chain_offset <= data.shape[0] - <int64_t>size:
            return False
        memcpy(&self.head, &data[row.chain_offset], sizeof(Described))
        listed = sizeof(Described) + <size_t>self.head.count * sizeof(DescribedFrame)
        if self.head.mark != <uint64_t>-<int64_t>DESCRIBED_MARK or listed > size:
            return False
        self.frames = &data[row.chain_offset] + sizeof(Described)
        self.descriptions, self.described_bytes = &data[row.chain_offset] + listed, size - listed
        self.last_location = None
        return True

    cdef inline DescribedFrame at(self, uint32_t index) noexcept:
        cdef DescribedFrame frame
        memcpy(&frame, self.frames + index * sizeof(DescribedFrame), sizeof(DescribedFrame))
        return frame

    cdef inline bint lies_in(self, uint32_t index, uint64_t start, uint64_t end) noexcept:
        return index < self.head.count and 0 < start <= self.at(index).anchor < end

    cdef Location locate(self, uint32_t index, LocationTable table, bint is_placed):
        """None for a gap."""
        cdef DescribedFrame frame = self.at(index)
        if not frame.size or <size_t>frame.offset + frame.size > self.described_bytes:
            return None
        if not is_placed or self.last_location is None or frame.offset != self.last.offset:
            description = self.descriptions[frame.offset : frame.offset + frame.size]
            self.last, self.last_location = frame, table.locate_described(description, is_placed)
        return self.last_location
