"""Runs scenes.wat. Usage: run_wasm.py [PROFILER]"""

import sys
import time
from pathlib import Path

import wasmtime


def repeat(work, seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()


config = None
if sys.argv[1:]:
    config = wasmtime.Config()
    config.profiler = sys.argv[1]
store = wasmtime.Store(wasmtime.Engine(config))
module = wasmtime.Module(store.engine, Path(__file__).with_name("scenes.wat").read_text())
callback = wasmtime.Func(store, wasmtime.FuncType([], []), lambda: repeat(list, 0.4))
exports = wasmtime.Instance(store, module, [callback]).exports(store)
repeat(lambda: exports["outer"](store), 0.5)
exports["calls_host"](store)
