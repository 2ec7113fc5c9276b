# The length and the effects of x86-64 instructions. The source is volume 2 of Intel's Software
# Developer's Manual: chapter 2 for the encoding, and appendix A for the opcode maps.
# Any vector opcode is taken for an instruction, so that new extensions need no change here.

cdef enum:
    RAX = 0, RDX = 1, RCX = 2, RBX = 3, RSI = 4, RDI = 5, RBP = 6, RSP = 7, R11 = 11
    LONGEST_X86 = 15

cdef enum Encoding:
    LEGACY, VEX, EVEX, XOP

cdef enum OpcodeMap:
    ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A

# What follows each opcode of the one-byte map, and of the 0F map:
#   .  nothing     b  1 byte      w  2 bytes     e  3 bytes     d  4 bytes
#   z  2 or 4 bytes, by operand size             v  2, 4 or 8   a  an address
#   m  ModRM       B  ModRM and b                Z  ModRM and z
#   r  ModRM that always names registers         x  invalid, or a prefix
cdef const char* ONE_BYTE_OPERANDS = (
    b"mmmmbzxxmmmmbzxx" b"mmmmbzxxmmmmbzxx" b"mmmmbzxxmmmmbzxx" b"mmmmbzxxmmmmbzxx"  # 00
    b"xxxxxxxxxxxxxxxx" b"................" b"xxxmxxxxzZbB...." b"bbbbbbbbbbbbbbbb"  # 40
    b"BZxBmmmmmmmmmmmm" b"..........x....." b"aaaa....bz......" b"bbbbbbbbvvvvvvvv"  # 80
    b"BBw.xxBZe.w..bx." b"mmmmxxx.mmmmmmmm" b"bbbbbbbbddxb...." b"x.xx..mm......mm"  # C0
)
cdef const char* MAP_0F_OPERANDS = (
    b"mmmmx.....x.xm.B" b"mmmmmmmmmmmmmmmm" b"rrrrxxxxmmmmmmmm" b"......x.xxxxxxxx"  # 00
    b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"BBBBmmm.mmxxmmmm"  # 40
    b"dddddddddddddddd" b"mmmmmmmmmmmmmmmm" b"...mBmmm...mBmmm" b"mmmmmmmmmmBmmmmm"  # 80
    b"mmBmBBBm........" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm"  # C0
)
# Encodings count rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi. DWARF has another order (psABI 3.6.2).
cdef const char* DWARF_NUMBERS = b"\x00\x02\x01\x03\x07\x06\x04\x05\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f"

cdef struct X86Fields:
    Encoding encoding
    int opcode_map, opcode
    # The last of F2 and F3, or else 66, or else 0: vector opcodes differ by it.
    int selector
    int operand_size, vector_size
    bint has_rex, wide, short_address, other_segment
    # REX.R, REX.X and REX.B, each as 0 or 8.
    int reg_high, index_high, base_high
    # As encoded: ModRM's two registers, and that of a VEX prefix. `extension` is ModRM's /digit.
    int reg, rm, vvvv, extension
    # Of a memory operand. `base` is a DWARF number, or none if the address is not from a register.
    bint in_memory, indexed, short_displacement
    int base
    int64_t displacement, immediate


cdef bint decode_x86_64(Bytes* code, int64_t offset, Instruction* out) noexcept:
    cdef X86Fields fields
    memset(&fields, 0, sizeof(fields))
    cdef int64_t end = read_opcode(code, offset, &fields)
    cdef char operands = operands_of(&fields)
    if operands == b"x":
        return False
    if operands in b"mBZDr":
        end = read_modrm(code, end, &fields, operands == b"r")
    cdef int size = immediate_size(&fields, operands)
    fields.immediate = signed_at(code, end, size)
    end += size
    if end > code.size or end - offset > LONGEST_X86:
        return False
    out.size, out.flow, out.effect_count = end - offset, NEXT, 0
    out.target = end + fields.immediate
    if fields.encoding == LEGACY and fields.opcode_map == ONE_BYTE:
        return one_byte_effects(&fields, out)
    if fields.opcode_map == MAP_0F:
        if fields.encoding == LEGACY:
            map_0f_effects(&fields, out)
        vector_0f_effects(&fields, out)
    elif fields.opcode_map == MAP_0F38:
        map_0f38_effects(&fields, out)
    elif fields.opcode_map == MAP_0F3A:
        map_0f3a_effects(&fields, out)
    return True


