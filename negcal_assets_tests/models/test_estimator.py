import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from negcal_assets import InputError, NegcalError, audit
from negcal_assets.models.base import fit_score_matrix
from negcal_assets.models.estimator import EstimatorModel
from negcal_assets.models.plan import build_plan_table
from negcal_assets_tests.models.planted import flip_fold_labels, simulate_motif_task
from negcal_assets_tests.shared_data import CHECKOUT
from negcal_assets_tests.simulated_windows import (
    get_audit_output,
    get_measure,
    run_audit_command,
    simulate_windows,
    write_table,
)

SOURCE = """
class Counter:
    def __init__(self, motif="UGCAUG"):
        self.motif = motif

    def fit(self, sequences, labels):
        print("training")

    def decision_function(self, sequences):
        return [s.count(self.motif) for s in sequences]
"""


def create_3mer_pipeline(classifier):
    return make_pipeline(CountVectorizer(analyzer="char", ngram_range=(3, 3)), classifier)


def test_pipeline_matches_the_built_in_model_and_stays_unfitted():
    pipeline = create_3mer_pipeline(LogisticRegression(solver="newton-cholesky", tol=1e-9))
    table = simulate_windows(400)
    actual, expected = audit(table, {"custom": pipeline}).table, audit(table, ["kmer3"]).table
    assert list(actual.estimator) == list(expected.estimator)
    np.testing.assert_allclose(actual.model_auroc, expected.model_auroc, atol=1e-4)
    # The second stage takes a user's scores as ranks, and a built-in model's as logits.
    np.testing.assert_allclose(actual.contribution, expected.contribution, atol=1e-3)
    assert not hasattr(pipeline[-1], "coef_")


def test_fits_are_seeded_and_independent_of_holdout_labels():
    model = EstimatorModel(create_3mer_pipeline(RandomForestClassifier(3)))
    task = simulate_motif_task(100)
    first, second = (
        fit_score_matrix(model, task),
        fit_score_matrix(model, flip_fold_labels(task, 2)),
    )
    assert np.isfinite(first).all() and (first[:, 2] == second[:, 2]).all()
    assert (first[:, 1] != second[:, 1]).any()


@pytest.mark.parametrize(
    "factory", ["custom:Counter", "custom.py:Counter", "package.custom:Counter"]
)
def test_factory_loads_from_the_working_directory(factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("package").mkdir()
    for file in ("custom.py", "package/custom.py"):
        Path(file).write_text(SOURCE)
    output = get_audit_output(
        write_table(simulate_windows(), tmp_path / "cell.tsv"), "--model", f"custom={factory}"
    )
    assert get_measure(output, "custom", "cross_fit") > 0.1
    original = EstimatorModel(factory).fingerprint()
    assert original == EstimatorModel(factory).fingerprint()
    assert original != EstimatorModel(factory, {"motif": "AAA"}).fingerprint()
    for file in ("custom.py", "package/custom.py"):
        Path(file).write_text(SOURCE.replace("UGCAUG", "CCC"))
    assert original != EstimatorModel(factory).fingerprint()


def test_instance_fingerprint_depends_on_its_parameters():
    first, same, other = (
        EstimatorModel(LogisticRegression(alpha=a)).fingerprint() for a in (1, 1, 2)
    )
    assert first == same != other


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("class", "import absent\nclass", 2, "custom.py, line 2): ModuleNotFoundError"),
        ("class", "clas", 2, "SyntaxError"),
        ("Counter", "Counted", 2, "Did you mean 'Counted'"),
        ("decision_function", "predict", 2, "is not an estimator"),
        ('print("training")', "1 / 0", 1, "custom.py, line 7): ZeroDivisionError"),
        ("in sequences]", "in sequences[1:]]", 1, "returned shape"),
        ("s.count(self.motif)", "float('nan')", 1, "returned NaN"),
        (
            "decision_function(self, sequences):",
            "predict_proba(self, sequences):\n        self.motif = 'A'",
            1,
            "outside [0, 1]",
        ),
    ],
)
def test_error_in_user_code_is_reported_with_its_cause(old, new, status, message, tmp_path):
    (tmp_path / "custom.py").write_text(SOURCE.replace(old, new))
    table = write_table(simulate_windows(100), tmp_path / "cell.tsv")
    assert (
        message
        in run_audit_command(
            table, "--model", f"{tmp_path}/custom.py:Counter", status=status
        ).stderr
    )


def test_user_exception_is_chained():
    with pytest.raises(NegcalError, match="failed in fit") as error_info:
        audit(simulate_windows(100), {"custom": LogisticRegression()})
    assert isinstance(error_info.value.__cause__, ValueError)
    with pytest.raises(InputError, match="does not name a factory"):
        audit(simulate_windows(100), {"custom": "custom.py"})


def test_pytorch_example_runs_as_an_estimator_and_as_plan_jobs(tmp_path):
    pytest.importorskip("torch")
    example = CHECKOUT / "examples" / "torch_model.py"
    cell = write_table(simulate_windows(length=30), tmp_path / "QKI" / "gc.tsv")
    output = get_audit_output(cell, "--model", f"custom={example}:MotifNet")
    assert get_measure(output, "custom", "cross_fit", "ci_low") > 0.03

    plan, scores = (
        write_table(build_plan_table(5), tmp_path / "plan.tsv"),
        tmp_path / "scores" / "QKI" / "gc",
    )
    # bash replaces Slurm for one job. The others run in process, to import torch only once.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "plan.sbatch", tmp_path, "QKI", "gc"],
        cwd=example.parent,
        env={**os.environ, "PATH": path, "SLURM_ARRAY_TASK_ID": "14"},
        check=True,
    )
    run_job = runpy.run_path(str(example))["run_job"]
    for job in range(14):
        run_job(cell, plan, str(job), scores / f"{job}.tsv")
    assert (
        get_measure(
            get_audit_output(cell, "--scores", f"custom={scores}"), "custom", "cross_fit", "ci_low"
        )
        > 0.03
    )
