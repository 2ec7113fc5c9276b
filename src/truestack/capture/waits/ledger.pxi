# Each thread's account of its wall time.
#
# A thread is in one state `since` some time, and all that came before is in rows or in its bin. A
# long interval gets a row of its own, as does a wait whose stack was copied. The rest is summed.

cdef enum State:
    UNKNOWN
    RUNNING
    QUEUED
    ASLEEP

cdef enum:
    LONG_NS = 20_000_000
    BUCKETS = 4096
    # A thread is on its way into or out of a poll for this long at most, unless it is preempted.
    POLL_SLACK_NS = 200_000
    MOST_ROW_BYTES = 64 << 20

# As `events.THREAD_TIME`.
cdef struct Row:
    int64_t time, span, running, idle, queued, asleep, seen_at
    uint32_t pid, tid, waits
    uint8_t is_one_wait, is_open, has_loop, unused

cdef struct Thread:
    Thread* next
    uint32_t pid, tid
    State state
    int64_t added_at, since
    # /proc gave the state, and no change has confirmed it.
    bint is_assumed
    # Of its present wait: when its stack was copied; that it cannot be; that it is the loop's poll.
    int64_t seen_at
    bint is_unreadable, is_idle
    # Its copy was made before its process was known to run Python.
    bint is_copy_due
    # It is the kernel's, as io_uring's are.
    bint has_no_stack
    Row bin
    # How much of the kernel's total of time in the run queue is accounted for; -1 until it is read.
    int64_t queued_total
    Loop loop
    Reading reading
    int64_t idle_total
    Moment turn_start
    # The search for its loop.
    int64_t next_search, search_gap
    uint64_t last_sp
    # Reads of young waits are paid with time: they are allowed from then on.
    int64_t young_reads_from
    # Without switches.
    Counters counters
    int64_t polled_at


@cython.final
cdef class Ledger:
    cdef Thread* buckets[BUCKETS]
    # Pointers to all the threads.
    cdef Space listed
    cdef Space rows
    cdef bint has_switches

    def __dealloc__(self):
        for index in range(self.count()):
            free(self.at(index))
        free(self.listed.start)
        free(self.rows.start)

    cdef inline Py_ssize_t count(self) noexcept nogil:
        return self.listed.used // sizeof(Thread*)

    cdef inline Thread* at(self, Py_ssize_t index) noexcept nogil:
        return (<Thread**>self.listed.start)[index]

    cdef Thread* find(self, uint32_t tid) noexcept nogil:
        cdef Thread* thread = self.buckets[tid % BUCKETS]
        while thread != NULL and thread.tid != tid:
            thread = thread.next
        return thread

    cdef Thread* add(self, uint32_t pid, uint32_t tid, int64_t time) noexcept nogil:
        cdef Thread* thread = <Thread*>calloc(1, sizeof(Thread))
        if thread == NULL or not extend(&self.listed, &thread, sizeof(Thread*), -1):
            free(thread)
            return NULL
        thread.pid, thread.tid, thread.queued_total = pid, tid, -1
        thread.added_at = thread.since = time
        thread.next, self.buckets[tid % BUCKETS] = self.buckets[tid % BUCKETS], thread
        return thread

    cdef void remove(self, Thread* thread, int64_t time) noexcept nogil:
        """The last thread of the list takes its place."""
        self.enter(thread, UNKNOWN, time)
        self.empty_bin(thread, time)
        cdef Thread** link = &self.buckets[thread.tid % BUCKETS]
        while link[0] != thread:
            link = &link[0].next
        link[0] = thread.next
        cdef Py_ssize_t index = self.count() - 1
        while self.at(index) != thread:
            index -= 1
        (<Thread**>self.listed.start)[index] = self.at(self.count() - 1)
        self.listed.used -= sizeof(Thread*)
        free(thread)

    cdef void enter(self, Thread* thread, State state, int64_t time) noexcept nogil:
        # A copy that was not finished by the end of the wait may be of anything.
        if self.has_switches and thread.seen_at > time:
            thread.seen_at = 0
        self.account(thread, time, False)
        thread.state = state
        thread.seen_at = thread.is_assumed = thread.is_unreadable = thread.is_idle = 0

    cdef void account(self, Thread* thread, int64_t time, bint is_open) noexcept nogil:
        cdef int64_t length = time - thread.since
        cdef Row own
        cdef Row* row = &thread.bin
        if length <= 0:
            return
        if thread.state != UNKNOWN:
            if length >= LONG_NS or thread.seen_at:
                memset(&own, 0, sizeof(Row))
                row = &own
            if not row.span:
                row.time = thread.since
            row.span = time - row.time
            if thread.state == RUNNING:
                row.running += length
            elif thread.state == QUEUED:
                row.queued += length
                if thread.queued_total >= 0:
                    thread.queued_total += length
            else:
                row.asleep, row.waits = row.asleep + length, row.waits + 1
            if row == &own:
                if thread.state == ASLEEP:
                    self.describe_wait(thread, row, is_open)
                self.emit(thread, row)
        thread.since = time

    cdef void describe_wait(self, Thread* thread, Row* row, bint is_open) noexcept nogil:
        cdef int64_t unclaimed = idle_until(&thread.reading, row.time + row.span) - thread.idle_total
        cdef bint was_missed_idle = thread.loop.address and not thread.seen_at and unclaimed > row.span * 0.9
        row.is_one_wait, row.is_open, row.seen_at = True, is_open, thread.seen_at
        if not is_open:
            self.move_wake_delay(thread, row)
        if thread.is_idle or was_missed_idle or thread.has_no_stack:
            row.idle, row.asleep = row.asleep, 0
            thread.idle_total += row.span

    cdef void move_wake_delay(self, Thread* thread, Row* row) noexcept nogil:
        """A wake-up is no switch, so a sleep seems to last until the thread gets a CPU."""
        cdef Counters counters
        cdef int64_t delay
        if not (self.has_switches and row.asleep and read_counters(thread.tid, &counters)):
            return
        if thread.queued_total < 0:
            thread.queued_total = counters.queued
        delay = min(max(counters.queued - thread.queued_total, 0), row.asleep)
        row.asleep, row.queued = row.asleep - delay, row.queued + delay
        thread.queued_total += delay

    cdef void empty_bin(self, Thread* thread, int64_t now) noexcept nogil:
        """The loop's own account says how much of its short sleeps was in the poll."""
        cdef Row* row = &thread.bin
        cdef int64_t idle, in_polls = 0
        if not row.span:
            return
        if thread.loop.address:
            idle = idle_until(&thread.reading, thread.since if thread.is_idle else now)
            in_polls = min(max(idle - thread.idle_total, 0), row.asleep)
            thread.idle_total = max(thread.idle_total + in_polls, idle - POLL_SLACK_NS)
        cdef double idle_share = 1 if thread.has_no_stack else in_polls / <double>max(row.asleep, 1)
        self.move_wake_delay(thread, row)
        row.idle = <int64_t>(row.asleep * idle_share)
        row.asleep -= row.idle
        row.waits = <uint32_t>(row.waits * (1 - idle_share) + 0.999)
        self.emit(thread, row)
        memset(row, 0, sizeof(Row))

    cdef void emit(self, const Thread* thread, Row* row) noexcept nogil:
        row.pid, row.tid, row.has_loop = thread.pid, thread.tid, thread.loop.address != 0
        extend(&self.rows, row, sizeof(Row), MOST_ROW_BYTES)
