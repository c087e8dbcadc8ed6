"""Controls on simulated sequences, where the inserted signal determines the expected result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss

from negcal_assets.controls import (
    baseline_order,
    estimands,
    homology,
    kmer_ladder,
    position,
    redraws,
    region,
    subsets,
    table_rows,
    transfer,
)
from negcal_assets.controls.base import MEASUREMENT_COLUMNS, ControlInputs
from negcal_assets.controls.cell import build_task
from negcal_assets.core.settings import Settings
from negcal_assets_tests.controls.helpers import (
    ARMS,
    build_cell,
    build_inputs,
    build_panel,
    build_windows,
    get_contribution,
    get_row,
    get_value,
    simulate_composition_neutral_motif,
    simulate_motif,
    simulate_noise,
)


@pytest.fixture(scope="module")
def motif_cell():
    return build_cell(simulate_motif("UGCAUG"))


def test_order_three_baseline_absorbs_a_trinucleotide_signal():
    cell = build_cell(simulate_motif("ACG", pair_count=1500, copy_count=3))
    metrics = baseline_order.measure_cell(cell)
    assert get_contribution(metrics, "order_1") > get_contribution(metrics, "order_2") > 0.02
    assert abs(get_contribution(metrics, "order_3")) < 0.005
    rows = [("D00", "gc", *labels, value) for labels, value in metrics.items()]
    measurements = pd.DataFrame(rows, columns=MEASUREMENT_COLUMNS)
    inputs = ControlInputs(build_panel(np.ones((1, 1))), measurements)
    table = baseline_order.CONTROL.build_table(inputs)
    assert list(table.query("statistic == 'stopped'").value) == [0, 0, 1]
    note = get_row(table, variant="order_4", estimator="cross_fit", statistic="mean").note
    assert "stopped rising" in note and "the truth is zero" in note
    assert "stopped" not in get_row(table, variant="order_3", estimator="cross_fit").note


def test_refit_at_order_two_equals_the_stored_predictors(motif_cell):
    for name, logits in baseline_order.fit_predictors_at_order(motif_cell, 2)["kmer4"].items():
        np.testing.assert_allclose(logits, motif_cell.predictors["kmer4"][name], atol=1e-4)


def test_controls_are_invariant_to_the_scale_of_a_ranked_model(motif_cell):
    def measure(transform, ranked_models):
        stored = motif_cell.predictors["kmer4"]
        cell = replace(
            motif_cell,
            scores={"kmer4": transform(motif_cell.scores["kmer4"].astype(float))},
            predictors={"kmer4": stored | {"model": transform(stored["model"].astype(float))}},
            ranked_models=ranked_models,
        )
        return baseline_order.measure_cell(cell) | estimands.measure_cell(cell)

    expected = pytest.approx(measure(np.positive, {"kmer4"}), abs=1e-9)
    assert measure(np.exp, {"kmer4"}) == expected
    assert measure(np.exp, ()) != expected


def test_performance_measures_match_scikit_learn(motif_cell):
    task = motif_cell.task
    logits = motif_cell.predictors["kmer4"]["cross_fit"].round(1).astype(float)  # creates ties
    probabilities, actual = 1 / (1 + np.exp(-logits)), estimands.compute_performance(task, logits)
    loss = log_loss(task.labels, probabilities)
    assert actual["deviance"] == pytest.approx(-2 * len(logits) * loss)
    assert actual["mcfadden"] == pytest.approx(1 - loss / np.log(2))
    assert actual["average_precision"] == pytest.approx(
        average_precision_score(task.labels, logits)
    )
    assert actual["idi"] == pytest.approx(probabilities[::2].mean() - probabilities[1::2].mean())


def test_per_fold_offsets_reduce_only_the_pooled_auroc(motif_cell):
    task = motif_cell.task
    actual = estimands.compute_performance(task, task.labels + 10.0 * task.folds)
    assert (actual["fold_averaged_auroc"], actual["rank_normalised_auroc"]) == (1, 1)
    assert actual["auroc"] == pytest.approx(0.6)


def test_residuals_retain_only_the_signal_orthogonal_to_composition(motif_cell):
    composition = motif_cell.composition
    assert np.abs(estimands.compute_residuals(composition, 3 + composition[:, 4])).max() < 1e-5
    metrics = estimands.measure_cell(motif_cell)
    assert metrics["residual", "kmer4", "", "residual_auroc"] > 0.7
    original = get_contribution(motif_cell.measure_original(), "as_run")
    assert get_contribution(metrics, "auroc") == original


def test_model_transfers_only_to_an_arm_with_the_same_motif(motif_cell):
    sibling_windows = {
        "same": build_windows(simulate_motif("UGCAUG", seed=1)),
        "other": build_windows(simulate_motif("CCGGAA", seed=2)),
    }
    metrics = transfer.measure_cell(replace(motif_cell, sibling_windows=sibling_windows))
    original = get_contribution(metrics, "gc")
    assert get_contribution(metrics, "same") == pytest.approx(original, abs=0.04)
    assert original > 0.1 and abs(get_contribution(metrics, "other")) < 0.01


def test_transfer_to_the_training_rows_equals_the_stored_scores(motif_cell):
    unrelated_task = build_task(build_windows(simulate_noise(100)))
    task = motif_cell.task
    _, scores = transfer.compute_transfer_scores(task, [unrelated_task, task], 4)
    np.testing.assert_allclose(scores, motif_cell.scores["kmer4"], atol=5e-3)


def test_variance_decompositions_separate_training_from_evaluation():
    # The evaluation arm shifts both datasets equally. The training arm shifts them oppositely.
    signs, effects = np.array([[1], [-1]]), np.array([-1.0, 0, 1])
    inputs = build_inputs(
        {arm: 2 * effects[index] + signs * effects for index, arm in enumerate(ARMS)}
    )
    table = transfer.CONTROL.build_table(inputs)
    assert list(table.query("variant == 'per_dataset'").value) == pytest.approx([0.8, 0.2, 0])
    assert list(table.query("variant == 'of_panel_means'").value) == pytest.approx([1, 0, 0])
    assert get_value(table, variant="trained_on_gc", arm="bias_aware") == 2


def test_variance_fraction_interval_is_clipped_to_the_unit_interval():
    # The evaluation arm explains 1/5, 1/2 and 4/5 of the three datasets' variances.
    slopes, effects = np.array([[0.5], [1], [2]]), np.array([-1.0, 0, 1])
    inputs = build_inputs(
        {arm: slopes * effects[index] + effects for index, arm in enumerate(ARMS)}
    )
    table = transfer.CONTROL.build_table(inputs)
    row = get_row(table, variant="per_dataset", statistic="variance_from_evaluation")
    assert [row.value, row.ci_low, row.ci_high] == pytest.approx([0.5, 0, 1])


def test_ladder_contribution_is_zero_at_k_two_and_increases_with_k(motif_cell):
    metrics = kmer_ladder.measure_cell(motif_cell)
    ladder = [get_contribution(metrics, "", f"kmer{k}") for k in range(2, 7)]
    assert abs(ladder[0]) < 0.003 and ladder == sorted(ladder) and ladder[-1] > 0.2
    assert metrics["", "kmer2", "", "two_stage_excess"] > 0.005


def test_ladder_samples_every_fourth_dataset_by_size():
    plan = kmer_ladder.plan_cells(ControlInputs(build_panel(np.ones((9, 3)))), Settings())
    assert {dataset for dataset, _ in plan} == {"D00", "D04", "D08"}


def test_removing_cross_fold_duplicates_removes_their_contribution():
    codes = simulate_noise(1000)
    codes[:800:2] = np.repeat(codes[:800:10], 5, axis=0)  # 80 positives, each copied to every fold
    codes[802, :40] = codes[800, :40]  # two more positives that share nine 32-mers
    metrics = homology.measure_cell(build_cell(codes, k=6))
    assert metrics["sharing", "", "", "share_with_over_half"] == 400 / 2000
    assert metrics["sharing", "", "", "share_with_any"] == 402 / 2000
    assert metrics["without_any", "", "", "share_removed"] == pytest.approx(804 / 2000)
    assert get_contribution(metrics, "as_run", "kmer6") > 0.05
    assert abs(get_contribution(metrics, "without_any", "kmer6")) < 0.03


def test_common_positives_exclude_a_signal_that_a_sibling_arm_lacks():
    codes = simulate_composition_neutral_motif(np.isin(np.arange(3000), np.arange(0, 1000, 2)))
    cell = build_cell(codes, sibling_windows={"dinuc": build_windows(codes[1000:])})
    metrics = subsets.measure_cell(cell)
    assert metrics["common_positives", "", "", "share_removed"] == pytest.approx(1 / 3)
    assert get_contribution(metrics, "as_run") > 0.03
    assert abs(get_contribution(metrics, "common_positives")) < 0.03


def test_region_separation_matches_the_analytic_values():
    # Region 0 has three quarters of the positives and one quarter of the negatives.
    regions, labels = np.tile([0, 0, 0, 4, 0, 4, 4, 4], 5), np.tile(np.repeat([1, 0], 4), 5)
    assert region.compute_separation(regions, labels, np.repeat(np.arange(5), 8)) == (0.75, 0.5)


def test_position_that_determines_the_label_has_one_bit_of_information():
    codes = simulate_noise(500)
    codes[:, 73] = np.tile([2, 1], 500)
    bits = position.compute_mutual_information(build_task(build_windows(codes)))
    assert bits[73] == pytest.approx(1) and np.delete(bits, 73).max() < 0.02


@pytest.mark.parametrize("prefix", ["ci", "bootstrap_ci"])
def test_draw_variance_widens_the_interval_by_the_analytic_factor(prefix):
    original = np.random.default_rng(0).uniform(0.02, 0.08, (40, 3))
    original[:, 1:] += [0.04, 0.02]  # makes gc the span's denominator
    shift = np.array([0.004, 0, 0])  # only gc varies between draws
    inputs = build_inputs({"as_run": original, "a": original + shift, "b": original - shift})
    table = redraws.CONTROL.build_table(inputs)
    assert list(table.query("statistic == 'draw_sd'").value) == pytest.approx(shift)
    gc_factor = np.hypot(1, 0.004 / (original[:, 0].std() / 40**0.5))
    widths = table.assign(value=table[f"{prefix}_high"] - table[f"{prefix}_low"])
    spans = widths.query("statistic == 'span'").set_index("variant").value
    assert spans["with_draw_variance"] > spans["as_run"]
    widths = widths.query("statistic == 'mean'")
    for arm, expected in (("gc", gc_factor), ("dinuc", 1)):
        original_width = get_value(widths, variant="as_run", arm=arm)
        adjusted_width = get_value(widths, variant="with_draw_variance", arm=arm)
        assert adjusted_width / original_width == pytest.approx(expected, rel=0.04)


def test_variant_is_summarized_on_the_datasets_that_have_all_its_arms():
    original, other = np.array([[0.01, 0.02], [0.5, 0.5]]), np.array([[0.02, 0.06], [0.9, np.nan]])
    inputs = build_inputs({"as_run": original, "other": other})
    table = pd.DataFrame(table_rows.summarize_refits(inputs)).query("variant == 'other'")
    assert set(table.datasets) == {1} and get_value(table, statistic="span") == pytest.approx(3)
    assert list(table.query("statistic == 'change'").value) == pytest.approx([0.01, 0.04])
