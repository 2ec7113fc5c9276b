# Finds the PyThreadStates of a thread, in lists that other threads may be changing.

cdef enum:
    MOST_LISTED = 1 << 16
    # One for each interpreter that a thread is in.
    MOST_STATES = 8
    KNOWN_THREAD_BITS = 10
    FARTHEST_FROM_FORK = 64 << 10

cdef struct KnownThread:
    uint32_t pid, tid
    # As the process knows it; and its last state, which is checked before each use.
    uint64_t own_id, state

cdef struct States:
    int count
    # The innermost first.
    uint64_t[MOST_STATES] states, anchors


cdef uint64_t own_id(uint32_t tid) noexcept nogil:
    """In the innermost pid namespace."""
    cdef char[512] text
    cdef uint64_t found = tid
    snprintf(text, sizeof(text), "/proc/%u/status", tid)
    cdef FILE* status = fopen(text, "re")
    if status == NULL:
        return found
    while fgets(text, sizeof(text), status):
        if strncmp(text, "NSpid:\t", 7) == 0:
            found = atoi(strrchr(text, c"\t"))
    fclose(status)
    return found


cdef uint64_t innermost_anchor(Work* work, uint64_t state) noexcept nogil:
    """Where on the C stack its innermost evaluation is. 0 if it has none, and -1 if it is unknown."""
    cdef const Layout* layout = work.layout
    cdef uint64_t frame = word(&work.memory, state + layout.thread_frame)
    cdef int count
    if not frame:
        return 0
    if layout.cframe_previous >= 0:
        return frame if word(&work.memory, frame + layout.cframe_previous) else 0
    for count in range(MOST_FRAMES):
        if byte(&work.memory, frame + layout.frame_owner) >= FIRST_ENTRY_OWNER:
            # Since 3.15, a last frame that runs nothing lies in the state itself.
            return frame if count or word(&work.memory, frame + layout.frame_previous) else 0
        frame = word(&work.memory, frame + layout.frame_previous)
        if not frame:
            break
    return -1


cdef void add_state(States* found, uint64_t state, uint64_t anchor) noexcept nogil:
    cdef int place = found.count
    if place == MOST_STATES:
        return
    while place and found.anchors[place - 1] > anchor:
        found.states[place], found.anchors[place] = found.states[place - 1], found.anchors[place - 1]
        place -= 1
    found.states[place], found.anchors[place] = state, anchor
    found.count += 1


cdef bint is_only_state(Work* work, uint64_t interpreter, const KnownThread* known) noexcept nogil:
    """Whether the state that the thread had is still in the list, and still its own."""
    cdef const Layout* layout = work.layout
    cdef Memory* memory = &work.memory
    if not known.state or word(memory, interpreter + layout.interpreter_next):
        return False
    cdef uint64_t before = word(memory, known.state + layout.thread_previous)
    cdef uint64_t link = before + layout.thread_next if before else interpreter + layout.interpreter_threads
    return (
        word(memory, link) == known.state
        and word(memory, known.state + layout.thread_interpreter) == interpreter
        and word(memory, known.state + layout.thread_id) == known.own_id
    )


cdef bint list_states(Work* work, uint64_t interpreter, uint64_t id, States* found) noexcept nogil:
    """Those with this id, or with any for 0, that run Python above sp. False if a list was torn."""
    cdef const Layout* layout = work.layout
    cdef Memory* memory = &work.memory
    cdef uint64_t state, before, anchor
    cdef int listed = 0
    found.count = 0
    while interpreter and listed < MOST_LISTED:
        before, state = 0, word(memory, interpreter + layout.interpreter_threads)
        while state and listed < MOST_LISTED:
            if (
                word(memory, state + layout.thread_interpreter) != interpreter
                or word(memory, state + layout.thread_previous) != before
            ):
                return False
            if not id or word(memory, state + layout.thread_id) == id:
                anchor = innermost_anchor(work, state)
                # One that runs nothing may bear the id of its creator.
                if anchor and (id or work.sp <= anchor != <uint64_t>-1):
                    add_state(found, state, anchor)
            memory.has_failed = False
            before, state = state, word(memory, state + layout.thread_next)
            if memory.has_failed:
                return False
            listed += 1
        interpreter = word(memory, interpreter + layout.interpreter_next)
        listed += 1
    return listed < MOST_LISTED


cdef bint find_states(Work* work, const Site* site, uint32_t pid, uint32_t tid, States* found) noexcept nogil:
    cdef KnownThread* known = &work.threads[spread(tid, KNOWN_THREAD_BITS)]
    cdef uint64_t interpreter = word(&work.memory, site.runtime + site.layout.runtime_interpreters)
    found.count = 0
    if not interpreter:
        return True
    if known.pid != pid or known.tid != tid:
        known[0] = KnownThread(pid, tid, own_id(tid) if site.is_nested else tid, 0)
    if is_only_state(work, interpreter, known) and innermost_anchor(work, known.state):
        add_state(found, known.state, 0)
        return True
    if not list_states(work, interpreter, known.own_id, found):
        return False
    known.state = found.states[0] if found.count == 1 else 0
    # A fork has its parent's id, until it is told otherwise. Its stack is where it was.
    if not found.count and tid == pid:
        found.count = (
            list_states(work, interpreter, 0, found)
            and found.count > 0
            and found.anchors[0] - work.sp < FARTHEST_FROM_FORK
        )
    return True
