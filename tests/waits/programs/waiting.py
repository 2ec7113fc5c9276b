"""Sleeps, takes a lock, polls and keeps a pool, and prints how long each wait took."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

waits = {}
lock = threading.Lock()


def timed(wait):
    start = time.monotonic()
    wait()
    waits[wait.__name__] = 1000 * (time.monotonic() - start)


def in_sleep():
    time.sleep(1)


def in_pool():
    time.sleep(1)


def on_lock():
    lock.acquire(timeout=1)


with lock, ThreadPoolExecutor(1) as pool:
    pool.submit(int)  # starts its thread
    timed(in_sleep)
    pool.submit(timed, in_pool)
    timed(on_lock)
    timed(lambda: asyncio.run(asyncio.sleep(0.5)))
print(json.dumps(waits))
