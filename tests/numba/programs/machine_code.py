"""Prints a digest of each function's machine code, and what a read past a view's end gives."""

import hashlib
import io

import numpy as np
from elftools.elf.elffile import ELFFile
from numba import njit


@njit(fastmath=True)
def dot(a, b):
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@njit
def smooth(a, b):
    out = np.zeros_like(a)
    for index in range(1, len(a) - 1):
        out[index] = dot(a[index - 1 : index + 2], b[:3]) / 3
    return out + a * b


@njit
def unchecked(a, b):
    return a[:2][3] + b[0]


@njit
def moved(a, b):
    total = 0.0
    for index in range(len(a)):
        total += np.sin(a[index]) * np.exp(b[0]) / np.sqrt(b[1])
    return total


values = np.arange(8.0)
for function in (dot, smooth, unchecked, moved):
    result = function(values, values)
    (compiled,) = function.overloads.values()
    sections = ELFFile(io.BytesIO(compiled.library._get_compiled_object())).iter_sections()
    code = b"".join(
        each.data() for each in sections if "text" in each.name and each["sh_flags"] & 4
    )
    print(function.__name__, result, len(code), hashlib.sha256(code).hexdigest())
