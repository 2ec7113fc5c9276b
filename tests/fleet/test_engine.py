import pytest

from truestack.fleet.engine import EngineError, batches, connect


def test_a_failure_in_the_middle_of_a_stream_is_the_engines():
    """A reader starts again on those, as when a rollup has removed a file."""
    late = "SELECT if(range < 3000000, range, error('gone')) FROM range(4000000)"
    with connect() as connection:
        stream = batches(connection, late)
        assert next(stream).num_rows
        with pytest.raises(EngineError, match="gone"):
            list(stream)