cdef inline bint is_x86_64_teardown(Bytes* code, int64_t offset) noexcept:
    """The pop of `mov rsp, rbp; pop rbp` in both encodings, or a tail call's `mov rbp, [rbp]`."""
    if byte_at(code, offset) == 0x5D:
        return word_at(code, offset - 3) in (0x5DE58B48, 0x5DEC8948)
    return (
        byte_at(code, offset + 2) == 0x6D
        and word_at(code, offset) == 0x006D8B48
        and offset + 4 <= code.size
    )


# The encoding. Each `read_` function returns the offset after what it has read.

cdef inline int64_t read_opcode(Bytes* code, int64_t offset, X86Fields* fields) noexcept:
    cdef int byte = 0, rex = 0
    cdef bint narrow = False
    for _ in range(LONGEST_X86):
        byte = byte_at(code, offset)
        offset += 1
        if byte & 0xF0 == 0x40:
            rex = byte
            continue
        if byte == 0x66:
            narrow = True
        elif byte in (0xF2, 0xF3):
            fields.selector = byte
        elif byte == 0x67:
            fields.short_address = True
        elif byte in (0x64, 0x65):
            fields.other_segment = True
        elif byte not in (0x26, 0x2E, 0x36, 0x3E, 0xF0):
            break
        rex = 0  # it counts only as the last prefix
    if narrow and not fields.selector:
        fields.selector = 0x66
    fields.has_rex, fields.wide = rex != 0, rex & 8 != 0
    fields.reg_high, fields.index_high, fields.base_high = rex << 1 & 8, rex << 2 & 8, rex << 3 & 8
    fields.vector_size = 16
    if byte in (0xC4, 0xC5, 0x62) or (byte == 0x8F and byte_at(code, offset) & 0x1F >= 8):
        offset = read_vector_prefix(code, offset, byte, fields)
        byte = byte_at(code, offset)
        offset += 1
    elif byte == 0x0F:
        fields.opcode_map, byte = MAP_0F, byte_at(code, offset)
        offset += 1
        if byte in (0x38, 0x3A):
            fields.opcode_map = MAP_0F38 if byte == 0x38 else MAP_0F3A
            byte = byte_at(code, offset)
            offset += 1
    fields.opcode = byte
    fields.operand_size = 8 if fields.wide else 2 if narrow else 4
    return offset


cdef int64_t read_vector_prefix(Bytes* code, int64_t offset, int first, X86Fields* fields) noexcept:
    cdef int head = byte_at(code, offset), tail = head
    fields.encoding = EVEX if first == 0x62 else XOP if first == 0x8F else VEX
    fields.reg_high = ~head >> 4 & 8
    if first == 0xC5:
        fields.opcode_map, fields.index_high, fields.base_high, fields.wide = MAP_0F, 0, 0, False
    else:
        offset += 1
        tail = byte_at(code, offset)
        fields.opcode_map = head & (0x0F if first == 0x62 else 0x1F)
        fields.index_high, fields.base_high = ~head >> 3 & 8, ~head >> 2 & 8
        fields.wide = tail >> 7
    fields.vvvv = ~tail >> 3 & 15
    fields.selector = 0xF2F36600U >> 8 * (tail & 3) & 0xFF
    if first == 0x62:
        offset += 1
        fields.vector_size = 16 << (byte_at(code, offset) >> 5 & 3)
    else:
        fields.vector_size = 16 << (tail >> 2 & 1)
    return offset + 1


cdef inline char operands_of(X86Fields* fields) noexcept:
    """A letter of the tables above, or D for ModRM and 4 bytes."""
    cdef int opcode_map = fields.opcode_map, opcode = fields.opcode & 0xFF
    if fields.encoding == XOP:  # AMD's manual, volume 3, section 1.9
        return b"B" if opcode_map == 8 else b"m" if opcode_map == 9 else (
            b"D" if opcode_map == 10 else b"x"
        )
    if opcode_map == MAP_0F38 or (fields.encoding == EVEX and opcode_map in (5, 6)):
        return b"m"
    if opcode_map == MAP_0F3A:
        return b"B"
    if fields.encoding == LEGACY:
        return ONE_BYTE_OPERANDS[opcode] if opcode_map == ONE_BYTE else MAP_0F_OPERANDS[opcode]
    if opcode_map != MAP_0F:
        return b"x"
    return b"." if opcode == 0x77 else b"B" if MAP_0F_OPERANDS[opcode] == b"B" else b"m"


