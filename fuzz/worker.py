"""Runs one target under libFuzzer: `python -m fuzz.worker TARGET [libFuzzer's arguments]`."""

import os
import sys
from pathlib import Path

import atheris

from fuzz.sanitized import ROOT

# The packages whose branches guide each module of targets. Instrumenting all would be slow.
_GUIDES = {
    "binaries": ("formats", "symbols"),
    "code": ("formats", "tools", "unwind", "runtimes.jitdump", "runtimes.jit_code"),
    "recordings": ("formats", "pipeline.importing", "runtimes.v8", "store"),
    "engines": ("formats", "runtimes.v8"),
    "heaps": ("runtimes.v8.heap",),
    "scripts": ("symbols", "runtimes.cpython"),
    "tools": ("formats", "tools", "unwind"),
}


def _modules_outside(guides: tuple[str, ...]) -> list[str]:
    package = ROOT / "src" / "truestack"
    paths = (path.relative_to(package).with_suffix("") for path in package.rglob("*.py"))
    names = (".".join(path.parts) for path in paths)
    return [f"truestack.{name}" for name in names if not name.startswith(guides)]


def main() -> None:
    name, *arguments = sys.argv[1:]
    guides = _GUIDES.get(name.partition(".")[0], ())
    # Capstone asks for this when it loads its library, and the sanitizer cannot work with it.
    os.RTLD_DEEPBIND = 0
    # Stays on throughout, since truestack imports much of itself on demand.
    with atheris.instrument_imports(include=["truestack"], exclude=_modules_outside(guides)):
        from fuzz import catalog

        target = catalog.load(name)
        Path("corpus").mkdir()
        for number, seed in enumerate(target.seeds()):
            Path("corpus", f"seed-{number}").write_bytes(seed)
            # What a first run imports would otherwise count towards the time limit.
            target.run(seed)
        atheris.Setup([name, *arguments], target.run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
