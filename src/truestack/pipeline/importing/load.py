"""Opens whatever a command is given as a profile."""

from collections.abc import Sequence
from pathlib import Path

from truestack import store
from truestack.errors import FormatError
from truestack.model.profile import Profile


def load(paths: Sequence[Path]) -> Profile:
    if len(paths) != 1:
        raise FormatError("give one saved profile")
    return store.load(paths[0])
