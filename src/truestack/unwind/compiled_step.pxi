# A `Step` in a form that needs no Python, and how its rule leads from a frame to the caller.

cdef enum:
    GOES_ON = -1

cdef int UNDEFINED = Where.UNDEFINED, AT_CFA_OFFSET = Where.AT_CFA_OFFSET
cdef int IS_CFA_OFFSET = Where.IS_CFA_OFFSET, IN_REGISTER = Where.IN_REGISTER
cdef int AT_EXPRESSION = Where.AT_EXPRESSION

cdef struct Abi:
    int sp, fp, pc, return_column
    uint64_t address_mask


cdef int64_t wrapped(number):
    return <int64_t><uint64_t>(number & 0xFFFFFFFFFFFFFFFF)


cdef class CompiledStep:
    cdef bint has_rule, signal_frame, guessed, partial, skips_caller, interpreter, handler
    cdef bint seeks_saved_sp
    cdef int end, saved_count, offset_shift
    cdef int64_t cfa_register, cfa_offset
    cdef int64_t context_slot, bytecode_slot, offset_slot, bytecode_register, offset_register
    cdef int[REGISTER_COUNT] saved_register, saved_where
    cdef int64_t[REGISTER_COUNT] saved_operand
    cdef bytes cfa_expression
    cdef list expressions

    def __init__(self, step):
        self.end, self.guessed, self.partial = step.end, step.guessed, step.partial
        self.skips_caller, self.handler = step.skips_caller, step.handler
        self.seeks_saved_sp = step.seeks_saved_sp
        self.interpreter = step.interpreter is not None
        if self.interpreter:
            (
                self.context_slot, self.bytecode_slot, self.offset_slot, self.offset_shift,
                self.bytecode_register, self.offset_register,
            ) = step.interpreter
        self.has_rule = step.rule is not None
        if not self.has_rule:
            return
        self.cfa_register = wrapped(step.rule.cfa_register)
        self.cfa_offset = wrapped(step.rule.cfa_offset)
        self.cfa_expression = bytes(step.rule.cfa_expression)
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


cdef int step_to_caller(
    const Abi* abi, CompiledStep step, Machine* machine, bint interrupted
) except -2:
    """Replaces the registers with the caller's, or gives the reason why it cannot."""
    cdef Machine caller = machine[0]
    cdef uint64_t cfa, value, address
    cdef int index, number, where, failure = REGISTER_UNKNOWN
    cdef int64_t operand
    if step.cfa_expression:
        if not evaluate(step.cfa_expression, machine, NULL, &cfa):
            return REGISTER_UNKNOWN
    elif is_known(machine, step.cfa_register):
        cfa = machine.registers[step.cfa_register] + step.cfa_offset
    else:
        return REGISTER_UNKNOWN
    if step.partial:
        caller.known &= 1ULL << abi.fp | 1ULL << abi.return_column
    if not interrupted or abi.return_column == abi.pc:
        forget_register(&caller, abi.return_column)
    set_register(&caller, abi.sp, cfa)

    for index in range(step.saved_count):
        number, where = step.saved_register[index], step.saved_where[index]
        operand = step.saved_operand[index]
        if where == UNDEFINED:
            if number == abi.return_column:
                return ROOT
            forget_register(&caller, number)
        elif where == IS_CFA_OFFSET:
            set_register(&caller, number, cfa + operand)
        elif where == IN_REGISTER:
            if is_known(machine, operand):
                set_register(&caller, number, machine.registers[operand])
            else:
                forget_register(&caller, number)
        elif where != AT_CFA_OFFSET and not evaluate(
            step.expressions[operand], machine, &cfa, &address
        ):
            forget_register(&caller, number)
        elif where != AT_CFA_OFFSET and where != AT_EXPRESSION:
            set_register(&caller, number, address)
        else:
            if where == AT_CFA_OFFSET:
                address = cfa + operand
            if read_stack(machine, address, &value):
                set_register(&caller, number, value)
            elif not (interrupted and 0 < machine.stack_start - address <= 512):
                # The exception is an epilogue: CFI outlasts the pop that restored the register.
                forget_register(&caller, number)
                if number == abi.return_column:
                    failure = STACK_COPY_ENDED if address >= machine.stack_start else BAD_FRAME

    # A call that pushes nothing lets its maker keep the link in a register, or in its caller's
    # frame. V8's DirectCEntry does.
    if not (interrupted or step.signal_frame) and (
        cfa < machine.registers[abi.sp] + (abi.return_column == abi.pc)
    ):
        return BAD_FRAME
    # A signal frame may restore the pc itself, beside the link register.
    if not (step.signal_frame and restores(step, abi.pc)):
        if not is_known(&caller, abi.return_column):
            return NO_UNWIND_INFO if step.guessed and failure == BAD_FRAME else failure
        caller.registers[abi.pc] = caller.registers[abi.return_column] & abi.address_mask
    elif not is_known(&caller, abi.pc):
        return failure
    if caller.registers[abi.pc] == 0 or (
        caller.registers[abi.pc] == machine.registers[abi.pc]
        and caller.registers[abi.sp] == machine.registers[abi.sp]
    ):
        return BAD_FRAME
    caller.known |= 1ULL << abi.pc
    machine[0] = caller
    return GOES_ON


cdef bint restores(CompiledStep step, int number) noexcept:
    cdef int index
    for index in range(step.saved_count):
        if step.saved_register[index] == number:
            return True
    return False
