"""What a watcher makes, and what it needs from somewhere that takes it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Protocol

from truestack.errors import TruestackError
from truestack.model.profile import Profile


@dataclass(frozen=True)
class Origin:
    """Whose windows these are. Each value is any text that the user gave."""

    host: str
    service: str
    version: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Window:
    """A whole profile, whose times count from its `run.started`.

    No two windows share both `watcher` and `number`, and no sample is in two.
    """

    profile: Profile
    origin: Origin
    # Random, in hexadecimal, and new each time that a watcher starts.
    watcher: str
    number: int
    # Earlier windows that never reached this destination, and that no other window tells of.
    dropped: int = 0


class Unavailable(TruestackError):
    """A destination may take the same parcel later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Rejected(TruestackError):
    """A destination will never take this parcel."""


class Destination(Protocol):
    @property
    def name(self) -> str:
        """A URL without secrets, or an absolute path. For messages, and to find its spool."""

    def pack(self, window: Window) -> list[bytes]:
        """Parcels may wait on disk, for a later watcher, so they are whole and hold no secret."""

    def send(self, parcel: bytes) -> None:
        """Makes one attempt, of bounded length. Raises `Unavailable` or `Rejected`."""


def retry_after_seconds(header: str | None) -> float | None:
    """HTTP's Retry-After is a count of seconds, or a date."""
    text = (header or "").strip()
    try:
        if text.isascii() and text.isdigit():
            return float(text)
        date = parsedate_tz(text)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None
