# A thread's registers, by DWARF number, and the copy of its stack. No read succeeds out of range.

cdef enum:
    REGISTER_COUNT = 33

cdef struct Machine:
    uint64_t[REGISTER_COUNT] registers
    uint64_t known
    const uint8_t* stack
    uint64_t stack_start, stack_size
    # Set by a read outside the copy.
    bint missed_copy


cdef inline bint is_known(Machine* machine, int64_t number) noexcept:
    return 0 <= number < REGISTER_COUNT and machine.known >> number & 1


cdef inline void set_register(Machine* machine, int number, uint64_t value) noexcept:
    machine.registers[number] = value
    machine.known |= 1ULL << number


cdef inline void forget_register(Machine* machine, int number) noexcept:
    machine.known &= ~(1ULL << number)


cdef inline bint read_stack(Machine* machine, uint64_t address, uint64_t* value) noexcept:
    cdef uint64_t offset = address - machine.stack_start
    if machine.stack_size < 8 or offset > machine.stack_size - 8:
        machine.missed_copy = True
        return False
    memcpy(value, machine.stack + offset, 8)
    return True
