"""Threads' states and stalls: in the summary, and as tables of their own."""

from collections.abc import Iterator, Sequence

from truestack.analysis.batch_tools import is_batch_tool
from truestack.analysis.findings import Finding
from truestack.analysis.stalls import Activity, Stall, notable_stalls
from truestack.analysis.thread_states import (
    Condition,
    States,
    condition,
    has_loop,
    leading_thread,
    thread_states,
    throttling,
)
from truestack.analysis.wait_findings import wait_findings
from truestack.formats.text import counted
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.wall_time import SHORTEST_STALL_NS, STATES
from truestack.views.finding_wording import message, told_apart
from truestack.views.terminal.groups import thread_name, whose
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.wording import label, percent, place_of
from truestack.views.units import duration
from truestack.views.wait_wording import (
    ACTIVITY_WORDS,
    CAUSE_WORDS,
    COLLECTING,
    NOTABLE_ERROR_NS,
    cpu_count,
    stall_filter,
)

_NEARLY_ALL = 0.9
_LONG = f"of {duration(SHORTEST_STALL_NS)} or more"


def print_lead(profile: Profile, whole: Profile, screen: Screen) -> None:
    """Says what held the run up, unless that was only its own computing."""
    found, held = _one_of_each_kind(wait_findings(profile, whole)), condition(profile)
    thread = leading_thread(profile)
    if thread is not None and _is_one_stall(profile, thread):
        found = [finding for finding in found if finding.code != "serial-awaits"]
    if held is Condition.STARVED:
        found.sort(key=lambda finding: finding.code != "starved")
    elif held is Condition.BLOCKED and thread is not None:
        found.sort(key=lambda finding: finding.code != "sync-call")
        screen.paragraph("", _blocked(profile, thread), Style.YELLOW)
    elif held is Condition.IDLE and thread is not None and not found:
        screen.paragraph("", _idle(profile, whole, thread), Style.YELLOW)
    for finding in found:
        screen.paragraph("", message(finding, profile), Style.YELLOW)


def _is_one_stall(profile: Profile, thread: int) -> bool:
    """As under a stall's filter. Awaits that merely go on meanwhile do not explain it."""
    wall = thread_states(profile)[thread].wall
    return len(profile.stalls) == 1 and bool(profile.stalls["span_ns"][0] > _NEARLY_ALL * wall)


def _one_of_each_kind(findings: Sequence[Finding]) -> list[Finding]:
    """A call that blocks the loop also stalls it, which need not be said twice."""
    blocking = {each.function for each in findings if each.code == "sync-call"}
    heaviest: dict[str, Finding] = {}
    for finding in findings:
        if finding.code != "stall" or finding.function not in blocking:
            heaviest.setdefault(finding.code, finding)
    return list(heaviest.values())


def _blocked(profile: Profile, thread: int) -> str:
    states = thread_states(profile)[thread]
    harm = ", and its event loop could not turn" if has_loop(profile, thread) else ""
    return (
        f"The program was mostly blocked: a call held it for"
        f" {percent(states.blocked / states.wall, 0)} of the wall time{harm}."
        " Faster code will not help much."
    )


def _idle(profile: Profile, whole: Profile, thread: int) -> str:
    states = thread_states(profile)[thread]
    if Metric.AWAITED in whole.metrics:
        advice = "If it is slow, look at what it awaits."
    elif whole.run.loops_watched:
        advice = "If it is slow, record --async shows what it awaits."
    else:
        advice = "If it is slow, the cause lies in what it waits for."
    return (
        f"The program was mostly idle: it had nothing to do for"
        f" {percent(states.idle / states.wall, 0)} of the wall time. {advice}"
    )


def state_shares(states: States) -> Iterator[str]:
    for state, time_ns in zip(STATES, states, strict=True):
        if time_ns or state != "unseen":
            yield f"{state} {percent(time_ns / states.wall, 0)}"


def print_wall_time(profile: Profile, whole: Profile, screen: Screen) -> None:
    if (thread := leading_thread(profile)) is None:
        return
    facts: list[str | Span] = [*state_shares(thread_states(profile)[thread])]
    if quota := throttling(profile, whole, thread):
        facts.append(Span(f"cgroup throttled for {duration(quota.throttled_ns)}", Style.YELLOW))
    screen.items(label("Wall time"), [*facts, whose(profile, thread)])


