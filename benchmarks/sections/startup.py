"""What a command costs before it has anything to do."""

import sys

from benchmarks.process import Command, measure, scratch
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table, spread
from tests.support.command import TRUESTACK


def run(settings: Settings) -> None:
    commands: dict[str, Command] = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "truestack --help": [*TRUESTACK, "--help"],
        "node -e 0": [settings.node, "-e", "0"],
        "truestack record -- node -e 0": [*TRUESTACK, "record", "--", settings.node, "-e", "0"],
    }
    with scratch() as folder:
        rows = [
            [name, spread([measure(command, folder).wall for _ in range(3 * settings.repeats)], 3)]
            for name, command in commands.items()
        ]
    print_table("Starting", ["Command", "Seconds"], rows)
