import pytest

from tests.training.limiting.runs import quick_and_quiet


@pytest.fixture(autouse=True)
def _quick_and_quiet():
    with quick_and_quiet():
        yield