cdef inline int64_t read_modrm(
    Bytes* code, int64_t offset, X86Fields* fields, bint registers_only
) noexcept:
    cdef int modrm = byte_at(code, offset), mode = modrm >> 6, base = modrm & 7, sib
    offset += 1
    fields.extension = modrm >> 3 & 7
    fields.reg, fields.rm = fields.extension | fields.reg_high, base | fields.base_high
    if mode == 3 or registers_only:
        return offset
    fields.in_memory = True
    if base == 4:
        sib = byte_at(code, offset)
        offset += 1
        fields.indexed, base = (sib >> 3 & 7 | fields.index_high) != 4, sib & 7
    cdef bint has_no_base = mode == 0 and base == 5
    cdef int size = 4 if mode == 2 or has_no_base else mode
    fields.base = whole(base | fields.base_high)
    if has_no_base or fields.short_address or fields.other_segment:
        fields.base = NO_REGISTER
    fields.displacement, fields.short_displacement = signed_at(code, offset, size), size == 1
    return offset + size


cdef inline int immediate_size(X86Fields* fields, char operands) noexcept:
    cdef int up_to_four = min(fields.operand_size, 4)
    if operands == b"m":
        if fields.opcode_map == ONE_BYTE and fields.opcode in (0xF6, 0xF7) and fields.extension < 2:
            return 1 if fields.opcode == 0xF6 else up_to_four  # test
        if fields.opcode == 0x78 and fields.opcode_map == MAP_0F and fields.encoding == LEGACY:
            is_extrq_or_insertq = fields.selector in (0x66, 0xF2) and not fields.in_memory
            return 2 if is_extrq_or_insertq else 0
        return 0
    if operands in b"bB":
        return 1
    if operands in b"dD":
        return 4
    if operands in b"zZ":
        return up_to_four
    if operands == b"v":
        return fields.operand_size
    if operands == b"a":
        return 4 if fields.short_address else 8
    return 2 if operands == b"w" else 3 if operands == b"e" else 0


cdef inline int64_t signed_at(Bytes* code, int64_t offset, int size) noexcept:
    """Numbers of other sizes than 1 and 4 bear on no effect."""
    if size == 1:
        return <int8_t>byte_at(code, offset)
    return <int32_t>word_at(code, offset) if size == 4 else 0


# Operands.

cdef inline int whole(int encoded) noexcept:
    return DWARF_NUMBERS[encoded & 15]


cdef inline int containing(X86Fields* fields, int encoded, int size) noexcept:
    """Without REX, the byte registers 4 to 7 are ah, ch, dh and bh."""
    is_high_byte = size == 1 and not fields.has_rex and fields.encoding == LEGACY
    return whole(encoded & 3 if is_high_byte else encoded)


cdef inline void write_reg(X86Fields* fields, Instruction* out, int size) noexcept:
    clobber(out, containing(fields, fields.reg, size))


cdef inline void write_memory(
    X86Fields* fields, Instruction* out, int size, int source=NO_REGISTER
) noexcept:
    """Does nothing if ModRM names a register."""
    cdef int64_t displacement = fields.displacement
    if not fields.in_memory or fields.base == NO_REGISTER:
        return
    if fields.indexed:
        store_indexed(out, fields.base)
        return
    if fields.encoding == EVEX and fields.short_displacement:
        displacement *= size
    store(out, source, fields.base, displacement, size)


cdef inline void write_rm(
    X86Fields* fields, Instruction* out, int size, int source=NO_REGISTER
) noexcept:
    if fields.in_memory:
        write_memory(fields, out, size, source)
    else:
        copy(out, containing(fields, fields.rm, size), source if size == WORD else NO_REGISTER, 0)


cdef inline bint has_fixed_address(X86Fields* fields) noexcept:
    return fields.in_memory and fields.base != NO_REGISTER and not fields.indexed


