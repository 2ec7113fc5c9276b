"""Forks a child that waits before its exec. No Python may run in the child of a threaded process."""

from libc.errno cimport EINTR, errno
from libc.stdint cimport uintptr_t
from posix.unistd cimport _exit, close, fork, read, write

import os
from array import array

cdef extern from "<signal.h>" nogil:
    ctypedef struct sigset_t:
        pass
    ctypedef void (*Handler)(int) noexcept
    Handler SIG_DFL, SIG_IGN
    enum: NSIG, SIGPIPE, SIGXFSZ, SIG_SETMASK
    Handler signal(int number, Handler handler)
    int sigfillset(sigset_t* signals)
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* before)

cdef extern from "<sys/prctl.h>" nogil:
    enum: PR_SET_PTRACER
    int prctl(int option, ...)

cdef extern from "<unistd.h>" nogil:
    int execve(const char* path, char** argv, char** envp)

cdef enum:
    NOT_STARTED = 125


cdef void restore_dispositions() noexcept nogil:
    cdef int number
    for number in range(1, NSIG):
        # Python itself ignores these two. Any other was ignored by whoever started us.
        if signal(number, SIG_DFL) == SIG_IGN and number != SIGPIPE and number != SIGXFSZ:
            signal(number, SIG_IGN)


cdef void exec_when_released(int gate, int failure, char* path, char** argv, char** envp) noexcept nogil:
    cdef char released = 0
    cdef int error
    while read(gate, &released, 1) < 0 and errno == EINTR:
        pass
    if released:
        execve(path, argv, envp)
        error = errno
        write(failure, &error, sizeof(error))
    _exit(NOT_STARTED)


cdef object pointers(list strings):
    return array("Q", [<uintptr_t><char*><bytes>string for string in strings] + [0])


def fork_held(char* path, list arguments, list environment, gate_pipe, int failure, int tracer):
    cdef unsigned long long[::1] argv = pointers(arguments), envp = pointers(environment)
    cdef char** argv_start = <char**>&argv[0]
    cdef char** envp_start = <char**>&envp[0]
    cdef int gate = gate_pipe[0], opener = gate_pipe[1], pid, error
    cdef sigset_t everything, mask
    sigfillset(&everything)
    pthread_sigmask(SIG_SETMASK, &everything, &mask)
    pid = fork()
    error = errno
    if pid == 0:
        close(opener)
        restore_dispositions()
        if tracer:
            prctl(PR_SET_PTRACER, <unsigned long>tracer, 0UL, 0UL, 0UL)
        write(failure, &pid, 1)
        pthread_sigmask(SIG_SETMASK, &mask, NULL)
        exec_when_released(gate, failure, path, argv_start, envp_start)
    pthread_sigmask(SIG_SETMASK, &mask, NULL)
    if pid < 0:
        raise OSError(error, os.strerror(error))
    return pid
