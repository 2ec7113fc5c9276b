# Follows a thread without records of its switches, from the scheduler's totals.
#
# They say how long it ran and was queued since the last look; it slept for the rest. Their order is
# not known, so a wait that began or ended in between gets an equal part of that sleep.

cdef extern from "<dirent.h>" nogil:
    ctypedef struct DIR:
        pass
    struct dirent:
        char* d_name
    DIR* opendir(const char* path)
    dirent* readdir(DIR* folder)
    int closedir(DIR* folder)

cdef enum:
    # The total of running time is brought up to date at each tick of the kernel.
    LONGEST_TICK_NS = 10_000_000
    RAREST_POLL_NS = 40_000_000
    LISTING_GAP_NS = 20_000_000


cdef void add_new_threads(Ledger ledger, uint32_t pid, int64_t now) noexcept nogil:
    """The tracer tells of them too, but late."""
    cdef char[32] path
    cdef uint32_t tid
    snprintf(path, sizeof(path), "/proc/%u/task", pid)
    cdef DIR* folder = opendir(path)
    if folder == NULL:
        return
    cdef dirent* entry = readdir(folder)
    while entry != NULL:
        tid = atoi(entry.d_name)
        if tid and ledger.find(tid) == NULL:
            ledger.add(pid, tid, now)
        entry = readdir(folder)
    closedir(folder)


cdef bint is_poll_due(const Thread* thread, int64_t now) noexcept nogil:
    if thread.state != ASLEEP or thread.tid == thread.pid or thread.loop.address:
        return True
    return now - thread.polled_at >= min((now - thread.since) // 16, RAREST_POLL_NS)


cdef inline void spend(Ledger ledger, Thread* thread, State state, int64_t length) noexcept nogil:
    thread.state = state
    ledger.enter(thread, RUNNING, thread.since + length)


cdef bint poll_thread(Ledger ledger, Thread* thread, int64_t now) noexcept nogil:
    """False if it has ended."""
    cdef Counters old = thread.counters, new
    cdef int64_t last_look = thread.polled_at, asleep, first = 0, part = 0, arrivals
    if not read_counters(thread.tid, &new):
        return False
    thread.counters, thread.polled_at = new, now
    if thread.state != UNKNOWN and not memcmp(&old, &new, sizeof(Counters)):
        return True
    cdef char letter = state_letter(thread.tid)
    if letter in b"ZX":
        return False
    # Our own tracer holds it in the state t.
    cdef bint is_asleep = letter not in b"Rt", was_asleep = thread.state == ASLEEP
    if thread.state == UNKNOWN:
        thread.since = now
    else:
        arrivals = new.arrivals - old.arrivals
        new.running, new.queued = new.running - old.running, new.queued - old.queued
        asleep = max(now - thread.since - new.running - new.queued, 0)
        if not (arrivals or is_asleep or was_asleep):
            # It never left its CPU, so what is missing was taken by the hypervisor or by interrupts.
            new.queued, asleep = new.queued + max(asleep - LONGEST_TICK_NS, 0), 0
        if was_asleep:
            first = min(asleep, max(last_look - thread.since, 0))
        part = (asleep - first) // max(arrivals + is_asleep, was_asleep + is_asleep, 1)
        if was_asleep:
            first += part
            spend(ledger, thread, ASLEEP, first)
        spend(ledger, thread, QUEUED, new.queued)
        spend(ledger, thread, RUNNING, new.running)
        spend(ledger, thread, ASLEEP, asleep - first - part * is_asleep)
    thread.state = ASLEEP if is_asleep else RUNNING
    return True


cdef void list_threads(Ledger ledger, int64_t now) noexcept nogil:
    """Of each process whose main thread has run lately."""
    cdef Py_ssize_t index
    cdef Thread* thread
    for index in range(ledger.count()):
        thread = ledger.at(index)
        if thread.tid == thread.pid and (thread.state != ASLEEP or now - thread.since < 2 * LISTING_GAP_NS):
            add_new_threads(ledger, thread.pid, now)
