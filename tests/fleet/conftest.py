import os

import pytest

from tests.support.object_store import BUCKET, object_store, point_at


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("store")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_place(s3_endpoint, monkeypatch):
    """The URL of an empty place in a real store, with the variables that lead to it."""
    point_at(s3_endpoint, monkeypatch)
    return f"s3://{BUCKET}/{os.urandom(4).hex()}/fleet"


@pytest.fixture(autouse=True)
def _spool_apart_from_the_users(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