cdef inline void read_rm(X86Fields* fields, Instruction* out, int register) noexcept:
    """Puts all 64 bits of the operand in `register`."""
    if has_fixed_address(fields):
        load(out, register, fields.base, fields.displacement)
    else:
        copy(out, register, NO_REGISTER if fields.in_memory else whole(fields.rm), 0)


cdef inline int stack_width(X86Fields* fields) noexcept:
    return 2 if fields.operand_size == 2 else WORD


cdef inline void push(X86Fields* fields, Instruction* out, int register) noexcept:
    store(out, register, RSP, -stack_width(fields), stack_width(fields))
    copy(out, RSP, RSP, -stack_width(fields))


cdef inline void pop(X86Fields* fields, Instruction* out, int register) noexcept:
    if register != RSP and stack_width(fields) == WORD:
        load(out, register, RSP, 0)
    copy(out, RSP, RSP, stack_width(fields))
    if register == RSP or stack_width(fields) != WORD:
        clobber(out, register)


cdef inline void exchange(X86Fields* fields, Instruction* out, int size) noexcept:
    if size == WORD:
        read_rm(fields, out, TEMPORARY)
        write_rm(fields, out, size, whole(fields.reg))
        copy(out, whole(fields.reg), TEMPORARY, 0)
    else:
        write_rm(fields, out, size)
        write_reg(fields, out, size)


cdef inline void clobber_two(Instruction* out, int one, int other) noexcept:
    clobber(out, one)
    clobber(out, other)


# Effects, by opcode map.

cdef inline bint one_byte_effects(X86Fields* fields, Instruction* out) noexcept:
    """False if ModRM makes the opcode invalid."""
    cdef int opcode = fields.opcode, in_opcode = opcode & 7 | fields.base_high
    # Most opcodes come in pairs, of which the even one works on bytes.
    cdef int size = fields.operand_size if opcode & 1 else 1
    if opcode in (0x88, 0x89):  # mov
        write_rm(fields, out, size, whole(fields.reg))
    elif opcode == 0x8B and size == WORD:
        read_rm(fields, out, whole(fields.reg))
    elif opcode in (0x8A, 0x8B):
        write_reg(fields, out, size)
    elif opcode < 0x40:  # the eight operations of `arithmetic`, in six forms each
        if opcode & 4:
            fields.rm = 0
            arithmetic(fields, out, opcode >> 3, size)
        elif opcode >> 3 != 7 and opcode & 2:
            write_reg(fields, out, size)
        elif opcode >> 3 != 7:
            write_rm(fields, out, size)
    elif opcode in (0x80, 0x81, 0x83):
        arithmetic(fields, out, fields.extension, size)
    elif opcode & 0xF8 == 0x50:
        push(fields, out, whole(in_opcode))
    elif opcode & 0xF8 == 0x58:
        pop(fields, out, whole(in_opcode))
    elif opcode & 0xF0 == 0x70 or opcode == 0xE3:  # jcc, jrcxz
        out.flow = BRANCH
    elif opcode & 0xF0 == 0xB0:  # mov of a constant
        clobber(out, containing(fields, in_opcode, fields.operand_size if opcode & 8 else 1))
    elif opcode == 0x90 and not fields.base_high:
        out.flow = NEXT if fields.selector == 0xF3 else PADDING  # pause, nop
    elif opcode & 0xF8 == 0x90:  # xchg with rax
        fields.reg, fields.rm = 0, in_opcode
        exchange(fields, out, fields.operand_size)
    elif opcode & 0xF8 == 0xD8:
        x87_effects(fields, out)
    elif opcode in (0x86, 0x87):
        exchange(fields, out, size)
    elif opcode == 0x8D:  # lea
        is_sum = size == WORD and has_fixed_address(fields)
        copy(out, whole(fields.reg), fields.base if is_sum else NO_REGISTER, fields.displacement)
        return fields.in_memory
    elif opcode in (0x63, 0x69, 0x6B):  # movsxd, imul
        write_reg(fields, out, size)
    elif opcode in (0xC0, 0xC1, 0xD0, 0xD1, 0xD2, 0xD3):  # shifts
        write_rm(fields, out, size)
    elif opcode == 0x8C:  # mov from a segment register
        write_rm(fields, out, 2)
    elif opcode in (0x68, 0x6A, 0x9C):  # push of a constant, pushf
        push(fields, out, NO_REGISTER)
    elif opcode == 0x9D:  # popf
        pop(fields, out, NO_REGISTER)
    elif opcode == 0xC8:  # enter
        clobber_two(out, RSP, RBP)
    elif opcode == 0xC9:  # leave
        copy(out, RSP, RBP, 0)
        pop(fields, out, RBP)
    elif opcode in (0x98, 0x9F, 0xA0, 0xA1, 0xD7, 0xE4, 0xE5, 0xEC, 0xED):  # cbw, lahf, xlat, in
        clobber(out, RAX)
    elif opcode == 0x99:  # cwd
        clobber(out, RDX)
    elif opcode in (0x6C, 0x6D, 0x6E, 0x6F, 0xA4, 0xA5, 0xA6, 0xA7) or 0xAA <= opcode <= 0xAF:
        string_effects(fields, out)
    elif opcode in (0xE0, 0xE1, 0xE2):  # loop
        out.flow = BRANCH
        clobber(out, RCX)
    elif opcode == 0xE8:
        out.flow = CALL
    elif opcode in (0xE9, 0xEB):
        out.flow = JUMP
    elif opcode in (0xC2, 0xC3):
        out.flow = RETURN
    elif opcode in (0xCA, 0xCB, 0xCC, 0xCF, 0xF4):  # retf, int3, iret, hlt
        out.flow = TRAP
    elif opcode in (0x8F, 0xC6, 0xC7, 0xF6, 0xF7, 0xFE, 0xFF):
        return group_effects(fields, out, size)
    return True


