"""outer calls middle, which calls churn, for half a second of CPU time."""

import time


def churn(count):
    total = 1
    for step in range(count):
        total = (total * 31 + step) % 1009
    return total


def middle(count):
    return churn(count) + 1


def outer(seconds):
    stop = time.process_time() + seconds
    while time.process_time() < stop:
        middle(100_000)


outer(0.5)