def print_states(profile: Profile, whole: Profile, screen: Screen, limit: int) -> None:
    """The threads that were least idle come first."""
    states = thread_states(profile)
    shown = STATES if any(each.unseen for each in states.values()) else STATES[:-1]
    titles = "".join(f"{state:>9} " for state in shown)
    screen.line(Span(f"{titles} "[1:], Style.DIM), Span("Wall time by thread", Style.BOLD))
    for thread, row in sorted(states.items(), key=lambda each: each[1].idle - each[1].wall)[:limit]:
        cells = "".join(f"{duration(ns) if ns else '':>9} " for ns in row[: len(shown)])
        screen.line(f"{cells} "[1:], thread_name(profile, thread))
    _print_omitted(len(states) - limit, "more thread", screen)
    quotas = (throttling(profile, whole, thread) for thread in states)
    if quota := next(filter(None, quotas), None):
        screen.line()
        screen.paragraph(
            "",
            f"Threads were queued because their cgroup is limited to {cpu_count(quota.cpus)}:"
            f" it was throttled for {duration(quota.throttled_ns)}.",
            Style.YELLOW,
        )


def print_stall_count(profile: Profile, whole: Profile, screen: Screen) -> None:
    if not (found := notable_stalls(profile, whole)):
        thread = leading_thread(profile)
        if profile.run.loops_watched and thread is not None and has_loop(profile, thread):
            where = " in the main thread" * bool(len(profile.stalls))
            screen.line(label("Stalls"), f"none {_LONG}{where}")
        return
    total, longest = sum(each.span_ns for each in found), max(found, key=lambda s: s.span_ns)
    facts = [f"{len(found):,} {_LONG}", f"{duration(total)} in all"]
    if longest.function is None and is_batch_tool(whole):
        screen.items(label("Stalls"), [*facts, Span("as is usual in a batch tool", Style.DIM)])
        return
    screen.items(label("Stalls"), facts)
    cause = f", from {CAUSE_WORDS[longest.cause]}" if longest.cause else ""
    remarks = "".join(f", {each.text}" for each in _remarks(longest))
    screen.paragraph(
        label(""), f"longest: {duration(longest.span_ns)}{cause}, {_culprit(longest)}{remarks}"
    )
    screen.paragraph(label(""), stall_filter(longest, profile), Style.DIM)


def print_stalls(found: Sequence[Stall], profile: Profile, screen: Screen, limit: int) -> None:
    if not found:
        screen.paragraph("", why_no_stalls(profile))
        return
    title = f"{counted(len(found), 'stall')} {_LONG}, longest first"
    screen.line(
        Span(f"{'length':>8} {'at':>9}  {'began with':16}", Style.DIM), Span(title, Style.BOLD)
    )
    for stall in sorted(found, key=lambda each: -each.span_ns)[:limit]:
        cause = CAUSE_WORDS[stall.cause] if stall.cause else "(not known)"
        place = place_of(stall.stack[0], screen, room=0) if stall.stack else ""
        numbers = f"{duration(stall.span_ns):>8} {stall.time_ns / 1e9:>7.3f} s  {cause:16}"
        screen.line(numbers, _culprit(stall), Span(f"  {place}", Style.DIM))
        facts = [Span(stall.route)] if stall.route else []
        if stall.error_ns >= NOTABLE_ERROR_NS:
            facts.append(Span(f"length ± {duration(stall.error_ns)}", Style.DIM))
        options = Span(stall_filter(stall, profile), Style.DIM)
        screen.items(Span(" " * 20), [*_remarks(stall), *facts, options])
    _print_omitted(len(found) - limit, "shorter stall", screen)


def _print_omitted(count: int, what: str, screen: Screen) -> None:
    if count > 0:
        screen.line()
        screen.paragraph("", f"Not shown: {counted(count, what)}. --limit shows more.", Style.DIM)


def why_no_stalls(profile: Profile) -> str:
    if profile.run.loops_watched:
        return f"No stalls: no turn {_LONG} was seen."
    return "Stalls are not known: this profile did not watch an event loop."


def _culprit(stall: Stall) -> str:
    names = [told_apart(frame.function) for frame in stall.stack[:2]]
    if not names:
        return f"in {stall.callee.label}" if stall.callee else "in no one function"
    calling = f", calling {stall.callee.label}" if stall.callee else ""
    return f"in {' under '.join(names)}{calling}"


def _remarks(stall: Stall) -> Iterator[Span]:
    if stall.unsure:
        yield Span("unsure", Style.YELLOW)
    if stall.collection is not None:
        yield Span(f"mostly {COLLECTING[stall.collection]}", Style.YELLOW)
    elif stall.mostly not in (None, Activity.RUNNING):
        yield Span(f"mostly {ACTIVITY_WORDS[stall.mostly]}", Style.YELLOW)
