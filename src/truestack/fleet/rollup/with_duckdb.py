"""A batch's tables, made on this machine."""

from collections.abc import Sequence
from pathlib import Path

from truestack.fleet import catalog, engine, layout
from truestack.fleet.engine import Connection, EngineError
from truestack.fleet.layout import BatchKey
from truestack.fleet.places import Place
from truestack.fleet.rollup.builder import (
    WINDOWS_IN_A_PART,
    WINDOWS_IN_A_ROW_GROUP,
    BuildError,
    name_field,
)
from truestack.fleet.tables import DUCKDB, WINDOW_FILES, daily_tables
from truestack.pipeline.scratch import scratch_folder

_ONLY_PART = "part-0.parquet"
_NO_MEMORY = "Out of Memory"


class DuckDbBuilder:
    most_windows = 250_000

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._memory_bytes = memory_bytes

    def build(self, place: Place, keys: Sequence[str], batch: BatchKey) -> None:
        """The small files are opened once. The other tables are made from their copy."""
        with scratch_folder() as folder, engine.connect() as connection:
            try:
                connection.execute(f"SET temp_directory = {engine.quoted(str(folder / 'spill'))}")
                if self._memory_bytes:
                    connection.execute(f"SET memory_limit = '{self._memory_bytes}B'")
                parts = _stage(connection, place, keys, batch, folder)
            except EngineError as error:
                cause = str(error).partition("\n")[0]
                hint = "; raise --memory" if _NO_MEMORY in cause else ""
                raise BuildError(cause + hint) from error
            # Last, so that a kill seldom leaves anything in the place.
            for part, path in parts.items():
                place.put_file(part.key, path)


def _stage(
    connection: Connection, place: Place, keys: Sequence[str], batch: BatchKey, folder: Path
) -> dict[BatchKey, Path]:
    parts = {}
    for number, start in enumerate(range(0, len(keys), WINDOWS_IN_A_PART)):
        some, path = keys[start : start + WINDOWS_IN_A_PART], folder / f"{number}.parquet"
        with place.as_files(some) as found:
            sound, _ = catalog.sound_files(connection, [each for each in found if each])
            has_windows = _copy_windows(connection, sound, path)
        if has_windows:
            first, last = (int(Path(key).name.partition("-")[0]) for key in (some[0], some[-1]))
            name = layout.part_of_windows(first, last, number)
            parts[batch._replace(table=WINDOW_FILES, name=name)] = path
    if parts:
        connection.execute(f"CREATE VIEW {WINDOW_FILES} AS {engine.window_files(parts.values())}")
        for table, statement in daily_tables(DUCKDB).items():
            if table != WINDOW_FILES:
                path = parts[batch._replace(table=table, name=_ONLY_PART)] = folder / table
                _write(connection, statement, path)
    return parts


def _copy_windows(connection: Connection, paths: Sequence[Path], output: Path) -> bool:
    def copy(some: Sequence[Path]) -> bool:
        own = f"window_id = {name_field('parse_filename(filename)', 3)}"
        statement = f"{engine.window_files(some)} WHERE {own}"
        options = f", ROW_GROUP_SIZE {WINDOWS_IN_A_ROW_GROUP}"
        return bool(some) and _write(connection, statement, output, options) > 0

    try:
        return copy(paths)
    except EngineError:
        # One has just been removed, or is no window. A fault of any other kind comes again.
        return copy([path for path in paths if _is_window(connection, path)])


def _is_window(connection: Connection, path: Path) -> bool:
    try:
        connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({engine.window_files([path])})")
    except (EngineError, UnicodeDecodeError) as error:
        if _NO_MEMORY in str(error):
            raise
        return False
    return True


def _write(connection: Connection, statement: str, path: Path, options: str = "") -> int:
    """Returns the number of rows."""
    target = f"{engine.quoted(str(path))} (FORMAT parquet, COMPRESSION zstd{options})"
    count: int = connection.execute(f"COPY ({statement}) TO {target}").fetchall()[0][0]
    return count
