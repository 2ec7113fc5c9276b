"""What one address space holds at one moment. Replaying events in order of time moves it along."""

cimport cython
from libc.stdint cimport uint64_t

from bisect import bisect_right
from collections import namedtuple

cdef enum:
    # JIT code is filed by page, so that a load costs the same among 200,000 functions as among ten.
    PAGE_BITS = 12
    # Code in a binary that is this large is told by its size alone from a JIT's ordinary memory.
    SMALLEST_BLOCK = 1 << 19

LARGEST_CODE = 1 << 28

Placement = namedtuple("Placement", "start end base code time source", defaults=(None, None))

cdef object new_tuple = tuple.__new__


cdef uint64_t clamped(address) except? 0:
    """A damaged file may give any number."""
    try:
        return <uint64_t>address
    except OverflowError:
        return 0 if address < 0 else <uint64_t>-1


cdef inline uint64_t page_count(uint64_t start, uint64_t end) noexcept:
    return (end - 1 >> PAGE_BITS) - (start >> PAGE_BITS) + 1 if start < end else 0


@cython.final
cdef class Loaded:
    """A piece of JIT code. It never changes, so a fork's map shares it."""

    cdef uint64_t start, end
    cdef object code, time, source

    cdef placement(self, shift):
        start = self.start + shift
        fields = start, self.end + shift, start, self.code, self.time, self.source
        return new_tuple(Placement, fields)


cdef class CodeMap:
    # Disjoint and in order, with their starts.
    cdef list mappings, starts
    # By page, a tuple of the `Loaded` that reach into it. None overlaps another.
    cdef dict pages
    # By a mapping's start, the other mappings of its binary.
    cdef dict twins
    # The starts of large blocks of code that were announced in a binary, by their pages' number.
    cdef dict blocks

    def __cinit__(self):
        self.mappings, self.starts, self.pages, self.twins, self.blocks = [], [], {}, {}, {}

    def copy(self):
        cdef CodeMap twin = CodeMap()
        twin.mappings, twin.starts = self.mappings[:], self.starts[:]
        twin.pages, twin.blocks = self.pages.copy(), self.blocks.copy()
        return twin

    def binaries(self):
        return {each.code for each in self.mappings if each.code is not None}

    def map(self, start, size, file_offset, binary):
        end = start + size
        # Anonymous memory is reported also when only its protection changes, and a second copy
        # of a binary may hold code that was announced; only a new binary ends what was there.
        is_new = binary is not None and all([each.code is not binary for each in self.mappings])
        for replaced in self.splice(start, end, [Placement(start, end, start - file_offset, binary)]):
            if is_new and replaced.code is None:
                self.clear(max(start, replaced.start), min(end, replaced.end))

    def unmap(self, start, end):
        self.splice(start, end, [])
        self.clear(start, end)

    def load(self, start, size, code, time=0, source=None):
        cdef Loaded new = Loaded.__new__(Loaded)
        cdef uint64_t index
        new.start, new.end = clamped(start), clamped(start + size)
        new.code, new.time, new.source = code, time, source
        displaced = self.remove(new.start, new.end)
        for index in range(page_count(new.start, new.end)):
            page = <object>((new.start >> PAGE_BITS) + index)
            self.pages[page] = <tuple>self.pages.get(page, ()) + (new,)
        if new.end - new.start >= SMALLEST_BLOCK:
            under = self.mapping_at(start)
            if under is not None and under.code is not None:
                self.blocks[page_count(new.start, new.end)] = new.start >> PAGE_BITS << PAGE_BITS
        return displaced

    def clear(self, start, end):
        return self.remove(clamped(start), clamped(end))

    def is_occupied(self, start, end):
        return bool(self.overlapping(clamped(start), clamped(end)))

    cpdef find(self, address):
        cdef Loaded loaded = self.loaded_at(address)
        if loaded is not None:
            return loaded.placement(0)
        mapping = self.mapping_at(address)
        if mapping is None or not self.pages:
            return mapping
        return self.loaded_in_twin(mapping, address) or mapping

    cpdef mapping_at(self, address):
        cdef Py_ssize_t index = bisect_right(self.starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    cdef list splice(self, start, end, list pieces):
        """Puts `pieces` in place of what is mapped in a range, and returns that."""
        cdef Py_ssize_t first = bisect_right(self.starts, start)
        cdef Py_ssize_t last = bisect_right(self.starts, end - 1)
        if first and self.mappings[first - 1].end > start:
            first -= 1
        cdef list replaced = self.mappings[first:last]
        if replaced and replaced[0].start < start:
            pieces.insert(0, replaced[0]._replace(end=start))
        if replaced and replaced[len(replaced) - 1].end > end:
            pieces.append(replaced[len(replaced) - 1]._replace(start=end))
        self.twins.clear()
        self.mappings[first:last] = pieces
        self.starts[first:last] = [each.start for each in pieces]
        return replaced

    cdef list overlapping(self, uint64_t start, uint64_t end):
        cdef uint64_t index, count = page_count(start, end), first = start >> PAGE_BITS
        cdef list found = []
        if count <= <uint64_t>len(self.pages):
            for index in range(count):
                self.collect(first + index, start, end, found)
        else:
            for page in self.pages:
                if <uint64_t>page - first < count:
                    self.collect(page, start, end, found)
        return found

    cdef collect(self, uint64_t page, uint64_t start, uint64_t end, list found):
        """Takes each piece of code on the first page that it shares with the range."""
        cdef Loaded each
        for item in <tuple>self.pages.get(page, ()):
            each = <Loaded>item
            if each.start < end and start < each.end and max(start, each.start) >> PAGE_BITS == page:
                found.append(each)

    cdef list remove(self, uint64_t start, uint64_t end):
        cdef Loaded gone
        cdef uint64_t index
        cdef list removed = []
        for gone in self.overlapping(start, end):
            removed.append(gone.placement(0))
            for index in range(page_count(gone.start, gone.end)):
                page = <object>((gone.start >> PAGE_BITS) + index)
                left = [each for each in <tuple>self.pages[page] if each is not gone]
                if left:
                    self.pages[page] = tuple(left)
                else:
                    del self.pages[page]
        return removed

    cdef Loaded loaded_at(self, place):
        cdef uint64_t address = clamped(place)
        for each in <tuple>self.pages.get(address >> PAGE_BITS, ()):
            if (<Loaded>each).start <= address < (<Loaded>each).end:
                return <Loaded>each
        return None

    cdef loaded_in_twin(self, mapping, address):
        """A runtime may map part of its binary twice, and announce the code in only one copy.

        Where it cannot map the file again, it copies the bytes to anonymous memory.
        """
        if mapping.code is None:
            origin = self.blocks.get(page_count(clamped(mapping.start), clamped(mapping.end)))
            return None if origin is None else self.shifted(address, mapping.start - origin)
        twins = self.twins.get(mapping.start)
        if twins is None:
            twins = self.twins[mapping.start] = [
                each
                for each in self.mappings
                if each.code is mapping.code and each.base != mapping.base
            ]
        for twin in twins:
            shift = mapping.base - twin.base
            if twin.start <= address - shift < twin.end:
                found = self.shifted(address, shift)
                if found is not None:
                    return found
        return None

    cdef shifted(self, address, shift):
        cdef Loaded loaded = self.loaded_at(address - shift)
        return None if loaded is None else loaded.placement(shift)
