# What registers and stack slots are known to hold, and how instructions and joins change that.
#
# Stack addresses count from an anchor. That is the CFA until sp moves by an amount known only at
# run time while nothing else points into the frame; from then on it is some place in the stack.

# A value is a stack address, or one of these.
cdef enum:
    UNKNOWN = -0x7FFFFFFF
    RETURN_ADDRESS_VALUE = -0x7FFFFFFE
    CALLER_FP_VALUE = -0x7FFFFFFD

cdef enum:
    # No address is farther from the anchor, so that sums of a few cannot overflow.
    FARTHEST = 1 << 28
    MOST_SLOTS = 12

cdef struct Slot:
    int32_t address, value

# Slots are in order of address, hold no UNKNOWN, and the unused ones are zero, so equal facts
# have equal bytes. Between instructions TEMPORARY is UNKNOWN. Forgetting is always safe.
cdef struct Facts:
    int32_t[REGISTER_COUNT] registers
    int32_t slot_count, anchor_is_cfa
    Slot[MOST_SLOTS] slots


cdef inline bint is_address(int64_t value) noexcept:
    return -FARTHEST <= value <= FARTHEST


cdef inline int32_t plus(int32_t value, int64_t offset) noexcept:
    """An address, or else UNKNOWN."""
    return value + offset if is_address(value) and is_address(value + offset) else UNKNOWN


cdef void forget_all(Facts* facts) noexcept:
    cdef int register
    memset(facts, 0, sizeof(Facts))
    for register in range(REGISTER_COUNT):
        facts.registers[register] = UNKNOWN


cdef inline bint same_facts(Facts* one, Facts* other) noexcept:
    return memcmp(one, other, sizeof(Facts)) == 0


cdef inline int32_t in_register(Facts* facts, int register) noexcept:
    return facts.registers[register] if 0 <= register < REGISTER_COUNT else UNKNOWN


cdef inline void set_register(Facts* facts, int register, int32_t value) noexcept:
    if 0 <= register < REGISTER_COUNT:
        facts.registers[register] = value


cdef inline int32_t in_slot(Facts* facts, int64_t address) noexcept:
    cdef int index
    for index in range(facts.slot_count):
        if facts.slots[index].address == address:
            return facts.slots[index].value
    return UNKNOWN


cdef void forget_slots(Facts* facts, int64_t first, int64_t end) noexcept:
    cdef int index, kept = 0
    cdef Slot slot
    for index in range(facts.slot_count):
        slot = facts.slots[index]
        facts.slots[index] = Slot(0, 0)
        if not first <= slot.address < end:
            facts.slots[kept] = slot
            kept += 1
    facts.slot_count = kept


cdef void add_slot(Facts* facts, int32_t address, int32_t value) noexcept:
    """The slot must be free."""
    cdef int index = facts.slot_count
    if value == UNKNOWN or not is_address(address) or index == MOST_SLOTS:
        return
    while index and facts.slots[index - 1].address > address:
        facts.slots[index] = facts.slots[index - 1]
        index -= 1
    facts.slots[index] = Slot(address, value)
    facts.slot_count += 1


cdef int register_with(Facts* facts, int32_t value) noexcept:
    cdef int register
    for register in reversed(range(REGISTER_COUNT)):
        if facts.registers[register] == value:
            return register
    return NO_REGISTER


cdef int32_t slot_with(Facts* facts, int32_t value) noexcept:
    """The highest address that holds the value, or UNKNOWN."""
    cdef int index
    for index in reversed(range(facts.slot_count)):
        if facts.slots[index].value == value:
            return facts.slots[index].address
    return UNKNOWN


cdef inline bint holds(Facts* facts, int32_t value) noexcept:
    return slot_with(facts, value) != UNKNOWN or register_with(facts, value) != NO_REGISTER


cdef inline bint has_frame(Processor* cpu, Facts* facts) noexcept:
    """Whether fp points at the caller's saved fp."""
    return in_slot(facts, in_register(facts, cpu.fp)) == CALLER_FP_VALUE


cdef inline bint has_frame_record(Processor* cpu, Facts* facts) noexcept:
    """Whether the return address is there too, so that following fp is all it takes."""
    cdef int32_t above = plus(in_register(facts, cpu.fp), WORD)
    return has_frame(cpu, facts) and in_slot(facts, above) == RETURN_ADDRESS_VALUE


cdef bint can_leave(Processor* cpu, Facts* facts) noexcept:
    """Whether the return address is where a return or a tail call needs it."""
    if not cpu.entry_cfa_offset:
        return in_register(facts, cpu.return_column) == RETURN_ADDRESS_VALUE
    return in_slot(facts, in_register(facts, cpu.sp)) == RETURN_ADDRESS_VALUE


cdef inline bint may_change(Processor* cpu, Facts* facts, Instruction* instruction) noexcept:
    """False for most instructions, which saves copying the facts."""
    cdef int index
    cdef Effect* effect
    for index in range(instruction.effect_count):
        effect = &instruction.effects[index]
        if effect.base == cpu.sp or in_register(facts, effect.base) != UNKNOWN:
            return True
        if effect.operation != STORE and in_register(facts, effect.register) != UNKNOWN:
            return True
    return False


cdef bint execute(Processor* cpu, Facts* before, Instruction* instruction, Facts* after) noexcept:
    """Whether anything has changed."""
    cdef int index
    after[0] = before[0]
    for index in range(instruction.effect_count):
        apply_effect(cpu, after, &instruction.effects[index])
    set_register(after, TEMPORARY, UNKNOWN)
    if same_facts(before, after):
        return False
    normalize(cpu, after)
    return True


