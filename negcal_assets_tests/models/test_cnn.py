import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch import nn

from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import assemble_score_matrix, plan_holdouts
from negcal_assets.models.cnn import ConvolutionalModel, Network, Trainer
from negcal_assets.models.cnn_network import (
    PARAMETER_COUNT,
    PARAMETER_SIZES,
    KmerIndex,
    compute_logits,
    initialize_weights,
)
from negcal_assets.models.training import TrainingState
from negcal_assets.stats.nested import get_out_of_fold_scores
from negcal_assets_tests.models.planted import flip_fold_labels, simulate_motif_task

CPU = torch.device("cpu")
MODEL = ConvolutionalModel("cpu")
EQUAL_LENGTHS, UNEQUAL_LENGTHS = (40,), (6, 7, 21, 40, 41, 42, 43, 90)


class ReferenceNetwork(nn.Module):
    """The network of benchmarks/recipe.py, on one unpadded sequence at a time."""

    def __init__(self, row):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv1d(4, 16, 12, padding=6), nn.ReLU(), nn.MaxPool1d(4)),
            *(nn.Conv1d(16, 32, 8, padding=4), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten()),
            *(nn.Linear(32, 64), nn.ReLU()),
        )
        self.output = nn.Linear(64, 1)
        for tensor, part in zip(
            self.parameters(), row.detach().split(PARAMETER_SIZES), strict=True
        ):
            channels_last = tensor.data.movedim(1, -1) if tensor.ndim == 3 else tensor.data
            channels_last.copy_(part.view(channels_last.shape))

    def forward(self, strings):
        one_hot = [
            torch.tensor([[float(x == base) for x in s] for base in "ACGU"]) for s in strings
        ]
        return torch.cat([self.features(x[None]) for x in one_hot])

    def compute_scores(self, strings, dropout=1):
        return self.output(self(strings) * dropout)[:, 0]


def flatten_parameters(tensors):
    return torch.cat([(x.movedim(1, -1) if x.ndim == 3 else x).flatten() for x in tensors])


def create_networks(task, holdouts):
    return [Network(TrainingState(task, holdout, "cnn", 12), CPU) for holdout in holdouts]


def fit_matrix(task):
    return assemble_score_matrix(task, MODEL.fit(task, plan_holdouts(task.fold_count)))


def test_the_network_has_the_published_size():
    assert PARAMETER_COUNT == 7089


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text("ACGUN", min_size=6, max_size=70), min_size=1, max_size=5))
def test_logits_and_gradients_match_torch_nn(strings):
    rng = np.random.default_rng(0)
    weights = torch.tensor(np.array([initialize_weights(rng) for _ in range(2)])).requires_grad_()
    rows = torch.tensor(rng.integers(len(strings), size=(2, 3)))
    factors = torch.tensor(rng.normal(size=(2, 3)), dtype=torch.float32)
    kmer_index = KmerIndex(Sequences.from_strings(strings), CPU)
    scores = compute_logits(weights, kmer_index, rows, int(kmer_index.pooled_lengths.max()))
    (scores * factors).sum().backward()
    for i in range(2):
        reference = ReferenceNetwork(weights[i])
        expected = reference.compute_scores([strings[row] for row in rows[i]])
        (expected * factors[i]).sum().backward()
        torch.testing.assert_close(scores[i], expected)
        torch.testing.assert_close(
            weights.grad[i], flatten_parameters(p.grad for p in reference.parameters())
        )


def test_epoch_with_a_short_batch_matches_torch_optim():
    task = simulate_motif_task(120, UNEQUAL_LENGTHS)
    strings = task.sequences.to_strings()
    (network,), (duplicate,) = create_networks(task, [(0,)]), create_networks(task, [(0,)])
    reference, trainer = ReferenceNetwork(network.weights), Trainer(task, CPU)
    optimizer = torch.optim.AdamW(reference.parameters(), lr=1e-3, weight_decay=0.01)
    visited_rows = []
    for size in (32, 32, 8):
        trainer.step([network])
        batch = next(duplicate.batches)
        rows = batch.rows[:size]
        dropout_mask = torch.tensor(np.unpackbits(batch.dropout_bits[:size], axis=1))
        assert 0.4 < dropout_mask.float().mean() < 0.6
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            reference.compute_scores([strings[row] for row in rows], 2 * dropout_mask),
            torch.tensor(task.labels[rows], dtype=torch.float32),
        ).backward()
        optimizer.step()
        visited_rows += list(rows)
    assert sorted(visited_rows) == list(np.flatnonzero(task.folds >= 2))
    torch.testing.assert_close(
        network.weights, flatten_parameters(reference.parameters()), atol=2e-6, rtol=0
    )


@pytest.mark.parametrize("lengths", [(101,), UNEQUAL_LENGTHS])
def test_weights_are_independent_of_the_stack(lengths):
    task = simulate_motif_task(200, lengths)
    trainer = Trainer(task, CPU)
    stacked, (single,) = create_networks(task, plan_holdouts(5)), create_networks(task, [(1, 3)])
    start = single.weights.clone()
    for _ in range(10):
        trainer.step(stacked)
        trainer.step([single])
    assert (single.weights - start).abs().max() > 5e-3
    counterpart = stacked[plan_holdouts(5).index((1, 3))]
    torch.testing.assert_close(single.weights, counterpart.weights, atol=1e-7, rtol=0)


