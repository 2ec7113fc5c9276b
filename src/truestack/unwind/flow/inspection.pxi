# The analyser's working, as Python objects: for the tool that checks a JIT's CFI, and for tests.

@cython.final
cdef class FrameFacts:
    """All that is known before an instruction, of which a `FrameState` is the short form."""

    cdef Processor cpu
    cdef Facts facts

    def __init__(self, arch, state):
        self.cpu = processor_of(arch)
        self.facts = facts_in(&self.cpu, state)

    def __eq__(self, other):
        return isinstance(other, FrameFacts) and same_facts(&self.facts, &(<FrameFacts>other).facts)

    @property
    def state(self):
        cdef State state = state_from(&self.cpu, &self.facts, False)
        return shared_state(&self.cpu, &state)

    @property
    def anchor_is_cfa(self):
        return bool(self.facts.anchor_is_cfa)

    def in_register(self, register):
        if not 0 <= register < TEMPORARY:
            return None
        return python_value(in_register(&self.facts, register))

    def in_slot(self, address):
        return python_value(in_slot(&self.facts, address)) if abs(address) <= FARTHEST else None

    def holds(self, value):
        return holds(&self.facts, CALLER_FP_VALUE if value == CALLER_FP else RETURN_ADDRESS_VALUE)

    def during_call(self):
        cdef FrameFacts left = wrapped(&self.cpu, &self.facts)
        return_from_call(&left.cpu, &left.facts, False)
        return left


cdef FrameFacts wrapped(Processor* cpu, Facts* facts):
    cdef FrameFacts wrapper = FrameFacts.__new__(FrameFacts)
    wrapper.cpu, wrapper.facts = cpu[0], facts[0]
    return wrapper


cdef object python_value(int32_t value):
    if is_address(value):
        return value
    return None if value == UNKNOWN else CALLER_FP if value == CALLER_FP_VALUE else RETURN_ADDRESS


def explore(arch, bytes code not None, entries, never_returned_to=()):
    """The instructions that paths from `entries` reach, by offset, if callees pop nothing.

    Also, for each path that ran into bytes that are no instruction, or past the last one: where
    the latest call on it returns to, or None if it made no call.
    """
    cdef Paths paths = Paths(arch, code, False)
    cdef Py_ssize_t index
    cdef Node* node
    starts = {start: paths.add_facts((<FrameFacts?>entries[start]).facts) for start in entries}
    paths.explore(starts, never_returned_to)
    controls, shared, reached = list(Control), {}, {}
    for index in range(paths.nodes.count):
        node = paths.node(index)
        if node.facts not in shared:
            shared[node.facts] = wrapped(&paths.cpu, paths.facts_at(node.facts))
        reached[node.offset] = Reached(node.size, controls[node.flow], shared[node.facts])
    return reached, {None if stray == NONE else stray for stray in paths.strays}


def decoded(arch, bytes code not None, int64_t offset):
    """The instruction at `offset`, or None if the bytes there are not one."""
    cdef Processor cpu = processor_of(arch)
    cdef Bytes all = Bytes(code, len(code))
    cdef Instruction instruction
    cdef Effect* effect
    cdef int index
    if not 0 <= offset < all.size or not decode(&cpu, &all, offset, &instruction):
        return None
    written, stores = set(), []
    for index in range(instruction.effect_count):
        effect = &instruction.effects[index]
        if effect.operation == STORE:
            stores.append((effect.base, effect.offset, effect.size))
        elif effect.operation != INDEXED_STORE and effect.register != TEMPORARY:
            written.add(effect.register)
    target = instruction.target if has_target(instruction.flow) else None
    return Decoded(instruction.size, Control(instruction.flow), target, written, stores)
