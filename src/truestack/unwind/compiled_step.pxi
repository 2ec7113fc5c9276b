# A `Step` in a form that needs no Python, and how its rule leads from a frame to the caller.

cdef enum:
    GOES_ON = -1
    # A caller that would lie further above sp than this was found from a register that holds junk.
    LARGEST_FRAME = 1 << 26
    LARGEST_GUESSED_FRAME = 1 << 14
    MOST_KEPT = 6
    MOST_COMPILED = 1 << 13

cdef int UNDEFINED = Where.UNDEFINED, AT_CFA_OFFSET = Where.AT_CFA_OFFSET
cdef int IS_CFA_OFFSET = Where.IS_CFA_OFFSET, IN_REGISTER = Where.IN_REGISTER
cdef int AT_EXPRESSION = Where.AT_EXPRESSION

cdef enum Recovery:
    RECOVERED, UNCHANGED, LOST, NOT_COPIED, NOT_IN_FRAME, FAILED

cdef struct Abi:
    int sp, fp, pc, return_column
    uint64_t address_mask


cdef int64_t wrapped(number):
    return <int64_t><uint64_t>(number & 0xFFFFFFFFFFFFFFFF)


@cython.final
cdef class CompiledStep:
    cdef bint has_rule, signal_frame, guessed, partial, skips_caller, handler
    cdef bint seeks_saved_sp, has_cfa_expression
    cdef int end, saved_count
    cdef int64_t cfa_register, cfa_offset
    # Of an `InterpreterFrame`: its slots' offsets and then its registers' numbers.
    cdef object decode
    cdef int slot_count, kept_count
    cdef int64_t[MOST_KEPT] kept
    cdef uint64_t[MOST_KEPT] masks
    cdef bint[MOST_KEPT] from_sp
    # Held so that its `id` stays its own.
    cdef object original
    cdef int[REGISTER_COUNT] saved_register, saved_where
    cdef int64_t[REGISTER_COUNT] saved_operand
    cdef bytes cfa_expression
    cdef list expressions
    cdef CompiledStep otherwise

    def __init__(self, step):
        self.end, self.guessed, self.partial = step.end, step.guessed, step.partial
        self.skips_caller, self.handler = step.skips_caller, step.handler
        self.seeks_saved_sp = step.seeks_saved_sp
        self.otherwise = None if step.otherwise is None else CompiledStep(step.otherwise)
        self.original = step
        if step.interpreter is not None:
            self.keep(step.interpreter)
        self.has_rule = step.rule is not None
        if not self.has_rule:
            return
        self.cfa_register = wrapped(step.rule.cfa_register)
        self.cfa_offset = wrapped(step.rule.cfa_offset)
        self.cfa_expression = bytes(step.rule.cfa_expression)
        self.has_cfa_expression = bool(self.cfa_expression)
        self.signal_frame = step.rule.signal_frame
        self.expressions = []
        for number, where, operand in step.rule.saved:
            # Vector registers play no part in finding a caller.
            if 0 <= number < REGISTER_COUNT and self.saved_count < REGISTER_COUNT:
                if not isinstance(operand, int):
                    self.expressions.append(bytes(operand))
                    operand = len(self.expressions) - 1
                self.saved_register[self.saved_count] = number
                self.saved_where[self.saved_count] = where
                self.saved_operand[self.saved_count] = wrapped(operand)
                self.saved_count += 1

    cdef keep(self, frame):
        kept = [slot.offset for slot in frame.slots] + list(frame.registers)
        if len(kept) > MOST_KEPT:
            raise ValueError(f"a rule may keep at most {MOST_KEPT} slots and registers")
        self.decode, self.slot_count, self.kept_count = frame.decode, len(frame.slots), len(kept)
        for index, number in enumerate(kept):
            self.kept[index] = number
        for index, slot in enumerate(frame.slots):
            self.masks[index], self.from_sp[index] = slot.mask, slot.from_sp


cdef dict compiled_by_id = {}, compiled_by_value = {}


cdef CompiledStep compiled(step):
    """Most steps are shared objects, which spares hashing all the tuples inside them."""
    cdef CompiledStep found = compiled_by_id.get(<size_t><void*>step)
    if found is None and step.interpreter is not None:
        return CompiledStep(step)  # it may refer to all that is known of one process
    if found is None:
        found = compiled_by_value.get(step)
    if found is None:
        if len(compiled_by_value) == MOST_COMPILED:
            compiled_by_id.clear()
            compiled_by_value.clear()
        found = compiled_by_id[<size_t><void*>step] = compiled_by_value[step] = CompiledStep(step)
    return found


