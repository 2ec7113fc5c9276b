# The effects of AArch64 instructions. The source is chapter C4, "A64 Instruction Set Encoding",
# of the Arm Architecture Reference Manual, whose groups and field names these follow.
# Any word in an allocated group is taken for an instruction.

cdef bint decode_aarch64(Bytes* code, int64_t offset, Instruction* out) noexcept:
    if not 0 <= offset <= code.size - 4:
        return False
    cdef uint32_t word = word_at(code, offset)
    cdef int group = bits(word, 28, 25)
    out.size, out.flow, out.effect_count, out.target = 4, NEXT, 0, offset
    if group & 0b1110 == 0b1000:
        immediate_effects(word, out)
    elif group & 0b1110 == 0b1010:
        return branch_effects(word, out)
    elif group & 0b0101 == 0b0100:
        memory_effects(word, out)
    elif group & 0b0111 == 0b0101:
        register_effects(word, out)
    elif group & 0b0111 == 0b0111:
        floating_point_effects(word, out)
    elif group == 0b0010:
        sve_effects(word, out)
    elif word >> 16 == 0:  # udf
        out.flow = TRAP
    else:
        return group == 0 and bit(word, 31)  # SME
    return True


cdef inline bint is_aarch64_teardown(Bytes* code, int64_t offset) noexcept:
    """`ldp x29, x30, [sp], #n` or `ldp x29, x30, [sp, #n]`."""
    return word_at(code, offset) & 0xFFE07FFFU in (0xA8C07BFDU, 0xA9407BFDU)


cdef inline int bits(uint32_t word, int high, int low) noexcept:
    return word >> low & (2U << high - low) - 1


cdef inline bint bit(uint32_t word, int number) noexcept:
    return word >> number & 1


cdef inline int64_t signed_bits(uint32_t word, int high, int low) noexcept:
    return bits(word, high, low) - (<int64_t>bit(word, high) << high - low + 1)


cdef inline int or_sp(uint32_t word, int low) noexcept:
    """A register field in which 31 is sp."""
    return word >> low & 31


cdef inline int or_zero(uint32_t word, int low) noexcept:
    """A register field in which 31 is the zero register."""
    return NO_REGISTER if or_sp(word, low) == 31 else or_sp(word, low)


cdef void immediate_effects(uint32_t word, Instruction* out) noexcept:
    cdef int kind = bits(word, 25, 23)
    cdef int64_t amount = bits(word, 21, 10) << 12 * bit(word, 22)
    cdef int target = or_zero(word, 0)
    # Arithmetic and logic can write sp, unless they set the flags.
    if (kind in (2, 3) and not bit(word, 29)) or (kind == 4 and bits(word, 30, 29) != 3):
        target = or_sp(word, 0)
    if kind == 2 and bit(word, 31):  # add, sub, and mov with sp
        copy(out, target, or_sp(word, 5), -amount if bit(word, 30) else amount)
    else:
        clobber(out, target)


cdef bint branch_effects(uint32_t word, Instruction* out) noexcept:
    cdef int operation = bits(word, 23, 21)
    if bits(word, 30, 26) == 0b00101:  # b, bl
        out.flow = CALL if bit(word, 31) else JUMP
        out.target += 4 * signed_bits(word, 25, 0)
    elif bits(word, 30, 26) == 0b01101:  # cbz, tbz
        out.flow = BRANCH
        out.target += 4 * signed_bits(word, 18 if bit(word, 25) else 23, 5)
    elif word >> 24 == 0x54:  # b.cond, of which two conditions mean always
        out.flow = JUMP if bits(word, 3, 1) == 7 else BRANCH
        out.target += 4 * signed_bits(word, 23, 5)
    elif word >> 24 == 0xD4:
        if operation in (1, 2):  # brk, hlt
            out.flow = TRAP
        elif operation == 0:  # svc
            clobber(out, 0)
    elif word == 0xD503201FU:
        out.flow = PADDING
    elif word >> 24 == 0xD5:  # hints, which sign the link register but leave it the same pointer
        if bit(word, 21):  # mrs, sysl
            clobber(out, or_zero(word, 0))
    elif word >> 25 == 0b1101011 and bits(word, 20, 16) == 31:
        out.flow = (
            INDIRECT_JUMP if operation == 0
            else CALL if operation == 1
            else RETURN if operation == 2
            else TRAP
        )
    else:
        return False
    return True


