# What an instruction does, reduced to the little that bears on finding the caller.
# Registers go by their DWARF numbers.

cdef enum:
    WORD = 8
    NO_REGISTER = -1
    # Holds a value on its way from memory to memory. No instruction names it.
    TEMPORARY = 32
    REGISTER_COUNT = 33
    MOST_EFFECTS = 4

# `states.Control` has the same numbers.
cdef enum Flow:
    NEXT, PADDING, BRANCH, JUMP, CALL, INDIRECT_JUMP, RETURN, TRAP

cdef enum Operation:
    COPY  # register = base + offset
    LOAD  # register = the word at base + offset
    STORE  # `size` bytes at base + offset = register, or no whole register
    INDEXED_STORE  # writes at a distance from base that is known only at run time
    CLOBBER  # register = something unknown

cdef struct Effect:
    Operation operation
    int register, base, size
    int64_t offset

cdef struct Instruction:
    int size
    Flow flow
    # Where a branch or a direct jump goes, as an offset that may lie outside the code.
    int64_t target
    # In order. Each general register that the instruction writes is the `register` of one,
    # except for what calls and returns do to sp and to the link register.
    int effect_count
    Effect[MOST_EFFECTS] effects

# The numbers of `arch.Architecture` that the analysis needs.
cdef struct Processor:
    bint is_x86
    int sp, fp, return_column, entry_cfa_offset, code_alignment

cdef struct Bytes:
    const uint8_t* start
    int64_t size


cdef inline uint8_t byte_at(Bytes* code, int64_t offset) noexcept:
    """The only read of the code. Callers compare offsets with the size to tell a true 0."""
    return code.start[offset] if 0 <= offset < code.size else 0


cdef inline uint32_t word_at(Bytes* code, int64_t offset) noexcept:
    return (
        byte_at(code, offset)
        | <uint32_t>byte_at(code, offset + 1) << 8
        | <uint32_t>byte_at(code, offset + 2) << 16
        | <uint32_t>byte_at(code, offset + 3) << 24
    )


cdef inline bint falls_through(Flow flow) noexcept:
    """A call does so too, but only if the callee returns."""
    return flow == NEXT or flow == PADDING or flow == BRANCH


cdef inline bint has_target(Flow flow) noexcept:
    return flow == BRANCH or flow == JUMP


cdef inline void add_effect(
    Instruction* out, Operation operation, int register, int base, int64_t offset, int size
) noexcept:
    if out.effect_count < MOST_EFFECTS:
        out.effects[out.effect_count] = Effect(operation, register, base, size, offset)
        out.effect_count += 1


cdef inline void clobber(Instruction* out, int register) noexcept:
    if register != NO_REGISTER:
        add_effect(out, CLOBBER, register, NO_REGISTER, 0, 0)


cdef inline void copy(Instruction* out, int register, int source, int64_t offset) noexcept:
    if source == NO_REGISTER:
        clobber(out, register)
    elif register != NO_REGISTER:
        add_effect(out, COPY, register, source, offset, 0)


cdef inline void load(Instruction* out, int register, int base, int64_t offset) noexcept:
    if register != NO_REGISTER:
        add_effect(out, LOAD, register, base, offset, WORD)


cdef inline void store(Instruction* out, int register, int base, int64_t offset, int size) noexcept:
    add_effect(out, STORE, register if size == WORD else NO_REGISTER, base, offset, size)


cdef inline void store_indexed(Instruction* out, int base) noexcept:
    add_effect(out, INDEXED_STORE, NO_REGISTER, base, 0, 0)
