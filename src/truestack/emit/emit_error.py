"""What the library raises when a JIT describes its code wrongly."""

from truestack.errors import TruestackError


class EmitError(TruestackError):
    """The call would have given a profiler false information, or cannot be carried out."""
