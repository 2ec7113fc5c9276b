"""Slowdown and the recorder's CPU on runs that are long enough to outweigh their start."""

from functools import partial

from benchmarks import paired, workloads
from benchmarks.process import scratch
from benchmarks.profilers import PROFILERS, Profiler
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table, spread

_TOOLS = ("truestack", "cpu-prof", "perf-32k")
_TIMES_THE_WORK = 10


def run(settings: Settings) -> None:
    tools = {"none": Profiler()} | {n: PROFILERS[n] for n in _TOOLS if PROFILERS[n].available()}
    rows = []
    for program, workload in workloads.available_workloads().items():
        longer = workload._replace(
            rounds=1 if settings.quick else _TIMES_THE_WORK * workload.rounds
        )
        arms = {name: partial(_run, longer, tool, settings.node) for name, tool in tools.items()}
        runs = paired.run_rounds(arms, most=settings.repeats)
        plain = [each.until_exit for each in runs["none"]]
        for name, own in runs.items():
            usages = [each.usage for each in own if tools[name].separate]
            cpu = [100 * usage.own_cpu / usage.children_cpu for usage in usages]
            seconds = [each.until_exit for each in own]
            slowdown = paired.ratio(seconds, plain).text()
            rows.append([program, name, spread(seconds, 1), slowdown, spread(cpu, 1)])
    print_table("Longer runs", ["Program", "Tool", "Run s", "Slowdown", "Recorder CPU %"], rows)


def _run(workload: workloads.Workload, profiler: Profiler, node: str) -> workloads.Run:
    with scratch() as folder:
        return workloads.run(workload, profiler, node, folder)
