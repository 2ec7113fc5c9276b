import pytest

from truestack.fleet import engine
from truestack.fleet.engine import EngineError, batches, connect


def test_a_failure_in_the_middle_of_a_stream_is_the_engines():
    """A reader starts again on those, as when a rollup has removed a file."""
    late = "SELECT if(range < 3000000, range, error('gone')) FROM range(4000000)"
    with connect() as connection:
        stream = batches(connection, late)
        assert next(stream).num_rows
        with pytest.raises(EngineError, match="gone"):
            list(stream)


def test_ctrl_c_ends_a_statement_that_is_one_endless_task(monkeypatch):
    wait, awaited = engine.wait, []

    def pressed_during_the_first(futures, _):
        awaited.extend(futures)
        monkeypatch.setattr(engine, "wait", wait)
        raise KeyboardInterrupt

    monkeypatch.setattr(engine, "wait", pressed_during_the_first)
    endless = "SELECT count(*) FROM range(10000000000000000) WHERE range % 7 = 3"
    with connect() as connection, pytest.raises(KeyboardInterrupt):
        engine.run_interruptibly(connection, lambda: connection.execute(endless).fetchall())
    assert isinstance(awaited[0].exception(), EngineError)
