"""truestack alone, for ten seconds, on each real program and each version of Node."""

from benchmarks import workloads
from benchmarks.process import scratch
from benchmarks.profilers import Truestack
from benchmarks.quality import QUALITY_HEADER, quality
from benchmarks.sections.settings import Settings
from benchmarks.tables import percent, print_table


def run(settings: Settings) -> None:
    profiler = Truestack()
    rows = []
    for name, workload in workloads.available_workloads().items():
        for major, node in settings.nodes.items():
            with scratch() as folder:
                result = workloads.run(
                    workload, profiler, node, folder, 1 if settings.quick else 10
                )
                usage = result.usage
                costs = (
                    f"{result.until_exit:.1f}",
                    f"{result.after_exit:.2f}",
                    percent(usage.own_cpu, usage.children_cpu),
                    f"{usage.peak_mb:.0f}",
                )
                rows.append([name, major, *quality(profiler, folder), *costs])
    header = ["Run s", "Exit to summary s", "Recorder CPU", "Recorder MB"]
    print_table("Each version of Node", ["Program", "Node", *QUALITY_HEADER, *header], rows)
