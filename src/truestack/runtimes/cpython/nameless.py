"""Says why Python functions have no names, where that matters to a profile."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from truestack.model.frames import Kind
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.runtimes import notices, unprepared
from truestack.runtimes.cpython import cpython_reasons
from truestack.runtimes.cpython.owners import INTERPRETER_PATH
from truestack.runtimes.notices import Notice
from truestack.runtimes.target import Host

_NOTICEABLE_SHARE = 0.05
_FIRST_WITH_TRAMPOLINES = 12
# Time in a JIT's code is not Python's.
_NAMED_KINDS = (Kind.PYTHON, Kind.JIT, Kind.WASM)
# No Python names its functions this early.
_START_UP = "Py_InitializeFromConfig"


def without_names(host: Host, notice: Notice | None) -> "NamelessPython":
    versions = (INTERPRETER_PATH.search(mapping.original_path) for mapping in host.mappings)
    minor = next((int(found[1]) for found in versions if found and found[1]), None)
    if minor is not None and minor < _FIRST_WITH_TRAMPOLINES:
        why = cpython_reasons.TOO_OLD(minor=minor)
    elif notice is not None:
        why = cpython_reasons.AGENT_STAYED_OUT(why=notices.explanation(notice))
    elif not host.target.live:
        why = cpython_reasons.IMPORTED
    elif unprepared.has_agent(host):
        why = cpython_reasons.NO_HOOK
    else:
        why = cpython_reasons.NO_AGENT(why=unprepared.why_no_agent(host))
    return NamelessPython(why)


@dataclass(frozen=True)
class NamelessPython:
    """A review of the processes that lack names for one reason."""

    # The rest of the warning.
    why: str

    def __call__(self, profile: Profile, pids: Set[int]) -> None:
        functions = [frame.function for frame in profile.frames]
        evaluators = np.array([each.name.startswith("_PyEval_EvalFrame") for each in functions])
        if not evaluators.any():
            return
        excuses = np.array([f.kind in _NAMED_KINDS or f.name == _START_UP for f in functions])
        parents, frames, samples = profile.stack_parent, profile.stack_frame, profile.samples
        threads = np.array([profile.processes[t.process].pid in pids for t in profile.threads])
        nameless = (
            threads[samples["thread"]]
            & (nearest(parents, evaluators[frames])[samples["stack"]] >= 0)
            & (nearest(parents, excuses[frames])[samples["stack"]] < 0)
        )
        share = samples["count"][nameless].sum() / max(1, samples["count"].sum())
        if share >= _NOTICEABLE_SHARE:
            profile.run.warnings.append(cpython_reasons.NAMELESS(share=share, why=self.why))
