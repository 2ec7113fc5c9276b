"""A copy of the package whose compiled parts run under AddressSanitizer and UBSan."""

import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[1]

_SOURCES = ROOT / "src"
_JVM_AGENT = ("jvm_agent", "jvm_library")
_COMPILE = (
    *("gcc", "-shared", "-fPIC", "-O0", "-g1", "-fwrapv", "-fno-omit-frame-pointer"),
    *("-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    # The sanitizers' runtime is atheris's, since GCC's would take the coverage meant for libFuzzer.
    *("-nodefaultlibs", "-Wl,--no-as-needed", "-lc"),
    # Cython's own code reads packed structures through pointers.
    "-fno-sanitize=alignment",
    *("-DPy_LIMITED_API=0x030B0000", f"-I{sysconfig.get_path('include')}"),
)


def build(folder: Path) -> None:
    """Of the Cython modules, compiles only those that have changed since the last time."""
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(
        _SOURCES / "truestack", folder / "truestack", ignore=compiled, dirs_exist_ok=True
    )
    agents = folder / "truestack" / "agents"
    preload = [each for each in agents.glob("native/*.c") if each.stem not in _JVM_AGENT]
    subprocess.run([*_COMPILE, *preload, "-o", agents / "preload.abi3.so"], check=True)
    for source in folder.rglob("*.pyx"):
        library = source.with_suffix(".abi3.so")
        inputs = [source, *source.parent.glob("*.pxi"), *folder.rglob("*.pxd")]
        if library.exists() and all(library.stat().st_mtime > i.stat().st_mtime for i in inputs):
            continue
        print(f"Building {source.relative_to(folder)}", flush=True)
        subprocess.run([sys.executable, "-m", "cython", "-I", folder, source], check=True)
        subprocess.run([*_COMPILE, source.with_suffix(".c"), "-o", library], check=True)


def environment(folder: Path, largest_allocation_mb: int) -> dict[str, str]:
    """The variables with which Python uses that copy."""
    # The sanitizer looks for the C++ library's functions when it starts.
    atheris = distribution("atheris")
    preloaded = [str(atheris.locate_file("asan_with_fuzzer.so")), "libstdc++.so.6"]
    return {
        "PYTHONPATH": f"{folder}:{ROOT}",
        "LD_PRELOAD": ":".join(preloaded),
        # Python frees little at exit, and libFuzzer saves the input when the process aborts.
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:quarantine_size_mb=32:"
        f"malloc_context_size=2:max_allocation_size_mb={largest_allocation_mb}",
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    }
