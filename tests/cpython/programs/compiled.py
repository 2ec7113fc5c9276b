"""Python calls Numba's code, which calls Python again."""

import time

import numba


def called_back():
    total = 0
    for number in range(4000):
        total += number
    return total


@numba.njit
def inner(count):
    total = 0.0
    for number in range(count):
        total += (total + number) ** 0.5
    return total


@numba.njit
def outer(count):
    total = inner(count)
    with numba.objmode(more="int64"):
        more = called_back()
    return total + more


def caller():
    end = time.thread_time() + 2
    while time.thread_time() < end:
        outer(15_000)  # calls outer


outer(1)
caller()
