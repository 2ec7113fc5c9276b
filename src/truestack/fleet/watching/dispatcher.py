"""Gives each window of a recording to every destination."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truestack.fleet.destination import Destination, Origin, Window
from truestack.fleet.watching.courier import Courier
from truestack.fleet.watching.spool import Spool
from truestack.fleet.watching.spool_folder import SpoolFolder
from truestack.fleet.watching.watch_reasons import FROM_OUTSIDE
from truestack.model.profile import Profile
from truestack.model.reasons import as_reason
from truestack.pipeline.pipeline_reasons import PASSIVE
from truestack.runtimes.v8.heap.heap_reasons import NAMED_FROM_MEMORY

# For the last windows to leave in. A server may never answer, but a busy disk does in the end.
_PARTING_SECONDS, _PARTING_SECONDS_OF_DISK = 5, 60
_LEAST_STEP_SECONDS = 0.5


def default_spool() -> Path:
    """systemd gives the first to a unit with StateDirectory=."""
    if os.path.isabs(state := os.environ.get("STATE_DIRECTORY", "").partition(":")[0]):
        return Path(state, "spool")
    base = os.environ.get("XDG_STATE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.local/state")
    return Path(base, "truestack", "spool")


class Dispatcher:
    """It has no thread and no file until it is started."""

    def __init__(
        self,
        destinations: Sequence[Destination],
        origin: Origin,
        notify: Callable[[str], None],
        *,
        spool: Path,
        spool_bytes: int,
    ) -> None:
        self._destinations, self._origin, self._notify = destinations, origin, notify
        self._spool, self._spool_bytes = spool.absolute(), spool_bytes
        self._couriers: list[Courier] = []
        self._watcher, self._count = os.urandom(8).hex(), 0
        self._first_offset = self._offset = _clock_offset()

    def start(self) -> None:
        self._couriers = [
            Courier(each, self._open_spool(each), self._notify) for each in self._destinations
        ]

    def deliver(self, profile: Profile) -> None:
        window = Window(self._restated(profile), self._origin, self._watcher, self._count)
        self._count += 1
        for courier in self._couriers:
            courier.post(window)

    def close(self) -> None:
        couriers, self._couriers = self._couriers, []
        for courier in couriers:
            courier.hurry()
        began = time.monotonic()
        for courier in couriers:
            is_disk = os.path.isabs(courier.name)
            courier.close(began + (_PARTING_SECONDS_OF_DISK if is_disk else _PARTING_SECONDS))

    def _open_spool(self, destination: Destination) -> Spool:
        """Only a watcher of the same service and destination may send what another has left."""
        whose = repr((self._origin.service, destination.name)).encode()
        try:
            folder = SpoolFolder(self._spool / hashlib.sha256(whose).hexdigest()[:16])
            return Spool(folder, self._spool_bytes)
        except OSError as error:
            cause = error.strerror or error
            self._notify(f"windows will wait in memory, not in {self._spool}: {cause}; see --spool")
            return Spool(None, self._spool_bytes)

    def _restated(self, profile: Profile) -> Profile:
        """Dates follow a clock that was set or a machine that slept, and advice suits `watch`."""
        if abs((offset := _clock_offset()) - self._offset) > _LEAST_STEP_SECONDS:
            self._offset = offset
        run, advice = profile.run, (PASSIVE.code, NAMED_FROM_MEMORY.code)
        started = run.started and run.started + self._offset - self._first_offset
        notes = (FROM_OUTSIDE if as_reason(x).code in advice else x for x in run.notes)
        return replace(profile, run=replace(run, started=started, notes=[*dict.fromkeys(notes)]))


def _clock_offset() -> float:
    """A delay between the two readings can only lower it."""
    return max(time.time() - time.monotonic() for _ in range(3))
