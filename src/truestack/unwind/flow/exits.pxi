# Finds a lost return address by reasoning backwards: an exit needs it where it was on entry.

cdef int trace_from_exits(Paths paths) except -1:
    """Sets `needed` at the instructions that lead to a blind exit and nowhere else."""
    cdef Py_ssize_t index, source
    cdef list pending = [
        index for index in range(paths.nodes.count) if leaves_blindly(paths, paths.node(index))
    ]
    if not pending:
        return 0
    cdef Predecessors predecessors = Predecessors(paths)
    cdef list found = pending.copy()
    for index in pending:
        if paths.cpu.entry_cfa_offset:
            paths.node(index).needed = Place(IN_SLOT, 0)
        else:
            paths.node(index).needed = Place(IN_REGISTER, paths.cpu.return_column)
    while pending:
        index = pending.pop()
        for source in predecessors.of(index):
            if paths.node(source).needed.where == IS_LOST:
                paths.node(source).needed = place_before(paths, source, paths.node(index).needed)
                if paths.node(source).needed.where != IS_LOST:
                    pending.append(source)
                    found.append(source)

    # The test of a loop that is still copying the return address leads to the exit too.
    for source in found:
        for index in (successor(paths, source, False), successor(paths, source, True)):
            if index != NONE and paths.node(index).needed.where == IS_LOST:
                pending.append(index)
    while pending:
        for source in predecessors.of(pending.pop()):
            if paths.node(source).needed.where != IS_LOST:
                paths.node(source).needed.where = IS_LOST
                pending.append(source)
    return 0


cdef inline bint leaves_blindly(Paths paths, Node* node) except -1:
    if not node.is_exit:
        return False
    cdef Facts* facts = paths.facts_at(node.facts)
    if in_register(facts, paths.cpu.fp) != CALLER_FP_VALUE or can_leave(&paths.cpu, facts):
        return False
    if holds(facts, RETURN_ADDRESS_VALUE):
        return node.flow == RETURN  # a callee must have popped its arguments
    # Code that was followed all the way and has no return address dropped it on purpose.
    return not facts.anchor_is_cfa


cdef Py_ssize_t successor(Paths paths, Py_ssize_t index, bint by_jump) except -2:
    cdef Node* node = paths.node(index)
    if by_jump:
        return NONE if node.is_exit else paths.index_at(node.target)
    return paths.index_at(node.offset + node.size) if falls_through(node.flow) else NONE


@cython.final
@cython.internal
cdef class Predecessors:
    """A linked list of edges for each node. Node n is left by edges 2n + 1 and 2n + 2; 0 is none."""

    cdef Vector first_edge, next_edge

    def __cinit__(self, Paths paths not None):
        cdef Py_ssize_t edge, target
        self.first_edge = vector_of(sizeof(int32_t), paths.nodes.count)
        self.next_edge = vector_of(sizeof(int32_t), 2 * paths.nodes.count + 1)
        for edge in reversed(range(1, self.next_edge.count)):
            target = successor(paths, (edge - 1) >> 1, not edge & 1)
            if target != NONE:
                (<int32_t*>self.next_edge.at(edge))[0] = (<int32_t*>self.first_edge.at(target))[0]
                (<int32_t*>self.first_edge.at(target))[0] = edge

    cdef list of(self, Py_ssize_t index):
        cdef int32_t edge = (<int32_t*>self.first_edge.at(index))[0]
        sources = []
        while edge:
            sources.append((edge - 1) >> 1)
            edge = (<int32_t*>self.next_edge.at(edge))[0]
        return sources


cdef Place place_before(Paths paths, Py_ssize_t index, Place place) except *:
    """Of the value that is at `place` after the instruction."""
    cdef Instruction instruction
    cdef Node* node = paths.node(index)
    cdef int number
    if not decode(&paths.cpu, &paths.code, node.offset, &instruction):
        return Place(IS_LOST, 0)
    # What the paths from the entry know is better than following a move backwards.
    cdef bint follows_moves = not holds(paths.facts_at(node.facts), RETURN_ADDRESS_VALUE)
    for number in reversed(range(instruction.effect_count)):
        place = undo(&paths.cpu, &instruction.effects[number], place, follows_moves)
    # Halfway through a push, a place may be below sp or in no real register. Not at its start.
    if place.operand < 0 or (place.where == IN_REGISTER and place.operand == TEMPORARY):
        return Place(IS_LOST, 0)
    return place


cdef Place undo(Processor* cpu, Effect* effect, Place place, bint follows_moves) noexcept:
    cdef Place lost = Place(IS_LOST, 0)
    cdef bint is_on_stack = effect.base == cpu.sp
    if place.where == IS_LOST:
        return lost
    if effect.operation == INDEXED_STORE:
        return lost if is_on_stack and place.where == IN_SLOT else place
    if effect.operation == STORE:
        if not (is_on_stack and place.where == IN_SLOT):
            return place
        if place.operand == effect.offset and follows_moves:
            return Place(IN_REGISTER, effect.register)
        return lost if -WORD < place.operand - effect.offset < effect.size else place
    if effect.register == cpu.fp:  # before this, fp was not the caller's
        return lost
    if place.where == IN_SLOT:
        if effect.register != cpu.sp:
            return place
        is_step = effect.operation == COPY and is_on_stack
        return from_sp(place.operand + effect.offset) if is_step else lost
    if effect.register != place.operand:
        return place if follows_moves or effect.register != cpu.sp else lost
    if follows_moves and effect.operation == LOAD and is_on_stack:
        return from_sp(effect.offset)
    if follows_moves and effect.operation == COPY and not effect.offset:
        return Place(IN_REGISTER, effect.base)
    return lost


cdef inline Place from_sp(int64_t distance) noexcept:
    return Place(IN_SLOT, distance) if is_address(distance) else Place(IS_LOST, 0)
