"""Takes windows to one destination, on a thread of its own, so that nothing waits for it."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from truestack.capture.target import describe_failure
from truestack.fleet.destination import Destination, Rejected, Unavailable, Window
from truestack.fleet.watching.spool import Spool

# A fault that lasts is told again this seldom.
_REMINDER_SECONDS = 600


class Backoff(NamedTuple):
    first: float = 1
    longest: float = 60
    # The most that a Retry-After can ask for.
    longest_asked: float = 3600

    def seconds(self, failures: int, asked: float | None) -> float:
        """Drawn, so that the hosts which one outage has met do not come back together."""
        ours = min(self.first * 2.0 ** min(failures - 1, 32), self.longest) * random.uniform(0.5, 1)
        return ours + min(asked or 0, self.longest_asked)


class Courier:
    """A window is spooled before it is sent, and leaves the spool only once it has arrived."""

    def __init__(
        self,
        destination: Destination,
        spool: Spool,
        notify: Callable[[str], None],
        backoff: Backoff = Backoff(),  # noqa: B008
    ) -> None:
        self.name = destination.name
        self._destination, self._spool = destination, spool
        self._notify, self._backoff = notify, backoff
        # Guards the spool and the flags.
        self._changed = threading.Condition()
        self._is_ending = self._is_closed = False
        self._failures = 0
        # By topic, when it may be told again.
        self._quiet_until: dict[str, float] = {}
        self._thread = threading.Thread(target=self._run, name="truestack-send", daemon=True)
        self._thread.start()

    def post(self, window: Window) -> None:
        with self._changed:
            dropped, lost = self._spool.dropped, self._spool.lost
        try:
            parcels = self._destination.pack(replace(window, dropped=dropped))
        except Exception as failure:
            self._tell("pack", f"a window could not be packed: {describe_failure(failure)}")
            with self._changed:
                self._spool.count_unpacked()
            return
        with self._changed:
            self._spool.add(parcels, tells=dropped)
            self._changed.notify()
            lost_now = self._spool.lost
        if lost_now > lost:
            self._tell("full", f"the oldest windows are being dropped, {lost_now:,} so far")

    def hurry(self) -> None:
        """From now on it stops at the first failure, or when the spool is empty."""
        with self._changed:
            self._is_ending = True
            self._changed.notify()

    def close(self, deadline: float) -> None:
        """Waits until that monotonic time at most."""
        self.hurry()
        self._thread.join(max(0.0, deadline - time.monotonic()))
        with self._changed:
            self._is_closed = True
            self._spool.close()
            waiting, lost = len(self._spool), self._spool.lost
        if waiting:
            self._tell("end", f"{_windows(waiting)} left in the spool, for the next watch")
        if lost:
            self._tell("lost", f"{_windows(lost)} dropped")

    def _run(self) -> None:
        while (parcel := self._next()) is not None:
            was_ending, failure = self._is_ending, self._send(parcel)
            with self._changed:
                if self._is_closed:
                    return
                if not isinstance(failure, Unavailable):
                    self._spool.settle(arrived=failure is None)
                    continue
                self._spool.put_back()
                if was_ending or not self._pause(failure.retry_after):
                    return

    def _next(self) -> bytes | None:
        with self._changed:
            while not self._is_closed:
                if (parcel := self._spool.take()) is not None or self._is_ending:
                    return parcel
                self._changed.wait()
        return None

    def _send(self, parcel: bytes) -> Exception | None:
        try:
            self._destination.send(parcel)
        except Unavailable as failure:
            self._failures += 1
            self._tell("down", f"windows wait in the spool: {failure}")
            return failure
        except Exception as failure:
            verb = "was refused" if isinstance(failure, Rejected) else "could not be sent"
            self._tell("refused", f"a window {verb}, and is dropped: {describe_failure(failure)}")
            return failure
        if self._failures:
            self._failures = 0
            self._tell("up", "it takes windows again")
        return None

    def _pause(self, asked: float | None) -> bool:
        """Whether to go on. The end brings one more attempt, unless we were asked to stay away."""
        began = time.monotonic()
        seconds = self._backoff.seconds(self._failures, asked)
        self._changed.wait_for(lambda: self._is_ending, seconds)
        return not self._is_ending or time.monotonic() >= began + (asked or 0)

    def _tell(self, topic: str, message: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(topic, 0):
            self._quiet_until[topic] = now + _REMINDER_SECONDS
            self._notify(f"{self.name}: {message}")


def _windows(count: int) -> str:
    return "1 window was" if count == 1 else f"{count:,} windows were"
