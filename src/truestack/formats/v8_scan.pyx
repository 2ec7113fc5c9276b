# cython: wraparound=False
"""The loops over every frame of the journal, and over every character of a script."""

from libc.stdint cimport uint32_t
from libc.string cimport memchr, memcpy

# As write_frame writes it, in agents/native/v8_log.c.
cdef struct FrameHead:
    uint32_t size, log


def take_frames(bytes data not None, Py_ssize_t at, uint32_t log, uint32_t largest, list texts not None):
    """Adds the texts of one log's whole frames from `at` on. Gives where they end."""
    cdef const char* first = data
    cdef Py_ssize_t size = len(data), start
    cdef FrameHead head
    while 0 <= at <= size - <Py_ssize_t>sizeof(head):
        memcpy(&head, first + at, sizeof(head))
        start = at + sizeof(head)
        if head.log != log or not 0 < head.size <= largest or head.size > size - start:
            break
        at = start + head.size
        texts.append(first[start:at])
    return at


def add_line_starts(bytes piece not None, Py_ssize_t origin, list starts not None):
    """Adds the offset after each newline, for a piece of text that starts at `origin`."""
    cdef const char* first = piece
    cdef const char* end = first + len(piece)
    cdef const char* newline = <const char*>memchr(first, c'\n', end - first)
    while newline != NULL:
        starts.append(origin + (newline - first) + 1)
        newline = <const char*>memchr(newline + 1, c'\n', end - newline - 1)
