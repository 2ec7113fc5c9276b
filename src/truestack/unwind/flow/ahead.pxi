# Finds a frame from the way out of it, for x86-64 code whose functions have no known starts.
#
# Compiled code has one frame at an instruction, whichever way it goes on. So any path to a return
# shows, by what it pops, where the return address and the caller's fp are now.

cdef enum:
    MOST_INSTRUCTIONS_AHEAD = 1 << 15
    # `push rbp; mov rbp, rsp`. Before it, as before a return, the return address is on top.
    PROLOGUE = 0xE5894855
    STACK_ALIGNMENT = 16
    LONGEST_DISPATCH = 24
    NO_CASE = 2 * FARTHEST

cdef enum Holding:
    FP_AS_IT_WAS, FP_FROM_SLOT, FP_OVERWRITTEN

# A path from the instruction in question. `sp` and `slot` count from what `base` held there.
cdef struct Course:
    int64_t offset, sp, slot
    int base
    Holding fp
    # The remainder of sp at its calls, by STACK_ALIGNMENT, or NONE.
    int at_calls
    # It went on behind a jump through a table, which is a case of that or else another function.
    bint took_case
    # The frame at that jump, while the course has not branched since: `sp`, or NO_CASE.
    int64_t sp_of_cases


def state_ahead(arch, const uint8_t[::1] text not None, int64_t offset, bint after_call):
    """The frame before the instruction at `offset`, or None if no path from there shows it.

    Paths with fewer calls come first, since what follows a call that never returns is other code.
    """
    cdef Processor cpu = processor_of(arch)
    if not cpu.is_x86 or not 0 <= offset < text.shape[0]:
        return None
    cdef Bytes code = Bytes(&text[0], text.shape[0])
    cdef Vector courses = vector_of(sizeof(Course)), later = vector_of(sizeof(Course))
    cdef int budget = MOST_INSTRUCTIONS_AHEAD
    cdef int at_calls = 0 if after_call else NONE
    cdef Course course = Course(offset, 0, 0, cpu.sp, FP_AS_IT_WAS, at_calls, False, NO_CASE)
    cdef Py_ssize_t index
    cdef set begun = set()
    (<Course*>courses.add())[0] = course
    while courses.count and budget > 0:
        index = 0
        while index < courses.count:
            course = (<Course*>courses.at(index))[0]
            index += 1
            if course.offset in begun:
                continue
            begun.add(course.offset)
            if comes_to_exit(&cpu, &code, &course, courses, later, &budget):
                if (state := state_before(&cpu, &course)) is not None:
                    return state
        courses, later = later, vector_of(sizeof(Course))
    return None


cdef bint comes_to_exit(
    Processor* cpu, Bytes* code, Course* course, Vector courses, Vector later, int* budget
) except -1:
    """Goes straight on, and leaves the other ways in `courses`, or if less sure in `later`."""
    cdef Instruction instruction
    cdef Course* other
    cdef int index
    cdef bint was_padding = False
    while budget[0] > 0 and decode(cpu, code, course.offset, &instruction):
        budget[0] -= 1
        if instruction.flow == RETURN:
            return True
        if word_at(code, course.offset) == <uint32_t>PROLOGUE:
            return not was_padding  # a branch that is never taken may lead off a function's end
        was_padding = instruction.flow == PADDING
        if instruction.flow == INDIRECT_JUMP:
            if is_dispatch(code, course.offset):
                course.offset, course.took_case = course.offset + instruction.size, True
                course.sp_of_cases = course.sp
                (<Course*>later.add())[0] = course[0]
                return False
            # It is a tail call if the frame has been taken down.
            return course.fp == FP_FROM_SLOT and course.slot < course.sp
        for index in range(instruction.effect_count):
            if not take_effect(cpu, course, &instruction.effects[index]):
                return False
        course.offset += instruction.size
        if has_target(instruction.flow):
            other = <Course*>courses.add()
            other[0] = course[0]
            other.offset, other.sp_of_cases = instruction.target, NO_CASE
        # The first case may only loop, and the next lies behind it.
        if instruction.flow == JUMP and course.sp == course.sp_of_cases:
            (<Course*>later.add())[0] = course[0]
        if instruction.flow == CALL and course.at_calls in (NONE, course.sp % STACK_ALIGNMENT):
            course.at_calls = course.sp % STACK_ALIGNMENT
            (<Course*>later.add())[0] = course[0]
        if not falls_through(instruction.flow):
            break
    return False


cdef bint is_dispatch(Bytes* code, int64_t jump) noexcept:
    """Whether `movsxd r, [table + 4 * index]; add r, table` comes just before an indirect jump."""
    cdef int64_t at
    for at in range(jump - LONGEST_DISPATCH, jump - 6):
        if word_at(code, at) & 0xC0C7FFF8U == 0x80046348U:
            if word_at(code, at + 4) & 0xC0FFF8U == 0xC00148U:
                return True
    return False


cdef bint take_effect(Processor* cpu, Course* course, Effect* effect) noexcept:
    """False if the course can no longer tell."""
    if effect.operation == STORE or effect.operation == INDEXED_STORE:
        # An fp that is pushed now, and popped later, is not yet in that slot.
        return not (effect.register == cpu.fp and effect.base == cpu.sp and effect.offset < 0)
    if effect.register == cpu.fp:
        course.fp, course.slot = FP_OVERWRITTEN, course.sp + effect.offset
        if effect.operation == LOAD and effect.base == cpu.sp:
            course.fp = FP_FROM_SLOT
    elif effect.register == cpu.sp:
        if effect.operation != COPY:
            return False
        if effect.base == cpu.sp:
            course.sp += effect.offset
        elif effect.base == cpu.fp and course.fp == FP_AS_IT_WAS:
            course.base, course.sp, course.at_calls = cpu.fp, effect.offset, NONE
        else:
            return False
    return is_address(course.sp)


cdef object state_before(Processor* cpu, Course* course):
    """Of where a course began, which has come to an exit. None if that cannot be its own."""
    cdef int64_t cfa = course.sp + WORD
    # The ABI aligns the stack at each call. A course that has run into the next function is off.
    if course.sp < 0 or course.at_calls not in (NONE, cfa % STACK_ALIGNMENT):
        return None
    if course.fp == FP_AS_IT_WAS and course.base == cpu.sp and not course.took_case:
        caller_fp = Saved(cpu.fp, Where.IN_REGISTER, cpu.fp)
    elif course.fp == FP_FROM_SLOT and 0 <= course.slot < course.sp:
        caller_fp = Saved(cpu.fp, Where.AT_CFA_OFFSET, course.slot - cfa)
    else:
        return None
    return FrameState(
        sp=cfa if course.base == cpu.sp else None,
        fp=cfa if course.base == cpu.fp else None,
        caller_fp=caller_fp,
        return_address=Saved(cpu.return_column, Where.AT_CFA_OFFSET, -WORD),
    )
