"""NumPy's functions of scalars, each between lines that cost almost nothing."""

import numpy as np
from numba import njit
from pace import repeat


@njit
def stored(values, out):
    for index in range(len(values)):
        angle = values[index] * 3.0
        out[index] = np.cos(angle)  # stored


@njit
def summed(values, out):
    for value in values:
        half = value / 2
        grown = np.exp(half)  # summed
        out[0] += grown


@njit
def power(values, out):
    for index in range(len(values)):
        base = values[index] + 2.0
        raised = np.power(base, values[0])  # power
        out[index] = raised - 1


values = np.linspace(0.3, 1.0, 100_000)
out = values.copy()
for function in (stored, summed, power):
    repeat(lambda function=function: function(values, out), 0.15)
