"""PyPy, which names none of its compiled code."""

from truestack.model.code import Step
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import Guest


class PyPy(Guest):
    name = "pypy"
    why_nameless = guest_reasons.PYPY_NAMELESS

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        """The frame pointer's register points into the heap."""
        return Step(None)


SUPPORT = PyPy.support(r"libpypy[.\d]*-c\.so")
