"""The list of targets. `x.y` is the function `y` of targets/x.py, whose seeds come from `y_seeds`.

A target takes bytes, runs in an empty folder of its own, and may raise only a TruestackError.
"""

import importlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from truestack.errors import TruestackError

TARGETS = (
    *("code.jitdump", "code.check", "code.positions", "code.perf_map", "code.frame_flow"),
    *("binaries.eh_frame", "binaries.elf", "binaries.dwarf", "binaries.demangle"),
    *("binaries.placed_object", "binaries.kallsyms"),
    *("recordings.perf_data", "recordings.v8_log", "recordings.cpuprofile"),
    *("recordings.heapprofile", "recordings.chrome_trace", "recordings.pprof"),
    *("recordings.speedscope", "recordings.stack_lines", "recordings.firefox"),
    *("recordings.perf_script", "recordings.folded", "recordings.saved_profile"),
    *("scripts.source_map", "scripts.python_source"),
    *("engines.v8_files", "engines.jvm_file"),
    *("heaps.heap_image", "heaps.v8_positions", "heaps.v8_baseline", "heaps.v8_translations"),
    "tools.inject",
    *("core.perf_records", "core.ring", "core.walk", "core.stack_tree"),
    "agents.preload",
)


class Target(NamedTuple):
    function: Callable[[bytes], None]
    seeds: Callable[[], Iterable[bytes]]

    def run(self, data: bytes) -> None:
        with suppress(TruestackError):
            self.function(data)


def short_name(name: str) -> str:
    return name.partition(".")[2]


def load(name: str) -> Target:
    module_name, _, function = name.partition(".")
    module = importlib.import_module(f"fuzz.targets.{module_name}")
    return Target(getattr(module, function), getattr(module, f"{function}_seeds"))
