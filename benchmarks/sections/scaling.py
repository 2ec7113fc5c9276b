"""Ten times the samples, functions or threads."""

from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks import paired
from benchmarks.process import Command, Usage, measure, scratch
from benchmarks.profilers import Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from benchmarks.truth.generator import generate
from benchmarks.workloads import PROGRAMS
from tests.support.command import TRUESTACK

_NOTE = "Figures are for truestack's own process, and include what it costs to start."


def run(settings: Settings) -> None:
    with scratch() as sources:
        entry = generate(1, sources).entry
        dimensions: dict[str, tuple[int, Callable[[int], Command]]] = {
            "samples": (2000, lambda count: [entry, str(count)]),
            "functions": (5000, lambda count: [PROGRAMS / "functions.js", str(count)]),
            "threads": (20, lambda count: [PROGRAMS / "threads.js", str(count)]),
        }
        rows = []
        for name, (count, arguments) in dimensions.items():
            count //= 10 if settings.quick else 1
            arms = {
                "small": partial(_cost, settings.node, arguments(count)),
                "large": partial(_cost, settings.node, arguments(10 * count)),
            }
            runs = paired.run_rounds(arms, most=settings.repeats)
            for step in ("record", "report"):
                small, large = ([each[step] for each in runs[arm]] for arm in arms)
                cpu = _growth([u.own_cpu for u in small], [u.own_cpu for u in large], 2)
                memory = _growth([u.peak_mb for u in small], [u.peak_mb for u in large], 0)
                rows.append([f"{count} to {10 * count} {name}", step, cpu, memory])
    print_table("Ten times as much", ["Growth", "Command", "CPU s", "Peak MB"], rows, _NOTE)


def _cost(node: str, arguments: Command) -> dict[str, Usage]:
    profiler = Truestack()
    with scratch() as folder:
        return {
            "record": measure(profiler.command(node, arguments, folder), folder),
            "report": measure([*TRUESTACK, "report", profiler.output], folder),
        }


def _growth(small: list[float], large: list[float], digits: int) -> str:
    factor = paired.ratio(large, small).text(1)
    return f"{median(small):.{digits}f} to {median(large):.{digits}f}, x{factor}"
