"""Runs a user's SQL over the chosen windows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from truestack.errors import TruestackError
from truestack.fleet.engine import EngineError, StatementError, cause_of, run_interruptibly
from truestack.fleet.reading.choice import Choice
from truestack.fleet.sql.views import VIEWS, define_views

_ROWS_AT_A_TIME = 2048


class QueryError(TruestackError):
    """The engine refuses a statement."""


class Answer(NamedTuple):
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


def run_query(choice: Choice, query: str) -> Answer:
    """The answer is kept by the engine, so that no failure comes after a part of it is shown."""
    connection = choice.connection

    def keep_answer() -> list[str]:
        define_views(choice, query)
        try:
            relation = connection.sql(query)
        except StatementError as error:
            hint = f" The views are {', '.join(VIEWS)}." * ("Table with name" in str(error))
            raise QueryError(cause_of(error) + hint) from error
        if relation is None:
            return []
        # Python has no type for a time with a zone without a further library.
        kept = [
            f"#{place}::TIMESTAMP" if str(kind) == "TIMESTAMP WITH TIME ZONE" else f"#{place}"
            for place, kind in enumerate(relation.types, 1)
        ]
        connection.execute("SET preserve_insertion_order = true; DROP TABLE IF EXISTS answer")
        run_interruptibly(connection, partial(relation.project(", ".join(kept)).to_table, "answer"))
        return list(relation.columns)

    def rows() -> Iterator[tuple[Any, ...]]:
        try:
            found = connection.execute("FROM answer")
            while some := found.fetchmany(_ROWS_AT_A_TIME):
                yield from some
        except EngineError as error:  # such as a value that Python has no type for
            raise QueryError(cause_of(error)) from error

    try:
        columns = choice.attempt(keep_answer)
    except EngineError as error:
        raise QueryError(cause_of(error)) from error
    return Answer(columns, rows() if columns else iter(()))
