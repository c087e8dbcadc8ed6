"""A user's scikit-learn estimator as a model of a simulated study."""

import numpy as np

from negcal_assets_tests import studies
from negcal_assets_tests.studies import run_negcal

FITS_PER_CELL = 15
# Equivalent to kmer2. Each call appends one byte to fit_log, and call number `failing_call` raises.
FACTORY_SOURCE = """
from pathlib import Path
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def create_estimator():
    with Path(__file__).with_name("fit_log").open("a") as log:
        log.write("x")
        if log.tell() == {failing_call}:
            raise RuntimeError("out of memory")
    vectorizer = CountVectorizer(analyzer="char", ngram_range=(2, 2))
    return make_pipeline(vectorizer, LogisticRegression(tol=1e-9, solver="newton-cholesky"))
"""


def test_an_estimator_is_cross_fitted_resumes_after_a_failure_and_refits_after_an_edit(tmp_path):
    input_directory, run_directory = tmp_path / "in", tmp_path / "out"
    models = ["kmer2", "custom=user_model:create_estimator"]
    study_path = studies.write_study(input_directory, proteins=1, arms=["gc"], models=models)
    module_path, fit_log_path = input_directory / "user_model.py", input_directory / "fit_log"
    module_path.write_text(FACTORY_SOURCE.format(failing_call=9))
    command = ("run", study_path, "--out", run_directory, "--workers", 1)
    assert "out of memory" in run_negcal(*command, status=1).stdout

    run_negcal(*command)
    assert len(fit_log_path.read_text()) == 2 * FITS_PER_CELL + 1  # only the failed fit is repeated
    assert not list(run_directory.rglob("*.fit-*"))
    table = studies.read_result_table(run_directory, "nested_auroc")
    table = table.set_index(["model", "dataset", "arm", "estimator"])
    actual, expected = table.loc["custom"], table.loc["kmer2"]
    np.testing.assert_allclose(actual.model_auroc, expected.model_auroc, atol=2e-4)
    # Only the user's model is rank-normalised.
    np.testing.assert_allclose(actual.contribution, expected.contribution, atol=3e-3)

    module_path.write_text(FACTORY_SOURCE.format(failing_call=0))
    studies.build_study(study_path, run_directory)
    assert len(fit_log_path.read_text()) == 4 * FITS_PER_CELL + 1