cdef void register_effects(uint32_t word, Instruction* out) noexcept:
    cdef int kind = bits(word, 28, 21)
    if word & 0xFFE0FFE0U == 0xAA0003E0U:  # mov
        copy(out, or_zero(word, 0), or_zero(word, 16), 0)
    elif (kind == 0b01011001 and not bit(word, 29)) or word & 0xFFE0FC00U == 0x9AC01000U:
        clobber(out, or_sp(word, 0))  # add and sub of an extended register, irg
    elif kind == 0b11010010 or (kind == 0b11010000 and bits(word, 15, 10)):
        pass  # ccmp, rmif and setf write only flags
    elif word >> 16 != 0xDAC1:  # pac, aut and xpac leave a pointer the same, for our purposes
        clobber(out, or_zero(word, 0))


cdef void floating_point_effects(uint32_t word, Instruction* out) noexcept:
    if (
        (word & 0x5F20FC00U == 0x1E200000U and bits(word, 18, 16) not in (2, 3, 7))  # fcvt, fmov
        or word & 0x5F260000U == 0x1E000000U  # fcvtzs to fixed point
        or word & 0xBFE0EC00U == 0x0E002C00U  # smov, umov
    ):
        clobber(out, or_zero(word, 0))


cdef void sve_effects(uint32_t word, Instruction* out) noexcept:
    if word & 0xFFA0F000U == 0x04205000U:  # addvl, addpl
        clobber(out, or_sp(word, 0))
    elif (
        word & 0xFFA0F000U == 0x04A05000U  # rdvl
        or word & 0xFF20E000U == 0x0420E000U  # cntb, incb and their like
        or word & 0xFF38C000U == 0x25208000U  # cntp
        or word & 0xFF38F800U == 0x25288800U  # incp
        or word & 0xFF2EE000U == 0x0520A000U  # lasta, clasta
    ):
        clobber(out, or_zero(word, 0))


cdef void memory_effects(uint32_t word, Instruction* out) noexcept:
    cdef int kind = bits(word, 29, 28)
    cdef bint is_vector = bit(word, 26)
    if kind == 3:
        single_effects(word, out)
    elif kind == 2:
        pair_effects(word, out)
    elif kind == 1 and bit(word, 24):
        newer_memory_effects(word, out)
    elif kind == 1:
        if not is_vector and bits(word, 31, 30) != 3:  # ldr of a literal, but not prfm
            clobber(out, or_zero(word, 0))
    elif is_vector:
        structure_effects(word, out)
    else:
        exclusive_effects(word, out)


cdef void single_effects(uint32_t word, Instruction* out) noexcept:
    cdef int base = or_sp(word, 5), scale = bits(word, 31, 30), opc = bits(word, 23, 22)
    cdef int register = or_zero(word, 0), mode = bits(word, 11, 10)
    cdef int64_t offset = signed_bits(word, 20, 12), step = 0
    cdef bint is_indexed = False
    if bit(word, 26):
        register, scale, opc = NO_REGISTER, scale | (opc & 2) << 1, opc & 1
    if bit(word, 24):
        offset = bits(word, 21, 10) << scale
    elif not bit(word, 21):
        if mode & 1:  # the base moves: after the access if the mode is 1, and else before
            step, offset = offset, 0 if mode == 1 else offset
    elif mode == 2:
        is_indexed = True
    else:  # an atomic operation, ldapr or ldraa
        if mode == 0 and bits(word, 15, 12) <= 8:
            store(out, NO_REGISTER, base, 0, 1 << scale)
        clobber_two(out, register, base if mode == 3 else NO_REGISTER)
        return
    if opc == 0 and is_indexed:
        store_indexed(out, base)
    elif opc == 0:
        store(out, register, base, offset, 1 << scale)
    elif scale == 3 and opc == 1 and not is_indexed:
        load(out, register, base, offset)
    elif not (scale == 3 and opc == 2):  # prfm
        clobber(out, register)
    if step:
        copy(out, base, base, step)


