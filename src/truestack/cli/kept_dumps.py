"""The folder of `record --keep-dumps`."""

import os
import shlex
from pathlib import Path

from truestack.errors import OutputError
from truestack.formats.text import counted


class KeptDumps:
    """Makes the folder, and later tells the recording's dumps from those that were there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"cannot keep dumps in {folder}: {error.strerror}") from None
        if not os.access(folder, os.W_OK):
            raise OutputError(f"cannot keep dumps in {folder}: it cannot be written")
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise OutputError(
                f"cannot keep dumps in {folder}: a dump is found by its executable mapping,"
                " and that file system is mounted noexec"
            )
        self._earlier = self._dumps()

    def outcome(self) -> str:
        new = sorted(path for path, _ in self._dumps() - self._earlier)
        if not new:
            return f"no dump was kept: no JIT wrote one to $JITDUMPDIR, which was {self.folder}"
        command = f"truestack check {shlex.quote(str(new[0]))}"
        return f"kept {counted(len(new), 'dump')} in {self.folder}; next: {command}"

    def _dumps(self) -> set[tuple[Path, int]]:
        return {(path, path.lstat().st_mtime_ns) for path in self.folder.rglob("*.dump")}
