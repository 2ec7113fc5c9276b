import pytest

from tests.service import stage


@pytest.fixture(scope="module")
def backends():
    with stage.backends() as variables:
        yield variables
