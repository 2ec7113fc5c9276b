"""Says why Python functions have no names or no lines, where that matters to a profile."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from truestack.capture.cpython import layouts
from truestack.model.frames import Kind
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.reasons import Reason
from truestack.runtimes import notices, unprepared
from truestack.runtimes.cpython import cpython_reasons
from truestack.runtimes.cpython.owners import INTERPRETER_PATH
from truestack.runtimes.notices import Notice
from truestack.runtimes.target import Host

_NOTICEABLE_SHARE = 0.05
_FIRST_WITH_TRAMPOLINES = 12
_READS_MEMORY = "ptrace"
# Time in a JIT's code is not Python's.
_NAMED_KINDS = (Kind.PYTHON, Kind.JIT, Kind.WASM)
# No Python names its functions this early.
_START_UP = "Py_InitializeFromConfig"


def without_names(host: Host, notice: Notice | None) -> "NamelessPython":
    versions = (INTERPRETER_PATH.search(mapping.original_path) for mapping in host.mappings)
    minor = next((int(found[1]) for found in versions if found and found[1]), None)
    if minor is not None and minor < layouts.OLDEST:
        too_old = cpython_reasons.TOO_OLD(minor=minor)
        return NamelessPython(too_old, too_old)
    if minor is not None and minor < _FIRST_WITH_TRAMPOLINES:
        why = cpython_reasons.HAS_NO_STUBS
    elif notice is not None:
        why = cpython_reasons.AGENT_STAYED_OUT(why=notices.explanation(notice))
    elif not host.target.live:
        why = cpython_reasons.IMPORTED
    elif unprepared.has_agent(host):
        why = cpython_reasons.NO_HOOK
    else:
        why = cpython_reasons.NO_AGENT(why=unprepared.why_no_agent(host))
    if minor is None or minor <= layouts.NEWEST:
        why = cpython_reasons.OR_PTRACE(why=why)
    return NamelessPython(why, cpython_reasons.UNREAD)


@dataclass(frozen=True)
class NamedByStubs:
    """A review of the processes that have trampolines, which frames from memory may replace."""

    # The warnings that their names have ended.
    endings: tuple[Reason, ...]
    is_live: bool

    def __call__(self, profile: Profile, pids: Set[int]) -> None:
        lineless = [f.function.kind is Kind.PYTHON and f.line is None for f in profile.frames]
        is_noticeable = _share(profile, pids, lineless) >= _NOTICEABLE_SHARE
        run = profile.run
        if run.sampler != _READS_MEMORY or is_noticeable:
            run.warnings += [each for each in self.endings if each not in run.warnings]
        has_remedy = self.is_live and run.sampler != _READS_MEMORY
        if is_noticeable and has_remedy and cpython_reasons.NO_LINES not in run.notes:
            run.notes.append(cpython_reasons.NO_LINES)


@dataclass(frozen=True)
class NamelessPython:
    """A review of the processes that lack names for one reason."""

    # The rest of the warning: with perf_event, and with the sampler that reads memory.
    why: str
    why_unread: str

    def __call__(self, profile: Profile, pids: Set[int]) -> None:
        functions = [frame.function for frame in profile.frames]
        evaluators = [each.name.startswith("_PyEval_EvalFrame") for each in functions]
        excuses = [each.kind in _NAMED_KINDS or each.name == _START_UP for each in functions]
        if (share := _share(profile, pids, evaluators, excuses)) >= _NOTICEABLE_SHARE:
            why = self.why_unread if profile.run.sampler == _READS_MEMORY else self.why
            profile.run.warnings.append(cpython_reasons.NAMELESS(share=share, why=why))


def _share(
    profile: Profile, pids: Set[int], having: Sequence[bool], lacking: Sequence[bool] = ()
) -> float:
    """Of all samples, those of these processes with one of some frames, and none of others."""
    if not any(having):
        return 0
    parents, frames, samples = profile.stack_parent, profile.stack_frame, profile.samples
    threads = np.array([profile.processes[t.process].pid in pids for t in profile.threads], bool)
    chosen = threads[samples["thread"]]
    chosen &= nearest(parents, np.array(having)[frames])[samples["stack"]] >= 0
    if lacking:
        chosen &= nearest(parents, np.array(lacking)[frames])[samples["stack"]] < 0
    return float(samples["count"][chosen].sum() / max(1, samples["count"].sum()))
