from truestack.formats.eh_frame import Fde
from truestack.model.rules import Rule

def search(table: memoryview, start: int) -> int | None:
    """Of sorted pairs of signed 4-byte numbers: the second of the last whose first is not above."""

def rule_at(fde: Fde, address: int) -> Rule | None:
    """The row of `cfi.rows` for an address inside the FDE. Numbers wrap at 64 bits."""
