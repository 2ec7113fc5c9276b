"""Each scene burns CPU in a known chain of functions. Usage: scenes.py SCENE..."""

import gc
import os
import signal
import sys
import threading
import time
import zlib


def spin(seconds=0.25):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number * number for number in range(2000))


class Shape:
    def area(self):
        def nested():
            spin()

        nested()


def chain():
    print(os.getpid(), flush=True)
    Shape().area()


def through_c():
    sorted([1], key=sort_key)


def sort_key(_):
    spin()


def compressing():
    data, end = os.urandom(100_000), time.thread_time() + 0.25
    while time.thread_time() < end:
        zlib.compress(data)


def collecting():
    kept, end = [[] for _ in range(100_000)], time.thread_time() + 0.25
    while time.thread_time() < end:
        gc.collect()
    return kept


def in_thread():
    spin()


def threads():
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()


def in_child():
    spin()
    os._exit(0)


def after_fork():
    spin()


def forking():
    if (child := os.fork()) == 0:
        in_child()
    os.waitpid(child, 0)
    after_fork()


def killed():
    spin()
    os.kill(os.getpid(), signal.SIGKILL)


def serving():
    print(os.getpid(), flush=True)
    spin(60)


def serving_in_child():
    if os.fork() == 0:
        serving()
    os.wait()


for scene in sys.argv[1:]:
    globals()[scene]()
