import pytest

from negcal_assets.sources import http
from negcal_assets_tests.mock_portal import MockPortal


@pytest.fixture
def portal(tmp_path, monkeypatch):
    """An empty mock portal and an empty cache, for this process and its subprocesses."""
    with MockPortal() as mock_portal:
        for name, value in {**mock_portal.env, "NEGCAL_CACHE": str(tmp_path / "cache")}.items():
            monkeypatch.setenv(name, value)
        yield mock_portal


@pytest.fixture
def no_delays(monkeypatch):
    """Disable the rate limit and the retry backoff in this process."""
    monkeypatch.setattr(http, "REQUEST_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(http, "BACKOFF_FACTOR_SECONDS", 0)
