"""The stack walk: from a sample's registers and stack copy, or its call chain, to locations."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

from truestack.model.described cimport *
from truestack.model.stack_tree cimport StackTree

from collections import deque, namedtuple

import numpy as np

from truestack.model import events
from truestack.model.code import CodeAddress
from truestack.model.profile import End
from truestack.model.rules import Where

include "machine.pxi"
include "expressions.pxi"
include "compiled_step.pxi"
include "locations.pxi"
include "trails.pxi"
include "joins.pxi"
include "live_stacks.pxi"

cdef packed struct RawSample:
    int64_t time, weight_ns
    uint64_t ip
    int64_t chain_offset, registers_offset
    uint64_t register_mask
    int64_t stack_offset
    int32_t pid, tid, chain_length, stack_size, event, in_kernel
    uint64_t period

include "described.pxi"

cdef packed struct WalkedSample:
    int64_t time, weight_ns
    int32_t process, tid, stack
    uint8_t event, end

WALKED_SAMPLE = np.dtype(
    [
        ("time", "<i8"),
        ("weight_ns", "<i8"),
        ("process", "<i4"),
        ("tid", "<i4"),
        ("stack", "<i4"),
        ("event", "u1"),
        ("end", "u1"),
    ]
)
Walked = namedtuple("Walked", "samples stacks locations")

# What a rule kept of one frame. It has no padding, so that its bytes can be compared.
cdef struct KeptValues:
    uint64_t table, decode
    # A bit for each of `values`.
    uint64_t known
    uint64_t[MOST_KEPT] values

cdef enum:
    MOST_FRAMES = 32768
    LARGEST_SEARCHED_FRAME = 8192
    RECENT_BITS = 14
    SAMPLES_IN_A_CHUNK = 4096

cdef uint64_t CONTEXT_USER = <uint64_t>-512, FIRST_CONTEXT = <uint64_t>-4095
cdef uint64_t CONTEXT_USER_DEFERRED = <uint64_t>-640

cdef int ROOT = End.ROOT, STACK_COPY_ENDED = End.STACK_COPY_ENDED, UNKNOWN_CODE = End.UNKNOWN_CODE
cdef int NO_UNWIND_INFO = End.NO_UNWIND_INFO, REGISTER_UNKNOWN = End.REGISTER_UNKNOWN
cdef int BAD_FRAME = End.BAD_FRAME, TOO_DEEP = End.TOO_DEEP, NO_STACK = End.NO_STACK
cdef int NOT_RECORDED = End.NOT_RECORDED, KERNEL_PART_ONLY = events.KERNEL_PART_ONLY


cdef int64_t windows_begun = 0
# Among the recent answers, stands for a frame that runs no bytecode.
cdef Location NO_BYTECODE = Location(None, 0)


cdef class SampleQueue:
    cdef readonly object data
    cdef const RawSample[::1] rows
    cdef const uint8_t[::1] bytes
    cdef Py_ssize_t position

    def __init__(self, rows, data):
        self.rows, self.data, self.bytes = rows, data, data

    @property
    def next_time(self):
        return self.rows[self.position].time if self.position < self.rows.shape[0] else None


@cython.final
cdef class Walker:
    cdef Location truncated, unresolved, unknown
    cdef Abi abi
    cdef int[64] dwarf_number
    cdef LocationTable kernel
    # The results, of the window with this number.
    cdef int64_t window
    cdef readonly list locations
    cdef StackTree tree
    cdef list chunks
    cdef WalkedSample[::1] chunk
    cdef Py_ssize_t filled, glimpsed
    # The sample being walked: its bytes, its process's code, and its stack, innermost first.
    cdef const uint8_t[::1] data
    cdef LocationTable table
    cdef int32_t[MOST_FRAMES] frames
    cdef uint64_t[MOST_FRAMES] sps
    cdef int depth
    # What an interpreter's memory said of it, and its native frames while those are merged in.
    cdef DescribedStack described
    cdef int32_t[MOST_FRAMES] native
    # Its registers as they were sampled, and at the first frame that a witness has to share.
    cdef Machine sampled, at_overlap
    # By process and thread, and by thread.
    cdef dict deep_threads, extents
    cdef LiveStacks live
    cdef Py_ssize_t links_made
    # The last stack, root first, and its nodes. The next one mostly starts with the same frames.
    cdef int32_t[MOST_FRAMES + 1] last_frames, last_nodes
    cdef int last_depth
    # Interpreted frames that were met lately, which saves asking Python.
    cdef KeptValues[1 << RECENT_BITS] recent_values
    cdef list recent_locations

    def __init__(
        self,
        arch,
        LocationTable kernel not None,
        *,
        Location truncated not None,
        Location unresolved not None,
        Location unknown not None,
    ):
        self.kernel = kernel
        self.truncated, self.unresolved, self.unknown = truncated, unresolved, unknown
        self.abi = Abi(arch.sp, arch.fp, arch.pc, arch.return_column, arch.address_mask)
        for bit in range(64):
            self.dwarf_number[bit] = arch.perf_registers.get(bit, -1)
        self.recent_locations = [None] * (1 << RECENT_BITS)
        self.live, self.described = LiveStacks(), DescribedStack()
        self.begin_window()

    def walk(
        self,
        SampleQueue queue not None,
        int64_t until,
        LocationTable table not None,
        int32_t process,
    ):
        cdef RawSample row
        cdef int end
        cdef bint is_described
        self.data, self.table = queue.bytes, table
        try:
            while queue.position < queue.rows.shape[0] and queue.rows[queue.position].time < until:
                row = queue.rows[queue.position]
                table.walked_until = max(table.walked_until, row.time)
                self.depth = self.sampled.stack_size = self.at_overlap.stack_size = 0
                is_described = self.described.load(self.data, &row)
                if is_described:
                    row.chain_length = 0
                end = self.walk_sample(&row)
                if is_described:
                    end = self.merge_described(end)
                if self.filled == SAMPLES_IN_A_CHUNK:
                    self.begin_chunk()
                self.chunk[self.filled] = WalkedSample(
                    row.time, row.weight_ns, process, row.tid, -1, row.event, end
                )
                if not is_described and (end == STACK_COPY_ENDED or self.deep_threads or self.live.by_thread):
                    self.finish_deep(&row, process, end)
                else:
                    self.chunk[self.filled].stack = self.intern(end)
                self.filled += 1
                queue.position += 1
        finally:
            self.data = None
            self.table = None

    def has_met(self, Location location not None):
        return location.window == self.window

    def add_stack_reads(self, reads):
        self.live.add(reads)

    def forget_stack_reads(self, int64_t before):
        cdef DeepThread thread
        self.live.forget(before)
        for thread in self.deep_threads.values():
            thread.read = None  # it would keep its whole batch

    def take_extents(self):
        extents, self.extents = self.extents, {}
        return {tid: events.StackExtent(*extent) for tid, extent in extents.items()}

    def glimpse(self):
        start, self.glimpsed = self.glimpsed, self.filled
        return Walked(self.chunks[-1][start : self.filled], self.tree, self.locations)

    def take(self):
        self.forget_deep_threads()
        self.chunks.append(self.chunks.pop()[: self.filled])
        walked = Walked(np.concatenate(self.chunks), self.tree, self.locations)
        self.begin_window()
        return walked

    cdef begin_window(self):
        global windows_begun
        windows_begun += 1
        self.window, self.last_depth = windows_begun, 0
        self.locations, self.tree, self.chunks = [], StackTree(), []
        self.deep_threads, self.extents = {}, {}
        self.begin_chunk()

    cdef begin_chunk(self):
        chunk = np.empty(SAMPLES_IN_A_CHUNK, WALKED_SAMPLE)
        self.chunks.append(chunk)
        self.chunk, self.filled, self.glimpsed = chunk, 0, 0

    cdef int walk_sample(self, RawSample* row) except -1:
        cdef Machine machine
        cdef int position = 0
        cdef uint64_t address
        while position < row.chain_length:
            address = self.word(row.chain_offset + 8 * <int64_t>position)
            if address == CONTEXT_USER:
                break
            if address == CONTEXT_USER_DEFERRED:  # only a cookie follows
                if not row.in_kernel:
                    self.push(self.at(Address(row.ip, False, False)))
                return NOT_RECORDED
            if address < FIRST_CONTEXT:
                if not row.in_kernel and not self.depth:
                    break
                self.push(self.kernel.get(Address(address, self.depth > 0, True)))
            position += 1
        if row.in_kernel and not self.depth:
            self.push(self.kernel.get(Address(row.ip, False, True)))
            # `perf record --user-callchains` leaves out the kernel's frames above the pc.
            if position < row.chain_length or row.registers_offset >= 0:
                self.push(self.unresolved)
        # `perf record -g --user-regs` gives registers, but only the chain leads anywhere.
        if (row.stack_size or position == row.chain_length) and self.load(row, &machine):
            self.sampled = machine
            return self.unwind(&machine, True)
        if position < row.chain_length:
            return self.follow_chain(row, position)
        if not row.in_kernel:
            self.push(self.at(Address(row.ip, False, False)))
            return NOT_RECORDED
        # The user part was not asked for, or is of 32-bit code or another architecture.
        if row.in_kernel == KERNEL_PART_ONLY or row.stack_size:
            return NOT_RECORDED
        # A kernel thread, or a process that has given up its memory, has no user stack to miss.
        return ROOT if row.chain_length else NOT_RECORDED

    cdef int merge_described(self, int end) except -1:
        """Gives the end of the merged stack. It is never joined, as it has all the outer functions."""
        cdef DescribedStack described = self.described
        cdef int index, count = self.depth, sure_depth = 0
        cdef uint32_t placed = 0, placed_before
        if not described.head.count:
            return end if self.insert_gap() else TOO_DEEP
        memcpy(self.native, self.frames, count * sizeof(int32_t))
        self.depth = 0
        for index in range(count):
            placed_before = placed
            while index + 1 < count and described.lies_in(placed, self.sps[index], self.sps[index + 1]):
                if not self.append(described.locate(placed, self.table, True)):
                    return TOO_DEEP
                placed += 1
            location = <Location>self.locations[self.native[index]]
            if not location.stands_for_described and not self.append(location):
                return TOO_DEEP
            if placed != placed_before:
                sure_depth = self.depth
        if described.head.extent != WHOLE:
            # Further out, a native frame may run functions of which we know nothing.
            self.depth, end = sure_depth, TOO_DEEP if described.head.extent == TOO_MANY else BAD_FRAME
        elif end == ROOT and placed < described.head.count:
            end = STACK_COPY_ENDED  # they are on another stack
        for placed in range(placed, described.head.count):
            if not self.append(described.locate(placed, self.table, False)):
                return TOO_DEEP
        return end

    cdef bint append(self, Location location) except -1:
        """As `push`, but None is a gap, and the native frames keep their `sps`."""
        if self.depth == MOST_FRAMES:
            return False
        self.frames[self.depth] = self.index_of(self.unresolved if location is None else location)
        self.depth += 1
        return True

    cdef bint insert_gap(self) except -1:
        """For an interpreter of whose frames none could be read."""
        if self.depth == MOST_FRAMES:
            return False
        memmove(&self.frames[1], self.frames, self.depth * sizeof(int32_t))
        self.frames[0] = self.index_of(self.unresolved)
        self.depth += 1
        return True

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

    cdef inline Location at(self, Address address):
        """None where the process has no code."""
        return None if instruction(address) >= NOT_USER_SPACE else self.table.get(address)

    cdef inline bint returns_to_code(self, uint64_t address) except -1:
        return self.at(Address(address, True, False)) is not None

    cdef inline int32_t index_of(self, Location location) except -1:
        if location.window != self.window:
            location.window, location.index, location.twin = self.window, len(self.locations), 0
            self.locations.append(location)
        return location.index

    cdef bint push(self, Location location, uint64_t sp=0) except -1:
        """False if it does not fit."""
        if self.depth == MOST_FRAMES:
            return False
        self.frames[self.depth] = self.index_of(self.unknown if location is None else location)
        self.sps[self.depth] = sp
        self.depth += 1
        return True

    cdef int32_t intern(self, int end) except -2:
        cdef int position, level = 0
        if end != ROOT:
            level = self.descend(level, self.index_of(self.truncated))
        if not self.depth:
            self.push(self.unknown)
        for position in range(self.depth, 0, -1):
            level = self.descend(level, self.frames[position - 1])
        return self.last_nodes[level - 1]

    cdef inline int descend(self, int level, int32_t frame) except -1:
        if level >= self.last_depth or self.last_frames[level] != frame:
            self.last_frames[level], self.last_depth = frame, level + 1
            self.last_nodes[level] = self.tree.child(
                self.last_nodes[level - 1] if level else -1, frame
            )
        return level + 1

    cdef int follow_chain(self, RawSample* row, int position) except -1:
        cdef Location location
        cdef uint64_t address
        cdef bint is_leaf = True
        for position in range(position, row.chain_length):
            address = self.word(row.chain_offset + 8 * <int64_t>position)
            if address >= FIRST_CONTEXT:
                continue
            address &= self.abi.address_mask
            location = self.at(Address(address, not is_leaf, True))
            if location is None and not is_leaf:
                return BAD_FRAME
            if location is not None and location.step.decode is not None:
                self.push(self.unresolved)
            elif not self.push(location):
                return TOO_DEEP
            if location is not None and not location.step.has_rule and location.step.end == ROOT:
                return ROOT
            is_leaf = False
        return NOT_RECORDED

    cdef int unwind(self, Machine* machine, bint is_leaf) except -1:
        cdef uint64_t sp, overlap = overlap_start(machine) if is_leaf else NOT_USER_SPACE
        cdef CompiledStep step, callee = None
        cdef Location location
        cdef bint interrupted = is_leaf, under_handler = False
        cdef int end
        while True:
            location = self.at(Address(machine.registers[self.abi.pc], not interrupted, False))
            if location is None:
                if not is_leaf:
                    return NO_UNWIND_INFO if callee is not None and callee.guessed else BAD_FRAME
                if self.depth and not machine.stack_size:
                    return ROOT  # within exec or exit, the registers outlive the program's memory
                self.push(self.unknown)
                return UNKNOWN_CODE
            step, sp = location.step, machine.registers[self.abi.sp]
            if sp >= overlap and not interrupted and not under_handler:
                self.at_overlap, overlap = machine[0], NOT_USER_SPACE
            if step.decode is not None:
                location = self.interpreted(
                    location, machine, &self.sampled if under_handler else NULL, interrupted
                )
            if not self.push(location, sp):
                return TOO_DEEP
            if step.skips_caller and not self.push(self.unresolved, sp):
                return TOO_DEEP
            if not step.has_rule:
                return step.end
            if step.seeks_saved_sp and not self.seek_saved_sp(step, machine):
                return REGISTER_UNKNOWN if machine.stack_size else NO_STACK
            if step.otherwise and not self.leads_to_code(step, machine, interrupted):
                step = step.otherwise
            end = step_to_caller(&self.abi, step, machine, interrupted)
            if end != GOES_ON:
                return NO_STACK if end == STACK_COPY_ENDED and not machine.stack_size else end
            under_handler = is_leaf and step.handler
            callee, interrupted, is_leaf = step, step.signal_frame, False

    cdef bint leads_to_code(self, CompiledStep step, Machine* machine, bint interrupted) except -1:
        cdef Machine caller = machine[0]
        if step_to_caller(&self.abi, step, &caller, interrupted) != GOES_ON:
            return False
        return self.returns_to_code(caller.registers[self.abi.pc])

    cdef bint seek_saved_sp(self, CompiledStep step, Machine* machine) except -1:
        """Takes the first word of the frame that points just under a return address above it."""
        cdef uint64_t start = machine.registers[self.abi.sp], place = start, saved, returns_to
        while place - start < LARGEST_SEARCHED_FRAME and read_stack(machine, place, &saved):
            if (
                0 < saved - place < LARGEST_SEARCHED_FRAME
                and read_stack(machine, saved + step.cfa_offset - 8, &returns_to)
                and self.returns_to_code(returns_to)
            ):
                machine.registers[self.abi.sp] = saved
                return True
            place += 8
        return False

    cdef Location interpreted(
        self, Location interpreter, Machine* machine, Machine* handler, bint interrupted
    ):
        """Where the frame is in its bytecode, by the values that its rule keeps."""
        cdef CompiledStep step = interpreter.step
        cdef KeptValues kept
        cdef uint64_t address, value, mixed = self.table.serial
        cdef int index, base
        memset(&kept, 0, sizeof(kept))
        kept.table, kept.decode = self.table.serial, <size_t><void*>step.decode
        for index in range(step.kept_count):
            if index < step.slot_count:
                base = self.abi.sp if step.from_sp[index] else self.abi.fp
                address = machine.registers[base] + step.kept[index]
                if interrupted and address < machine.registers[self.abi.sp]:
                    return interpreter  # it is still building the frame
                if not (is_known(machine, base) and read_stack(machine, address, &value)):
                    continue
                value &= step.masks[index]
            elif handler != NULL and is_known(handler, step.kept[index]):
                value = handler.registers[step.kept[index]]
            else:
                continue
            kept.values[index] = value
            kept.known |= 1ULL << index
            mixed = (mixed ^ value ^ value >> 32) * GOLDEN
        cdef Py_ssize_t place = mixed * GOLDEN >> (64 - RECENT_BITS)
        cdef Location found = <Location>self.recent_locations[place]
        if found is None or found.is_stale or memcmp(&kept, &self.recent_values[place], sizeof(kept)):
            found = self.decoded(step, &kept)
            if found is None:
                return self.unresolved
            self.recent_values[place] = kept
            self.recent_locations[place] = found
        return interpreter if found is NO_BYTECODE else found

    cdef Location decoded(self, CompiledStep step, KeptValues* kept):
        cdef int index
        cdef list values = []
        for index in range(step.kept_count):
            values.append(<object>kept.values[index] if kept.known >> index & 1 else None)
        guesses = step.decode(*values)
        return NO_BYTECODE if guesses is None else self.table.locate_interpreted(guesses)

    cdef finish_deep(self, RawSample* row, int32_t process, int end):
        """Gives the sample its stack, unless it is cut and has to wait for a witness."""
        cdef int64_t key = <int64_t>process << 32 | <uint32_t>row.tid
        cdef DeepThread thread = self.deep_threads.get(key)
        cdef CutSample sample = self.cut_sample() if end == STACK_COPY_ENDED else None
        read = self.live.after(row.tid, row.time)
        if read is not None or end == STACK_COPY_ENDED:
            self.note_extent(row.tid, end)
        if sample is not None and thread is None:
            thread = self.deep_threads[key] = DeepThread(row.time)
        if thread is None or not thread.move_to(row.time, row.weight_ns):
            self.chunk[self.filled].stack = self.intern(end)
            return
        if sample is None:
            self.chunk[self.filled].stack = self.intern(end)
            if end == ROOT and self.sampled.stack_size and row.time - thread.cut_at < DEEP_FOR_NS:
                thread.behind = self.trail(&self.sampled, self.depth)
                thread.behind.time, thread.behind.ran_ns = row.time, thread.ran_ns
                self.answer(thread.settle(thread.behind))
        else:
            sample.trail.time, sample.trail.ran_ns = row.time, thread.ran_ns
            sample.chunk, sample.place = self.chunks[-1], self.filled
            thread.wait(sample)
            if read is not None and self.find_live_witness(thread, sample, read):
                self.answer(thread.settle(thread.ahead))
            elif len(thread.waiting) == MOST_WAITING:
                self.answer(thread.settle(None))
        self.bound_memory()

    cdef note_extent(self, tid, int end):
        top, was_cut = self.extents.get(tid, (0, False))
        if end == ROOT and self.depth and self.sps[self.depth - 1]:
            top = self.sps[self.depth - 1]
        self.extents[tid] = top, was_cut or end == STACK_COPY_ENDED

    cdef CutSample cut_sample(self):
        """None if too few frames lie near the end of the copy to know it by."""
        cdef uint64_t start = self.at_overlap.registers[self.abi.sp]
        cdef uint64_t end = self.sampled.stack_start + self.sampled.stack_size
        cdef int count = self.depth - 1, overlap = 0
        while (
            self.at_overlap.stack_size
            and overlap < min(count, <int>MOST_OVERLAPPING)
            and start <= self.sps[count - overlap - 1] <= end
        ):
            overlap += 1
        if overlap < LEAST_OVERLAPPING:
            return None
        cdef CutSample sample = CutSample()
        sample.trail = self.trail(&self.sampled, count)
        sample.overlap, sample.last = overlap, self.frames[count]
        # The mark starts at a round address. If every depth had its own seam, no two samples would
        # share the nodes below it.
        cdef uint64_t round_to = 1
        while 8 * round_to <= self.sampled.stack_size:
            round_to *= 2
        sample.unmarked = count
        while sample.unmarked > 1 and self.sps[sample.unmarked - 1] >= end // round_to * round_to:
            sample.unmarked -= 1
        return sample

    cdef Trail trail(self, Machine* machine, int count):
        cdef Trail trail = Trail(count)
        cdef uint64_t content
        cdef int index
        for index in range(count):
            content = 0
            if index + 1 < self.depth:
                content = digest(machine, self.sps[index], self.sps[index + 1])
            trail.links[index] = Link(self.sps[index], content, 0, self.frames[index])
        trail.sum_paths()
        return trail

    cdef bint find_live_witness(self, DeepThread thread, CutSample sample, read) except -1:
        """Walks the sample's outermost frames again, on the stack as it was read, and goes on."""
        cdef Machine machine = self.at_overlap
        if not (is_unchanged(thread.read, read) and seam_in(thread.of_read, sample, SAME_FRAMES)):
            self.live.load(read, &machine)
            self.depth = 0
            if self.unwind(&machine, False) != ROOT:
                return False
            self.note_extent(read.tid, ROOT)
            thread.read, thread.of_read = read, self.trail(&machine, self.depth)
        thread.ahead = thread.of_read.copy()
        thread.ahead.time, thread.ahead.ran_ns = read.time, thread.ran_ns + read.time - thread.time
        return True

    cdef answer(self, list samples):
        cdef CutSample sample
        cdef WalkedSample[::1] chunk
        cdef int index, end
        for sample in samples:
            self.depth = sample.trail.count
            for index in range(self.depth):
                self.frames[index] = sample.trail.links[index].location
            if sample.outer is None:
                self.push(self.locations[sample.last])
            else:
                for index in range(sample.unmarked, self.depth):
                    self.frames[index] = self.joined(self.frames[index])
                for index in range(sample.seam, sample.outer.count):
                    self.frames[self.depth] = self.joined(sample.outer.links[index].location)
                    self.depth += 1
            chunk, end = sample.chunk, STACK_COPY_ENDED if sample.outer is None else ROOT
            chunk[sample.place].stack, chunk[sample.place].end = self.intern(end), end

    cdef inline int32_t joined(self, int32_t index) except -1:
        cdef Location location = <Location>self.locations[index], twin
        if not location.twin:
            twin = Location(None, 0)
            twin.frames, twin.joined_from = (), location
            location.twin = self.index_of(twin)
        return location.twin

    cdef bound_memory(self):
        self.links_made += self.depth
        if self.links_made > MOST_LINKS_HELD // 8:
            self.links_made = 0
            held = sum([(<DeepThread>each).links_held() for each in self.deep_threads.values()])
            if held > MOST_LINKS_HELD:
                self.forget_deep_threads()

    cdef forget_deep_threads(self):
        cdef DeepThread thread
        for thread in self.deep_threads.values():
            self.answer(thread.settle(None))
        self.deep_threads = {}
