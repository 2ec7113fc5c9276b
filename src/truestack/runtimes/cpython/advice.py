"""Says why Python functions have no names, where that matters to a profile."""

import numpy as np

from truestack.model.frames import Kind
from truestack.model.passes import nearest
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
    evaluators = np.array([each.name.startswith("_PyEval_EvalFrame") for each in functions], bool)
    if not evaluators.any():
        return
    excuses = np.array([each.kind in _NAMED_KINDS or each.name == _START_UP for each in functions])
    parents, frames, leaves = profile.stack_parent, profile.stack_frame, profile.samples["stack"]
    excused = nearest(parents, excuses[frames])[leaves] >= 0
    evaluator = nearest(parents, evaluators[frames])[leaves]
    nameless, counts = (evaluator >= 0) & ~excused, profile.samples["count"]
    share = counts[nameless].sum() / max(1, counts.sum())
    if share >= _NOTICEABLE_SHARE:
        commonest = functions[np.bincount(frames[evaluator[nameless]]).argmax()]
        version = INTERPRETER_PATH.search(commonest.module or "")
        minor = int(version[1]) if version and version[1] else _FIRST_WITH_TRAMPOLINES
        advice = TOO_OLD if minor < _FIRST_WITH_TRAMPOLINES else SWITCHED_OFF
        profile.run.warnings.append(advice.format(minor=minor, share=share))
