"""Linear passes over a tree in which a parent precedes its children and -1 is no parent."""

from libc.stdint cimport int8_t, int32_t, uint8_t

import numpy as np

cdef enum:
    NONE = -1


def nearest(const int32_t[:] parents, marked):
    cdef const uint8_t[:] marks = marked.view(np.uint8)
    result = np.empty(parents.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef int32_t node
    for node in range(parents.shape[0]):
        if marks[node]:
            found[node] = node
        else:
            found[node] = found[parents[node]] if parents[node] != NONE else NONE
    return result


def strongest(const int32_t[:] parents, const int8_t[:] strengths):
    result = np.empty(parents.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef int32_t node, above
    for node in range(parents.shape[0]):
        above = found[parents[node]] if parents[node] != NONE else node
        found[node] = node if strengths[node] >= strengths[above] else above
    return result


def subtree_sums(const int32_t[:] parents, values):
    result = np.array(values, np.float64)
    cdef double[::1] sums = result
    cdef Py_ssize_t node
    for node in range(parents.shape[0] - 1, -1, -1):
        if parents[node] != NONE:
            sums[parents[node]] += sums[node]
    return result


def outermost(const int32_t[:] parents, const int32_t[:] labels):
    cdef int32_t count = parents.shape[0], node, root = NONE
    cdef int32_t[::1] first_child = np.full(count, NONE, np.int32)
    cdef int32_t[::1] next_sibling = np.empty(count, np.int32)
    for node in range(count):
        if parents[node] == NONE:
            next_sibling[node], root = root, node
        else:
            next_sibling[node], first_child[parents[node]] = first_child[parents[node]], node

    # Depth first, counting how often each label is on the path.
    cdef int32_t[::1] on_path = np.zeros(np.max(labels, initial=0) + 1, np.int32)
    result = np.empty(count, np.uint8)
    cdef uint8_t[::1] first = result
    node = root
    while node != NONE:
        first[node] = on_path[labels[node]] == 0
        on_path[labels[node]] += 1
        if first_child[node] != NONE:
            node = first_child[node]
            continue
        while node != NONE:
            on_path[labels[node]] -= 1
            if next_sibling[node] != NONE:
                node = next_sibling[node]
                break
            node = parents[node]
    return result.view(np.bool_)
