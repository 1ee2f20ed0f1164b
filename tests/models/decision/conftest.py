import pytest

from tests.models.decision.parts import write_tiny_t5


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A model folder, and an empty cache for its conversion."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_tiny_t5(tmp_path / "tiny-t5")