cdef void pair_effects(uint32_t word, Instruction* out) noexcept:
    cdef int base = or_sp(word, 5), opc = bits(word, 31, 30), mode = bits(word, 24, 23)
    cdef int first = or_zero(word, 0), second = or_zero(word, 10), size = 8 if opc == 2 else 4
    cdef int64_t step = signed_bits(word, 21, 15)
    if bit(word, 26):
        first, second, size = NO_REGISTER, NO_REGISTER, 4 << opc
    elif opc == 1 and not bit(word, 22):  # stgp
        size, step = 8, 2 * step
    step *= size
    cdef int64_t offset = 0 if mode == 1 else step
    if not bit(word, 22):
        store(out, first, base, offset, size)
        store(out, second, base, offset + size, size)
    elif size != WORD:
        clobber_two(out, first, second)
    elif first == base:  # both halves use the base's old value
        load(out, second, base, offset + WORD)
        load(out, first, base, offset)
    else:
        load(out, first, base, offset)
        load(out, second, base, offset + WORD)
    if mode & 1 and step:
        copy(out, base, base, step)


cdef void exclusive_effects(uint32_t word, Instruction* out) noexcept:
    cdef bint is_ordered = bit(word, 23), is_pair = bit(word, 21)
    cdef int status = or_zero(word, 16)
    if is_pair and is_ordered:  # cas
        clobber(out, status)
    elif is_pair and not bit(word, 31):  # casp
        clobber_two(out, status, or_zero(word | 1 << 16, 16))
    elif bit(word, 22):  # ldxr, ldxp, ldar
        clobber_two(out, or_zero(word, 0), or_zero(word, 10) if is_pair else NO_REGISTER)
    elif is_ordered:  # stlr
        store(out, or_zero(word, 0), or_sp(word, 5), 0, 1 << bits(word, 31, 30))
    else:  # stxr
        clobber(out, status)


# The registers that ld1 to ld4 and st1 to st4 move, for each opcode.
cdef const char* STRUCTURE_REGISTERS = b"\4\0\4\0\3\0\3\1\2\0\2\0\0\0\0\0"


cdef void structure_effects(uint32_t word, Instruction* out) noexcept:
    cdef int base = or_sp(word, 5), size, scale = bits(word, 15, 14)
    if not bit(word, 24):
        size = STRUCTURE_REGISTERS[bits(word, 15, 12)] * (16 if bit(word, 30) else 8)
    else:  # one lane of each register
        scale = bits(word, 11, 10) if scale == 3 else scale + (scale == 2 and bit(word, 10))
        size = (2 * bit(word, 13) + bit(word, 21) + 1) << scale
    if not bit(word, 22):
        store(out, NO_REGISTER, base, 0, size)
    if bit(word, 23):
        copy(out, base, base if or_sp(word, 16) == 31 else NO_REGISTER, size)


cdef void newer_memory_effects(uint32_t word, Instruction* out) noexcept:
    cdef int base = or_sp(word, 5), mode = bits(word, 11, 10), opc = bits(word, 23, 22)
    cdef int64_t offset = signed_bits(word, 20, 12)
    if bit(word, 21):  # memory tags
        if mode & 1 and offset:
            copy(out, base, base, 16 * offset)
        elif mode == 0 and opc & 1:
            clobber(out, or_zero(word, 0))
    elif mode == 1:  # cpy, set
        clobber_two(out, or_zero(word, 0), or_zero(word, 5))
        clobber(out, or_zero(word, 16) if opc != 3 else NO_REGISTER)
    elif opc == 0:  # stlur
        store(out, or_zero(word, 0), base, offset, 1 << bits(word, 31, 30))
    else:  # ldapur
        clobber(out, or_zero(word, 0))
