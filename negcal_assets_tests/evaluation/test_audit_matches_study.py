"""The same simulated windows through `negcal.audit` and through a `benchmark:` study."""

import io

import numpy as np
import pandas as pd
import pytest
import yaml

from negcal_assets import InputError, audit
from negcal_assets.core.tsv import P_VALUE_COLUMNS
from negcal_assets.pipeline.export import export_cells, format_cell
from negcal_assets.pipeline.stages import scoring
from negcal_assets.pipeline.stages.results import gather_results
from negcal_assets_tests import studies
from negcal_assets_tests.simulated_windows import compute_motif_score, simulate_windows, write_table

WINDOWS = simulate_windows()
WITHOUT_FOLDS = WINDOWS.drop(columns="fold")
SPLIT = WITHOUT_FOLDS.assign(split=np.where(WINDOWS.fold < 2, "test", "train"))
BARE = WINDOWS[["sequence", "label"]]
LAYOUTS = {
    "supplied_folds": WINDOWS,
    "two_folds": WINDOWS.assign(fold=WINDOWS.fold % 2),
    "twelve_folds": WINDOWS.assign(fold=WINDOWS.pair % 12),
    "coordinates": WITHOUT_FOLDS,
    "unequal_classes": WITHOUT_FOLDS[(WINDOWS.label == 0) | (WINDOWS.pair % 3 > 0)],
    "pairs": WINDOWS[["sequence", "label", "pair"]],
    "sequences_only": BARE,
    "groups": BARE.assign(group=WINDOWS.index // 12),
    "collapsed_folds": WINDOWS.assign(fold=np.where(WINDOWS.pair < 200, 0, WINDOWS.fold)),
    "unusable_rows": BARE.assign(sequence=["ACGU", "ACGNNACGUA", *BARE.sequence[2:]]),
    "split": SPLIT,
    "split_with_one_test_fold": WINDOWS.assign(split=np.where(WINDOWS.fold, "train", "test")),
    "test_rows_only": SPLIT.assign(split="test"),
}
ROW_KEYS = ["dataset", "arm", "model", "estimator"]


def write_manifest(directory, tables_by_arm):
    rows = [
        {"dataset": "d", "arm": arm, "windows": write_table(table, directory / f"{arm}.tsv")}
        for arm, table in tables_by_arm.items()
    ]
    return write_table(pd.DataFrame(rows), directory / "manifest.tsv")


def run_study(manifest, **fields):
    path = manifest.with_name("study.yaml")
    path.write_text(yaml.safe_dump({"benchmark": manifest.name, "min_pairs": 10, **fields}))
    return studies.build_study(path, manifest.with_name("out"))


def orient_comparisons(table):
    """Return `table` with each row's two models in alphabetical order."""
    swapped = {"model": table.minus_model, "minus_model": table.model}
    swapped |= {"estimator": table.minus_estimator, "minus_estimator": table.estimator}
    swapped |= {name: -table[name] for name in ("difference", "auroc_difference")}
    for low, high in ((f"{name}ci_low", f"{name}ci_high") for name in ("", "auroc_", "delong_")):
        swapped |= {low: -table[high], high: -table[low]}
    is_ordered = table.model < table.minus_model
    return pd.concat([table[is_ordered], table.assign(**swapped)[~is_ordered]])


def assert_same_rows(study_table, audit_table, keys):
    """Compare every column of the audit. P-values span many magnitudes, so use their logarithms."""
    columns = audit_table.columns.drop("cell_line")
    log_p_values = {
        name: lambda table, name=name: np.log(table[name]).round(4)
        for name in columns.intersection(P_VALUE_COLUMNS)
    }
    actual, expected = (
        table[columns].assign(**log_p_values).set_index(keys).sort_index()
        for table in (study_table, audit_table)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-9)


def assert_same_results(manifest, **options):
    """Return the table on which both agree. `options` are both study keys and audit keywords."""
    context, result = run_study(manifest, **options), audit(manifest=manifest, **options)
    for cell in result.cells:
        study_cell = scoring.load_cell(context, "d", cell.names["arm"])
        np.testing.assert_array_equal(study_cell.folds, cell.folds)
    study_results = gather_results(context)
    assert {"verdict", "ci_low", "ci_high", "delong_ci_low", "p_value"} <= set(result.table)
    assert_same_rows(study_results.nested_auroc, result.table, ROW_KEYS)
    assert len(result.comparisons)
    assert_same_rows(
        orient_comparisons(study_results.comparisons),
        orient_comparisons(result.comparisons),
        [*ROW_KEYS, "minus_model"],
    )
    return result.table


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folds_intervals_verdicts_and_comparisons_are_equal(layout, tmp_path):
    table = assert_same_results(write_manifest(tmp_path, {"a": LAYOUTS[layout]}))
    assert {"kmer4", "kmer2"} <= set(table.model)


def test_the_arms_of_a_dataset_share_one_chromosome_map(tmp_path):
    skewed = WITHOUT_FOLDS[(WINDOWS.label == 1) | (WINDOWS.index % 7 > 2)]
    manifest = write_manifest(tmp_path, {"a": WITHOUT_FOLDS, "b": skewed})
    assert_same_results(manifest)
    first, second = audit(manifest=manifest).cells
    np.testing.assert_array_equal(first.folds[skewed.index], second.folds)


@pytest.mark.parametrize(
    ("layout", "columns", "estimator"),
    [("supplied_folds", ["id", "fold"], "two_stage"), ("split", ["id"], "held_out")],
)
def test_supplied_scores_give_equal_results(layout, columns, estimator, tmp_path):
    windows = LAYOUTS[layout]
    scored = windows.query("split == 'test'") if "split" in windows else windows
    values = compute_motif_score(scored)
    # These exceed the range of float32, in which a study stores a built-in model's scores.
    variants = {"mine": values, "negated": -values, "huge": np.exp(100 * values)}
    scores = {
        name: str(write_table(scored[columns].assign(score=variant), tmp_path / f"{name}.tsv"))
        for name, variant in variants.items()
    }
    table = assert_same_results(write_manifest(tmp_path, {"a": windows}), scores=scores)
    assert list(table.query("model == 'mine'").estimator) == [estimator]
    assert list(table.query("model == 'negated'").verdict) != ["gain"]


def test_scores_of_unstated_origin_are_refused_by_both(tmp_path):
    path = write_table(WINDOWS[["id"]].assign(mine=WINDOWS.start), tmp_path / "s.tsv")
    manifest, scores = write_manifest(tmp_path, {"a": WINDOWS}), {"mine": str(path)}
    with pytest.raises(InputError, match="nothing says how") as raised:
        audit(manifest=manifest, scores=scores)
    failures = gather_results(run_study(manifest, scores=scores)).failures
    assert list(failures.reason) == [str(raised.value)]


@pytest.mark.parametrize(
    ("windows", "estimator"),
    [(WINDOWS[:240].assign(fold=WINDOWS.pair % 3), "two_stage"), (SPLIT[:240], "held_out")],
)
def test_a_neural_model_gets_the_same_estimator_and_numbers(windows, estimator, tmp_path):
    pytest.importorskip("torch")
    table = assert_same_results(write_manifest(tmp_path, {"a": windows}), models=["cnn", "kmer2"])
    assert list(table.query("model == 'cnn'").estimator) == [estimator]


def test_a_study_never_trains_on_test_labels(tmp_path):
    flipped = SPLIT.assign(label=np.where(SPLIT.split == "test", 1 - SPLIT.label, SPLIT.label))
    context = run_study(write_manifest(tmp_path, {"a": SPLIT, "b": flipped}))
    scores = [np.nansum(scoring.load_score_matrix(context, "d", arm, "kmer4"), 1) for arm in "ab"]
    assert len(scores[0]) == (SPLIT.split == "test").sum()
    np.testing.assert_array_equal(*scores)


def test_a_split_study_verifies_with_its_controls_and_exports_its_training_rows(tmp_path):
    manifest = write_manifest(
        tmp_path, {"a": SPLIT, "b": simulate_windows(seed=1).assign(split=SPLIT.split)}
    )
    context = run_study(manifest, controls="all")
    command = ("run", manifest.with_name("study.yaml"), "--out", context.run_directory)
    assert "held-out" in studies.run_negcal(*command, "--workers", 1).stdout
    studies.run_negcal("verify", context.run_directory, "--workers", 1)
    exported = pd.read_csv(io.BytesIO(format_cell(context, "d", "a", "tsv")), sep="\t")
    assert exported.split.value_counts().equals(SPLIT.split.value_counts())
    stored = gather_results(context).nested_auroc.query("arm == 'a'")
    np.testing.assert_allclose(audit(exported).table.contribution, stored.contribution, atol=1e-4)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a": SPLIT}, "train/test split"),
        ({"a": LAYOUTS["two_folds"]}, "at least 3 folds"),
        ({"a": WINDOWS, "b": LAYOUTS["twelve_folds"]}, "one number of folds"),
    ],
)
def test_export_writes_nothing_if_no_plan_applies_to_every_cell(tables, message, tmp_path):
    context = run_study(write_manifest(tmp_path, tables))
    with pytest.raises(InputError, match=message):
        export_cells(context, ["d"], list(tables), tmp_path / "export", "tsv", plan=True)
    assert not (tmp_path / "export").exists()
