"""The stack walk: from a sample's registers and stack copy, or its call chain, to a stack."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from truestack.model.stack_tree cimport StackTree

import numpy as np

from truestack.model import events
from truestack.model.profile import SAMPLE, End
from truestack.model.rules import Where

include "machine.pxi"
include "expressions.pxi"
include "compiled_step.pxi"

cdef packed struct RawSample:
    int64_t time, weight_ns
    uint64_t ip
    int64_t chain_offset, registers_offset
    uint64_t register_mask
    int64_t stack_offset
    int32_t pid, tid, chain_length, stack_size, event, in_kernel
    uint64_t period

cdef packed struct Sample:
    int64_t time_ns, weight_ns
    int32_t thread, stack
    uint32_t count
    uint8_t event, end, metric
    int32_t labels

cdef struct SiteKey:
    uint64_t address, offset
    int64_t version

cpdef enum Reached:
    BY_RETURN = 0
    BY_INTERRUPT = 1
    BY_CHAIN = 2

cdef enum:
    MOST_FRAMES = 32768
    LARGEST_BYTECODE_OFFSET = 1 << 26
    LARGEST_SEARCHED_FRAME = 8192
    RECENT_BITS = 14
    NOT_BYTECODE = -1

cdef uint64_t CONTEXT_USER = <uint64_t>-512, FIRST_CONTEXT = <uint64_t>-4095
cdef uint64_t CONTEXT_USER_DEFERRED = <uint64_t>-640
cdef uint64_t NOT_USER_SPACE = 1ULL << 60

cdef int ROOT = End.ROOT, STACK_COPY_ENDED = End.STACK_COPY_ENDED, UNKNOWN_CODE = End.UNKNOWN_CODE
cdef int NO_UNWIND_INFO = End.NO_UNWIND_INFO, REGISTER_UNKNOWN = End.REGISTER_UNKNOWN
cdef int BAD_FRAME = End.BAD_FRAME, TOO_DEEP = End.TOO_DEEP, NO_STACK = End.NO_STACK
cdef int NOT_RECORDED = End.NOT_RECORDED, KERNEL_PART_ONLY = events.KERNEL_PART_ONLY


@cython.final
@cython.no_gc
cdef class Site:
    cdef readonly tuple frames
    # The only frame, which is the usual case, or else -1.
    cdef int32_t frame
    cdef CompiledStep step
    cdef bint in_collector

    def __init__(self, tuple frames, CompiledStep step not None, in_collector):
        self.frames, self.step, self.in_collector = frames, step, in_collector
        self.frame = frames[0] if len(frames) == 1 else -1


cdef class SampleQueue:
    cdef readonly object walked
    cdef const RawSample[::1] rows
    cdef const uint8_t[::1] data
    cdef Sample[::1] results
    cdef Py_ssize_t position

    def __init__(self, samples):
        self.rows = samples.rows[np.argsort(samples.rows["time"], kind="stable")]
        self.data = samples.data
        self.results = self.walked = np.zeros(len(samples.rows), SAMPLE)

    @property
    def data_size(self):
        return self.data.shape[0]

    @property
    def next_time(self):
        return self.rows[self.position].time if self.position < self.rows.shape[0] else None


@cython.final
cdef class Walker:
    cdef readonly int64_t latest_time
    cdef StackTree tree
    cdef int32_t truncated, unresolved, unknown, collector
    cdef Abi abi
    cdef int[64] dwarf_number
    cdef object kernel
    # The stack being walked, innermost first, and where in it the outermost collector frame ends.
    cdef int32_t[MOST_FRAMES] frames
    cdef int depth, collector_depth
    # The last stack, root first, and its nodes. The next one mostly starts with the same frames.
    cdef int32_t[MOST_FRAMES + 2] last_frames, last_nodes
    cdef int last_depth
    cdef const uint8_t[::1] data
    # Sites that were met lately, which saves asking Python. They hold for one version of one space.
    cdef SiteKey[1 << RECENT_BITS] recent_keys
    cdef list recent_sites
    cdef int64_t version

    def __init__(self, arch, StackTree tree not None, markers, kernel):
        self.tree, self.kernel = tree, kernel
        self.truncated, self.unresolved, self.unknown, self.collector = markers
        self.abi = Abi(arch.sp, arch.fp, arch.pc, arch.return_column, arch.address_mask)
        for bit in range(64):
            self.dwarf_number[bit] = arch.perf_registers.get(bit, -1)
        self.recent_sites = [None] * (1 << RECENT_BITS)

    def walk(self, SampleQueue queue not None, int64_t until, processes):
        cdef RawSample row
        cdef Sample* sample
        self.data = queue.data
        try:
            while queue.position < queue.rows.shape[0] and queue.rows[queue.position].time < until:
                row, sample = queue.rows[queue.position], &queue.results[queue.position]
                self.latest_time = max(self.latest_time, row.time)
                process = processes[row.pid]
                space = process.space
                self.version = space.version
                self.depth = self.collector_depth = 0
                sample.end = self.walk_sample(&row, space)
                sample.stack, sample.thread = self.intern(sample.end), process.thread(row.tid)
                sample.time_ns, sample.weight_ns = row.time, row.weight_ns
                sample.count, sample.event = 1, <uint8_t>row.event
                queue.position += 1
        finally:
            self.data = None

    cdef int walk_sample(self, RawSample* row, space) except -1:
        cdef Machine machine
        cdef int position = 0
        cdef uint64_t address
        while position < row.chain_length:
            address = self.word(row.chain_offset + 8 * <int64_t>position)
            if address == CONTEXT_USER:
                break
            if address == CONTEXT_USER_DEFERRED:  # only a cookie follows
                if not row.in_kernel:
                    self.push(self.site(space, row.ip, BY_INTERRUPT))
                return NOT_RECORDED
            if address < FIRST_CONTEXT:
                if not row.in_kernel and not self.depth:
                    break
                self.push(self.kernel[address - (self.depth > 0)])
            position += 1
        if row.in_kernel and not self.depth:
            self.push(self.kernel[row.ip])
            # `perf record --user-callchains` leaves out the kernel's frames above the pc.
            if position < row.chain_length or row.registers_offset >= 0:
                self.push_frame(self.unresolved)
        # `perf record -g --user-regs` gives registers, but only the chain leads anywhere.
        if (row.stack_size or position == row.chain_length) and self.load(row, &machine):
            return self.unwind(&machine, space)
        if position < row.chain_length:
            return self.follow_chain(row, position, space)
        if not row.in_kernel:
            self.push(self.site(space, row.ip, BY_INTERRUPT))
            return NOT_RECORDED
        # The user part was not asked for, or is of 32-bit code or another architecture.
        if row.in_kernel == KERNEL_PART_ONLY or row.stack_size:
            return NOT_RECORDED
        # A kernel thread, or a process that has given up its memory, has no user stack to miss.
        return ROOT if row.chain_length else NOT_RECORDED

    cdef uint64_t word(self, int64_t offset) except? 0:
        cdef uint64_t value
        if not 0 <= offset <= self.data.shape[0] - 8:
            raise IndexError("a sample points outside its data")
        memcpy(&value, &self.data[offset], 8)
        return value

    cdef bint load(self, RawSample* row, Machine* machine) except -1:
        """Takes the sample's registers and stack copy; false if there is none to start from."""
        cdef int64_t offset = row.registers_offset
        cdef int bit
        machine.known = machine.stack_size = 0
        if offset < 0:
            return False
        for bit in range(64):
            if row.register_mask >> bit & 1:
                if self.dwarf_number[bit] >= 0:
                    set_register(machine, self.dwarf_number[bit], self.word(offset))
                offset += 8
        if not (is_known(machine, self.abi.sp) and is_known(machine, self.abi.pc)):
            return False
        machine.stack_start = machine.registers[self.abi.sp]
        if row.stack_size > 0:
            if not 0 <= row.stack_offset <= self.data.shape[0] - row.stack_size:
                raise IndexError("a sample points outside its data")
            machine.stack, machine.stack_size = &self.data[row.stack_offset], row.stack_size
        return True

    cdef Site site(self, space, uint64_t address, int reached):
        if address >= NOT_USER_SPACE:
            return None
        return self.cached(space, address << 2 | reached, <uint64_t>NOT_BYTECODE)

    cdef Site cached(self, space, uint64_t address, uint64_t offset):
        cdef Py_ssize_t slot = (address + 8 * offset) * 0x9E3779B97F4A7C15ULL >> (64 - RECENT_BITS)
        cdef SiteKey* key = &self.recent_keys[slot]
        cdef Site site
        if key.address == address and key.offset == offset and key.version == self.version:
            return <Site>self.recent_sites[slot]
        if offset == <uint64_t>NOT_BYTECODE:
            site = space[address]
        else:
            site = space.bytecode_site(address, offset)
        if site is not None:
            key[0] = SiteKey(address, offset, self.version)
            self.recent_sites[slot] = site
        return site

    cdef bint push(self, Site site) except -1:
        """Adds a site's frames; false if they do not fit."""
        if site is None:
            return self.push_frame(self.unknown)
        if site.frame >= 0:
            if not self.push_frame(site.frame):
                return False
        else:
            for frame in site.frames:
                if not self.push_frame(frame):
                    return False
        if site.in_collector:
            self.collector_depth = self.depth
        return True

    cdef bint push_frame(self, int32_t frame) except -1:
        if self.depth == MOST_FRAMES:
            return False
        self.frames[self.depth] = frame
        self.depth += 1
        return True

    cdef int32_t intern(self, int end) except -2:
        cdef int position, level = 0
        if end != ROOT:
            level = self.descend(level, self.truncated)
        if not self.depth:
            self.push_frame(self.unknown)
        for position in range(self.depth, 0, -1):
            if position == self.collector_depth:
                level = self.descend(level, self.collector)
            level = self.descend(level, self.frames[position - 1])
        return self.last_nodes[level - 1]

    cdef inline int descend(self, int level, int32_t frame) except -1:
        if level >= self.last_depth or self.last_frames[level] != frame:
            self.last_frames[level], self.last_depth = frame, level + 1
            self.last_nodes[level] = self.tree.child(
                self.last_nodes[level - 1] if level else -1, frame
            )
        return level + 1

    cdef int follow_chain(self, RawSample* row, int position, space) except -1:
        cdef Site site
        cdef uint64_t address
        cdef bint is_leaf = True
        for position in range(position, row.chain_length):
            address = self.word(row.chain_offset + 8 * <int64_t>position)
            if address >= FIRST_CONTEXT:
                continue
            address &= self.abi.address_mask
            site = self.site(space, address - (not is_leaf), BY_CHAIN | is_leaf)
            if site is None and not is_leaf:
                return BAD_FRAME
            if site is not None and site.step.interpreter:
                self.push_frame(self.unresolved)
            elif not self.push(site):
                return TOO_DEEP
            if site is not None and not site.step.has_rule and site.step.end == ROOT:
                return ROOT
            is_leaf = False
        return NOT_RECORDED

    cdef int unwind(self, Machine* machine, space) except -1:
        cdef Machine sampled = machine[0]
        cdef CompiledStep step, callee = None
        cdef Site site
        cdef bint interrupted = True, fits, is_leaf = True, under_running_handler = False
        cdef int end
        while True:
            site = self.site(space, machine.registers[self.abi.pc] - (not interrupted), interrupted)
            if site is None:
                if not is_leaf:
                    return NO_UNWIND_INFO if callee.guessed else BAD_FRAME
                if self.depth and not machine.stack_size:
                    return ROOT  # within exec or exit, the registers outlive the program's memory
                self.push_frame(self.unknown)
                return UNKNOWN_CODE
            step = site.step
            if step.interpreter:
                fits = self.push_interpreted(
                    site, machine, &sampled if under_running_handler else NULL, interrupted, space
                )
            else:
                fits = self.push(site)
            if not fits or step.skips_caller and not self.push_frame(self.unresolved):
                return TOO_DEEP
            if not step.has_rule:
                return step.end
            if step.seeks_saved_sp and not self.seek_saved_sp(step, machine, space):
                return REGISTER_UNKNOWN if machine.stack_size else NO_STACK
            if step.otherwise and not self.leads_to_code(step, machine, interrupted, space):
                step = step.otherwise
            end = step_to_caller(&self.abi, step, machine, interrupted)
            if end != GOES_ON:
                return NO_STACK if end == STACK_COPY_ENDED and not machine.stack_size else end
            under_running_handler = is_leaf and step.handler
            callee, interrupted, is_leaf = step, step.signal_frame, False

    cdef bint leads_to_code(
        self, CompiledStep step, Machine* machine, bint interrupted, space
    ) except -1:
        cdef Machine caller = machine[0]
        if step_to_caller(&self.abi, step, &caller, interrupted) != GOES_ON:
            return False
        return self.site(space, caller.registers[self.abi.pc] - 1, BY_RETURN) is not None

    cdef bint seek_saved_sp(self, CompiledStep step, Machine* machine, space) except -1:
        """Takes the first word of the frame that points just under a return address above it."""
        cdef uint64_t start = machine.registers[self.abi.sp], place = start, saved, returns_to
        while place - start < LARGEST_SEARCHED_FRAME and read_stack(machine, place, &saved):
            if (
                0 < saved - place < LARGEST_SEARCHED_FRAME
                and read_stack(machine, saved + step.cfa_offset - 8, &returns_to)
                and self.site(space, returns_to - 1, BY_RETURN) is not None
            ):
                machine.registers[self.abi.sp] = saved
                return True
            place += 8
        return False

    cdef bint push_interpreted(
        self, Site interpreter, Machine* machine, Machine* handler, bint interrupted, space
    ) except -1:
        cdef CompiledStep step = interpreter.step
        cdef uint64_t fp = machine.registers[self.abi.fp], context, bytecode, offset
        cdef Site site = None
        if interrupted and fp + step.offset_slot < machine.registers[self.abi.sp]:
            return self.push(interpreter)  # still building the frame: no bytecode has run
        if read_stack(machine, fp + step.context_slot, &context) and not context & 1:
            return self.push(interpreter)
        if not (
            is_known(machine, self.abi.fp)
            and read_stack(machine, fp + step.bytecode_slot, &bytecode)
            and read_stack(machine, fp + step.offset_slot, &offset)
        ):
            return self.push_frame(self.unresolved)
        if (
            handler != NULL
            and is_known(handler, step.bytecode_register)
            and is_known(handler, step.offset_register)
            and handler.registers[step.bytecode_register] == bytecode
            and handler.registers[step.offset_register] < LARGEST_BYTECODE_OFFSET
        ):
            site = self.cached(space, bytecode, handler.registers[step.offset_register])
        if site is None:
            site = self.cached(space, bytecode, offset >> step.offset_shift)
        return self.push(site) if site is not None else self.push_frame(self.unresolved)
