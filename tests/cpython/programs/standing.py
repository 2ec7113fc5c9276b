"""Threads that stand at odd places for ever. Each prints the stack that Python itself sees."""

import asyncio
import contextlib
import ctypes
import json
import os
import sys
import threading

NEVER, _ = os.pipe()
SAID = {}
DONE = threading.Semaphore(0)


def stand():
    os.read(NEVER, tell() or 1)


def tell():
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append((frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    SAID[threading.current_thread().name] = threading.get_native_id(), stack[::-1]
    DONE.release()


def in_generators():
    def inner():
        yield stand()

    def outer():
        yield from inner()

    sum(each for each in outer())


def in_coroutines():
    async def inner():
        await asyncio.sleep(0)
        stand()

    async def outer():
        await inner()

    asyncio.run(outer())


def in_a_throw():
    @contextlib.contextmanager
    def catching():
        try:
            yield
        except KeyError:
            stand()

    with catching():
        raise KeyError


def in_a_callback():
    def compare(_one, _other):
        stand()

    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, kind(compare))


def in_a_constructor():
    class Made:
        def __init__(self, stands):
            if stands:
                stand()

    # The call is specialized by then, and has a frame that no traceback shows.
    for number in range(5000):
        Made(number == 4999)


def in_a_recursion(levels=700):
    return in_a_recursion(levels - 1) if levels else stand()


def under_odd_names():
    class Text(str):
        pass

    def run(name, file):
        source = "\n" * 70_000 + "x = 1\n" * 3000 + "f(\n\n1,\n)"
        code = compile(source, "x", "exec").replace(co_qualname=name, co_filename=file)
        exec(code, {"f": lambda _: run(*names.pop()) if names else stand()})

    names = [("é", "/tmp/大.py"), (Text("of a subclass"), "🐍\n.py")]
    run("<b>", "a:b.py")


def in_c_threads():
    start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: stand())
    KEPT.append(start)
    ctypes.CDLL(None).pthread_create(ctypes.byref(ctypes.c_ulong()), None, start, None)


KEPT = []
SCENES = [
    in_generators,
    in_coroutines,
    in_a_throw,
    in_a_callback,
    in_a_constructor,
    in_a_recursion,
    under_odd_names,
    in_c_threads,
]
for scene in SCENES:
    threading.Thread(target=scene, name=scene.__name__, daemon=True).start()
    assert DONE.acquire(timeout=60)
print(json.dumps(SAID), flush=True)
os.read(NEVER, 1)
