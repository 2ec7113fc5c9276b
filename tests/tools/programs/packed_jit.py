"""A JIT that leaves no room between functions. The arguments choose what else it does wrong.

`outer` calls `middle`, which calls `leaf`; a later generation has `2` after each name.
"""

import ctypes
import mmap
import os
import sys
import time

from tests.support import dumps

HABITS = set(sys.argv[1:])
SIZE = len(dumps.body().code)
EVERYTHING = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC


class Jit:
    def __init__(self):
        sharing = mmap.MAP_SHARED if "mprotect" in HABITS else mmap.MAP_PRIVATE
        self.memory = mmap.mmap(-1, 1 << 16, sharing, EVERYTHING)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.index = 0
        self.open_dump()

    def open_dump(self):
        self.pid = 1 if "wrong-pid" in HABITS else os.getpid()
        self.file = os.open(f"jit-{os.getpid()}.dump", os.O_RDWR | os.O_CREAT)
        os.write(self.file, dumps.header(self.pid, version=1 + ("version-2" in HABITS)))
        if "no-marker" not in HABITS:
            self.marker = mmap.mmap(self.file, 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
        if "early-close" in HABITS:
            os.write(self.file, dumps.record(3, b"", self.now()))

    def now(self):
        return time.time_ns() if "wall-clock" in HABITS else time.monotonic_ns()

    def compile(self, start, suffix="", locals_size=16):
        """Returns the offset of the outermost function."""
        plan = [("leaf", None), ("middle", -SIZE), ("outer", -SIZE)]
        placed = list(enumerate(plan))
        for place, (name, calls) in reversed(placed) if "descending" in HABITS else placed:
            shape = dumps.body(locals_size + 16 * place, calls)
            offset = start + place * SIZE
            self.memory[offset : offset + SIZE] = shape.code
            os.write(self.file, self.records(name + suffix, self.base + offset, shape, place))
        return start + 2 * SIZE

    def records(self, name, address, shape, place):
        now = self.now()
        self.index += "same-index" not in HABITS
        bias = 64 * ("late-lines" in HABITS)
        rows = [(bias, 100 * place + 1), (bias + 10, 100 * place + 2), (bias + 15, 100 * place + 3)]
        lines = dumps.lines(address, rows, f"{name}.toy".encode(), now)
        cfi = shape.cfi[:5] if "wrong-cfi" in HABITS else shape.cfi
        parts = dumps.tables(SIZE + 24 * ("two-sizes" in HABITS), cfi)
        tables = dumps.unwinding(*parts[:: -1 if "header-first" in HABITS else 1], time=now)
        padding = bytes(5 * ("padding" in HABITS))
        load = dumps.load(name, address, shape.code, self.index, self.pid, now, padding)
        if "no-tables" in HABITS:
            return lines + load
        return load + lines + tables if "late-records" in HABITS else lines + tables + load

    def move(self, old, new):
        self.memory[new : new + 3 * SIZE] = self.memory[old : old + 3 * SIZE]
        for place in range(3):
            places = (self.base + old + place * SIZE, self.base + new + place * SIZE)
            os.write(self.file, dumps.move(*places, SIZE, place + 1, self.pid, self.now()))
        return new + 2 * SIZE

    def run(self, offset):
        entry = ctypes.CFUNCTYPE(None, ctypes.c_long)(self.base + offset)
        end = time.process_time() + 0.15
        while time.process_time() < end:
            entry(5_000_000)


jit = Jit()
entry = jit.compile(0)
if "mprotect" in HABITS:
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(jit.base), 1 << 16, mmap.PROT_READ | mmap.PROT_EXEC)
if "move" in HABITS:
    entry = jit.move(0, 4096)
if "fork" in HABITS:
    if os.fork():
        os.wait()
        sys.exit()
    jit.open_dump()
jit.run(entry)
if "fork" in HABITS:
    jit.run(jit.compile(1024, "2"))
if "reuse" in HABITS:
    jit.run(jit.compile(0, "2", locals_size=48))
if "shifted-reuse" in HABITS:
    jit.run(jit.compile(8, "2", locals_size=48))
if "empty-dump" in HABITS and os.fork() == 0:
    file = os.open(f"jit-{os.getpid()}.dump", os.O_RDWR | os.O_CREAT)
    # Python refuses to map an empty file.
    ctypes.CDLL(None).mmap(None, 4096, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, file, 0)
    os._exit(0)
if "empty-dump" in HABITS:
    os.wait()
