"""Goes round a call graph for some seconds, and then under sys.settrace to print its paths."""

import ctypes
import functools
import json
import os
import sys
import threading
import time


def leaf():
    total = 0
    for number in range(150):
        total += number * number
    for number in range(150):
        total ^= number
    return total


def plain():
    leaf()
    return leaf()


def recursive(levels):
    if levels:
        return recursive(levels - 1)
    return leaf()


def passing_on(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


@passing_on
def decorated():
    return leaf()


def producer():
    yield leaf()
    yield leaf()


def delegating():
    yield from producer()


def consumer():
    for _ in delegating():
        leaf()
    return sum(producer())


class Pause:
    def __await__(self):
        yield leaf()


async def awaited():
    await Pause()
    return leaf()


async def awaiting():
    await awaited()


def scheduler():
    for _ in awaiting().__await__():
        leaf()


def sort_key(_):
    return leaf()


def compare(_one, _other):
    return leaf() & 0


QSORT = ctypes.CDLL(None).qsort
COMPARE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
PAIR = (ctypes.c_int * 2)()


def through_c():
    sorted([1, 2], key=sort_key)
    QSORT(PAIR, 2, 4, COMPARE)


class Größe:
    def __init__(self):
        self.kept = leaf()

    @property
    def 大きさ(self):
        return leaf()


def objects():
    made = Größe()
    return made.大きさ


def failing():
    raise KeyError(leaf())


def catching():
    try:
        failing()
    except KeyError:
        leaf()


def tour():
    plain()
    recursive(20)
    decorated()
    consumer()
    scheduler()
    through_c()
    objects()
    catching()


def true_paths():
    paths = set()

    def trace(frame, _event, _argument):
        path, outer = [], frame
        while outer.f_code is not true_paths.__code__:
            path.append((outer.f_code.co_qualname, outer.f_lineno))
            outer = outer.f_back
        paths.add(tuple(reversed(path)))
        return trace

    sys.settrace(trace)
    tour()
    sys.settrace(None)
    return list(paths)


def touring(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20):
            tour()


def in_thread(seconds):
    touring(seconds)


def in_fork(seconds):
    touring(seconds)
    os._exit(0)


def main(seconds):
    touring(seconds)
    thread = threading.Thread(target=in_thread, args=[seconds])
    child = os.fork() or in_fork(seconds)
    os.waitpid(child, 0)
    thread.start()
    thread.join()
    print(json.dumps(true_paths()))


main(float(sys.argv[1]) / 3)
