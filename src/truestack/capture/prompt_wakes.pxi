# Has the kernel wake the draining thread at every sample, for as long as live stacks are read.
#
# A ring's watermark cannot be changed, but O_ASYNC can, and it holds for inherited events too
# (`perf_event_fasync` in kernel/events). The signal goes to that one thread, which blocks it.

cdef extern from "<fcntl.h>" nogil:
    enum: F_SETFL, F_SETOWN_EX, F_OWNER_TID, O_ASYNC
    struct f_owner_ex:
        int type
        int pid
    int fcntl(int fd, int command, ...)

cdef extern from "<sys/signalfd.h>" nogil:
    enum: SFD_CLOEXEC, SFD_NONBLOCK
    struct signalfd_siginfo:
        pass
    int signalfd(int fd, const sigset_t* signals, int flags)

cdef extern from "<signal.h>" nogil:
    enum: SIGIO
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* old)


@cython.final
cdef class PromptWakes:
    """It belongs to the thread that makes it."""

    # Can be read after a sample. Negative if the system gave none.
    cdef int fd
    cdef int[::1] events
    cdef f_owner_ex owner
    cdef bint is_on

    def __init__(self, events):
        cdef sigset_t signals
        self.events = array("i", [-1, *events])  # a view cannot be empty
        self.owner = f_owner_ex(F_OWNER_TID, get_native_id())
        sigemptyset(&signals)
        sigaddset(&signals, SIGIO)
        pthread_sigmask(SIG_BLOCK, &signals, NULL)
        self.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)

    @cython.boundscheck(False)
    cdef void switch(self, bint on) noexcept nogil:
        cdef Py_ssize_t index
        if on == self.is_on or self.fd < 0:
            return
        self.is_on = on
        for index in range(1, self.events.shape[0]):
            if not on or fcntl(self.events[index], F_SETOWN_EX, &self.owner) == 0:
                fcntl(self.events[index], F_SETFL, O_ASYNC if on else 0)

    cdef void acknowledge(self) noexcept nogil:
        cdef signalfd_siginfo signal
        read(self.fd, &signal, sizeof(signal))

    cdef void close(self) noexcept nogil:
        self.switch(False)
        if self.fd >= 0:
            close(self.fd)
