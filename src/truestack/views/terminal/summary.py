"""The summary: on one screen, where the time went and how far that can be trusted."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from truestack.analysis import overview
from truestack.analysis.amounts import Amount
from truestack.analysis.certainty import FEW_SAMPLES, certainty, reason_shares
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.explanation import Row, explain
from truestack.analysis.lookup import query_for
from truestack.analysis.owners import idle_samples, owner_split, tier_split
from truestack.analysis.routes import SIZES, TIMES
from truestack.analysis.selection import event_counts, one_event, one_metric, with_samples
from truestack.analysis.spans import WAITS
from truestack.analysis.summing import summed
from truestack.analysis.thread_states import Condition, condition, leading_thread
from truestack.formats.text import counted
from truestack.model.frames import Owner
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import End, Profile
from truestack.views.terminal.deopts import how_often
from truestack.views.terminal.findings import print_code_lead
from truestack.views.terminal.groups import on_host
from truestack.views.terminal.memory import print_memory, print_memory_lead, print_trends
from truestack.views.terminal.routes import print_served
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.summary_table import print_remainder, print_rows
from truestack.views.terminal.waiting import print_lead, print_stall_count, print_wall_time
from truestack.views.terminal.wording import (
    OWNER_NAMES,
    OWNER_STYLES,
    Scale,
    counted_rows,
    label,
    percent,
    place_of,
    print_remarks,
    print_scope,
    why_no_samples,
)
from truestack.views.units import duration

_ROWS_OF_WAITS = 3
_ITEMS = 4
_SMALL_SHARE = 0.005
_LARGE_SHARE = 0.05

_ENDS = {
    End.STACK_COPY_ENDED: "stop where the copy of the stack ends",
    End.UNKNOWN_CODE: "stop in unknown code",
    End.NO_UNWIND_INFO: "stop in code without unwinding information",
    End.REGISTER_UNKNOWN: "stop for want of a register",
    End.BAD_FRAME: "stop at a frame that makes no sense",
    End.TOO_DEEP: "deeper than the limit",
    End.NO_STACK: "sampled without a stack",
    End.NOT_RECORDED: "not recorded to the root",
}


def print_summary(
    profile: Profile,
    stream: TextIO,
    *,
    whole: Profile | None = None,
    file: Path | None = None,
    internals: bool = False,
) -> None:
    """`whole` is the profile before filters. With `file`, the last line says what to run next."""
    screen = Screen(stream)
    unfiltered = whole or profile
    shown = one_event(totals := summed(profile))
    whole = totals if whole is None or whole is profile else whole
    print_heading(shown, whole, screen)
    has_time = shown.metric.unit is Unit.NANOSECONDS
    if has_time:
        print_lead(profile, unfiltered, screen)
    print_memory_lead(profile, unfiltered, screen)
    if shown.metric is Metric.CPU:
        print_code_lead(shown, unfiltered, screen)
    waits = _explaining_waits(profile) if shown.metric is Metric.CPU else None
    idle = idle_samples(shown)
    busy = with_samples(shown, shown.samples[~idle]) if idle.any() else shown
    explanation = explain(one_event(profile), internals=internals)
    rows = explanation.rows
    screen.line()
    if waits:
        _print_waits(waits, screen, internals=internals)
    if rows:
        heading = "CPU" if waits else Scale.of(busy).heading
        print_rows(rows, Scale.of(busy), heading, screen)
        print_remainder(explanation, Scale.of(busy), screen)
        screen.line()
    else:
        screen.paragraph("", why_no_samples(shown, whole))
    if shown.metric is Metric.RETAINED:
        print_trends(profile, screen)
    if rows:
        print_splits(busy, screen)
    if has_time:
        print_wall_time(profile, unfiltered, screen)
        print_stall_count(profile, unfiltered, screen)
        print_served(profile, unfiltered, screen)
    print_memory(profile, unfiltered, screen)
    print_stacks(shown, whole, screen)
    has_deopts = shown.metric not in WAITS and _print_deopts(profile, unfiltered, screen)
    print_remarks(profile, screen, notes=True)
    if file and (rows or waits) and os.path.isfile(file):
        views = [f"--metric {waits.metric.label} --top-down"] if waits else []
        views += [_closer_look(rows, shown)] if rows else []
        views += ["--stalls"] * (len(profile.stalls) > 1)
        views += [f"--metric {m.label}" for m in SIZES if m in profile.metrics and has_time]
        views += ["--by package"] * any(row.package for row in rows)
        views += ["--by route"] * (len(profile.requests) > 0)
        screen.line()
        _print_next_steps(views, has_deopts, file, shown.metric, screen)


def print_heading(shown: Profile, whole: Profile, screen: Screen) -> None:
    # The run's own figures are those of CPU time, whichever metric is shown.
    run, on_cpu = whole.run, whole.showing(Metric.CPU)
    # A file of another profiler may have no CPU time at all.
    is_foreign = None in (run.wall_ns, run.rate_hz) and not len(on_cpu.samples)
    metric = shown.metric if is_foreign else Metric.CPU
    rows = counted_rows(sum(event_counts(whole.showing(metric)).values()), metric)
    if run.command:
        status = f"  ({run.ending})" if run.exit_status else ""
        screen.line(Span(shlex.join(run.command), Style.BOLD), Span(status, Style.YELLOW))
    clocks = overview.clocks(one_event(on_cpu))
    rate = f" at {run.rate_hz:,.0f} Hz" if run.rate_hz else ""
    facts = [*_times(clocks), f"{rows}{rate} ({run.sampler})"]
    screen.items(Span(""), facts)

    print_scope(shown, whole, screen)
    is_watched = len(whole.stretches) > 0
    if clocks.mostly_waited and clocks.wall_ns and shown.metric is Metric.CPU and not is_watched:
        busy = percent((clocks.busy_ns or 0) / clocks.wall_ns, 0)
        why = "This profile does not tell whether it was idle, blocked or starved of CPU."
        if Metric.BLOCKED in whole.metrics:
            why = "`--metric blocked` shows where it slept."
        said = f"The program mostly waited: it ran for {busy} of the wall time. {why}"
        screen.paragraph("", said, Style.YELLOW)


def _explaining_waits(profile: Profile) -> Profile | None:
    """The waits that say more about the run than its CPU time does."""
    held = condition(profile)
    if held is Condition.BLOCKED:
        blocked = one_metric(profile, Metric.BLOCKED)
        own = blocked.samples["thread"] == leading_thread(profile)
        waits = with_samples(blocked, blocked.samples[own])
    elif held is Condition.IDLE:
        waits = one_metric(profile, Metric.AWAITED)
    elif held is None and len(profile.requests):
        # Filters have chosen a route or a request, which has no states of its own.
        waits = max(
            (one_metric(profile, m) for m in TIMES), key=lambda each: each.samples["value"].sum()
        )
    else:
        return None
    return waits if waits.metric in WAITS and waits.samples["value"].any() else None


def _print_waits(waits: Profile, screen: Screen, *, internals: bool) -> None:
    scale, rows = Scale.of(waits), explain(waits, internals=internals).rows
    heaviest = sorted(rows, key=lambda row: -row.charged.weight)[:_ROWS_OF_WAITS]
    large = [row for row in heaviest if scale.fraction(row.charged) >= _LARGE_SHARE]
    shown = large or [row for row in heaviest if row.charged.samples]
    print_rows([row for row in rows if row in shown], scale, waits.metric.label, screen)
    screen.line()


def _times(clocks: overview.Clocks) -> Iterator[str]:
    if clocks.cpu_ns is not None:
        partial = clocks.sampled_ns is not None and clocks.sampled_ns < 0.8 * clocks.cpu_ns
        sampled = f" ({duration(clocks.sampled_ns or 0)} sampled)" if partial else ""
        yield f"{duration(clocks.cpu_ns)} CPU{sampled}"
    elif clocks.sampled_ns is not None:
        yield f"{duration(clocks.sampled_ns)} running"
    if clocks.wall_ns is not None:
        yield f"{duration(clocks.wall_ns)} wall"


def print_splits(profile: Profile, screen: Screen) -> None:
    # Whose code runs, and in which tier, says nothing of a wait.
    if profile.metric not in WAITS:
        _print_code_splits(profile, screen)
    _print_task_split(profile, screen)


def _shares(amounts: Iterable[tuple[str, Amount]], scale: Scale) -> list[str]:
    large = [each for each in amounts if scale.fraction(each[1]) >= _SMALL_SHARE]
    return [f"{name} {percent(scale.fraction(amount), 0)}" for name, amount in large[:_ITEMS]]


def _print_code_splits(profile: Profile, screen: Screen) -> None:
    scale = Scale.of(profile)
    owners = owner_split(profile)
    screen.items(
        label("Split"),
        (
            Span(f"{OWNER_NAMES[owner]} {percent(scale.fraction(amount), 0)}", OWNER_STYLES[owner])
            for owner, amount in owners.items()
        ),
    )
    screen.items(label("Tiers"), _shares(tier_split(profile).items(), scale))
    if next(iter(owners)) is Owner.NATIVE:
        modules = overview.module_split(profile).items()
        named = ((os.path.basename(module), amount) for module, amount in modules if module)
        screen.items(label("Binaries"), _shares(named, scale))


def _print_task_split(profile: Profile, screen: Screen) -> None:
    scale = Scale.of(profile)
    processes, threads = overview.process_split(profile), overview.thread_split(profile)
    if len(processes) > 1:
        names = (_task(each.label, each.pid) + on_host(profile, each) for each in processes)
        listed = _shares(zip(names, processes.values(), strict=True), scale)
        screen.items(label("Processes"), _and_more(listed, len(processes)))
    elif len(threads) > 1:
        named = ((profile.threads[index], amount) for index, amount in threads.items())
        listed = _shares(((_task(each.label, each.tid), amount) for each, amount in named), scale)
        screen.items(label("Threads"), _and_more(listed[:3], len(threads)))


def _task(name: str | None, number: int | None) -> str:
    return " ".join(filter(None, [name, None if number is None else f"[{number}]"])) or "unnamed"


def _and_more(listed: list[str], count: int) -> list[str]:
    return listed if count == len(listed) else [*listed, f"{count - len(listed):,} more"]


def print_stacks(shown: Profile, whole: Profile, screen: Screen) -> None:
    found, run = certainty(shown), whole.run
    facts: list[str | Span] = []
    if found.complete is not None and found.sure is not None:
        facts += [f"{percent(found.complete)} whole", f"{percent(found.sure)} sure"]
    if run.lost and shown.metric is Metric.CPU:
        # No filter can tell which of the lost samples it would have kept.
        taken = sum(event_counts(whole).values()) + overview.merged_samples(run)
        share = percent(run.lost / (run.lost + taken))
        facts.append(Span(f"{counted(run.lost, 'sample')} lost ({share})", Style.YELLOW))
    if run.throttled:
        times = counted(run.throttled, "time")
        facts.append(Span(f"throttled {times} by the kernel: lower -F", Style.YELLOW))
    if 0 < found.samples < FEW_SAMPLES and shown.metric not in WAITS:
        facts.append(Span("few samples, so shares are rough", Style.YELLOW))
    screen.items(label("Stacks"), facts)

    ends = {end: f"cut short: {text}" for end, text in _ENDS.items()}
    if shown.metric is Metric.BLOCKED:
        ends[End.NO_STACK] = "in waits that ended before their stack was read"
    cut, doubted = reason_shares(shown)
    reasons = [(part, ends[end]) for end, part in cut.items()]
    reasons += [(part, f"unsure: {doubt}") for doubt, part in doubted.items()]
    for index, (part, reason) in enumerate(sorted(reasons, reverse=True)[:3]):
        if index == 0 or part >= 2 * _SMALL_SHARE:
            screen.paragraph(label(""), f"{percent(part)} {reason}", Style.DIM)


def _print_deopts(profile: Profile, whole: Profile, screen: Screen) -> bool:
    sites = [site for site in deopt_sites(profile, whole) if site.notable]
    if not sites:
        if profile.run.deopts_logged:
            screen.line(label("Deopts"), "none in own code or dependencies")
        return False
    site = sites[0]
    cost = sum(each.cost_ns or 0 for each in sites)
    facts: list[str | Span] = [
        f"{sum(len(each.events) for each in sites):,} at {counted(len(sites), 'site')}"
    ]
    if site.cost_ns is not None:
        facts.append(f"cost about {duration(cost)}" if cost else "no measured cost")
    if loops := sum(each.loop for each in sites):
        facts.append(Span(counted(loops, "deopt loop"), Style.RED))
    screen.items(label("Deopts"), facts)
    run_ns = overview.clocks(one_event(profile)).sampled_ns or 0
    if site.cost_ns and (site.loop or site.cost_ns >= _SMALL_SHARE * run_ns):
        place = place_of(site.stack[0] if site.stack else site.function, screen, column=True)
        screen.paragraph(
            label(""),
            f"costliest: {duration(site.cost_ns)} in {site.function.label}, {site.reason}"
            f" at {place} ({how_often(site)})",
        )
    return True


def _closer_look(rows: list[Row], shown: Profile) -> str:
    with_lines = [f for row in rows if (f := row.function) and f.file and f.line]
    view = f"--lines {shlex.quote(query_for(shown, with_lines[0]))}" if with_lines else "--top-down"
    return _metric_option(shown.metric) + view


def _metric_option(metric: Metric) -> str:
    return "" if metric is Metric.CPU else f"--metric {metric.label} "


def _print_next_steps(
    views: list[str], has_deopts: bool, file: Path, metric: Metric, screen: Screen
) -> None:
    """`views` are options of `report`, the most useful first."""
    path = shlex.quote(f"./{file}" if str(file).startswith("-") else str(file))
    steps = [f"report {path} {views[0]}", f"view {path} {_metric_option(metric)}".rstrip()]
    screen.items(label("Next"), (Span(f"truestack {step}", Style.DIM) for step in steps))
    others = [f"report {view}" for view in views[1:]] + ["deopts"] * has_deopts
    screen.items(label("Also"), (Span(other, Style.DIM) for other in others))
