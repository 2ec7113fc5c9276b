# Carries facts along every path through a piece of code: a forward data-flow analysis.

cdef enum:
    # Each round can uncover more calls that never return; real code needs two at most.
    MOST_ROUNDS = 4
    # A join can only lose facts, so these guard against hostile bytes and are no tuning.
    MOST_VISITS_PER_BYTE = 16
    MOST_FACTS = 1 << 19
    LARGEST_CODE = 1 << 28
    NONE = -1

# These have the numbers of `rules.Where`.
cdef enum:
    IS_LOST = 0
    IN_SLOT = 1
    IN_REGISTER = 3

cdef struct Place:
    int32_t where, operand

# An instruction that some path reaches.
cdef struct Node:
    int32_t offset, size, target
    Flow flow
    # An index into `Paths.facts`: what holds before the instruction, on every path so far.
    int32_t facts
    # A return, an indirect jump or a jump out of the code.
    bint is_exit
    bint only_after_call
    # Where the return address must be, if only the exit ahead tells. A slot counts from sp.
    Place needed

# A path that has arrived at `offset`. `last_return` is where the latest call on it returns to.
cdef struct Arrival:
    int32_t offset, facts, last_return
    bint from_call
    int64_t sequence


cdef inline bint comes_first(Arrival* one, Arrival* other) noexcept:
    """Lowest offset first, so that most joins see all their paths before going on."""
    if one.offset != other.offset:
        return one.offset < other.offset
    if one.from_call != other.from_call:
        return other.from_call
    return one.sequence < other.sequence


cdef inline bint decode(Processor* cpu, Bytes* code, int64_t offset, Instruction* out) noexcept:
    return decode_x86_64(code, offset, out) if cpu.is_x86 else decode_aarch64(code, offset, out)


