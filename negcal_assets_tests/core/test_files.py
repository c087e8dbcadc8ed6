import hashlib

import pytest

from negcal_assets.core import files


def test_failed_build_leaves_no_cache_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("NEGCAL_CACHE", str(tmp_path))

    def fail_build(directory):
        (directory / "incomplete").touch()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        files.get_or_build_cache_entry("kind", "name", fail_build)
    entry = files.get_or_build_cache_entry("kind", "name", lambda path: (path / "data").touch())
    assert [path.name for path in entry.iterdir()] == ["data"]
    assert files.get_or_build_cache_entry("kind", "name", fail_build) == entry


def test_cached_checksum_is_invalidated_by_a_write(tmp_path, monkeypatch):
    monkeypatch.setenv("NEGCAL_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "MIN_BYTES_TO_CACHE_CHECKSUM", 0)
    monkeypatch.setattr(files, "MIN_AGE_SECONDS_TO_CACHE_CHECKSUM", -1)
    path = tmp_path / "data"
    for content in (b"first", b"second"):
        path.write_bytes(content)
        checksums = {files.compute_file_checksum(path) for _ in range(2)}
        assert checksums == {hashlib.sha256(content).hexdigest()}
    assert len(list((tmp_path / "checksums").iterdir())) == 2
