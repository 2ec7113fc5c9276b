"""Shows that `check` and `inject` grow linearly: python -m benchmarks.large_dump [FUNCTIONS]

Every function has code and unwinding tables of its own and a line table, and none leaves a gap.
"""

import resource
import struct
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import paired
from benchmarks.tables import print_table
from tests.support import dumps, made_up_recording

START = 0x7F00_0000_0000
SAMPLES = 2000
ROUNDS = 7
COMMANDS = {
    "check --code none": ("check", "--code", "none", f"jit-{dumps.PID}.dump"),
    "check": ("check", f"jit-{dumps.PID}.dump"),
    "inject": ("inject", "-i", "perf.data", "-o", "jit.data"),
}


def prepare(folder: Path, count: int) -> None:
    path = folder / f"jit-{dumps.PID}.dump"
    address, addresses = START, []
    with path.open("wb") as file:
        file.write(dumps.header())
        for index in range(count):
            code, cfi = dumps.body(8 + 8 * (index % 13))
            code += b"\xb8" + struct.pack("<I", index) + b"\xcc" * (index % 61)
            file.write(dumps.lines(address, [(0, 1), (10, index), (len(code), index)]))
            file.write(dumps.function(f"function{index}", address, index, dumps.Body(code, cfi)))
            addresses.append(address + 10)
            address += len(code)
    hits = addresses[:: max(count // SAMPLES, 1)]
    made_up_recording.write(folder / "perf.data", path, [(2000, hit) for hit in hits])


def cpu_seconds(folder: Path, arguments: tuple[str, ...]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "truestack", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    # The functions are packed, which is an error to `check`.
    if result.returncode != (arguments[0] == "check") or b"Traceback" in result.stderr:
        sys.exit(result.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def main() -> None:
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    with tempfile.TemporaryDirectory() as name:
        folders = {count: Path(name, str(count)) for count in (largest // 4, largest)}
        for count, folder in folders.items():
            folder.mkdir()
            prepare(folder, count)
        arms = {
            f"{command} {count}": partial(cpu_seconds, folder, arguments)
            for command, arguments in COMMANDS.items()
            for count, folder in folders.items()
        }
        seconds = paired.run_rounds(arms, most=ROUNDS)
        files = len(list(folders[largest].glob("*.so")))
    rows = []
    for command in COMMANDS:
        small, large = (seconds[f"{command} {count}"] for count in folders)
        times = (paired.typical(each).text(1) for each in (small, large))
        rows.append([command, *times, paired.ratio(large, small).text(1)])
    header = ["Command", *(f"{count:,} functions, CPU s" for count in folders), "Growth"]
    note = f"Linear growth is 4 at most. ELF files that `inject` wrote: {files}."
    print_table("Large jitdumps", header, rows, note)


if __name__ == "__main__":
    main()
