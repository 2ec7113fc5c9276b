"""All that is particular to one runtime: its flags, files and frames."""

from truestack.model import traits
from truestack.runtimes.cpython.cpython_traits import CPYTHON_TRAITS
from truestack.runtimes.v8.v8_traits import V8_TRAITS

# Whatever makes a profile, be it the pipeline or the store, imports this package first.
traits.declare(CPYTHON_TRAITS | V8_TRAITS)
