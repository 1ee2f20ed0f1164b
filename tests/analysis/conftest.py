import pytest

from tests.synthetic import new_store


@pytest.fixture
def results(tmp_path):
    """An empty store."""
    return new_store(tmp_path / "results")
