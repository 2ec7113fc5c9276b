"""Builds the compiled parts against the stable ABI: one wheel serves Python 3.11 and later."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(source)],
        depends=[str(header) for header in source.parent.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=["-O2", "-g0"],
        py_limited_api=True,
    )


loops = [extension(source) for source in sorted(Path("src").rglob("*.pyx"))]
agents = [extension(source) for source in sorted(Path("src/truestack/agents").glob("*.c"))]

setup(
    ext_modules=cythonize(loops, build_dir="build", include_path=["src"]) + agents,
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": True}},
)
