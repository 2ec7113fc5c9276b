"""Works in three steps and then sleeps. At SIGTERM, prints the CPU time of each function."""

import json
import random
import signal
import sys
import time
from collections import Counter


def work() -> None:
    for _ in range(100):
        sum(range(1000))


def first() -> None:
    work()


def second() -> None:
    work()


def third() -> None:
    work()


def nap() -> None:
    time.sleep(random.uniform(0.002, 0.008))


used = Counter[str]()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(json.dumps(used))))
print("ready", flush=True)
before = time.thread_time_ns()
while True:
    for step in (first, second, third, nap):
        step()
        now = time.thread_time_ns()
        used[step.__name__] += now - before
        before = now
