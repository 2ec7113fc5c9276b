"""python -m benchmarks.installed: the sizes of what `make dist` built, and how soon each starts."""

import sys
from functools import partial

from benchmarks import paired
from benchmarks.process import Command, measure, scratch
from benchmarks.tables import print_table
from tests.release.packages import CPU, NPM_INSTALL, npm_packages
from tests.support.dist import DIST, built

_WHEEL = "the wheel"


def main() -> None:
    files = sorted(path for path in DIST.rglob("*") if path.is_file())
    sizes = [[str(path.relative_to(DIST)), f"{path.stat().st_size / 1e6:.1f}"] for path in files]
    print_table("Downloads", ["File", "MB"], sizes)
    with scratch() as folder:
        (folder / "package.json").write_text("{}")
        measure(["npm", *NPM_INSTALL, "--cache", folder / "cache", *npm_packages()], folder)
        measure([sys.executable, "-m", "venv", "venv"], folder)
        # --help imports no other dependency.
        wheel = built("*_x86_64.whl" if CPU == "x64" else "*_aarch64.whl")
        measure([folder / "venv/bin/pip", "install", "--no-deps", wheel, "click"], folder)
        ours = folder / "node_modules/.bin/truestack"
        commands: dict[str, Command] = {
            _WHEEL: [folder / "venv/bin/truestack"],
            "the npm package": [ours],
            "the same, run by Node": ["node", ours],
            "the same, run by npx": ["npx", "--offline", "truestack"],
        }

        def seconds(command: Command) -> float:
            return measure([*command, "--help"], folder).wall

        arms = {name: partial(seconds, command) for name, command in commands.items()}
        times = paired.run_rounds(arms, most=30, seconds=60)
    rows = []
    for name, each in times.items():
        more = [ours - wheels for ours, wheels in zip(each, times[_WHEEL], strict=True)]
        rows.append([name, paired.typical(each).text(3), paired.typical(more).text(3)])
    print_table("truestack --help", ["From", "Seconds", "More than the wheel's"], rows)


if __name__ == "__main__":
    main()