cdef inline void apply_effect(Processor* cpu, Facts* facts, Effect* effect) noexcept:
    cdef int32_t base = in_register(facts, effect.base), fp = in_register(facts, cpu.fp), value
    cdef int32_t address = plus(base, effect.offset)
    cdef bint from_lost_sp = effect.base == cpu.sp and base == UNKNOWN
    if effect.operation == CLOBBER:
        set_register(facts, effect.register, UNKNOWN)
    elif effect.operation == COPY:
        set_register(facts, effect.register, address if effect.offset else base)
    elif effect.operation == LOAD:
        if from_lost_sp and effect.register == cpu.fp and has_frame(cpu, facts):
            # Whatever happened to sp, an epilogue reads the saved fp from where it was saved.
            set_register(facts, cpu.sp, plus(fp, -effect.offset))
            address = fp
        set_register(facts, effect.register, in_slot(facts, address))
    elif effect.operation == STORE:
        if address != UNKNOWN:
            forget_slots(facts, address - WORD + 1, address + effect.size)
            value = in_register(facts, effect.register)
            # Of spilled stack addresses only fp's matters: a nested frame restores it.
            if not is_address(value) or value == fp:
                add_slot(facts, address, value)
    elif from_lost_sp and not has_frame(cpu, facts):
        # Frameless code that made room and now fills it is shifting its arguments along.
        forget_slots(facts, -FARTHEST, FARTHEST + 1)


cdef void normalize(Processor* cpu, Facts* facts) noexcept:
    """Forgets slots that were popped, and takes a new anchor when the old one is of no use."""
    cdef int32_t top = in_register(facts, cpu.sp), value
    cdef int index
    cdef bint needs_slots = False
    if is_address(top):
        if facts.slot_count and facts.slots[0].address < top:
            forget_slots(facts, -FARTHEST, top)
        return
    for index in range(facts.slot_count):
        value = facts.slots[index].value
        needs_slots = needs_slots or is_address(value) or register_with(facts, value) == NO_REGISTER
    for index in range(REGISTER_COUNT):
        if is_address(facts.registers[index]):
            if needs_slots:
                return
            facts.registers[index] = UNKNOWN
    forget_slots(facts, -FARTHEST, FARTHEST + 1)
    set_register(facts, cpu.sp, 0)
    facts.anchor_is_cfa = False


cdef bint return_from_call(Processor* cpu, Facts* facts, bint callee_may_pop) noexcept:
    """JITs choose their own conventions, so a callee is trusted with sp and fp alone.

    Returns whether anything has changed.
    """
    cdef int register, kept = cpu.fp if callee_may_pop and has_frame(cpu, facts) else cpu.sp
    cdef bint changed = False
    for register in range(REGISTER_COUNT):
        if facts.registers[register] != UNKNOWN and register != kept and register != cpu.fp:
            facts.registers[register], changed = UNKNOWN, True
    if changed:
        normalize(cpu, facts)
    return changed


cdef Facts joined(Processor* cpu, Facts* old, Facts* new) noexcept:
    """What holds on both of two paths, counted from the anchor of `old`."""
    # Paths that pushed different amounts can still agree when seen from sp, or from fp.
    cdef Facts best, option
    cdef int register, score, best_score = -1
    cdef int32_t shift, best_shift = 0
    for register in range(REGISTER_COUNT):
        if is_address(old.registers[register]) and is_address(new.registers[register]):
            shift = old.registers[register] - new.registers[register]
            if best_score >= 0 and shift == best_shift:
                continue
            option = in_common(cpu, old, new, shift)
            score = holds(&option, RETURN_ADDRESS_VALUE) + holds(&option, CALLER_FP_VALUE)
            if score > best_score or (score == best_score and abs(shift) < abs(best_shift)):
                best, best_score, best_shift = option, score, shift
    return best if best_score >= 0 else in_common(cpu, old, new, 0)


cdef inline int32_t shifted(int32_t value, int32_t shift) noexcept:
    return plus(value, shift) if is_address(value) else value


cdef Facts in_common(Processor* cpu, Facts* old, Facts* new, int32_t shift) noexcept:
    cdef Facts both = old[0]
    cdef int index
    cdef Slot slot
    for index in range(REGISTER_COUNT):
        if shifted(new.registers[index], shift) != old.registers[index]:
            both.registers[index] = UNKNOWN
    for index in range(old.slot_count):
        slot = old.slots[index]
        if shifted(in_slot(new, slot.address - shift), shift) != slot.value:
            forget_slots(&both, slot.address, slot.address + 1)
    both.anchor_is_cfa = old.anchor_is_cfa and new.anchor_is_cfa and shift == 0
    normalize(cpu, &both)
    return both


cdef bint contradict(Processor* cpu, Facts* one, Facts* other) noexcept:
    """Whether no compiler would let two paths with these frames meet."""
    cdef bint both_framed = has_frame(cpu, one) and has_frame(cpu, other)
    cdef int base = cpu.fp if both_framed else cpu.sp
    cdef int32_t ours = in_register(one, base), theirs = in_register(other, base)
    if one.anchor_is_cfa and other.anchor_is_cfa:
        if is_address(ours) and is_address(theirs) and ours != theirs:
            return True
    if both_framed:
        return False
    cdef Facts both = joined(cpu, one, other)
    return (
        is_lost_in(&both, one, other, RETURN_ADDRESS_VALUE)
        or is_lost_in(&both, one, other, CALLER_FP_VALUE)
    )


cdef inline bint is_lost_in(Facts* both, Facts* one, Facts* other, int32_t value) noexcept:
    return holds(one, value) and holds(other, value) and not holds(both, value)
