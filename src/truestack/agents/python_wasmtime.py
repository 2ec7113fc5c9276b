"""Switches on the jitdump of the `wasmtime` package, which has no switch in the environment."""

import ctypes
import functools
import sys
from typing import Any


def wasmtime_imported() -> None:
    wasmtime = sys.modules["wasmtime"]
    # Without our preloaded library, the dump would be left in the program's folder.
    claim_jitdump = getattr(ctypes.CDLL(None), "truestack_claim_jitdump", None)
    if claim_jitdump is None:
        return
    set_profiler, start_engine = wasmtime.Config.profiler.fset, wasmtime.Engine.__init__

    @functools.wraps(set_profiler)
    def choose_profiler(config: Any, profiler: str) -> None:
        set_profiler(config, profiler)
        config._profiler_is_chosen = True

    @functools.wraps(start_engine)
    def start_profiled(engine: Any, config: Any = None) -> None:
        config = wasmtime.Config() if config is None else config
        is_open = isinstance(config, wasmtime.Config) and not hasattr(config, "_profiler_is_chosen")
        if is_open and claim_jitdump():
            set_profiler(config, "jitdump")
        start_engine(engine, config)

    wasmtime.Config.profiler = property(fset=choose_profiler)
    wasmtime.Engine.__init__ = start_profiled
