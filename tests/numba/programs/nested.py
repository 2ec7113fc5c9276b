"""Nested functions with a 90% and a 10% line. Usage: nested.py [SECONDS] [perf]"""

import random
import sys

from numba import njit
from pace import repeat

if "perf" in sys.argv:
    from truestack.emit import profile_numba

    profile_numba()


@njit(cache=True)
def inner(x, steps):
    for _ in range(steps):
        x = x * 0.999 + 0.5  # the work
    return x


@njit(cache=True)
def middle(x, steps):
    x = inner(x, 9 * steps)  # nine tenths
    return inner(x, steps)  # one tenth


@njit(cache=True)
def outer(steps):
    return middle(1.0, steps) + 1.0  # calls middle


# Calls of one length could keep step with the sampler, which would then favour one line.
lengths = random.Random(1)
print(repeat(lambda: outer(lengths.randrange(50_000, 150_000)), float(sys.argv[1])), flush=True)
print("loaded" if outer.stats.cache_hits else "compiled", file=sys.stderr)
