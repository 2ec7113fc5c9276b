"""What a rollup needs from an engine."""

from collections.abc import Sequence
from typing import Protocol

from truestack.errors import TruestackError
from truestack.fleet.layout import BatchKey
from truestack.fleet.places import Place

# A window is one row of about a megabyte, and an engine unpacks a whole row group at a time.
WINDOWS_IN_A_ROW_GROUP = 16
WINDOWS_IN_A_PART = 512


class BuildError(TruestackError):
    """An engine has failed. Other days may still be rolled up."""


class Builder(Protocol):
    # In one batch, which bounds the memory for their names.
    most_windows: int

    def build(self, place: Place, keys: Sequence[str], batch: BatchKey) -> None:
        """Writes every table of the batch, and nothing else, from windows in order of time.

        A file that is gone or damaged is left out. The batch's table `windows` tells which were.
        """


def name_field(name: str, place: int) -> str:
    """SQL for a part of the name of a window's file: 3 is its id, and 4 its checksum."""
    return f"split_part(split_part({name}, '.', 1), '-', {place})"
