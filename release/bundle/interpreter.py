"""Debian's Python and the libraries under it, made to run from any folder of any Linux."""

import re
import shutil
from pathlib import Path

from release.debian import Debian
from release.workshop import ReleaseError, run

FILES = Path(__file__).with_name("files")
# Debian 12 has the Python on which the tests run.
CODENAME, PYTHON_VERSION, GLIBC_MINOR = "bookworm", "3.11", 36

_PYTHON = f"python{PYTHON_VERSION}"
_PACKAGES = f"""
    {_PYTHON}-minimal lib{_PYTHON}-minimal lib{_PYTHON}-stdlib libc6 libgcc-s1 libstdc++6 libbz2-1.0
    libexpat1 libffi8 liblzma5 libsqlite3-0 libssl3 libuuid1 zlib1g
""".split()
# They hold only the texts of licences that the others refer to.
_LICENCE_PACKAGES = ["base-files", "gcc-12-base"]
_LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
# Of the standard library: what is for Debian, for tests, or needs further libraries.
_LEFT_OUT = shutil.ignore_patterns(
    *("sitecustomize.py", "EXTERNALLY-MANAGED", "test", "_test*", "_xx*", "xx*", "*_test.*"),
    *("_crypt.*", "_curses*", "curses", "_dbm.*", "nis.*", "ossaudiodev.*", "readline.*"),
    *("pydoc_data", "turtle.py", "venv", "__pycache__"),
)


class Interpreter:
    def __init__(self, machine: str, work: Path) -> None:
        self.machine = machine
        self.debian, self.bundle = work / "debian", work / "truestack"
        # The names tell the version to a recording of it, such as the demo's without Node.
        self.python = self.bundle / "bin" / _PYTHON
        unpacked = Debian(CODENAME, machine).unpack(_PACKAGES + _LICENCE_PACKAGES, self.debian)
        self.packages = [package for package in unpacked if package.name in _PACKAGES]
        for folder in ("bin", "lib", "libexec"):
            (self.bundle / folder).mkdir(parents=True)
        shutil.copy(self._library(_LOADERS[machine]), self.bundle / "libexec" / "truestack")
        shutil.copy(self.debian / "usr/bin" / _PYTHON, self.bundle / "libexec" / _PYTHON)
        library = self.bundle / "lib" / _PYTHON
        shutil.copytree(self.debian / "usr/lib" / _PYTHON, library, ignore=_LEFT_OUT)
        # Such a file is all of sys.path, so that no Python of the system lends a module.
        paths = (f"../lib/{name}" for name in (_PYTHON, f"{_PYTHON}/lib-dynload", "packages"))
        Path(f"{self.python}._pth").write_text("\n".join([*paths, "import site\n"]))
        options = ("-static", "-Os", "-s", "-Wall", "-Wextra", "-Werror", f'-DPYTHON="{_PYTHON}"')
        run(f"{machine}-linux-gnu-gcc", *options, "-o", self.python, FILES / "launcher.c")
        shutil.copy(self.python, self.python.with_name("truestack"))
        self.add_libraries_for(self.bundle)

    def add_libraries_for(self, *folders: Path) -> None:
        """All that their binaries need, or the loader would take the system's where it has them."""
        binaries = [path for folder in folders for path in folder.rglob("*") if is_binary(path)]
        present = {_LOADERS[self.machine], *(path.name for path in binaries)}
        while binaries:
            tables = run("readelf", "--dynamic", "--wide", *binaries)
            missing = set(re.findall(r"\(NEEDED\).*\[(.+)\]", tables)) - present
            binaries = [self.bundle / "lib" / name for name in missing]
            for copy in binaries:
                shutil.copy(self._library(copy.name), copy)
            present |= missing

    def _library(self, name: str) -> Path:
        for folder in ("lib", "usr/lib"):
            if (path := self.debian / folder / f"{self.machine}-linux-gnu" / name).exists():
                return path
        raise ReleaseError(f"the bundle needs {name}; add its package to {__file__}")


def is_binary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
