"""Looks at all threads every few milliseconds, without the GIL.

A round reads each event loop, brings each thread's account up to the round's start, and copies the
stack of each wait that has not been copied. Nothing here stops or wakes a thread.
"""

cimport cython
from libc.errno cimport EAGAIN, EACCES, ENOSYS, EPERM, errno
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport FILE, fclose, fgets, fopen, snprintf, sscanf
from libc.stdlib cimport atoi, calloc, free, malloc, qsort
from libc.string cimport memcmp, memcpy, memmove, memset, strcmp, strcspn, strrchr, strstr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open as open_file
from posix.time cimport CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec
from posix.unistd cimport close, read, readlink, write

from truestack.capture.cpython.frames cimport FrameReader, Interpreter, Outcome, Site
from truestack.capture.plumbing cimport *
from truestack.capture.waits.changes cimport Change, Kind, Switches

import numpy as np

from truestack.model import events, wall_time

cdef int64_t MILLISECOND = 1_000_000, SECOND = 1_000_000_000, NEVER = events.END_OF_TIME
cdef int64_t SHORTEST_STALL = wall_time.SHORTEST_STALL_NS

include "proc.pxi"
include "libuv.pxi"
include "turns.pxi"
include "ledger.pxi"
include "polling.pxi"
include "pythons.pxi"

cdef enum:
    ROUND_MS = 5
    # While a turn is about to be a stall, so that its end is timed well. After a second, a few
    # milliseconds no longer matter.
    ALERT_ROUND_MS = 1
    # Rounds grow longer, up to this, so as to take no more than a twentieth of a core.
    LONGEST_ROUND_MS = 20
    ROUND_FOR_ITS_COST = 20
    # Each copy costs the recorder a walk. So many a second: of all waits; and of those that are not
    # yet long, for a thread that is the main one or has a loop, and for any other.
    COPIES = 1000
    YOUNG_COPIES_OF_MAIN = 50
    YOUNG_COPIES_OF_OTHER = 5
    YOUNG_NS = 10_000_000
    MOST_COPIED_BYTES = 32 << 20
    FIRST_SEARCH_GAP_NS = 4_000_000
    LAST_SEARCH_GAP_SECONDS = 8

# The stack follows it, and then an interpreter's frames.
cdef struct Copy:
    int64_t time
    uint32_t pid, tid
    Call call
    uint64_t size, described_size


cdef int by_time(const void* one, const void* other) noexcept nogil:
    cdef int64_t difference = (<const Change*>one).time - (<const Change*>other).time
    return (difference > 0) - (difference < 0)


cdef inline bint can_pay(int64_t* free_from, int64_t now, int per_second) noexcept nogil:
    """A token bucket that holds a second's worth."""
    if free_from[0] > now:
        return False
    free_from[0] = max(free_from[0], now - SECOND) + SECOND // per_second
    return True


cdef int64_t own_cpu_ns() noexcept nogil:
    cdef timespec used
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)
    return used.tv_sec * SECOND + used.tv_nsec


cdef bytes taken(Space* space):
    try:
        return space.start[: space.used] if space.used else b""
    finally:
        free(space.start)


cdef list copies_in(bytes data):
    cdef Copy copy
    cdef Py_ssize_t at = 0
    copies = []
    while at < len(data):
        memcpy(&copy, <const char*>data + at, sizeof(Copy))
        at += sizeof(Copy) + copy.size
        stack, described = data[at - copy.size : at], data[at : at + copy.described_size]
        at += copy.described_size
        arguments = tuple(copy.call.arguments) if copy.call.number >= 0 else ()
        call = copy.call.number, arguments, copy.call.sp, copy.call.pc
        copies.append(events.WaitCopy(copy.time, copy.pid, copy.tid, *call, stack, described))
    return copies


