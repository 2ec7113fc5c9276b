# Frames for code that no branch leads to: the cases of a jump table, and exception handlers.

cdef enum:
    MOST_CANDIDATES = 6
    # Trials may cover the code this many times over, which keeps the cost linear on data.
    MOST_COVERAGE = 8


@cython.final
@cython.internal
cdef class GapFiller:
    """Tries on each gap the frames at indirect jumps, then that at calls, and keeps what fits."""

    cdef Paths paths
    # Of facts. No two of `at_jumps` could be joined; `at_calls` has one, if a frame is built.
    cdef Vector at_jumps, at_calls
    cdef int64_t budget

    def __cinit__(self, Paths paths not None):
        cdef Py_ssize_t index
        cdef Facts* facts
        self.paths, self.budget = paths, MOST_COVERAGE * paths.code.size
        self.at_jumps, self.at_calls = vector_of(sizeof(Facts)), vector_of(sizeof(Facts))
        self.note_jumps(0)
        for index in range(paths.nodes.count):
            facts = paths.facts_at(paths.node(index).facts)
            if has_frame(&paths.cpu, facts):
                # A handler starts in the frame of the call that threw.
                (<Facts*>self.at_calls.add())[0] = facts[0]
                return_from_call(&paths.cpu, <Facts*>self.at_calls.at(0), True)
                break

    cdef int fill(self) except -1:
        cdef Paths paths = self.paths
        cdef Instruction instruction
        cdef int32_t offset = 0
        cdef Py_ssize_t index
        if not self.at_jumps.count and not self.at_calls.count:
            return 0
        while offset < paths.code.size and self.budget > 0:
            index = paths.index_at(offset)
            if index != NONE:
                offset += paths.node(index).size
            elif not decode(&paths.cpu, &paths.code, offset, &instruction):
                offset += paths.cpu.code_alignment
            else:
                if instruction.flow not in (PADDING, TRAP):
                    if not self.fill_from(offset, self.at_jumps):
                        self.fill_from(offset, self.at_calls)
                offset += instruction.size
        return 0

    cdef bint fill_from(self, int32_t offset, Vector candidates) except -1:
        """With several frames that fit, only what they have in common is known."""
        cdef Paths paths = self.paths
        cdef Py_ssize_t index, first = paths.nodes.count, fact_count = paths.facts.count
        cdef Facts agreed, found
        cdef int fitting = 0
        for index in range(candidates.count):
            paths.explore_from(offset, (<Facts*>candidates.at(index))[0])
            self.budget -= paths.nodes.count - first
            if self.fits():
                found = paths.facts_at(paths.node(first).facts)[0]
                agreed = joined(&paths.cpu, &agreed, &found) if fitting else found
                fitting += 1
            paths.discard()
            paths.facts.count = fact_count
        if fitting:
            paths.explore_from(offset, agreed)
            self.note_jumps(first)
        return fitting > 0

    cdef bint fits(self) except -1:
        """Whether the paths just explored make sense, and agree with the code that they run into."""
        cdef Paths paths = self.paths
        cdef Py_ssize_t index
        cdef Node* node
        cdef Facts* facts
        cdef Arrival* stop
        if paths.nodes.count == paths.kept_nodes or paths.strays:
            return False
        for index in range(paths.kept_nodes, paths.nodes.count):
            node = paths.node(index)
            facts = paths.facts_at(node.facts)
            if (
                not holds(facts, CALLER_FP_VALUE)
                or (node.flow == CALL and self.at_calls.count and not has_frame(&paths.cpu, facts))
                or (node.flow == RETURN and not can_leave(&paths.cpu, facts))
            ):
                return False
        for index in range(paths.stops.count):
            stop = <Arrival*>paths.stops.at(index)
            facts = paths.facts_at(paths.node(paths.index_at(stop.offset)).facts)
            if contradict(&paths.cpu, facts, paths.facts_at(stop.facts)):
                return False
        return True

    cdef int note_jumps(self, Py_ssize_t first) except -1:
        cdef Py_ssize_t index
        cdef Facts* facts
        for index in range(first, self.paths.nodes.count):
            if self.paths.node(index).flow == INDIRECT_JUMP:
                facts = self.paths.facts_at(self.paths.node(index).facts)
                if holds(facts, RETURN_ADDRESS_VALUE):
                    self.note_jump(facts)
        return 0

    cdef int note_jump(self, Facts* facts) except -1:
        cdef Py_ssize_t index
        cdef Facts* other
        for index in range(self.at_jumps.count):
            other = <Facts*>self.at_jumps.at(index)
            if not contradict(&self.paths.cpu, other, facts):
                other[0] = joined(&self.paths.cpu, other, facts)
                return 0
        if self.at_jumps.count < MOST_CANDIDATES:
            (<Facts*>self.at_jumps.add())[0] = facts[0]
        return 0
