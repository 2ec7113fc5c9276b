# DWARF expressions (DWARF 5, section 2.5.1), as far as CFI may use them.

cdef enum:
    STACK_DEPTH = 64
    MOST_OPERATIONS = 1000

cdef enum:
    OP_DEREF = 0x06
    OP_CONST1U = 0x08
    OP_CONST8S = 0x0F
    OP_CONSTU = 0x10
    OP_CONSTS = 0x11
    OP_DUP = 0x12
    OP_DROP = 0x13
    OP_OVER = 0x14
    OP_PICK = 0x15
    OP_SWAP = 0x16
    OP_ROT = 0x17
    OP_ABS = 0x19
    OP_AND = 0x1A
    OP_DIV = 0x1B
    OP_MINUS = 0x1C
    OP_MOD = 0x1D
    OP_MUL = 0x1E
    OP_NEG = 0x1F
    OP_NOT = 0x20
    OP_OR = 0x21
    OP_PLUS = 0x22
    OP_PLUS_UCONST = 0x23
    OP_SHL = 0x24
    OP_SHR = 0x25
    OP_SHRA = 0x26
    OP_XOR = 0x27
    OP_BRA = 0x28
    OP_EQ = 0x29
    OP_GE = 0x2A
    OP_GT = 0x2B
    OP_LE = 0x2C
    OP_LT = 0x2D
    OP_NE = 0x2E
    OP_SKIP = 0x2F
    OP_LIT0 = 0x30
    OP_LIT31 = 0x4F
    OP_BREG0 = 0x70
    OP_BREG31 = 0x8F
    OP_BREGX = 0x92
    OP_DEREF_SIZE = 0x94
    OP_NOP = 0x96

cdef struct Evaluation:
    const uint8_t* program
    Py_ssize_t size, position
    uint64_t[STACK_DEPTH] stack
    int depth
    bint failed


cdef uint64_t fixed_operand(Evaluation* run, int size, bint is_signed) noexcept:
    cdef uint64_t value = 0
    cdef int unused = 64 - 8 * size
    if run.position + size > run.size:
        run.failed = True
        return 0
    memcpy(&value, run.program + run.position, size)
    run.position += size
    return <uint64_t>(<int64_t>(value << unused) >> unused) if is_signed else value


cdef uint64_t leb128_operand(Evaluation* run, bint is_signed) noexcept:
    cdef uint64_t value = 0, byte = 0x80
    cdef int shift = 0
    while byte & 0x80 and shift < 64:
        byte = fixed_operand(run, 1, False)
        value |= (byte & 0x7F) << shift
        shift += 7
    if is_signed and byte & 0x40 and shift < 64:
        value |= ~0ULL << shift
    return value


cdef void push_value(Evaluation* run, uint64_t value) noexcept:
    if run.depth == STACK_DEPTH:
        run.failed = True
    else:
        run.stack[run.depth] = value
        run.depth += 1


cdef uint64_t peek_value(Evaluation* run, int below_top) noexcept:
    if below_top >= run.depth:
        run.failed = True
        return 0
    return run.stack[run.depth - 1 - below_top]


cdef uint64_t pop_value(Evaluation* run) noexcept:
    cdef uint64_t value = peek_value(run, 0)
    run.depth -= run.depth > 0
    return value


cdef uint64_t combine(Evaluation* run, int op, uint64_t left, uint64_t right) noexcept:
    cdef int64_t signed_left = <int64_t>left, signed_right = <int64_t>right
    if op == OP_AND: return left & right
    if op == OP_OR: return left | right
    if op == OP_XOR: return left ^ right
    if op == OP_PLUS: return left + right
    if op == OP_MINUS: return left - right
    if op == OP_MUL: return left * right
    if op == OP_DIV and signed_right == -1: return 0 - left
    if op == OP_DIV and right: return <uint64_t>cython.cdiv(signed_left, signed_right)
    if op == OP_MOD and right: return cython.cmod(left, right)
    if op == OP_SHL: return left << right if right < 64 else 0
    if op == OP_SHR: return left >> right if right < 64 else 0
    if op == OP_SHRA: return <uint64_t>(signed_left >> (right if right < 64 else 63))
    if op == OP_EQ: return left == right
    if op == OP_NE: return left != right
    if op == OP_GE: return signed_left >= signed_right
    if op == OP_GT: return signed_left > signed_right
    if op == OP_LE: return signed_left <= signed_right
    if op == OP_LT: return signed_left < signed_right
    run.failed = True
    return 0


cdef void operate(Evaluation* run, int op, Machine* machine) noexcept:
    cdef uint64_t first = 0, second, third
    if OP_LIT0 <= op <= OP_LIT31:
        push_value(run, op - OP_LIT0)
    elif OP_BREG0 <= op <= OP_BREG31 or op == OP_BREGX:
        first = leb128_operand(run, False) if op == OP_BREGX else op - OP_BREG0
        if is_known(machine, <int64_t>first):
            push_value(run, machine.registers[first] + leb128_operand(run, True))
        else:
            run.failed = True
    elif OP_CONST1U <= op <= OP_CONST8S:
        push_value(run, fixed_operand(run, 1 << ((op - OP_CONST1U) >> 1), op & 1))
    elif op == OP_CONSTU or op == OP_CONSTS:
        push_value(run, leb128_operand(run, op == OP_CONSTS))
    elif op == OP_DEREF or op == OP_DEREF_SIZE:
        second = fixed_operand(run, 1, False) if op == OP_DEREF_SIZE else 8
        if not read_stack(machine, pop_value(run), &first):
            run.failed = True
        push_value(run, first & (1ULL << 8 * second) - 1 if second < 8 else first)
    elif op == OP_DUP or op == OP_OVER:
        push_value(run, peek_value(run, op == OP_OVER))
    elif op == OP_PICK:
        push_value(run, peek_value(run, <int>fixed_operand(run, 1, False)))
    elif op == OP_DROP:
        pop_value(run)
    elif op == OP_SWAP or op == OP_ROT:
        first = pop_value(run)
        second = pop_value(run)
        if op == OP_ROT:
            third = pop_value(run)
            push_value(run, first)
            first = third
        push_value(run, first)
        push_value(run, second)
    elif op == OP_ABS or op == OP_NEG:
        first = pop_value(run)
        push_value(run, 0 - first if op == OP_NEG or <int64_t>first < 0 else first)
    elif op == OP_NOT:
        push_value(run, ~pop_value(run))
    elif op == OP_PLUS_UCONST:
        first = pop_value(run)
        push_value(run, first + leb128_operand(run, False))
    elif op == OP_SKIP or op == OP_BRA:
        first = fixed_operand(run, 2, True)
        if op == OP_SKIP or pop_value(run):
            run.position += <int64_t>first
    elif op != OP_NOP:
        second = pop_value(run)
        first = pop_value(run)
        push_value(run, combine(run, op, first, second))


cdef bint evaluate(bytes program, Machine* machine, uint64_t* initial, uint64_t* result) except -1:
    """False if the expression is faulty, or needs a register or memory that the sample lacks."""
    cdef Evaluation run
    run.program, run.size = program, len(program)
    run.position = run.depth = run.failed = 0
    if initial != NULL:
        push_value(&run, initial[0])
    for _ in range(MOST_OPERATIONS):
        if run.position == run.size:
            result[0] = pop_value(&run)
            return not run.failed
        if run.failed or not 0 <= run.position < run.size:
            break
        operate(&run, <int>fixed_operand(&run, 1, False), machine)
    return False
