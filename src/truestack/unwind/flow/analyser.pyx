"""Finds the frame at each instruction of a function, from its bytes alone."""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memset

from truestack.arch import X86_64
from truestack.model.rules import Saved, Where
from truestack.unwind.flow.states import (
    CALLER_FP, RETURN_ADDRESS, Control, Decoded, FrameState, Reached, Shape, framed_state
)

include "vector.pxi"
include "instruction.pxi"
include "decode_x86_64.pxi"
include "decode_aarch64.pxi"
include "facts.pxi"
include "paths.pxi"
include "exits.pxi"
include "gaps.pxi"
include "rows.pxi"
include "ahead.pxi"
include "inspection.pxi"

cdef enum:
    MOST_SHARED_STATES = 4096

# Few states differ, so all functions share their objects. Keys are the bytes of a `State`.
cdef dict x86_64_states = {}, aarch64_states = {}


@cython.final
cdef class FlowRules:
    """The states of one function. It is analysed once, here, and its bytes are not kept.

    `keeps_frame_pointer` promises a frame everywhere but in the prologue and the epilogues, so
    only those are followed. A call from the prologue is taken to build the frame, as the one
    in a baseline compiler's code may. Any bytes are safe to give, and cost time in proportion.
    """

    cdef Processor cpu
    cdef Vector rows
    cdef int64_t size
    cdef readonly object shape

    def __cinit__(self, arch, code, *, bint keeps_frame_pointer, entry=None):
        cdef Paths paths = Paths(arch, bytes(code), True)
        cdef State elsewhere
        cdef Facts body
        self.cpu, self.size = paths.cpu, paths.code.size
        cdef Facts at_entry = facts_in(&self.cpu, entry) if entry else called(&self.cpu)
        if keeps_frame_pointer:
            body = follow_edges(paths, at_entry, arch)
            self.shape, elsewhere = Shape.FRAMED_FUNCTION, state_from(&self.cpu, &body, False)
        else:
            paths.explore_from(0, at_entry)
            self.shape = shape_of(paths)
            memset(&elsewhere, 0, sizeof(State))
        cdef Py_ssize_t proven = paths.nodes.count
        if not keeps_frame_pointer:
            GapFiller(paths).fill()
        trace_from_exits(paths)
        self.rows = rows_of(paths, proven, elsewhere)

    def state_at(self, offset):
        """Inside a call instruction, as at a return address minus 1, it is what a callee leaves."""
        if not 0 <= offset < self.size:
            return None
        return shared_state(&self.cpu, &row_at(self.rows, offset).state)

    def table(self):
        """Each state before an instruction, with the offset from which it holds."""
        cdef Py_ssize_t index
        cdef Row* row
        table = []
        for index in range(self.rows.count):
            row = <Row*>self.rows.at(index)
            state = shared_state(&self.cpu, &row.state)
            if not row.during_call and (not table or state != table[-1][1]):
                table.append((row.start, state))
        return table


def forward_jumps(arch, bytes code not None, int64_t beyond, int smallest):
    """Source and target of each direct jump of `smallest` bytes or more, to an offset in the code
    that is past both itself and `beyond`. The code is read straight through, from its start.
    """
    cdef Processor cpu = processor_of(arch)
    cdef Bytes all = Bytes(code, len(code))
    cdef Instruction instruction
    cdef int64_t offset = 0
    jumps = []
    while offset < all.size:
        if not decode(&cpu, &all, offset, &instruction):
            offset += cpu.code_alignment
            continue
        if has_target(instruction.flow) and instruction.size >= smallest:
            if max(offset, beyond) < instruction.target < all.size:
                jumps.append((offset, instruction.target))
        offset += instruction.size
    return jumps


