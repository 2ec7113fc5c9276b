import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: left to `make test-all`")


@pytest.fixture(autouse=True, scope="session")
def _cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
