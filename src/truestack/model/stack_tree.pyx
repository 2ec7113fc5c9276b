"""Interns stacks as a prefix tree, so that a stack is one integer."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    NO_PARENT = -1
    EMPTY = -1


cdef class StackTree:
    def __init__(self):
        self._parents = np.empty(256, np.int32)
        self._frames = np.empty(256, np.int32)
        self._slots = np.full(512, EMPTY, np.int32)

    def __len__(self):
        return self._count

    @property
    def parents(self):
        return np.asarray(self._parents)[: self._count]

    @property
    def frames(self):
        return np.asarray(self._frames)[: self._count]

    def add(self, frames, int32_t parent=NO_PARENT):
        if not NO_PARENT <= parent < self._count:
            raise IndexError(f"no node {parent}")
        for frame in frames:
            parent = self.child(parent, frame)
        return parent

    def graft(self, const int32_t[:] parents, const int32_t[:] frames, const int32_t[:] labels):
        nodes = np.empty(len(parents), np.int32)
        cdef int32_t[::1] grafted = nodes
        cdef int32_t parent, label
        cdef Py_ssize_t node
        for node in range(parents.shape[0]):
            parent = parents[node]
            if parent >= node:
                raise ValueError(f"node {node} precedes its parent")
            parent = grafted[parent] if parent >= 0 else NO_PARENT
            label = labels[frames[node]]
            grafted[node] = self.child(parent, label) if label >= 0 else parent
        return nodes

    def graft_expanded(
        self,
        const int32_t[:] parents,
        const int32_t[:] items,
        const int32_t[:] starts,
        const int32_t[:] frames,
    ):
        nodes = np.empty(len(parents), np.int32)
        cdef int32_t[::1] grafted = nodes
        cdef int32_t parent, at
        cdef Py_ssize_t node
        for node in range(parents.shape[0]):
            parent = parents[node]
            if parent >= node:
                raise ValueError(f"node {node} precedes its parent")
            parent = grafted[parent] if parent >= 0 else NO_PARENT
            for at in range(starts[items[node]], starts[items[node] + 1]):
                parent = self.child(parent, frames[at])
            grafted[node] = parent
        return nodes

    cdef int32_t child(self, int32_t parent, int32_t frame) except -2:
        if self._count == self._parents.shape[0]:
            self._grow()
        cdef Py_ssize_t slot = self._slot(parent, frame)
        if self._slots[slot] == EMPTY:
            self._parents[self._count] = parent
            self._frames[self._count] = frame
            self._slots[slot] = self._count
            self._count += 1
        return self._slots[slot]

    cdef Py_ssize_t _slot(self, int32_t parent, int32_t frame) except -1:
        """The slot that holds this node, or the empty one where it belongs."""
        cdef uint64_t key = <uint64_t><uint32_t>parent << 32 | <uint32_t>frame
        cdef Py_ssize_t mask = self._slots.shape[0] - 1
        key *= 0x9E3779B97F4A7C15ULL
        cdef Py_ssize_t slot = ((key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> 32) & mask
        cdef int32_t node = self._slots[slot]
        while node != EMPTY and (self._parents[node] != parent or self._frames[node] != frame):
            slot = (slot + 1) & mask
            node = self._slots[slot]
        return slot

    cdef _grow(self):
        cdef int32_t node
        parents, frames = np.empty(2 * self._count, np.int32), np.empty(2 * self._count, np.int32)
        parents[: self._count], frames[: self._count] = self._parents, self._frames
        self._parents, self._frames = parents, frames
        self._slots = np.full(4 * <Py_ssize_t>self._count, EMPTY, np.int32)
        for node in range(self._count):
            self._slots[self._slot(self._parents[node], self._frames[node])] = node
