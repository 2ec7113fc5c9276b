"""What to tell the user when V8 has told less than it could."""

from collections.abc import Iterable

from truestack.model.reasons import Reason
from truestack.model.reports import Reports
from truestack.runtimes import notices, unprepared
from truestack.runtimes.notices import Notice
from truestack.runtimes.target import Host
from truestack.runtimes.v8 import v8_reasons
from truestack.runtimes.v8.flags import NO_MAGLEV_INLINING, NO_WASM_INLINING
from truestack.runtimes.v8.heap import heap_reasons
from truestack.runtimes.v8.isolate import Isolate


def without_log(host: Host, notice: Notice | None, *, has_names: bool) -> Reason:
    why, pid = _why_no_log(host, notice), host.target.pid
    return v8_reasons.without_log(program=host.name, pid=pid, has_names=has_names, why=why)


def tell_of_chromium(reports: Reports, *, has_names: bool, ran_unknown_code: bool) -> None:
    """Once for all its processes, most of which run no JavaScript."""
    if has_names:
        reports.warn(v8_reasons.CHROMIUM_WITHOUT_LOG)
    elif ran_unknown_code:
        reports.warn(v8_reasons.CHROMIUM_WITHOUT_NAMES)


def tell_of_naming_from_memory(host: Host, notice: Notice | None) -> None:
    """It is worth a warning only where the log was meant to be there."""
    if notice is None and not unprepared.was_meant_to_have_agent(host):
        host.reports.note(heap_reasons.NAMED_FROM_MEMORY)
    else:
        why, pid = _why_no_log(host, notice), host.target.pid
        host.reports.warn(heap_reasons.ESCAPED_THE_LOG(program=host.name, pid=pid, why=why))


def _why_no_log(host: Host, notice: Notice | None) -> Reason:
    if notice is not None:
        return v8_reasons.FLAGS_LEFT_OUT(why=notices.explanation(notice))
    if not host.target.live:
        return v8_reasons.IMPORTED
    if unprepared.has_agent(host):
        return v8_reasons.AGENT_SET_NO_FLAGS
    return v8_reasons.NO_AGENT(why=unprepared.why_no_agent(host))


def tell_of_lone_log(reports: Reports, isolate: Isolate, *, has_ticks: bool) -> None:
    if isolate.reader.cut_short:
        reports.warn(v8_reasons.LOG_CUT_SHORT)
    if not has_ticks:
        reports.warn(v8_reasons.NO_TICKS)
    else:
        reports.note(v8_reasons.TICKS_ARE_LIMITED)
    if has_ticks and not isolate.table.has_positions:
        reports.note(v8_reasons.NO_POSITIONS)
    if not isolate.has_deopts:
        reports.note(v8_reasons.NO_DEOPTS)


def tell_of_missing_flags(reports: Reports, missing: Iterable[str]) -> None:
    for flag in missing:
        reports.warn(v8_reasons.LACKS_FLAG(flag=flag.partition("=")[0]))


def tell_of_precision(reports: Reports, flags: set[str], *, ran_wasm: bool) -> None:
    for flag, what, matters in (
        (NO_MAGLEV_INLINING, "Maglev's inlining", True),
        (NO_WASM_INLINING, "inlining in WebAssembly", ran_wasm),
    ):
        if flag in flags and matters:
            reports.note(v8_reasons.PRECISE_TURNED_OFF(what=what, flag=flag))