cdef int step_to_caller(
    const Abi* abi, CompiledStep step, Machine* machine, bint interrupted
) except -2:
    """Replaces the registers with the caller's, or gives the reason why it cannot."""
    cdef int end = apply_rule(abi, step, machine, interrupted)
    return NO_UNWIND_INFO if end == BAD_FRAME and step.guessed else end


cdef int apply_rule(
    const Abi* abi, CompiledStep step, Machine* machine, bint interrupted
) except -2:
    cdef uint64_t sp = machine.registers[abi.sp], pc = machine.registers[abi.pc]
    cdef uint64_t cfa
    cdef uint64_t[REGISTER_COUNT] values
    cdef Recovery[REGISTER_COUNT] outcomes
    cdef int index, number, failure = REGISTER_UNKNOWN
    if step.has_cfa_expression:
        machine.missed_copy = False
        if not evaluate(step.cfa_expression, machine, NULL, &cfa):
            return STACK_COPY_ENDED if machine.missed_copy else REGISTER_UNKNOWN
    elif is_known(machine, step.cfa_register):
        cfa = machine.registers[step.cfa_register] + step.cfa_offset
    else:
        return REGISTER_UNKNOWN

    # Every rule reads the callee's registers, so none is replaced until all have been applied.
    for index in range(step.saved_count):
        outcomes[index] = recover(step, index, machine, sp, cfa, interrupted, &values[index])
    if step.partial:
        machine.known &= 1ULL << abi.fp | 1ULL << abi.return_column
    if not interrupted or abi.return_column == abi.pc:
        forget_register(machine, abi.return_column)
    set_register(machine, abi.sp, cfa)
    for index in range(step.saved_count):
        number = step.saved_register[index]
        if outcomes[index] == RECOVERED:
            set_register(machine, number, values[index])
        elif outcomes[index] != UNCHANGED:
            forget_register(machine, number)
            if number == abi.return_column:
                if step.saved_where[index] == UNDEFINED:
                    return ROOT
                if outcomes[index] != LOST:
                    failure = STACK_COPY_ENDED if outcomes[index] == NOT_COPIED else BAD_FRAME

    # A call that pushes nothing lets its maker keep the link in a register, or in its caller's
    # frame. V8's DirectCEntry does.
    if not (interrupted or step.signal_frame) and cfa < sp + (abi.return_column == abi.pc):
        # An expression may lead from a coroutine's stack to that of its resumer.
        return failure if step.has_cfa_expression and failure == STACK_COPY_ENDED else BAD_FRAME
    # A signal frame may restore the pc itself, beside the link register.
    if not (step.signal_frame and restores(step, abi.pc)):
        if not is_known(machine, abi.return_column):
            return failure
        set_register(machine, abi.pc, machine.registers[abi.return_column] & abi.address_mask)
    elif not is_known(machine, abi.pc):
        return failure
    if machine.registers[abi.pc] == 0 or (
        machine.registers[abi.pc] == pc and machine.registers[abi.sp] == sp
    ):
        return BAD_FRAME
    return GOES_ON


cdef inline Recovery recover(
    CompiledStep step, int index, Machine* machine, uint64_t sp, uint64_t cfa, bint interrupted,
    uint64_t* value
) except FAILED:
    """Finds the caller's value of one saved register."""
    cdef int where = step.saved_where[index]
    cdef int64_t operand = step.saved_operand[index]
    cdef uint64_t address = cfa + operand
    if where != AT_CFA_OFFSET:
        if where == UNDEFINED or where == IN_REGISTER and not is_known(machine, operand):
            return LOST
        if where == IN_REGISTER:
            address = machine.registers[operand]
        elif where != IS_CFA_OFFSET and not evaluate(
            step.expressions[operand], machine, &cfa, &address
        ):
            return LOST
        if where != AT_EXPRESSION:
            value[0] = address
            return RECOVERED
    if read_stack(machine, address, value):
        return RECOVERED
    # In an epilogue, CFI outlasts the pop that restored the register.
    if interrupted and 0 < machine.stack_start - address <= 512:
        return UNCHANGED
    # After a signal frame, sp itself may be on a stack that was not copied.
    if step.has_cfa_expression or where == AT_EXPRESSION:
        return NOT_COPIED
    if address - sp < (LARGEST_GUESSED_FRAME if step.guessed else LARGEST_FRAME):
        return NOT_COPIED
    return NOT_IN_FRAME


cdef bint restores(CompiledStep step, int number) noexcept:
    cdef int index
    for index in range(step.saved_count):
        if step.saved_register[index] == number:
            return True
    return False
