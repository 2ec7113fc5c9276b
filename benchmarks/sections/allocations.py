"""How true the bytes of `--allocations` are, and what it costs the TypeScript compiler."""

from functools import partial
from statistics import median

from benchmarks import workloads
from benchmarks.paired import ratio, run_rounds
from benchmarks.process import scratch
from benchmarks.profilers import Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from tests.support import allocations
from tests.support.allocations import KEPT_BYTES, PROGRAMS

_ROUNDS_OF_SITES, _GARBAGE_MB = 20, 2000
_BUDGET_S, _TARGET = 120, 1.05
_ARMS = {"default": (), "--allocations": ("--allocations",)}


def run(settings: Settings) -> None:
    rows = [[major, *_sites(node), *_leak(node)] for major, node in settings.nodes.items()]
    header = "Node", "Total bytes", "Worst share, points", "The leak's rank", "Its bytes"
    note = "Four sites allocate 500 MB, by V8's own count. The leak is 50 MB among 2 GB of garbage."
    print_table("Errors of --allocations", header, rows, note)
    if workload := workloads.available_workloads().get("compiler"):
        _slowdown(workload, settings)


def _sites(node: str) -> list[str]:
    with scratch() as folder:
        profile, printed = allocations.run(folder, node, PROGRAMS / "sites.js", _ROUNDS_OF_SITES)
    total, share = allocations.errors_of_sites(allocations.allocated(profile), printed)
    return [f"{total:+.1%}", f"{100 * share:.1f}"]


def _leak(node: str) -> list[str]:
    with scratch() as folder:
        profile, _ = allocations.run(folder, node, PROGRAMS / "keeps.js", "leak", _GARBAGE_MB)
    lines = allocations.by_line(allocations.retained(profile)).most_common()
    for rank, ((name, _), size) in enumerate(lines, 1):
        if name == "keep":
            return [str(rank), f"{size / KEPT_BYTES - 1:+.1%}"]
    return ["none", "-"]


def _slowdown(workload: workloads.Workload, settings: Settings) -> None:
    def once(options: tuple[str, ...]) -> workloads.Run:
        with scratch() as folder:
            return workloads.run(workload, Truestack(options), settings.node, folder)

    arms = {arm: partial(once, options) for arm, options in _ARMS.items()}
    results = run_rounds(arms, seconds=0 if settings.quick else _BUDGET_S)
    rows = []
    for what, seconds in (
        ("The program, until its exit event", lambda run: run.until_exit),
        ("With the last collection and the report", lambda run: run.until_exit + run.after_exit),
    ):
        before, after = (list(map(seconds, results[arm])) for arm in _ARMS)
        slowdown = ratio(after, before)
        medians = (f"{median(each):.2f}" for each in (before, after))
        rows.append([what, *medians, slowdown.text(), slowdown.verdict(_TARGET)])
    title = f"What --allocations adds on the TypeScript compiler: {len(before)} rounds"
    print_table(title, ["", *(f"{arm}, s" for arm in _ARMS), "Ratio", f"Target {_TARGET}"], rows)
