"""Each of Numba's ways to compile a function. Prints what they compute."""

import math

import numpy as np
from numba import cfunc, float64, guvectorize, njit, vectorize
from numba.experimental import jitclass
from pace import repeat


@njit(inline="always")
def folded_in(x, steps):
    for _ in range(steps):
        x = x * 0.999 + 0.5  # in folded_in
    return x


@njit
def host(steps):
    def closure(x):
        return folded_in(x, steps)  # calls folded_in

    return closure(1.0)  # calls closure


@vectorize([float64(float64)])
def elementwise(x):
    return math.sin(x) * math.cos(x)  # in elementwise


@vectorize([float64(float64)], target="parallel")
def one_call(x):
    return np.sin(x)


@guvectorize([(float64[:], float64[:])], "(n)->(n)", cache=True)
def running(values, out):
    for index in range(len(values)):
        out[index] = math.sin(values[index])  # in running


@cfunc("float64(int64)")
def callback(steps):
    x = 1.0
    for _ in range(steps):
        x = x * 0.999 + 0.5  # in callback
    return x


@jitclass([("x", float64)])
class Particle:
    def __init__(self):
        self.x = 1.0

    def advance(self, steps):
        for _ in range(steps):
            self.x = self.x * 0.999 + 0.5  # in advance
        return self.x


@njit
def allocating(steps):
    total = 0.0
    for step in range(steps):
        total += np.ones(step % 50 + 1).sum()  # in allocating
    return total


@njit
def recursive(n):
    return n if n < 2 else recursive(n - 1) + recursive(n - 2)  # in recursive


@njit
def generating(count, steps):
    x = 1.0
    for _ in range(count):
        for _ in range(steps):
            x = x * 0.999 + 0.5  # in generating
        yield x


@njit(debug=True)
def debugged(steps):
    x = 1.0
    for _ in range(steps):
        x = x * 0.999 + 0.5  # in debugged
    return x


values, particle = np.arange(100_000.0), Particle()
for scene in (
    lambda: host(500_000),
    lambda: elementwise(values)[-1],
    lambda: one_call(values)[-1],
    lambda: running(values)[-1],
    lambda: callback.ctypes(500_000),
    lambda: particle.advance(500_000),
    lambda: allocating(10_000),
    lambda: recursive(25),
    lambda: sum(generating(5, 100_000)),
    lambda: debugged(500_000),
):
    print(repeat(scene))
