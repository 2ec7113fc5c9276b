"""The batches of one service and day: what they cover, and their start and end of life."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import msgspec

from truestack.fleet import catalog, engine, layout
from truestack.fleet.catalog import Batch, Day
from truestack.fleet.engine import Connection, EngineError
from truestack.fleet.layout import BatchKey
from truestack.fleet.places import Entry, Place
from truestack.fleet.places.folder import Folder

# An unfinished batch is taken for abandoned after twice this, so none finishes as it is removed.
LONGEST_BUILD_S = 12 * 3600
# A reader that listed the day before this long ago has done so.
_SETTLED_S = 3600
_BATCH_ID = re.compile("[0-9]{19}-[0-9a-f]{8}")


def folder_of(batch: BatchKey) -> str:
    return f"{Day(batch.service, batch.date).folder(layout.DAILY)}/{batch.batch}"


class Batches:
    """Other rollups and retention change them at any time, so each question lists them anew."""

    def __init__(
        self, place: Place, day: Day, connection: Connection, warn: Callable[[str], None]
    ) -> None:
        self._place, self.day, self._connection, self._warn = place, day, connection, warn
        self._verdicts: dict[BatchKey, bool] = {}

    def new(self) -> BatchKey:
        return BatchKey(*self.day, layout.new_batch_id())

    def covered(self, ids: Collection[str]) -> set[str]:
        """Those of these windows that are in a finished batch that can be read to its end."""
        found: set[str] = set()
        for batch in self._finished(self._files()):
            if (shared := self.listed(batch, ids)) - found and self._is_sound(batch):
                found |= shared
        return found

    def written(self, done: BatchKey) -> Batch:
        """As far as its tables are in the place."""
        parts = defaultdict(list)
        for key in sorted(entry.key for entry in self._place.list(folder_of(done))):
            if isinstance(part := layout.parse(key), BatchKey) and part.table:
                parts[part.table].append(part)
        return Batch(done, dict(parts))

    def listed(self, batch: Batch, ids: Collection[str] | None = None) -> set[str]:
        """The batch's windows, or those of them that are among `ids`."""
        with self._place.as_files([part.key for part in batch.parts.get("windows", [])]) as paths:
            if not paths or None in paths:
                return set()
            statement = f"SELECT window_id FROM {engine.scan(filter(None, paths))}"
            if ids is not None:
                # As one text, since a list is handed over an item at a time.
                statement += " WHERE window_id IN (SELECT unnest(string_split(?, ',')))"
            try:
                rows = self._connection.execute(statement, None if ids is None else [",".join(ids)])
                return {window_id for (window_id,) in rows.fetchall()}
            except (EngineError, UnicodeDecodeError):
                return set()

    def finish(self, batch: Batch) -> bool:
        """Makes it count. Returns whether all of it is still there, as retention may take it."""
        tables = {table: [part.name for part in parts] for table, parts in batch.parts.items()}
        self._place.put(batch.done.key, json.dumps({"tables": tables}).encode())
        self._verdicts[batch.done] = self.written(batch.done) == batch
        return self._verdicts[batch.done]

    def remove(self, done: BatchKey) -> None:
        self._place.delete([done.key])
        self._place.delete([entry.key for entry in self._place.list(folder_of(done))])

    def tidy(self) -> None:
        """Removes what killed rollups left, and what rollups that ran together made twice."""
        if isinstance(self._place, Folder):
            self._place.sweep(self.day.folder(layout.DAILY))
        files, now = self._files(), time.time()
        changed = {done: max(each.modified for each in own) for done, own in files.items()}
        for done in files:
            if now - changed[done] > 2 * LONGEST_BUILD_S and not self._place.stat(done.key):
                self.remove(done)
        settled = [each for each in self._finished(files) if now - changed[each.done] > _SETTLED_S]
        # A batch only gives way to those of earlier names, so two never give way to each other.
        for position, batch in enumerate(settled[1:], 1):
            if self._is_repeat(batch, settled[:position]):
                self.remove(batch.done)

    def _is_repeat(self, batch: Batch, earlier: Iterable[Batch]) -> bool:
        if not (left := self.listed(batch)):
            return False
        for other in earlier:
            if left and (shared := self.listed(other, left)) and self._is_sound(other):
                left -= shared
        return not left

    def _files(self) -> dict[BatchKey, list[Entry]]:
        files, folder = defaultdict(list), self.day.folder(layout.DAILY)
        for entry in self._place.list(folder):
            name, slash, _ = entry.key.removeprefix(f"{folder}/").partition("/")
            if slash and _BATCH_ID.fullmatch(name):
                files[BatchKey(*self.day, name)].append(entry)
        return files

    def _finished(self, files: dict[BatchKey, list[Entry]]) -> list[Batch]:
        found = []
        for done in sorted(files):
            try:
                found.append(Batch(done, catalog.parts_of(done, self._place.get(done.key))))
            except FileNotFoundError:
                continue
            except (ValueError, RecursionError, msgspec.ValidationError):
                self._condemn(done, done.key)
        return found

    def _is_sound(self, batch: Batch) -> bool:
        if batch.done not in self._verdicts:
            self._verdicts[batch.done] = True
            for part in (part for parts in batch.parts.values() for part in parts):
                with self._place.as_files([part.key]) as (path,):
                    if path is None or catalog.sound_files(self._connection, [path])[1]:
                        del self._verdicts[batch.done]
                        self._condemn(batch.done, part.key)
                        break
        return self._verdicts[batch.done]

    def _condemn(self, done: BatchKey, key: str) -> None:
        # Retention removes this file first.
        if done not in self._verdicts and self._place.stat(done.key):
            self._warn(f"{key} is damaged or gone, so its batch replaces no windows")
        self._verdicts[done] = False
