"""Ten times the samples, functions or threads."""

from collections.abc import Callable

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
            small, large = (_cost(settings.node, arguments(each)) for each in (count, 10 * count))
            for step in small:
                cpu = _growth(small[step].own_cpu, large[step].own_cpu, 2)
                memory = _growth(small[step].peak_mb, large[step].peak_mb, 0)
                rows.append([f"{count} to {10 * count} {name}", step, cpu, memory])
    print_table("Ten times as much", ["Growth", "Command", "CPU s", "Peak MB"], rows, _NOTE)


def _cost(node: str, arguments: Command) -> dict[str, Usage]:
    profiler = Truestack()
    with scratch() as folder:
        return {
            "record": measure(profiler.command(node, arguments, folder), folder),
            "report": measure([*TRUESTACK, "report", profiler.output], folder),
        }


def _growth(small: float, large: float, digits: int) -> str:
    return f"{small:.{digits}f} to {large:.{digits}f} (x{large / small:.1f})"
