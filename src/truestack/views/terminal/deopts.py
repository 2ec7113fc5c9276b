"""The list of deopt sites."""

from collections.abc import Sequence

from truestack.analysis.deopts import DeoptSite
from truestack.analysis.source import Sources
from truestack.formats.text import counted
from truestack.model.frames import Frame, Kind
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.reasons import as_reason
from truestack.pipeline.pipeline_reasons import PASSIVE
from truestack.views.shape_wording import shapes_sentence
from truestack.views.terminal import deopt_log_reasons as reasons
from truestack.views.terminal.excerpts import excerpt
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.wording import (
    Scale,
    name_of,
    percent,
    place_of,
    print_remarks,
)
from truestack.views.units import duration

_OWN_SAMPLERS = {"perf", "ptrace"}
_INDENT = " " * 4
_ROUGH_SAMPLES = 10


def print_deopts(
    profile: Profile,
    shown: Sequence[DeoptSite],
    hidden: Sequence[DeoptSite],
    screen: Screen,
    *,
    limit: int | None,
    filtered_out: int,
) -> None:
    """`filtered_out` is the number of deopts that the filters dropped."""
    scale = Scale.of(profile)
    if filtered_out and not shown and not hidden:
        screen.line(f"No deopt passes these filters; the profile has {filtered_out:,}.")
    elif not profile.run.deopts_logged and not shown and not hidden:
        screen.paragraph(Span("warning: ", Style.YELLOW), why_not_logged(profile))
    else:
        _print_heading(shown, bool(hidden), profile, screen)
    sources, explained = Sources(profile), dict[str, int]()
    for rank, site in enumerate(shown[:limit], 1):
        screen.line()
        _print_site(rank, site, scale, screen)
        for depth, frame in enumerate(site.stack):
            _print_frame(frame, depth, sources, screen)
        if site.shapes:
            screen.paragraph(_INDENT, shapes_sentence(site.shapes))
        first = explained.setdefault(site.explanation, rank)
        if first == rank:
            screen.paragraph(_INDENT, site.explanation)
        else:
            screen.line(_INDENT, Span(f"Cause and fix as for {first}.", Style.DIM))
    _print_omissions(len(shown), limit, hidden, screen)
    print_remarks(profile, screen)


def why_not_logged(profile: Profile) -> str:
    samplers = set(profile.run.sampler.split("+"))
    if "v8-log" in samplers:
        return reasons.LOG_LACKS_DEOPTS
    if samplers.isdisjoint(_OWN_SAMPLERS):
        return reasons.IMPORT_LACKS_DEOPTS
    if any(as_reason(note).code == PASSIVE.code for note in profile.run.notes):
        return reasons.PASSIVE_HAS_NO_LOG
    if any(each.kind is Kind.JS or each.name.startswith("v8::") for each in profile.functions):
        # The run's own warning has the cause, and the remedy that suits it.
        return reasons.NO_LOG_WAS_READ
    return reasons.NOT_ON_V8


def how_often(site: DeoptSite) -> str:
    return counted(len(site.events), "time") if site.events else "before these samples"


def _events(sites: Sequence[DeoptSite]) -> int:
    return sum(len(site.events) for site in sites)


def _cost(nanoseconds: int, scale: Scale) -> str:
    return f"{duration(nanoseconds)} ({percent(nanoseconds / scale.whole.weight)})"


def _print_heading(
    sites: Sequence[DeoptSite], any_hidden: bool, profile: Profile, screen: Screen
) -> None:
    if not sites:
        screen.line("No deopts in own code or dependencies." if any_hidden else "No deopts.")
        return
    scale, why_no_cost = Scale.of(profile), "the profile has no timed samples"
    if profile.metric is not Metric.CPU:
        why_no_cost = f"it is CPU time, and not {profile.metric.title}"
    elif profile.run.summed:
        why_no_cost = "the samples are sums; choose fewer windows"
    heading = f"{counted(_events(sites), 'deopt')} at {counted(len(sites), 'site')}"
    if sites[0].cost_ns is None:
        heading += f"; their cost is not known, as {why_no_cost}"
    elif cost := sum(site.cost_ns or 0 for site in sites):
        heading += f" cost about {_cost(cost, scale)}"
    else:
        heading += ", with no measured cost"
    screen.paragraph("", heading, Style.BOLD)


def _print_site(rank: int, site: DeoptSite, scale: Scale, screen: Screen) -> None:
    screen.line(
        Span(f"{rank}.".ljust(len(_INDENT) - 1) + " ", Style.BOLD),
        name_of(site.function, screen, 40),
        Span(f": {site.reason}", Style.BOLD),
        Span("  deopt loop" if site.loop else "", Style.RED),
        Span("  normal tier-up" if site.routine else "", Style.DIM),
    )
    facts: list[str | Span] = []
    if site.cost_ns:
        rough = f", from {counted(site.samples, 'sample')}" if site.samples < _ROUGH_SAMPLES else ""
        facts.append(Span(f"cost {_cost(site.cost_ns, scale)}{rough}", Style.YELLOW))
        parts = ((site.slower_ns, "in slower tiers"), (site.compiling_ns, "compiling"))
        facts += [f"{duration(time)} {what}" for time, what in parts if time]
    elif site.cost_ns is not None:
        facts.append("no measured cost")
    first, last = (f"{site.causes[i].time_ns / 1e9:.2f}" for i in (0, -1))
    when = f"at {first} s" if first == last else f"from {first} to {last} s"
    facts.append(f"{how_often(site)}, {when}")
    facts.append(f"{site.kind}, out of {' and '.join(site.tiers)}" if site.tiers else site.kind)
    screen.items(Span(_INDENT), facts)


def _print_frame(frame: Frame, depth: int, sources: Sources, screen: Screen) -> None:
    screen.line(
        _INDENT + ("inlined into " if depth else "in "),
        name_of(frame.function, screen, 30),
        Span("  " + place_of(frame, screen, column=True), Style.DIM),
    )
    source = None if depth else sources.of(frame.function)
    if source is None or (text := source.line(frame.line)) is None:
        return
    gutter = f"{_INDENT}  {frame.line}"
    stripped = text.lstrip(" \t")
    column = frame.column and frame.column - (len(text) - len(stripped))
    shown = excerpt(
        frame.function, stripped, column, screen.width and screen.width - len(gutter) - 3
    )
    screen.line(Span(f"{gutter} │ ", Style.DIM), shown.text)
    if frame.column:
        margin = Span(" " * len(gutter) + " │ ", Style.DIM)
        screen.line(margin, Span(" " * shown.offset + "^", Style.RED))


def _print_omissions(
    sites: int, limit: int | None, hidden: Sequence[DeoptSite], screen: Screen
) -> None:
    beyond_limit = max(sites - (limit or sites), 0)
    omitted = []
    if routine := _events([site for site in hidden if site.routine]):
        omitted.append(counted(routine, "normal tier-up"))
    if in_runtime := _events(hidden) - routine:
        omitted.append(f"{counted(in_runtime, 'deopt')} in the runtime's own code")
    if beyond_limit or omitted:
        screen.line()
    if beyond_limit:
        more = counted(beyond_limit, "more site")
        screen.paragraph("", f"Not shown: {more}. -n {sites} shows all.", Style.DIM)
    if omitted:
        screen.paragraph("", f"Not shown: {', '.join(omitted)}. --all shows them.", Style.DIM)