@cython.final
cdef class Watcher:
    cdef readonly uint32_t refused_pid
    cdef readonly int64_t blind_ns
    cdef pthread_mutex_t lock
    cdef Switches switches
    cdef Ledger ledger
    cdef Pythons pythons
    # Changes that are not applied yet; and what `take` gives.
    cdef Space changes, copies, turns
    cdef uint8_t* scratch
    cdef int64_t own_shift
    # The starts of the last round and of the one before. All accounts are as of `now`.
    cdef int64_t now, earlier
    cdef int64_t end, copies_from
    cdef bint is_alert

    def __cinit__(self, Switches switches, int64_t own_shift, int questions=-1):
        self.switches, self.own_shift, self.end = switches, own_shift, NEVER
        self.ledger, self.pythons = Ledger(), Pythons(questions)
        self.ledger.has_switches = switches is not None
        self.scratch = <uint8_t*>malloc(DEEPEST)
        if self.scratch == NULL:
            raise MemoryError
        pthread_mutex_init(&self.lock, NULL)

    def __dealloc__(self):
        free(self.scratch)
        free(self.changes.start)
        free(self.copies.start)
        free(self.turns.start)

    def tell(self, Kind kind, uint32_t pid, uint32_t tid, uint64_t sp=0):
        cdef Change change = Change(monotonic_ns() - self.own_shift, pid, tid, sp, kind)
        with nogil:
            pthread_mutex_lock(&self.lock)
            extend(&self.changes, &change, sizeof(Change), -1)
            pthread_mutex_unlock(&self.lock)

    def runs_python(self, uint32_t pid, Interpreter interpreter not None):
        cdef Py_ssize_t index
        cdef Thread* thread
        with nogil:
            pthread_mutex_lock(&self.lock)
            self.pythons.learn(pid, &interpreter.site)
            for index in range(self.ledger.count()):
                thread = self.ledger.at(index)
                if thread.pid == pid:
                    thread.is_copy_due = thread.seen_at != 0
            pthread_mutex_unlock(&self.lock)

    def run(self, int stop_fd):
        cdef pollfd stop = pollfd(stop_fd, POLLIN, 0)
        cdef int64_t cost = 0, before, used = own_cpu_ns(), pause
        with nogil:
            while not stop.revents:
                pthread_mutex_lock(&self.lock)
                self.round()
                pause = ALERT_ROUND_MS if self.is_alert else ROUND_MS
                pthread_mutex_unlock(&self.lock)
                before, used = used, own_cpu_ns()
                cost += (min(used - before, MILLISECOND) - cost) // 16
                pause = max(pause, min(cost * ROUND_FOR_ITS_COST // MILLISECOND, LONGEST_ROUND_MS))
                poll(&stop, 1, pause)

    def halt(self):
        self.end = min(self.end, monotonic_ns())

    def take(self, bint settles):
        cdef Space rows, copies, turns, empty = Space(NULL, 0, 0)
        with nogil:
            pthread_mutex_lock(&self.lock)
            if settles:
                self.settle()
            rows, copies, turns = self.ledger.rows, self.copies, self.turns
            self.ledger.rows = self.copies = self.turns = empty
            pthread_mutex_unlock(&self.lock)
        return events.Waits(
            np.frombuffer(taken(&rows), events.THREAD_TIME),
            copies_in(taken(&copies)),
            np.frombuffer(taken(&turns), events.TURN),
        )

    cdef void settle(self) noexcept nogil:
        cdef Py_ssize_t index
        cdef Thread* thread
        if self.end != NEVER:
            self.round()
            while self.ledger.count():
                self.remove(self.ledger.at(self.ledger.count() - 1), self.now)
        for index in range(self.ledger.count()):
            thread = self.ledger.at(index)
            if self.ledger.has_switches:
                # Only the next round shows that a new copy is of this wait.
                if thread.seen_at <= self.now:
                    self.ledger.account(thread, self.now, True)
            elif thread.state == ASLEEP:
                self.ledger.account(thread, thread.polled_at, True)
            self.ledger.empty_bin(thread, self.now)

    cdef void round(self) noexcept nogil:
        cdef Py_ssize_t index
        cdef Thread* thread
        if self.now >= self.end:
            return
        self.earlier, self.now, self.is_alert = self.now, min(monotonic_ns(), self.end), False
        if self.ledger.has_switches:
            self.read_loops()
            self.switches.collect(&self.changes)
            self.apply_changes()
        else:
            self.apply_changes()
            if self.now // LISTING_GAP_NS != self.earlier // LISTING_GAP_NS:
                list_threads(self.ledger, self.now)
            for index in range(self.ledger.count() - 1, -1, -1):
                thread = self.ledger.at(index)
                if is_poll_due(thread, self.now) and not poll_thread(self.ledger, thread, self.now):
                    self.remove(thread, self.now)
            self.read_loops()
        # The allowance of copies may not reach to all, so each round starts with another.
        for index in range(self.ledger.count()):
            thread = self.ledger.at((index + self.now // 1000) % self.ledger.count())
            if thread.state == UNKNOWN and not self.assume_state(thread):
                self.remove(thread, self.now)
            else:
                self.visit(thread)

    cdef void apply_changes(self) noexcept nogil:
        """One that is older than the round has all earlier ones of its thread beside it."""
        cdef Change* changes = <Change*>self.changes.start
        cdef size_t count = self.changes.used // sizeof(Change), done = 0
        if not count:
            return
        qsort(changes, count, sizeof(Change), by_time)
        while done < count and changes[done].time + self.own_shift <= self.now:
            changes[done].time += self.own_shift
            self.apply(&changes[done])
            done += 1
        self.changes.used -= done * sizeof(Change)
        memmove(changes, changes + done, self.changes.used)

    cdef void apply(self, const Change* change) noexcept nogil:
        cdef Py_ssize_t index
        cdef Kind kind = change.kind
        cdef State state = ASLEEP if kind == Kind.SLEPT else RUNNING
        if kind == Kind.LOST:
            self.forget_states()
            return
        if kind == Kind.EXECUTED or (kind == Kind.FOUND and change.tid == change.pid):
            self.pythons.may_have_changed(change.pid)
        if kind == Kind.EXECUTED:
            for index in range(self.ledger.count() - 1, -1, -1):
                if self.ledger.at(index).pid == change.pid:
                    self.remove(self.ledger.at(index), change.time)
        cdef Thread* thread = self.ledger.find(change.tid)
        if thread == NULL and kind != Kind.ENDED and kind != Kind.SAMPLED:
            thread = self.ledger.add(change.pid, change.tid, change.time)
        if thread == NULL or kind == Kind.FOUND:
            return
        if kind == Kind.SAMPLED:
            thread.last_sp = change.sp
            return
        if kind == Kind.BEGAN:
            thread.queued_total = 0
        if kind == Kind.BEGAN or kind == Kind.PREEMPTED:
            state = QUEUED
        if thread.is_assumed or thread.state == UNKNOWN:
            if kind != Kind.ARRIVED:
                thread.state, thread.seen_at = RUNNING, 0
            elif thread.state == RUNNING:
                thread.state = QUEUED
        elif thread.state == state and kind != Kind.ENDED:
            return  # a thread may have two of our events
        if kind == Kind.ENDED:
            self.remove(thread, change.time)
        else:
            self.ledger.enter(thread, state, change.time)

    cdef void forget_states(self) noexcept nogil:
        """The loss was after the rings were last emptied, or just before."""
        cdef Py_ssize_t index
        cdef Thread* thread
        for index in range(self.ledger.count()):
            thread = self.ledger.at(index)
            self.ledger.enter(thread, UNKNOWN, self.earlier - ROUND_MS * MILLISECOND)
            thread.queued_total = -1

    cdef void remove(self, Thread* thread, int64_t time) noexcept nogil:
        if thread.loop.address:
            self.end_turn(thread, Moment(time, 0), True)
        self.ledger.remove(thread, time)

    cdef bint assume_state(self, Thread* thread) noexcept nogil:
        """False if it has ended."""
        cdef char letter = state_letter(thread.tid)
        if letter in b"ZX":
            return False
        thread.state, thread.is_assumed = RUNNING if letter == c"R" else ASLEEP, True
        thread.since = max(thread.since, self.earlier)
        return True

    cdef void visit(self, Thread* thread) noexcept nogil:
        cdef Counters counters
        if thread.queued_total < 0 and self.ledger.has_switches:
            read_counters(thread.tid, &counters)
            thread.queued_total = counters.queued
        if not thread.loop.address and self.now >= thread.next_search:
            self.search_loop(thread)
        if thread.state == ASLEEP and (not thread.seen_at or thread.is_copy_due):
            if thread.loop.address and 0 < thread.reading.idle_since <= self.now:
                thread.is_idle = True
            if not (thread.is_idle or thread.is_unreadable or thread.has_no_stack):
                self.copy_wait(thread)
        self.pythons.ask_if_due(thread.pid, self.now)
        if thread.bin.span and self.now - thread.bin.time >= LONG_NS:
            self.ledger.empty_bin(thread, self.now)

    cdef void copy_wait(self, Thread* thread) noexcept nogil:
        cdef bint is_main = thread.tid == thread.pid
        cdef int allowed = YOUNG_COPIES_OF_MAIN if is_main or thread.loop.address else YOUNG_COPIES_OF_OTHER
        cdef Counters before = thread.counters, after
        cdef Copy copy
        if self.now - thread.since < YOUNG_NS and not can_pay(&thread.young_reads_from, self.now, allowed):
            return
        if self.copies.used > MOST_COPIED_BYTES or not can_pay(&self.copies_from, self.now, COPIES):
            return
        if self.ledger.has_switches:
            read_counters(thread.tid, &before)
        cdef int error = read_call(thread.tid, &copy.call)
        if error == EAGAIN:
            return
        thread.has_no_stack = not error and not copy.call.sp and not is_main
        if not error and copy.call.sp:
            copy.size = read_stack(thread.tid, is_main, copy.call.sp, self.scratch)
            error = 0 if copy.size else errno
        if error or not copy.call.sp:
            thread.is_unreadable = True
            if error == EPERM or error == EACCES or error == ENOSYS:
                self.refused_pid = thread.pid
            return
        cdef const Space* described = self.pythons.frames(thread.pid, thread.tid, copy.call.sp)
        copy.described_size = described.used if described != NULL else 0
        copy.time, copy.pid, copy.tid = monotonic_ns(), thread.pid, thread.tid
        read_counters(thread.tid, &after)
        if before.arrivals == after.arrivals and reserve(&self.copies, sizeof(Copy) + copy.size + copy.described_size, -1):
            extend(&self.copies, &copy, sizeof(Copy), -1)
            extend(&self.copies, self.scratch, copy.size, -1)
            if described != NULL:
                extend(&self.copies, described.start, described.used, -1)
            thread.seen_at, thread.last_sp, thread.is_copy_due = copy.time, copy.call.sp, False

    cdef void search_loop(self, Thread* thread) noexcept nogil:
        """Ever more seldom. A worker of Node's has its loop on its own stack."""
        cdef Thread* main = self.ledger.find(thread.pid)
        cdef uint64_t sp = thread.last_sp - thread.last_sp % 8, size
        if main != thread and (main == NULL or not main.loop.address or not sp):
            return
        if main != thread:
            thread.loop.to_our_clock, thread.last_sp = main.loop.to_our_clock, 0
            size = read_stack(thread.tid, False, sp, self.scratch)
            find_in(thread.tid, self.scratch, sp, size, &thread.loop)
        elif thread.search_gap or thread.is_assumed:  # a process that has just begun has none
            thread.loop.to_our_clock = self.own_shift - clock_shift(thread.pid)
            find_default_loop(thread.pid, self.scratch, &thread.loop)
        thread.search_gap = max(thread.search_gap * 3 // 2, FIRST_SEARCH_GAP_NS)
        cdef bint is_last = thread.search_gap > LAST_SEARCH_GAP_SECONDS * SECOND
        thread.next_search = NEVER if is_last else self.now + thread.search_gap
        if thread.loop.address and read_loop(thread.tid, &thread.loop, &thread.reading):
            thread.idle_total = idle_until(&thread.reading, thread.bin.time if thread.bin.span else thread.since)
            thread.turn_start = Moment(max(thread.reading.looked, thread.added_at), MILLISECOND)
        else:
            thread.loop.address = 0

    cdef void read_loops(self) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.ledger.count()):
            if self.ledger.at(index).loop.address:
                self.follow_loop(self.ledger.at(index))

    cdef void follow_loop(self, Thread* thread) noexcept nogil:
        cdef Reading after
        cdef Reading* before = &thread.reading
        cdef int64_t unseen, age
        if not read_loop(thread.tid, &thread.loop, &after):
            unseen = max(self.now - before.time, 0) // 2
            self.end_turn(thread, Moment(before.time + unseen, unseen), True)
            thread.loop.address, thread.next_search = 0, NEVER
            return
        if has_turned(before, &after):
            unseen = after.time - before.time - idle_between(before, &after)
            if unseen >= SHORTEST_STALL:
                self.blind_ns += unseen
            self.end_turn(thread, turn_end(before, &after), False)
            thread.turn_start = turn_start(before, &after)
        thread.reading = after
        age = after.time - thread.turn_start.time
        if after.polls and not after.idle_since and SHORTEST_STALL * 4 // 5 < age < SECOND:
            self.is_alert = True

    cdef void end_turn(self, const Thread* thread, Moment end, bint is_last) noexcept nogil:
        cdef Moment start = thread.turn_start
        cdef Turn turn = Turn(
            start.time, end.time - start.time, start.error + end.error, thread.pid, thread.tid,
            is_last or not thread.reading.polls,
        )
        if not thread.reading.idle_since and turn.span >= SHORTEST_STALL:
            extend(&self.turns, &turn, sizeof(Turn), MOST_ROW_BYTES)
