"""Builds the compiled parts. One wheel serves Python 3.11 and later."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(
        "truestack cannot be installed into a free-threaded Python: its compiled parts need the "
        "GIL.\nInstall it into an ordinary Python. That need not be the one that runs your program."
    )

AGENTS = Path("src/truestack/agents/native")
PRELOAD = sorted({source.stem for source in AGENTS.glob("*.c")} - {"jvm_agent", "jvm_library"})


def loop(source: Path) -> Extension:
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(source)],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=["-O2", "-g0"],
        py_limited_api=True,
    )


def agent(name: str, parts: list[str]) -> Extension:
    """Linked against no C library, so that it loads under any. See system.h."""
    options = ["-O2", "-g0", "-std=gnu11", "-fvisibility=hidden", "-fno-stack-protector"]
    if sysconfig.get_platform().endswith("aarch64"):
        options.append("-mno-outline-atomics")
    return Extension(
        f"truestack.agents.{name}",
        [str(AGENTS / f"{part}.c") for part in parts],
        depends=[str(part) for part in AGENTS.glob("*.[ch]")],
        extra_compile_args=options,
        # An old loader reads only the older kind of hash table.
        extra_link_args=["-nostdlib", "-Wl,--hash-style=both"],
        py_limited_api=True,
    )


loops = [loop(source) for source in sorted(Path("src").rglob("*.pyx"))]
agents = [agent("preload", PRELOAD), agent("jvm_agent", ["jvm_library"])]
cache = "CYTHON_CACHE_DIR" in os.environ

setup(
    ext_modules=cythonize(loops, build_dir="build", include_path=["src"], cache=cache) + agents,
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": True}},
)