cdef inline void arithmetic(X86Fields* fields, Instruction* out, int operation, int size) noexcept:
    """With a constant: add, or, adc, sbb, and, sub, xor or cmp."""
    cdef int register = whole(fields.rm)
    if operation in (0, 5) and size == WORD and not fields.in_memory:
        copy(out, register, register, -fields.immediate if operation else fields.immediate)
    elif operation != 7:
        write_rm(fields, out, size)


cdef bint group_effects(X86Fields* fields, Instruction* out, int size) noexcept:
    """Opcodes whose operation is in ModRM (table A-6)."""
    cdef int opcode = fields.opcode, extension = fields.extension
    if opcode == 0x8F:  # pop
        pop(fields, out, TEMPORARY)
        write_rm(fields, out, stack_width(fields), TEMPORARY)
        return extension == 0
    if opcode in (0xC6, 0xC7):
        if extension == 0:  # mov of a constant
            write_rm(fields, out, size)
            return True
        clobber(out, RAX)  # xabort, xbegin
        return extension == 7 and not fields.in_memory and fields.rm & 7 == 0
    if opcode in (0xF6, 0xF7):
        if extension >= 4:  # mul, div
            clobber_two(out, RAX, RDX if size > 1 else NO_REGISTER)
        elif extension >= 2:  # not, neg
            write_rm(fields, out, size)
        return True
    if extension < 2:  # inc, dec
        write_rm(fields, out, size)
        return True
    if extension == 6:
        read_rm(fields, out, TEMPORARY)
        push(fields, out, TEMPORARY)
    else:
        out.flow = CALL if extension < 4 else INDIRECT_JUMP if extension == 4 else TRAP
    return opcode == 0xFF and extension != 7 and (fields.in_memory or extension not in (3, 5))


cdef void string_effects(X86Fields* fields, Instruction* out) noexcept:
    cdef int opcode = fields.opcode & 0xFE
    if opcode in (0x6E, 0xA4, 0xA6, 0xAC):  # outs, movs, cmps, lods
        clobber(out, RSI)
    if opcode != 0x6E:
        clobber(out, RAX if opcode == 0xAC else RDI)
    if fields.selector in (0xF2, 0xF3):
        clobber(out, RCX)


# The bytes that D9, DB, DD and DF store, for each /digit.
cdef const char* X87_STORES = (
    b"\0\0\x04\x04\0\0\x1c\x02" b"\0\x04\x04\x04\0\0\0\x0a"
    b"\0\x08\x08\x08\0\0\x6c\x02" b"\0\x02\x02\x02\0\0\x0a\x08"
)


