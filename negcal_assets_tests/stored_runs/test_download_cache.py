"""A stored run whose metadata file is gone still identifies its downloads by MD5."""

import hashlib
import tarfile

from negcal_assets.sources.downloads import _get_entry_directory
from negcal_assets_tests import studies
from negcal_assets_tests.stored_runs.test_format_1 import ARCHIVE

PEAKS_URL = "https://www.encodeproject.org/files/F1/@@download/F1.bed.gz"


def test_another_cached_version_of_an_input_does_not_make_the_run_stale(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("NEGCAL_CACHE", str(tmp_path / "cache"))
    content = (tmp_path / "inputs" / "F2.bed.gz").read_bytes()
    path = _get_entry_directory(PEAKS_URL) / hashlib.md5(content).hexdigest() / "F1.bed.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    cell_options = ("--dataset", "SIM01_simB", "--arm", "gc")
    output = studies.run_negcal("explain", tmp_path / "runs" / "peaks", *cell_options).stdout
    assert "kmer4" in output and "OUT OF DATE" not in output
