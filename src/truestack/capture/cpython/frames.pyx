"""Reads the Python frames of one thread, without the GIL.

Each call of the evaluator keeps a structure on the C stack, which the frames that it runs are linked
to: a _PyCFrame up to 3.12, and then an entry frame. Its address is their *anchor*, by which the walk
puts them among the native frames. So no symbol and no register of the evaluator is needed.
"""

cimport cython
from libc.errno cimport ENOSYS, EPERM, errno
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdio cimport FILE, fclose, fgets, fopen, snprintf
from libc.stdlib cimport atoi, calloc, free
from libc.string cimport memcmp, memcpy, memset, strlen, strncmp, strrchr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open as open_file
from posix.unistd cimport close, pread

from truestack.capture.plumbing cimport Space, extend, iovec, process_vm_readv, reserve
from truestack.model.described cimport *

cdef enum:
    # The thread waits for us, a microsecond for every few frames.
    MOST_FRAMES = 8192
    MOST_DESCRIBED_BYTES = 1 << 20
    FIRST_ENTRY_OWNER = 3
    LAST_OWNER = 4
    # Of a _PyStackRef, since 3.14.
    TAG_BITS = 3
    MET_BITS = 8
    ATTEMPTS = 3

include "memory.pxi"
include "code_objects.pxi"
include "thread_states.pxi"

# A place that this reading has described, as a recursion comes to it again and again.
cdef struct Met:
    uint64_t reading, code, instruction
    uint32_t offset, size

cdef struct Work:
    const Layout* layout
    uint64_t sp
    Space descriptions
    # The frames from `anchored` on have yet to get their anchor. `steps` counts hidden ones too.
    int count, anchored, steps
    DescribedFrame[MOST_FRAMES + 1] frames
    Met[1 << MET_BITS] met
    KnownThread[1 << KNOWN_THREAD_BITS] threads
    Memory memory


cdef inline void add(Work* work, uint32_t offset, uint32_t size) noexcept nogil:
    if work.count <= MOST_FRAMES:
        work.frames[work.count] = DescribedFrame(0, offset, size)
        work.count += 1


cdef bint add_frame(Work* work, uint64_t frame) noexcept nogil:
    """False if it is none."""
    cdef uint64_t code = word(&work.memory, frame + work.layout.frame_code) & ~<uint64_t>TAG_BITS
    cdef uint64_t instruction = word(&work.memory, frame + work.layout.frame_instruction)
    cdef Met* met = &work.met[spread(instruction, MET_BITS)]
    cdef uint32_t offset = work.descriptions.used
    if met.reading != work.memory.reading or met.code != code or met.instruction != instruction:
        if is_shim(work, code):
            return True
        if not describe(work, frame, code):
            return False
        met[0] = Met(work.memory.reading, code, instruction, offset, work.descriptions.used - offset)
    add(work, met.offset, met.size)
    return True


cdef void anchor_at(Work* work, uint64_t anchor) noexcept nogil:
    while work.anchored < work.count:
        work.frames[work.anchored].anchor = anchor
        work.anchored += 1


cdef Extent follow_frames(Work* work, uint64_t frame, uint64_t end) noexcept nogil:
    cdef uint8_t owner
    work.memory.has_failed = False
    while frame != end:
        if work.count >= MOST_FRAMES or work.steps >= 3 * MOST_FRAMES:
            return TOO_MANY
        work.steps += 1
        owner = byte(&work.memory, frame + work.layout.frame_owner)
        if not frame or frame % 8 or owner > LAST_OWNER or work.memory.has_failed:
            return BROKEN
        if owner < FIRST_ENTRY_OWNER:
            if not add_frame(work, frame):
                return BROKEN
        elif work.layout.cframe_previous < 0:
            anchor_at(work, frame)
        frame = word(&work.memory, frame + work.layout.frame_previous)
    return BROKEN if work.memory.has_failed else WHOLE


