"""Runs one target under libFuzzer: `python -m fuzz.worker TARGET [libFuzzer's arguments]`."""

import os
import sys
from pathlib import Path

import atheris


def main() -> None:
    name, *arguments = sys.argv[1:]
    # Capstone asks for this when it loads its library, and the sanitizer cannot work with it.
    os.RTLD_DEEPBIND = 0
    # Stays on throughout, since truestack imports much of itself on demand.
    with atheris.instrument_imports(include=["truestack"]):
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
