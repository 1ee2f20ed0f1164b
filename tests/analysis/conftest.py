import pytest

from tests.synthetic import new_store


@pytest.fixture
def results(tmp_path):
    """An empty store, which is not the default one."""
    return new_store(tmp_path / "store")
