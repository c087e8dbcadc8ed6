import os
from pathlib import Path

import pytest
from hypothesis import settings

from negcal_assets_tests import studies
from negcal_assets_tests.mock_portal import OFFLINE_URL
from negcal_assets_tests.shared_data import CHECKOUT, DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["PYTHONPATH"] = os.pathsep.join(
    map(str, [CHECKOUT, Path(__file__).parent / "subprocess_site"])
)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Use a temporary cache directory, and a loopback URL in place of the public portals."""
    os.environ["NEGCAL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["NEGCAL_ENCODE_URL"] = os.environ["NEGCAL_GENCODE_URL"] = OFFLINE_URL


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The path of a study file with six simulated datasets. Its files are read-only."""
    return studies.write_study(tmp_path_factory.mktemp("small_study"))


@pytest.fixture(scope="session")
def small_run(small_study, tmp_path_factory):
    """The run directory of `small_study`. Call `studies.copy_directory` before modifying it."""
    run_directory = tmp_path_factory.mktemp("small_run")
    studies.run_negcal("run", small_study, "--out", run_directory, "--workers", 1)
    return run_directory


@pytest.fixture(scope="session")
def loci_run(tmp_path_factory):
    """A read-only StudyContext of the real loci study. Copy its directory before modifying it."""
    return studies.build_study(DATA / "loci" / "study.yaml", tmp_path_factory.mktemp("loci_run"))