cdef Extent follow_cframes(Work* work, uint64_t cframe) noexcept nogil:
    """Each has its innermost frame, so one that is still being linked does not hide the others."""
    cdef const Layout* layout = work.layout
    cdef uint64_t outer, frame, end
    cdef Extent extent
    while True:
        work.memory.has_failed = False
        outer = word(&work.memory, cframe + layout.cframe_previous)
        frame = word(&work.memory, cframe + layout.cframe_frame)
        end = word(&work.memory, outer + layout.cframe_frame) if outer else 0
        work.steps += 1
        if work.memory.has_failed or work.steps >= 3 * MOST_FRAMES:
            return BROKEN
        extent = follow_frames(work, frame, end)
        if not outer:
            return extent
        if extent == BROKEN:
            work.count = work.anchored
            add(work, 0, 0)
        anchor_at(work, cframe)
        if extent == TOO_MANY:
            return extent
        cframe = outer


cdef Extent follow_state(Work* work, uint64_t state) noexcept nogil:
    cdef uint64_t innermost = word(&work.memory, state + work.layout.thread_frame)
    cdef Extent extent
    if work.layout.cframe_previous >= 0:
        extent = follow_cframes(work, innermost)
    else:
        extent = follow_frames(work, innermost, 0)
    # Frames that lead to no evaluation were caught as they were linked or unlinked.
    return BROKEN if extent == WHOLE and work.anchored < work.count else extent


cdef Extent follow_thread(Work* work, const Site* site, uint32_t pid, uint32_t tid) noexcept nogil:
    cdef States found
    cdef Extent extent = WHOLE
    cdef int index
    for index in range(ATTEMPTS):
        if find_states(work, site, pid, tid, &found):
            break
        end_reading(&work.memory)
        begin_reading(&work.memory, tid)
    else:
        return BROKEN
    for index in range(found.count):
        if extent == WHOLE:
            extent = follow_state(work, found.states[index])
    return extent


@cython.final
cdef class Interpreter:
    def __init__(self, layout, uint64_t runtime, bint is_nested):
        self.site.layout = layout._asdict()
        self.site.runtime, self.site.is_nested = runtime, is_nested

    def tie(self, uint32_t task, uint64_t address):
        cdef int file = -1
        self.site.proof_at = address - address % 8
        cdef bint is_read = fetch(task, &file, self.site.proof_at, &self.site.proof, 8)
        if file >= 0:
            close(file)
        return is_read


@cython.final
cdef class FrameReader:
    def __cinit__(self):
        # It takes memory only as far as it is used.
        self.work = <Work*>calloc(1, sizeof(Work))
        if self.work == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.work != NULL:
            free(self.work.descriptions.start)
        free(self.work)
        free(self.result.start)

    def read(self, Interpreter interpreter not None, uint32_t pid, uint32_t tid, uint64_t sp):
        self.read_site(&interpreter.site, pid, tid, sp)
        return self.result.start[: self.result.used] if self.result.used else b""

    cdef Outcome read_site(self, const Site* site, uint32_t pid, uint32_t tid, uint64_t sp) noexcept nogil:
        cdef Work* work = self.work
        cdef Described head = Described(-<int64_t>DESCRIBED_MARK, 0, WHOLE)
        cdef uint64_t padding = 0
        work.layout, work.sp = &site.layout, sp
        self.result.used = work.descriptions.used = work.count = work.anchored = work.steps = 0
        begin_reading(&work.memory, tid)
        cdef bint is_there = word(&work.memory, site.proof_at) == site.proof and not work.memory.has_failed
        if is_there:
            head.extent = follow_thread(work, site, pid, tid)
            head.count = work.count
        end_reading(&work.memory)
        if (head.count or head.extent != WHOLE) and not (
            extend(&self.result, &head, sizeof(head), -1)
            and extend(&self.result, work.frames, work.count * sizeof(DescribedFrame), -1)
            and extend(&self.result, work.descriptions.start, work.descriptions.used, -1)
            and extend(&self.result, &padding, -self.result.used % 8, -1)
        ):
            self.result.used = 0
        return READ if is_there else GONE
