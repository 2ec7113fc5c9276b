"""DuckDB, as we run it: offline, and in bounded memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.fleet import schema
from truestack.fleet.extra import needs_extra
from truestack.formats.text import printable

with needs_extra():
    import duckdb
    from arro3.core import RecordBatch, RecordBatchReader, Table, list_flatten, list_offsets

Connection = duckdb.DuckDBPyConnection
EngineError = duckdb.Error
StatementError = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
# No damaged file is behind these.
NOT_FROM_DAMAGE = (
    duckdb.ConversionException,
    duckdb.OutOfRangeException,
    duckdb.InterruptException,
)

# Each thread holds some windows unpacked, which cannot spill.
_MOST_THREADS = 4
_MEMORY_LIMIT = "600MB"
_POLL_SECONDS = 0.1


def connect() -> Connection:
    """What passes the memory limit goes to a temporary folder."""
    spill = tempfile.TemporaryDirectory(prefix="truestack-spill-")
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "preserve_insertion_order": False,
            "memory_limit": _MEMORY_LIMIT,
            "temp_directory": spill.name,
            # A window is one row, so the planner would take the files for a join's small side.
            # Without these, it is the right side that is held in memory.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
    )
    weakref.finalize(connection, spill.cleanup)
    connection.execute(
        f"""SET threads = least(current_setting('threads'), {_MOST_THREADS});
        SET enable_progress_bar = false; SET TimeZone = 'UTC'"""
    )
    return connection


@contextmanager
def heeding_ctrl_c() -> Iterator[None]:
    """The engine swallows the KeyboardInterrupt that it meets, and raises an error of its own."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise KeyboardInterrupt from error


def run_interruptibly(connection: Connection, statement: Callable[[], object]) -> None:
    """The engine looks for signals only between its tasks, and one of a user's may never end."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(statement)
        try:
            # Any thread may take the signal, and would not wake this one.
            while wait([running], _POLL_SECONDS).not_done:
                pass
        finally:
            while not running.done():
                connection.interrupt()
                wait([running], _POLL_SECONDS)
        running.result()


def cause_of(error: Exception) -> str:
    """Without the statement, which the engine quotes."""
    return printable(" ".join(str(error).partition("\n\nLINE ")[0].split())[:400])


def quoted(text: str) -> str:
    """As a literal of SQL."""
    return "'" + text.replace("'", "''") + "'"


def scan(paths: Iterable[str | PathLike[str]]) -> str:
    """What follows FROM, to read these files. A folder's name may hold wildcards."""
    escapes = {ord(each): f"[{each}]" for each in "*?["}
    listed = ", ".join(quoted(str(Path(path).absolute()).translate(escapes)) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def window_files(paths: Iterable[str | PathLike[str]]) -> str:
    """A statement that gives the windows of these files, of which there may be none."""
    if paths := list(paths):
        return f"SELECT {', '.join(schema.WINDOW)} FROM {scan(paths)}"
    nothing = (f"NULL::{schema.sql_type(kind)} AS {name}" for name, kind in schema.WINDOW.items())
    return f"SELECT {', '.join(nothing)} LIMIT 0"


def give(connection: Connection, name: str, **columns: NDArray[np.int64]) -> None:
    """Makes a table of whole numbers."""
    connection.execute(
        f"CREATE OR REPLACE TABLE {name} ({', '.join(f'{each} BIGINT' for each in columns)})"
    )
    if len(next(iter(columns.values()))):
        arrays: Any = {key: np.ascontiguousarray(each, np.int64) for key, each in columns.items()}
        stream = Table.from_pydict(arrays).__arrow_c_stream__()
        connection.from_arrow(stream).insert_into(name)


def batches(connection: Connection, statement: str) -> Iterator[RecordBatch]:
    """The rows, some at a time."""
    try:
        yield from RecordBatchReader.from_stream(connection.sql(statement))
    except Exception as error:
        # Arrow's stream carries only the text of the engine's error, such as a file that is gone.
        if type(error) is not Exception:
            raise
        raise EngineError(str(error).removeprefix("C Data interface error: ")) from error


def lists_of(batch: RecordBatch, column: str) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The bounds of a column's lists of numbers, and their items."""
    lists = batch[column]
    return list_offsets(lists).to_numpy().astype(np.int32), list_flatten(lists).to_numpy()
