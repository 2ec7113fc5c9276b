# Reduces the facts at each instruction to what an unwinder needs, one row for each change.

# `states.FrameState` in C, with UNKNOWN for None. All zeros stands for no state at all.
cdef struct State:
    int32_t sp, fp, other_distance
    Place caller_fp, return_address
    int8_t is_known, exact, inferred, other_base

# Holds from `start` to the next row.
cdef struct Row:
    int32_t start
    # The row begins inside a call instruction, and tells what the callee leaves.
    bint during_call
    State state


cdef State state_from(Processor* cpu, Facts* facts, bint inferred) noexcept:
    cdef State state
    cdef int32_t cfa = 0, sp = in_register(facts, cpu.sp), fp = in_register(facts, cpu.fp)
    cdef int register
    if not facts.anchor_is_cfa:
        # Any place would do. This one is above all that the rule reads, as a true CFA is.
        if facts.slot_count:
            cfa = facts.slots[facts.slot_count - 1].address + WORD
        elif is_address(sp):
            cfa = sp
    state.is_known, state.exact, state.inferred = True, facts.anchor_is_cfa, inferred
    state.sp = cfa - sp if is_address(sp) else UNKNOWN
    state.fp = cfa - fp if is_address(fp) else UNKNOWN
    state.return_address = place_of(facts, RETURN_ADDRESS_VALUE, cfa)
    if fp == CALLER_FP_VALUE:
        state.caller_fp = Place(IN_REGISTER, cpu.fp)
    else:
        state.caller_fp = place_of(facts, CALLER_FP_VALUE, cfa)
    state.other_base, state.other_distance = NO_REGISTER, 0
    if not is_address(sp) and not is_address(fp):
        for register in reversed(range(REGISTER_COUNT)):
            if is_address(facts.registers[register]):
                state.other_base, state.other_distance = register, cfa - facts.registers[register]
    return state


cdef inline Place place_of(Facts* facts, int32_t value, int32_t cfa) noexcept:
    cdef int32_t address = slot_with(facts, value)
    if address != UNKNOWN:
        return Place(IN_SLOT, address - cfa)
    cdef int register = register_with(facts, value)
    return Place(IS_LOST, 0) if register == NO_REGISTER else Place(IN_REGISTER, register)


cdef State state_before_exit(Processor* cpu, Place needed) noexcept:
    """Without a frame, and with the return address at `needed`."""
    cdef State state
    state.is_known, state.exact, state.inferred = True, False, True
    state.other_base, state.other_distance = NO_REGISTER, 0
    state.fp, state.caller_fp = UNKNOWN, Place(IN_REGISTER, cpu.fp)
    if needed.where == IN_SLOT:
        state.sp, state.return_address = needed.operand + WORD, Place(IN_SLOT, -WORD)
    else:
        state.sp, state.return_address = 0, needed
    return state


cdef Vector rows_of(Paths paths, Py_ssize_t first_inferred, State elsewhere):
    """In order, from offset 0. `elsewhere` holds for the bytes that belong to no node."""
    cdef Vector rows = vector_of(sizeof(Row))
    cdef int32_t offset, end = 0, reduced = NONE
    cdef Py_ssize_t index
    cdef Node* node
    cdef Facts left
    cdef State state, during_call
    cdef bint in_call = False
    for offset in range(paths.code.size):
        index = paths.index_at(offset)
        if index != NONE:
            node = paths.node(index)
            end, in_call = offset + node.size, node.flow == CALL
            if node.needed.where != IS_LOST:
                state, reduced = state_before_exit(&paths.cpu, node.needed), NONE
            elif node.facts != reduced:
                reduced = node.facts
                state = state_from(&paths.cpu, paths.facts_at(reduced), index >= first_inferred)
            add_row(rows, offset, False, &state)
        elif offset == end:
            add_row(rows, offset, False, &elsewhere)
        elif in_call:
            in_call, left = False, paths.facts_at(node.facts)[0]
            if return_from_call(&paths.cpu, &left, False):
                during_call = state_from(&paths.cpu, &left, state.inferred)
                add_row(rows, offset, True, &during_call)
    rows.reserve(rows.count)
    return rows


cdef inline int add_row(Vector rows, int32_t start, bint during_call, State* state) except -1:
    cdef Row* last
    if rows.count:
        last = <Row*>rows.at(rows.count - 1)
        if not last.during_call and memcmp(&last.state, state, sizeof(State)) == 0:
            return 0
    (<Row*>rows.add())[0] = Row(start, during_call, state[0])
    return 0


cdef Row* row_at(Vector rows, int64_t offset) except NULL:
    cdef Py_ssize_t low = 0, high = rows.count, middle
    while high - low > 1:
        middle = (low + high) >> 1
        if (<Row*>rows.at(middle)).start <= offset:
            low = middle
        else:
            high = middle
    return <Row*>rows.at(low)
