"""truestack with its own Python and glibc, as npm packages and as archives.

    truestack/
        bin/            truestack and python3.11, which are both files/launcher.c
        libexec/        glibc's dynamic loader, and the interpreter
        lib/            shared libraries, python3.11/, and in packages/ truestack and what it needs
        licenses/

It holds no symbolic links, which npm would drop.
"""

import platform
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from release import wheels
from release.bundle import licenses, packing, python_packages
from release.bundle.interpreter import FILES, Interpreter
from release.workshop import run


def build(machines: Sequence[str]) -> None:
    sources = {machine: wheels.wheel_of(machine) for machine in machines}
    version = sources[machines[0]].name.split("-")[1]
    with tempfile.TemporaryDirectory(prefix="truestack-bundles-") as folder:
        work = Path(folder)
        with ThreadPoolExecutor() as pool:
            # This machine's installs and compiles for all, whichever Python runs us.
            needed = list(dict.fromkeys([platform.machine(), *machines]))
            made = pool.map(lambda machine: Interpreter(machine, work / machine), needed)
            interpreters = dict(zip(needed, made, strict=True))
            python = interpreters[platform.machine()].python

            def fill(machine: str) -> dict[str, Path]:
                return _fill(interpreters[machine], sources[machine], version, python)

            trees = dict(zip(machines, pool.map(fill, machines), strict=True))
            run(
                python, FILES / "compile.py", *(t for each in trees.values() for t in each.values())
            )
            jobs = [
                pool.submit(packing.pack_tree, name, machine, version, tree)
                for machine, each in trees.items()
                for name, tree in each.items()
            ]
            for job in jobs:
                job.result()
        packing.pack_main_packages(version, work)


def _fill(interpreter: Interpreter, wheel: Path, version: str, python: Path) -> dict[str, Path]:
    """Returns the bundle's folder and that of its addition for `watch`, by their names."""
    bundle, machine = interpreter.bundle, interpreter.machine
    fleet = bundle.with_name(packing.FLEET)
    ours, further = bundle / "lib" / "packages", fleet / f"packages-{version}"
    python_packages.install(wheel, machine, python, ours, further)
    for name in ("sitecustomize.py", "truestack_bundle.py"):
        shutil.copy(FILES / name, ours)
    interpreter.add_libraries_for(bundle, fleet)
    licenses.write(bundle, ours, interpreter)
    licenses.write(fleet, further)
    return {packing.MAIN: bundle, packing.FLEET: fleet}
