"""The whole positions file that lies beside a jitdump."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.positions_file import SUFFIX, CodePositions, PositionsReader, Record

_COMPRESSED = re.compile(r"\.(gz|zst|xz|bz2)$")


class PositionsFile:
    """Records and warnings come with their line numbers. Raises nothing for its contents."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[tuple[int, Record]] = []
        self.warnings: list[tuple[int, str]] = []
        # Why none of it, or no more of it, can be used.
        self.fault: str | None = None
        # The line in which the file ends, if that is not whole.
        self.cut_line: int | None = None
        reader = PositionsReader()
        try:
            self._read(reader)
        except FormatError as error:
            self.fault = str(error)
        except OSError as error:
            self.fault = f"it cannot be read: {error.strerror}"
        self.damage = reader.damage
        self.by_index = {
            record.code_index: record
            for _, record in self.records
            if isinstance(record, CodePositions)
        }

    @classmethod
    def beside(cls, dump: Path) -> Self | None:
        """It may be compressed as the dump is."""
        compression = match[0] if (match := _COMPRESSED.search(dump.name)) else ""
        stem = Path(dump.name.removesuffix(compression)).stem
        paths = (dump.parent / f"{stem}{SUFFIX}{ending}" for ending in ("", compression))
        return next((cls(path) for path in paths if path.is_file()), None)

    def _read(self, reader: PositionsReader) -> None:
        if not self.path.stat().st_size:
            raise FormatError("it is empty")
        with ExitStack() as cleanup, Input(self.path, cleanup).file().open("rb") as file:
            for number, line in enumerate(file, 1):
                records = reader.feed(line)
                if not line.endswith(b"\n"):
                    known_damage = len(reader.damage)
                    records = reader.finish()
                    if len(reader.damage) > known_damage and not records:
                        self.cut_line = number
                self.records += ((number, record) for record in records)
                self.warnings += ((number, text) for text in reader.warnings)
                reader.warnings.clear()
