import math

from numba import njit, prange, threading_layer
from pace import repeat


@njit(cache=True)
def term(index):
    return math.sin(index)  # in term


@njit(parallel=True, cache=True)
def spread(count):
    total = 0.0
    for index in prange(count):
        total += term(index)  # calls term
    return total


print(round(repeat(lambda: spread(2_000_000), 0.6), 6), threading_layer())
