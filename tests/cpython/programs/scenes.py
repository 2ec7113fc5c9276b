"""Usage: scenes.py SCENE..."""

import os
import sys
import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def churning():
    """Each function is freed before the next is made, which then gets its address."""
    source = "def f{0}():\n for _ in range(3000): pass"
    end, number, addresses = time.thread_time() + 0.6, 0, []
    while time.thread_time() < end:
        number = (number + 1) % 100
        text = "\n" * number + source.format(100 + number)
        exec(compile(text, f"<{100 + number}>", "exec"), scope := {})
        addresses.append(id(scope[f"f{100 + number}"].__code__))
        (odd if number % 2 else even)(scope.pop(f"f{100 + number}"))
    print(len(addresses) // len(set(addresses)))


def odd(function):
    function()


def even(function):
    function()


def descend(levels, then):
    return descend(levels - 1, then) if levels else then()


def at_the_bottom():
    burn(0.25)


def deep():
    sys.setrecursionlimit(10**6)
    descend(3000, at_the_bottom)


def at_the_very_bottom():
    burn(0.1)


def too_deep():
    sys.setrecursionlimit(10**6)
    descend(20_000, at_the_very_bottom)


def napping():
    time.sleep(0.6)  # the nap


def napping_in_a_thread():
    (thread := threading.Thread(target=napping)).start()
    thread.join()


def busy():
    burn(0.5)  # the busy call


def serving():
    threading.Thread(target=resting, daemon=True).start()
    print(os.getpid(), flush=True)
    burn(120)  # the serving call


def resting():
    time.sleep(600)  # the rest


def in_a_subinterpreter():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    source = "import os, time\ndef inside():\n os.write(1, b'in\\n'); time.sleep(600)\ninside()"
    module.run_string(module.create(), source)


for scene in sys.argv[1:]:
    globals()[scene]()