cdef void x87_effects(X86Fields* fields, Instruction* out) noexcept:
    cdef int size = X87_STORES[(fields.opcode & 6) << 2 | fields.extension & 7]
    if fields.opcode & 1 and size:
        write_memory(fields, out, size)
    elif fields.opcode == 0xDF and fields.extension == 4 and not fields.in_memory:  # fnstsw ax
        clobber(out, RAX)


cdef void map_0f_effects(X86Fields* fields, Instruction* out) noexcept:
    cdef int opcode = fields.opcode, size = fields.operand_size, extension = fields.extension
    if opcode & 0xF0 == 0x80:  # jcc
        out.flow = BRANCH
    elif opcode & 0xF0 == 0x40:  # cmov
        write_reg(fields, out, size)
    elif opcode & 0xF0 == 0x90:  # setcc
        write_rm(fields, out, 1)
    elif opcode & 0xF8 == 0xC8:  # bswap
        clobber(out, whole(opcode & 7 | fields.base_high))
    elif opcode == 0x1F:
        out.flow = PADDING
    elif opcode in (0x0B, 0xB9, 0xFF):  # ud2, ud1, ud0
        out.flow = TRAP
    elif opcode in (0xAF, 0xB6, 0xB7, 0xB8, 0xBC, 0xBD, 0xBE, 0xBF, 0x02, 0x03, 0xB2, 0xB4, 0xB5):
        write_reg(fields, out, size)  # imul, movzx, popcnt, bsf, bsr, movsx, lar, lsl, lss, lfs, lgs
    elif opcode in (0xA4, 0xA5, 0xAC, 0xAD, 0xAB, 0xB3, 0xBB) or (opcode == 0xBA and extension > 4):
        write_rm(fields, out, size)  # shld, shrd, bts, btr, btc
    elif opcode == 0xC3:  # movnti
        write_rm(fields, out, size, whole(fields.reg))
    elif opcode in (0xB0, 0xB1):  # cmpxchg
        write_rm(fields, out, size if opcode & 1 else 1)
        clobber(out, RAX)
    elif opcode in (0xC0, 0xC1):  # xadd
        write_rm(fields, out, size if opcode & 1 else 1)
        write_reg(fields, out, size if opcode & 1 else 1)
    elif opcode == 0xC7 and extension == 1:  # cmpxchg8b, cmpxchg16b
        write_memory(fields, out, 16 if fields.wide else 8)
        clobber_two(out, RAX, RDX)
    elif opcode in (0xA0, 0xA8):  # fs, gs
        push(fields, out, NO_REGISTER)
    elif opcode in (0xA1, 0xA9):
        pop(fields, out, NO_REGISTER)
    else:
        system_effects(fields, out)


cdef void system_effects(X86Fields* fields, Instruction* out) noexcept:
    """Of the 0F map, as far as a program may run them outside the kernel."""
    cdef int opcode = fields.opcode, extension = fields.extension
    cdef int modrm = 0 if fields.in_memory else 0xC0 | extension << 3 | fields.rm & 7
    if opcode == 0x05:  # syscall
        clobber(out, RAX)
        clobber_two(out, RCX, R11)
    elif opcode == 0xA2:  # cpuid
        clobber_two(out, RAX, RDX)
        clobber_two(out, RBX, RCX)
    elif opcode in (0x31, 0x33) or (opcode == 0x01 and modrm in (0xD0, 0xEE, 0xF9)):
        clobber_two(out, RAX, RDX)  # rdtsc, rdpmc, xgetbv, rdpkru, rdtscp
        clobber(out, RCX if modrm == 0xF9 else NO_REGISTER)
    elif fields.in_memory:
        if (opcode == 0xAE and extension in (0, 4) or opcode == 0xC7 and extension == 4):
            write_memory(fields, out, 512)  # fxsave; xsave and xsavec write at least as much
    elif opcode == 0xC7 and extension >= 6:  # rdrand, rdseed, rdpid
        clobber(out, whole(fields.rm))
    elif fields.selector == 0xF3:
        if (opcode == 0xAE and extension < 2) or (opcode == 0x1E and extension == 1):
            clobber(out, whole(fields.rm))  # rdfsbase, rdgsbase, rdssp