@pytest.mark.parametrize("lengths", [EQUAL_LENGTHS, UNEQUAL_LENGTHS])
def test_fit_is_independent_of_other_holdouts(lengths):
    task = simulate_motif_task(240, lengths, folds=4)
    for fit in list(MODEL.fit(task, plan_holdouts(4)))[::4]:
        (single,) = MODEL.fit(task, [fit.holdout])
        np.testing.assert_allclose(single.scores, fit.scores, atol=1e-6)
        assert single.metadata == fit.metadata


def test_seed_determines_scores():
    task = simulate_motif_task(100)
    first, repeated, other = (
        next(MODEL.fit(replace(task, seed=seed), [(0,)])).scores for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert np.abs(first - other).max() > 1e-3


def test_column_is_independent_of_its_folds_labels():
    task = simulate_motif_task(200, folds=4)
    matrix = fit_matrix(task)
    for fold in range(4):
        changed = fit_matrix(flip_fold_labels(task, fold)) != matrix
        assert list(changed.any(axis=0)) == [column != fold for column in range(4)]


@pytest.mark.parametrize(("lengths", "positive_period"), [(EQUAL_LENGTHS, 2), ((8, 20, 30, 45), 4)])
def test_a_planted_motif_is_learned(lengths, positive_period):
    task = simulate_motif_task(
        2400, lengths, folds=3, motif="UGCAUGCA", positive_period=positive_period
    )
    scores = get_out_of_fold_scores(
        assemble_score_matrix(task, MODEL.fit(task, [(0,), (1,), (2,)])), task.folds
    )
    assert roc_auc_score(task.labels, scores) > 0.9
    assert scores.min() < 0 < scores.max()


def test_ten_folds_and_a_long_sequence_give_finite_scores():
    task = simulate_motif_task(80, (6, 30), folds=10)
    strings = [*task.sequences.to_strings()[:-1], "ACGUN" * 600]
    task = replace(task, sequences=Sequences.from_strings(strings))
    fits = MODEL.fit(task, [(9,), (0, 9), (3, 4)])
    finite_counts = {fit.holdout: np.isfinite(fit.scores).sum() for fit in fits}
    assert finite_counts == {(9,): 8, (0, 9): 16, (3, 4): 16}


def test_scores_use_the_best_epochs_weights():
    task = simulate_motif_task(200, motif="")
    strings = np.array(task.sequences.to_strings())
    strings[task.folds == 0] = strings[task.folds == 1]  # so the two folds' AUROCs must agree
    task = replace(task, sequences=Sequences.from_strings(list(strings)))
    fits = [next(MODEL.fit(replace(task, seed=seed), [(0,)])) for seed in range(4)]
    assert any(fit.metadata["best_epoch"] < fit.metadata["epochs"] for fit in fits)
    for fit in fits:
        auroc = roc_auc_score(task.labels[task.folds == 0], fit.scores)
        assert fit.metadata["validation_auroc"] == pytest.approx(auroc)
        assert fit.metadata["epochs"] == min(12, fit.metadata["best_epoch"] + 4)


def test_training_stops_four_epochs_after_the_best():
    state = TrainingState(simulate_motif_task(50), (0,), "cnn", 12)
    perfect = state.validation_labels.astype(float)
    improved = []
    for scores in (-perfect, perfect, perfect, 0 * perfect, -perfect, perfect):
        assert not state.is_finished
        improved.append(state.end_epoch(scores))
    assert state.is_finished
    assert improved == [True, True, False, False, False, False]
    with pytest.raises(NegcalError, match="diverged"):
        state.end_epoch(perfect * np.nan)


def test_fits_are_yielded_incrementally_and_torch_state_is_restored():
    fractions = []
    task = replace(simulate_motif_task(500), report_progress=fractions.append)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    fits = MODEL.fit(task, plan_holdouts(5))
    first = next(fits)
    assert max(fractions, default=0) < 1
    assert len(list(fits)) == 14
    assert fractions == sorted(fractions) and len(fractions) > 1 and fractions[-1] == 1
    assert json.loads(json.dumps(first.metadata)) == first.metadata
    assert set(first.metadata) == {"device", "epochs", "best_epoch", "validation_auroc"}
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


def test_invalid_task_or_device_raises_before_training():
    with pytest.raises(InputError, match="at least 4 folds"):
        next(MODEL.fit(simulate_motif_task(60, folds=3), plan_holdouts(3)))
    task = simulate_motif_task(60)
    with pytest.raises(InputError, match="validation fold 1 lacks positives or negatives"):
        next(MODEL.fit(replace(task, labels=task.labels * (task.folds != 1)), [(0,)]))
    with pytest.raises(InputError, match="unknown device 'gpu'"):
        next(ConvolutionalModel("gpu").fit(task, [(0,)]))
