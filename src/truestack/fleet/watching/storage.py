"""A place, as the destination of a watcher's windows."""

import errno
import os
import time
from collections.abc import Callable

from truestack.fleet import layout
from truestack.fleet.destination import Rejected, Unavailable, Window
from truestack.fleet.places import Place, PlaceError
from truestack.fleet.places.folder import Folder
from truestack.fleet.watching.retention import RENEWAL_SECONDS, Limits, Retention
from truestack.fleet.writing.encoding import WindowEncoder

_PASSING = (errno.ENOSPC, errno.EDQUOT)


class Storage:
    """A parcel is a key, a newline and that file, so to send one twice does no harm.

    A window's source texts go before it, unless they went lately.
    """

    def __init__(
        self, place: Place, service: str, limits: Limits, notify: Callable[[str], None]
    ) -> None:
        self.name = str(place.folder or place.location)
        self._place, self._notify = place, notify
        self._encoder = WindowEncoder()
        self._retention = Retention(place, service, limits)
        # By key, when each text was last packed.
        self._offered: dict[str, float] = {}
        self._may_have_lost_texts = self._was_swept = False
        self._told: set[str] = set()

    def check(self) -> None:
        """Refuses a folder that can never be written. A full disk must not stop a program."""
        if (folder := self._place.folder) is None:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            raise PlaceError(f"cannot write {folder}: it is not a folder") from None
        except OSError as error:
            if error.errno in _PASSING:
                return
            raise PlaceError(f"cannot write {folder}: {error.strerror}") from error
        if not os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
            raise PlaceError(f"cannot write {folder}: it is read-only for this user")

    def pack(self, window: Window) -> list[bytes]:
        encoded = self._encoder.encode(window)
        now = time.monotonic()
        recent = {key: at for key, at in self._offered.items() if at > now - RENEWAL_SECONDS}
        files = {key: encode() for key, encode in encoded.sources.items() if key not in recent}
        self._offered = recent | dict.fromkeys(files, now)
        self._may_have_lost_texts |= window.dropped > 0
        files[encoded.key] = encoded.data
        return [b"%b\n%b" % (key.encode(), data) for key, data in files.items()]

    def send(self, parcel: bytes) -> None:
        head, _, data = parcel.partition(b"\n")
        if (kind := layout.parse(key := head.decode(errors="replace"))) is None:
            raise Rejected("it is not of this release's layout")
        self._tidy()  # which may be what frees a full disk
        try:
            if isinstance(kind, layout.SourceKey):
                self._put_source(key, data)
            else:
                self._place.put(key, data)
                self._retention.added(len(data), is_source=False)
        except PlaceError as error:
            raise Unavailable(str(error)) from error
        if self._may_have_lost_texts:
            self._may_have_lost_texts, self._offered = False, {}
        self._tidy()

    def _put_source(self, key: str, data: bytes) -> None:
        stored = self._place.stat(key)
        if stored is None and not self._retention.has_room_for_source(len(data)):
            self._tell_once("new source texts are left out, as they would take half of --max-size")
        elif stored is None or stored.modified < time.time() - RENEWAL_SECONDS:
            self._place.put(key, data)
            self._retention.added(0 if stored else len(data), is_source=True)

    def _tidy(self) -> None:
        if not self._was_swept and isinstance(self._place, Folder):
            self._was_swept = True
            for prefix in self._retention.prefixes:
                self._place.sweep(prefix)
        try:
            self._retention.enforce_if_due()
        except PlaceError as error:
            self._tell_once(f"old windows were not removed: {error}")

    def _tell_once(self, message: str) -> None:
        if (topic := message.partition(":")[0]) not in self._told:
            self._told.add(topic)
            self._notify(f"{self.name}: {message}")
