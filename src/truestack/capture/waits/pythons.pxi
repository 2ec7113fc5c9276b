# Which processes run CPython. Finding that out takes files and the GIL, so another thread is asked.

cdef enum:
    KNOWN_PROCESSES = 1024
    FIRST_QUESTION_GAP_NS = 10_000_000
    LAST_QUESTION_GAP_SECONDS = 30

cdef struct Process:
    uint32_t pid
    bint runs_python
    # A wait has been copied since the last question.
    bint is_question_due
    # It may yet load Python, so it is asked about ever more seldom.
    int64_t next_question, question_gap
    Site site


@cython.final
cdef class Pythons:
    cdef FrameReader reader
    cdef Process* processes
    cdef int questions

    def __cinit__(self, int questions):
        self.reader, self.questions = FrameReader(), questions
        self.processes = <Process*>calloc(KNOWN_PROCESSES, sizeof(Process))
        if self.processes == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.processes)

    cdef inline Process* begin(self, uint32_t pid) noexcept nogil:
        cdef Process* process = &self.processes[pid % KNOWN_PROCESSES]
        process.pid, process.runs_python, process.is_question_due = pid, False, False
        process.next_question = process.question_gap = 0
        return process

    cdef void learn(self, uint32_t pid, const Site* site) noexcept nogil:
        cdef Process* process = self.begin(pid)
        process.runs_python, process.site = True, site[0]

    cdef const Space* frames(self, uint32_t pid, uint32_t tid, uint64_t sp) noexcept nogil:
        """NULL if the process is not known to run Python."""
        cdef Process* process = &self.processes[pid % KNOWN_PROCESSES]
        if process.pid == pid and process.runs_python:
            if self.reader.read_site(&process.site, pid, tid, sp) == Outcome.READ:
                return &self.reader.result
            self.begin(pid)
        elif process.pid != pid:
            self.begin(pid)
        process.is_question_due = True
        return NULL

    cdef void may_have_changed(self, uint32_t pid) noexcept nogil:
        cdef Process* process = &self.processes[pid % KNOWN_PROCESSES]
        if process.pid == pid:
            process.next_question = process.question_gap = 0

    cdef void ask_if_due(self, uint32_t pid, int64_t now) noexcept nogil:
        cdef Process* process = &self.processes[pid % KNOWN_PROCESSES]
        if process.pid == pid and process.is_question_due and now >= process.next_question:
            process.is_question_due = False
            write(self.questions, &pid, sizeof(pid))
            process.question_gap = min(max(2 * process.question_gap, FIRST_QUESTION_GAP_NS), LAST_QUESTION_GAP_SECONDS * SECOND)
            process.next_question = now + process.question_gap
