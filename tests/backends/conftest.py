import pytest

from darknet_py.backends import child


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DARKNET_PY_AUTO_BUILD", raising=False)


@pytest.fixture
def builds_here(monkeypatch):
    """Builds run in the test's own process, where patches reach them and torch is already imported."""
    monkeypatch.setattr(child, "can_start", lambda: False)
