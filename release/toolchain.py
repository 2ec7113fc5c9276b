"""Compiles for either machine and an old glibc: the system's GCC, with conda-forge's sysroot."""

import shlex
import shutil
import sysconfig
from pathlib import Path

from release.workshop import CACHE, ReleaseError, conda_prefix, run

# That of NumPy's wheels, and of Node's official builds.
GLIBC = "2.28"


def platform_tag(machine: str) -> str:
    return f"manylinux_{GLIBC.replace('.', '_')}_{machine}"


def variables(machine: str) -> dict[str, str]:
    """For setuptools. They replace the options that this Python was built with, run path included.

    The compiler is to run in a folder that `copy_python_headers` has prepared.
    """
    gcc = f"{machine}-linux-gnu-gcc"
    if not shutil.which(gcc):
        package = f"gcc-{machine.replace('_', '-')}-linux-gnu"
        raise ReleaseError(f"{gcc} is missing; Debian and Ubuntu have it in {package}")
    prefix = conda_prefix("sysroot", machine, f"sysroot_linux-{_conda_name(machine)}={GLIBC}")
    sysroot = prefix / f"{machine}-conda-linux-gnu" / "sysroot"
    # A cross compiler looks in its own glibc first, whatever --sysroot says.
    own_headers = run(gcc, "-print-file-name=include").strip()
    headers = ["-nostdinc", f"-isystem{own_headers}", f"-isystem{sysroot}/usr/include"]
    libraries = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"]
    ccache = ["ccache"] if shutil.which("ccache") else []
    return {
        "_PYTHON_HOST_PLATFORM": platform_tag(machine),
        "CC": shlex.join([*ccache, gcc, *headers, "-Ipython-headers"]),
        # Else a function that the old glibc lacks would fail only there, when it is loaded.
        "CFLAGS": "-DNDEBUG -fwrapv -Werror=implicit-function-declaration",
        "CPPFLAGS": "",
        "LDSHARED": shlex.join([gcc, "-shared", "-pthread", *libraries]),
        "LDFLAGS": "",
        "CCACHE_DIR": str(CACHE / "ccache"),
        "CCACHE_MAXSIZE": "300M",
        "CYTHON_CACHE_DIR": str(CACHE / "cython"),
    }


def copy_python_headers(folder: Path) -> None:
    """This Python's headers serve both machines, whose types have the same sizes."""
    headers, copy = Path(sysconfig.get_path("include")), folder / "python-headers"
    shutil.copytree(headers, copy)
    # Debian's pyconfig.h only includes that of the compiler's machine, which may not be installed.
    real = headers.parent / (sysconfig.get_config_var("MULTIARCH") or "") / headers.name
    if (real / "pyconfig.h").exists():
        shutil.copy(real / "pyconfig.h", copy)


def _conda_name(machine: str) -> str:
    return machine.removeprefix("x86_")
