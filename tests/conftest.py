import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.skips", "tests.support.tiers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
