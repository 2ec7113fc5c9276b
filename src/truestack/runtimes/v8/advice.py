"""What to tell the user when V8 has told less than it could."""

from collections.abc import Iterable

from truestack.model.reports import Reports
from truestack.runtimes import notices, unprepared
from truestack.runtimes.notices import Notice
from truestack.runtimes.target import Host
from truestack.runtimes.v8.flags import NO_MAGLEV_INLINING, NO_WASM_INLINING
from truestack.runtimes.v8.isolate import Isolate

LOG_FLAGS = "--log-code --log-deopt --perf-prof"
MARKED_SINCE = "Its JavaScript is marked unsure from then on, and newer code has no names."
AFTER_DAMAGE = "its name may be out of date, since V8's log is damaged"
AFTER_SUSPENSION = "its name may be out of date, since V8's own profiler suspended the log"
SUSPENDED_LOG = (
    "V8's log has gaps, as it does while V8's own profiler runs (--cpu-prof, or the inspector's). "
    "Code made meanwhile lacks lines and inlining, or its name, and older interpreted frames are "
    "marked unsure: profile without that."
)


def without_log(host: Host, notice: Notice | None, *, has_names: bool) -> str:
    lacks = "lines, inlined functions and deopts" if has_names else "names"
    fact = (
        f"{host.name} (pid {host.target.pid}) ran without V8's logging flags, so its JavaScript "
        f"lacks {lacks}."
    )
    by_hand = f"give it {LOG_FLAGS} --redirect-code-traces."
    if notice is not None:
        return f"{fact} They were left out {notices.explanation(notice)}"
    if not host.target.live:
        return f"{fact} Run it with {LOG_FLAGS}, and import its isolate-*.log along."
    if unprepared.has_agent(host):
        return (
            f"{fact} Our library sets them only where it finds TRUESTACK_FOLDER and "
            f"TRUESTACK_MAX_SIZE in the environment, and V8's API at start-up. Otherwise, {by_hand}"
        )
    return f"{fact} {unprepared.why_no_agent(host)} Where truestack cannot be had, {by_hand}"


def tell_of_lone_log(reports: Reports, isolate: Isolate, *, has_ticks: bool) -> None:
    if isolate.reader.cut_short:
        reports.warn("The log is cut short in its last line. All before that was read.")
    if not has_ticks:
        reports.warn("The log has no ticks, so no time can be shown: add --prof to get them.")
    else:
        reports.note(
            "V8's ticks are of one thread, by the wall clock, without native callers. "
            "`truestack record` gives all threads, by CPU time, with whole stacks."
        )
    if has_ticks and not isolate.has_positions:
        reports.note("The log has no source positions: add --log-code for lines and inlining.")
    if not isolate.has_deopts:
        reports.note("Nothing in the log shows that deopts were logged: add --log-deopt.")


def tell_of_missing_flags(reports: Reports, missing: Iterable[str]) -> None:
    for flag in missing:
        reports.warn(f"This V8 has no {flag.partition('=')[0]}, so that flag was left out.")


def tell_of_precision(reports: Reports, flags: set[str], *, ran_wasm: bool) -> None:
    for flag, what, matters in (
        (NO_MAGLEV_INLINING, "Maglev's inlining", True),
        (NO_WASM_INLINING, "inlining in WebAssembly", ran_wasm),
    ):
        if flag in flags and matters:
            reports.note(
                f"--precise turned off {what} ({flag}), which this V8 does not describe. "
                "The program may run somewhat slower than it does unprofiled."
            )
