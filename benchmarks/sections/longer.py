"""Slowdown and the recorder's CPU on runs that are long enough to outweigh their start."""

from benchmarks import workloads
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
        runs: dict[str, list[workloads.Run]] = {name: [] for name in tools}
        for turn in range(settings.repeats):
            for name in list(tools)[:: -1 if turn % 2 else 1]:
                with scratch() as folder:
                    runs[name].append(workloads.run(longer, tools[name], settings.node, folder))
        for name, own in runs.items():
            pairs = zip(own, runs["none"], strict=True)
            slowdowns = [each.until_exit / plain.until_exit for each, plain in pairs]
            usages = [each.usage for each in own if tools[name].separate]
            cpu = [100 * usage.own_cpu / usage.children_cpu for usage in usages]
            seconds = [each.until_exit for each in own]
            rows.append([program, name, spread(seconds, 1), spread(slowdowns), spread(cpu, 1)])
    print_table("Longer runs", ["Program", "Tool", "Run s", "Slowdown", "Recorder CPU %"], rows)
