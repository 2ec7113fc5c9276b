"""What CPython's frames mean to the analysis."""

from truestack.model.frames import Kind
from truestack.model.traits import RuntimeTraits

CPYTHON_TRAITS = RuntimeTraits(only_interpreted=frozenset({Kind.PYTHON}))
