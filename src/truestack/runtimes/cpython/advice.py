"""Says why Python functions have no names, where that matters to a profile."""

import numpy as np

from truestack.model.frames import Kind
from truestack.model.profile import Profile
from truestack.runtimes.cpython.owners import INTERPRETER_PATH

_NOTICEABLE_SHARE = 0.05
_FIRST_WITH_TRAMPOLINES = 12
# Time in a JIT's code is not Python's.
_NAMED_KINDS = (Kind.PYTHON, Kind.JIT, Kind.WASM)
# No Python names its functions this early.
_START_UP = "Py_InitializeFromConfig"

TOO_OLD = (
    "Python 3.{minor} cannot name its functions to a profiler, so {share:.0%} of the samples show "
    "the interpreter's C functions in their place: use Python 3.12 or later."
)
SWITCHED_OFF = (
    "Python functions have no names in {share:.0%} of the samples. That takes Python 3.12 or "
    "later, started by `truestack record` or `truestack run`, or with PYTHONPERFSUPPORT=1. With "
    "-E, -I or PYTHON_JIT=1, add `-X perf`. `import` needs its /tmp/perf-PID.map."
)


def review(profile: Profile) -> None:
    functions = [frame.function for frame in profile.frames]
    evaluators = [each.name.startswith("_PyEval_EvalFrame") for each in functions]
    if not any(evaluators):
        return
    excuses = [each.kind in _NAMED_KINDS or each.name == _START_UP for each in functions]
    excused = _innermost(profile, excuses) >= 0
    evaluator = _innermost(profile, evaluators)
    nameless, counts = (evaluator >= 0) & ~excused, profile.samples["count"]
    share = counts[nameless].sum() / max(1, counts.sum())
    if share >= _NOTICEABLE_SHARE:
        commonest = functions[np.bincount(evaluator[nameless]).argmax()]
        version = INTERPRETER_PATH.search(commonest.module or "")
        minor = int(version[1]) if version and version[1] else _FIRST_WITH_TRAMPOLINES
        advice = TOO_OLD if minor < _FIRST_WITH_TRAMPOLINES else SWITCHED_OFF
        profile.run.warnings.append(advice.format(minor=minor, share=share))


def _innermost(profile: Profile, wanted: list[bool]) -> np.ndarray:
    """For each sample, the innermost wanted frame of its stack, or -1."""
    # The extra last node stands for "no parent", and each round doubles the distance searched.
    found = np.append(np.where(np.array(wanted)[profile.stack_frame], profile.stack_frame, -1), -1)
    above = np.append(profile.stack_parent, -1)
    while (above >= 0).any():
        found, above = np.where(found >= 0, found, found[above]), above[above]
    return np.asarray(found[profile.samples["stack"]])
