"""CPU time of truestack.emit for one small function: python benchmarks/emit.py"""

import os
import statistics
import tempfile
import time

from truestack import arch
from truestack.emit import Arena, Cfi, Code, Function, JitDump, Position, Script

BATCH, BATCHES = 50, 200
INSTRUCTIONS = bytes(32)
SAVED = ("rbp",) if arch.host() is arch.X86_64 else ("x29", "x30")
SCRIPT = Script("program.x")


def plain(number):
    cfi = Cfi().at(4).push(*SAVED).at(8).adjust_stack(32)
    cfi.at(24).adjust_stack(-32).at(28).pop(*SAVED)
    return f"function_{number}", INSTRUCTIONS, cfi


def with_cfi(number):
    return Code(*plain(number))


def with_positions(number):
    name, *rest = plain(number)
    function = Function(name, SCRIPT, 1, 1)
    positions = [(8 * line, Position(function, line + 1, 5)) for line in range(3)]
    return Code(function, *rest, positions=positions, tier="optimized")


def cases(folder):
    """Each takes a number that it has not seen before."""
    dump, off = JitDump(folder), JitDump(enabled=False)
    arena, ready = Arena(dump), with_cfi(0)
    file = os.open(os.path.join(folder, "reference"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    record = bytes(220)
    return {
        "one bare write of that size": lambda _: os.write(file, record),
        "announce finished code": lambda n: dump.load(ready, 2**32 + 256 * n),
        "build CFI and code, and announce": lambda n: dump.load(with_cfi(n), 2**33 + 256 * n),
        "the same, placed by the arena": lambda n: arena.place(with_cfi(n)),
        "the same, with three positions": lambda n: arena.place(with_positions(n)),
        "announce with the writer off": lambda n: off.load(ready, n),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        actions = cases(folder)
        timings = {name: [] for name in actions}
        # The cases take turns, so that a noisy moment hits them alike.
        for batch in range(BATCHES):
            for name, action in actions.items():
                start = time.thread_time()
                for number in range(batch * BATCH, (batch + 1) * BATCH):
                    action(number)
                timings[name].append((time.thread_time() - start) / BATCH * 1e6)
    medians = {name: statistics.median(values) for name, values in timings.items()}
    reference = next(iter(medians.values()))
    print(f"{'':36}{'median':>11}{'best':>11}{'in writes':>11}")
    for name, median in medians.items():
        print(f"{name:36}{median:8.2f} µs{min(timings[name]):8.2f} µs{median / reference:11.1f}")


if __name__ == "__main__":
    main()