cdef Facts follow_edges(Paths paths, Facts at_entry, arch) except *:
    """Explores the prologue and the epilogues, and returns the facts of all that lies between."""
    cdef int32_t offset = 0, index
    cdef Facts body
    paths.teardowns = set()
    while offset < paths.code.size:
        if (
            is_x86_64_teardown(&paths.code, offset)
            if paths.cpu.is_x86
            else is_aarch64_teardown(&paths.code, offset)
        ):
            paths.teardowns.add(offset)
        offset += paths.cpu.code_alignment
    paths.explore_from(0, at_entry)
    if paths.stops.count:
        body = paths.facts_at((<Arrival*>paths.stops.at(0)).facts)[0]
    else:
        body = facts_in(&paths.cpu, framed_state(arch))
    return_from_call(&paths.cpu, &body, True)
    paths.explore(dict.fromkeys(paths.teardowns, paths.add_facts(body)), ())
    return body


cdef object shape_of(Paths paths):
    cdef Py_ssize_t index
    cdef Node* node
    cdef Facts* facts
    cdef bint returns = False, is_part = NONE in paths.strays
    for index in range(paths.nodes.count):
        node = paths.node(index)
        facts = paths.facts_at(node.facts)
        if has_frame(&paths.cpu, facts):
            return Shape.FRAMED_FUNCTION
        if node.flow == RETURN:
            returns = returns or can_leave(&paths.cpu, facts)
            is_part = is_part or not holds(facts, RETURN_ADDRESS_VALUE)
        is_part = is_part or (node.flow == BRANCH and node.is_exit)
    if returns:
        return Shape.FRAMELESS_FUNCTION
    return Shape.PART_OF_A_FUNCTION if is_part else Shape.UNCLEAR


cdef Facts called(Processor* cpu) noexcept:
    """The facts at the first instruction of a function that was called."""
    cdef Facts facts
    forget_all(&facts)
    facts.anchor_is_cfa = True
    set_register(&facts, cpu.sp, -cpu.entry_cfa_offset)
    set_register(&facts, cpu.fp, CALLER_FP_VALUE)
    if cpu.entry_cfa_offset:
        add_slot(&facts, -WORD, RETURN_ADDRESS_VALUE)
    else:
        set_register(&facts, cpu.return_column, RETURN_ADDRESS_VALUE)
    return facts


cdef Facts facts_in(Processor* cpu, state) except *:
    cdef Facts facts
    forget_all(&facts)
    facts.anchor_is_cfa = bool(state.exact)
    bases = (cpu.sp, state.sp), (cpu.fp, state.fp), state.other_base or (NO_REGISTER, None)
    for register, to_cfa in bases:
        if to_cfa is not None and 0 <= register < TEMPORARY and abs(to_cfa) <= FARTHEST:
            set_register(&facts, register, -to_cfa)
    put(&facts, state.return_address, RETURN_ADDRESS_VALUE)
    put(&facts, state.caller_fp, CALLER_FP_VALUE)
    return facts


cdef int put(Facts* facts, saved, int32_t value) except -1:
    """Does nothing if the place is taken, or is of a kind that facts cannot express."""
    if saved.where is Where.IN_REGISTER and 0 <= saved.operand < TEMPORARY:
        if in_register(facts, saved.operand) == UNKNOWN:
            set_register(facts, saved.operand, value)
    elif saved.where is Where.AT_CFA_OFFSET and abs(saved.operand) <= FARTHEST:
        if in_slot(facts, saved.operand) == UNKNOWN:
            add_slot(facts, saved.operand, value)
    return 0


cdef object shared_state(Processor* cpu, State* state):
    if not state.is_known:
        return None
    cdef dict shared = x86_64_states if cpu.is_x86 else aarch64_states
    key = (<char*>state)[:sizeof(State)]
    found = shared.get(key)
    if found is None:
        if len(shared) >= MOST_SHARED_STATES:
            shared.clear()
        found = shared[key] = FrameState(
            sp=None if state.sp == UNKNOWN else state.sp,
            fp=None if state.fp == UNKNOWN else state.fp,
            caller_fp=saved_at(cpu.fp, state.caller_fp),
            return_address=saved_at(cpu.return_column, state.return_address),
            exact=bool(state.exact),
            inferred=bool(state.inferred),
            other_base=(
                None if state.other_base == NO_REGISTER
                else (state.other_base, state.other_distance)
            ),
        )
    return found


cdef object saved_at(int column, Place place):
    return Saved(column, Where(place.where), place.operand)