@cython.final
@cython.internal
cdef class Paths:
    """The instructions reached so far, and the facts before each.

    `explore` adds nodes, and then either `keep` or `discard` decides on them. Kept nodes come
    first in `nodes` and never change: a later path stops where it meets one. An entry of `facts`
    never changes either, so the nodes of instructions that change nothing share one.
    """

    cdef Processor cpu
    cdef bytes owner_of_code
    cdef Bytes code
    cdef Vector nodes, facts
    # For each offset, 1 plus the index of the node that starts there, or 0.
    cdef Vector starts
    cdef Py_ssize_t kept_nodes, kept_facts
    cdef bint callees_may_pop
    # If set, paths stop wherever a frame record stands, except at these offsets; and they end at
    # a call without a frame, whose callee is taken to build one.
    cdef set teardowns
    # Of the latest exploration: the arrivals at which it stopped; and the `last_return` of each
    # path that ran into bytes that are no instruction, or past the last one.
    cdef Vector stops
    cdef set strays
    # A binary heap of arrivals, and the return addresses of calls that never return.
    cdef Vector pending
    cdef set dead_ends
    cdef int64_t visits

    def __cinit__(self, arch, bytes code not None, bint callees_may_pop):
        self.cpu = processor_of(arch)
        self.owner_of_code = code
        self.code = Bytes(code, min(len(code), LARGEST_CODE))
        self.callees_may_pop = callees_may_pop
        self.nodes, self.facts = vector_of(sizeof(Node)), vector_of(sizeof(Facts))
        self.stops, self.pending = vector_of(sizeof(Arrival)), vector_of(sizeof(Arrival))
        self.starts = vector_of(sizeof(int32_t), self.code.size)
        self.strays = set()

    cdef inline Node* node(self, Py_ssize_t index) except NULL:
        return <Node*>self.nodes.at(index)

    cdef inline Py_ssize_t index_at(self, int64_t offset) except -2:
        """Of the node that starts there, or NONE."""
        return (<int32_t*>self.starts.at(offset))[0] - 1 if 0 <= offset < self.code.size else NONE

    cdef inline Facts* facts_at(self, Py_ssize_t index) except NULL:
        return <Facts*>self.facts.at(index)

    cdef int32_t add_facts(self, Facts facts) except -1:
        (<Facts*>self.facts.add())[0] = facts
        return self.facts.count - 1

    cdef void keep(self) noexcept:
        self.kept_nodes, self.kept_facts = self.nodes.count, self.facts.count

    cdef int discard(self) except -1:
        cdef Py_ssize_t index
        for index in range(self.kept_nodes, self.nodes.count):
            (<int32_t*>self.starts.at(self.node(index).offset))[0] = 0
        self.nodes.count, self.facts.count = self.kept_nodes, self.kept_facts
        self.stops.count = self.pending.count = 0
        self.strays.clear()
        return 0

    cdef int explore_from(self, int32_t offset, Facts facts) except -1:
        return self.explore({offset: self.add_facts(facts)}, ())

    cdef int explore(self, dict entries, never_returned_to) except -1:
        """`entries` has an index into `facts` for each offset. Adds no node if it has to give up."""
        # Nothing marks a call that never returns. It shows when the code after it is also
        # the target of a jump, and that jump brings another frame.
        self.keep()
        self.dead_ends = set(never_returned_to)
        for _ in range(MOST_ROUNDS):
            found = len(self.dead_ends)
            self.discard()
            self.visits = 0
            for offset, facts in entries.items():
                if 0 <= offset <= self.code.size:
                    self.schedule(Arrival(offset, facts, NONE, False, 0))
            while self.pending.count:
                if self.visits > self.code.size * MOST_VISITS_PER_BYTE:
                    return self.discard()
                self.follow(self.next_arrival())
                if self.facts.count > MOST_FACTS:
                    return self.discard()
            if len(self.dead_ends) == found:
                break
        return 0

    cdef int follow(self, Arrival path) except -1:
        """Goes straight on, until the path ends or brings nothing new. Schedules its branches."""
        cdef Instruction instruction
        cdef Facts after
        cdef Node* node
        cdef bint is_inside
        while self.facts.count <= MOST_FACTS and self.arrive(&path, &instruction):
            if may_change(&self.cpu, self.facts_at(path.facts), &instruction):
                if execute(&self.cpu, self.facts_at(path.facts), &instruction, &after):
                    path.facts = self.add_facts(after)
            if instruction.flow == CALL:
                return self.schedule_return(path.offset + instruction.size, path.facts)
            if instruction.flow not in (NEXT, PADDING, TRAP):
                node = self.node(self.index_at(path.offset))
                # A jump to the start without a return address is a tail call to itself.
                is_inside = node.target > 0 or (
                    node.target == 0 and holds(self.facts_at(path.facts), RETURN_ADDRESS_VALUE)
                )
                if is_inside:
                    self.schedule(
                        Arrival(node.target, path.facts, path.last_return, False, self.visits)
                    )
                else:
                    node.is_exit = True
            if not falls_through(instruction.flow):
                break
            path.offset += instruction.size
            path.from_call = path.from_call and instruction.flow == PADDING
        return 0

    cdef inline bint arrive(self, Arrival* path, Instruction* instruction) except -1:
        """Merges the path's facts into its node. True, with the instruction, if it goes on."""
        if path.from_call and self.dead_ends and path.offset in self.dead_ends:
            return False
        self.visits += 1
        cdef Py_ssize_t index = self.index_at(path.offset)
        if 0 <= index < self.kept_nodes or (
            self.teardowns is not None
            and has_frame_record(&self.cpu, self.facts_at(path.facts))
            and path.offset not in self.teardowns
        ):
            (<Arrival*>self.stops.add())[0] = path[0]
            return False
        if index != NONE and not self.merge(path, self.node(index)):
            return False
        if not decode(&self.cpu, &self.code, path.offset, instruction):
            if not path.from_call:
                self.strays.add(path.last_return)
            return False
        if index == NONE:
            is_inside = has_target(instruction.flow) and 0 <= instruction.target < self.code.size
            (<Node*>self.nodes.add())[0] = Node(
                offset=path.offset,
                size=instruction.size,
                target=instruction.target if is_inside else NONE,
                flow=instruction.flow,
                facts=path.facts,
                is_exit=False,
                only_after_call=path.from_call,
                needed=Place(IS_LOST, 0),
            )
            (<int32_t*>self.starts.at(path.offset))[0] = self.nodes.count
        return True

    cdef bint merge(self, Arrival* path, Node* node) except -1:
        """Whether the node's facts have changed."""
        cdef Facts* old = self.facts_at(node.facts)
        cdef Facts* new = self.facts_at(path.facts)
        if path.from_call != node.only_after_call and contradict(&self.cpu, old, new):
            if not path.from_call:
                self.dead_ends.add(path.offset)
            return False
        if not path.from_call:
            node.only_after_call = False
        if same_facts(old, new):
            return False
        cdef Facts both = joined(&self.cpu, old, new)
        if same_facts(old, &both):
            return False
        node.facts = path.facts = self.add_facts(both)
        return True

    cdef int schedule_return(self, int32_t offset, int32_t index) except -1:
        cdef Facts facts = self.facts_at(index)[0]
        if self.teardowns is not None and not is_address(in_register(&facts, self.cpu.fp)):
            return 0
        if return_from_call(&self.cpu, &facts, self.callees_may_pop):
            index = self.add_facts(facts)
        return self.schedule(Arrival(offset, index, offset, True, self.visits))

    cdef inline Arrival* queued(self, Py_ssize_t index) except NULL:
        return <Arrival*>self.pending.at(index)

    cdef int schedule(self, Arrival arrival) except -1:
        cdef Py_ssize_t hole = self.pending.count
        self.pending.add()
        while hole and comes_first(&arrival, self.queued((hole - 1) >> 1)):
            self.queued(hole)[0] = self.queued((hole - 1) >> 1)[0]
            hole = (hole - 1) >> 1
        self.queued(hole)[0] = arrival
        return 0

    cdef Arrival next_arrival(self) except *:
        cdef Py_ssize_t hole = 0, child, count = self.pending.count - 1
        cdef Arrival first = self.queued(0)[0], last = self.queued(count)[0]
        while 2 * hole + 1 < count:
            child = 2 * hole + 1
            if child + 1 < count and comes_first(self.queued(child + 1), self.queued(child)):
                child += 1
            if not comes_first(self.queued(child), &last):
                break
            self.queued(hole)[0] = self.queued(child)[0]
            hole = child
        self.queued(hole)[0] = last
        self.pending.count = count
        return first


cdef Processor processor_of(arch) except *:
    return Processor(
        is_x86=arch.elf_machine == X86_64.elf_machine,
        sp=arch.sp,
        fp=arch.fp,
        return_column=arch.return_column,
        entry_cfa_offset=arch.entry_cfa_offset,
        code_alignment=arch.code_alignment,
    )