cdef void vector_0f_effects(X86Fields* fields, Instruction* out) noexcept:
    """Only stores and moves to general registers matter. Sizes are exact: a slot may lie next."""
    cdef int opcode = fields.opcode, selector = fields.selector
    cdef int scalar = 4 if selector == 0xF3 else 8 if selector == 0xF2 else 0
    cdef bint is_legacy = fields.encoding == LEGACY
    if opcode in (0x11, 0x29, 0x2B):  # movups, movss, movsd, movaps, movntps
        write_memory(fields, out, scalar or fields.vector_size)
    elif opcode in (0x13, 0x17, 0xD6):  # movlps, movhps, movq
        write_memory(fields, out, 8)
    elif opcode in (0x7F, 0xE7):  # movdqa, movdqu, movntdq; without a selector, MMX
        write_memory(fields, out, fields.vector_size if selector else 8)
    elif opcode == 0x7E and selector != 0xF3:  # movd, movq
        write_rm(fields, out, 8 if fields.wide else 4)
    elif opcode in (0x50, 0xC5, 0xD7) or (opcode in (0x2C, 0x2D) and scalar):
        write_reg(fields, out, 4)  # movmskps, pextrw, pmovmskb, cvtsd2si
    elif not is_legacy and (opcode == 0x93 or (opcode in (0x78, 0x79) and scalar)):
        write_reg(fields, out, 4)  # kmov, vcvtsd2usi
    elif not is_legacy and opcode == 0x91:  # kmov
        write_memory(fields, out, (1 if selector else 2) << 2 * fields.wide)
    elif opcode == 0xAE and fields.extension == 3:  # stmxcsr
        write_memory(fields, out, 4)


cdef void map_0f38_effects(X86Fields* fields, Instruction* out) noexcept:
    cdef int opcode = fields.opcode, narrowing = opcode & 15
    if fields.encoding == LEGACY:
        if opcode == 0xF1 and fields.selector != 0xF2:  # movbe
            write_memory(fields, out, fields.operand_size)
        elif opcode in (0xF0, 0xF1) or (opcode == 0xF6 and fields.selector):  # movbe, crc32, adcx, adox
            write_reg(fields, out, 4)
    elif fields.encoding == VEX:
        if opcode in (0xF2, 0xF5, 0xF6, 0xF7):  # andn, bzhi, pdep, pext, mulx, bextr, shlx
            write_reg(fields, out, 4)
        if opcode in (0xF3, 0xF6):  # blsr, blsmsk, blsi, mulx
            clobber(out, whole(fields.vvvv))
        if opcode in (0x2E, 0x2F, 0x8E):  # vmaskmov
            write_memory(fields, out, fields.vector_size)
    elif fields.selector == 0xF3 and 0x10 <= opcode < 0x40 and narrowing < 6:
        # vpmovwb, vpmovdb, vpmovqb, vpmovdw, vpmovqw, vpmovqd
        write_memory(fields, out, fields.vector_size >> (0x121321 >> 4 * narrowing & 3))
    elif opcode in (0x63, 0x8A, 0x8B, 0xA0, 0xA1, 0xA2, 0xA3):  # compress, scatter
        fields.indexed = True
        write_memory(fields, out, 0)


cdef void map_0f3a_effects(X86Fields* fields, Instruction* out) noexcept:
    cdef int opcode = fields.opcode
    if opcode in (0x14, 0x15, 0x16, 0x17):  # pextrb, pextrw, pextrd, pextrq, extractps
        fields.has_rex = True  # never ah
        write_rm(fields, out, 8 if opcode == 0x16 and fields.wide else min(1 << (opcode & 3), 4))
    elif opcode in (0x19, 0x39, 0x1B, 0x3B):  # vextract
        write_memory(fields, out, 32 if opcode & 2 else 16)
    elif opcode == 0x1D:  # vcvtps2ph
        write_memory(fields, out, fields.vector_size >> 1)
    elif opcode in (0x61, 0x63):  # pcmpestri, pcmpistri
        clobber(out, RCX)
    elif opcode == 0xF0:  # rorx
        write_reg(fields, out, 4)
