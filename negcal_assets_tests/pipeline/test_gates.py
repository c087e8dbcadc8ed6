"""Injects faults into a cell as it is built, and checks that a gate keeps it out of the store."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from negcal_assets.genome.windows import compute_peak_windows
from negcal_assets.models.kmer import KmerModel
from negcal_assets.negatives.cell import build_cell_table
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.pipeline import gates
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, scoring
from negcal_assets_tests import studies

DATASET = "SIM01_simA"
# The module whose stages call `compute_peak_windows` and `build_cell_table`.
PEAK_STAGES_MODULE = "negcal_assets.pipeline.stages.dataset_sources.peaks"


@pytest.fixture(scope="module")
def run_directory(small_study, tmp_path_factory):
    """A valid run with every arm. Tests modify only copies of it."""
    directory = tmp_path_factory.mktemp("gates")
    studies.build_study(small_study, directory, f"arms={list(PROTOCOLS)}", "models=[kmer3]")
    return directory


@pytest.fixture
def context(run_directory, tmp_path):
    return StudyContext(studies.copy_directory(run_directory, tmp_path / "run"), can_build=True)


def assert_gate_fails(context, record_path, build_record, gate, message_fragment):
    """Rebuild a record, and assert that `gate` fails, stores no table and blocks later stages."""
    context.cache.store.delete_record(record_path)
    record = build_record()
    assert record.failed and message_fragment in record.gates[gate], record
    assert not (context.cache.store.root / f"{record_path}.parquet").exists()
    arm = record_path.rpartition("/")[2]
    assert scoring.build_nested_auroc(context, DATASET, arm, "kmer3").reason == record.reason


def assert_negatives_gate_fails(context, arm, gate, message_fragment):
    assert_gate_fails(
        context,
        f"negatives/{DATASET}/{arm}",
        lambda: cells.build_negatives(context, DATASET, arm),
        gate,
        message_fragment,
    )


def test_valid_cells_of_every_arm_pass_all_gates(run_directory):
    checks = studies.read_result_table(run_directory, "checks")
    assert checks.passed.all() and set(checks.arm.dropna()) == set(PROTOCOLS)
    assert len(checks) == 6 + 6 * len(PROTOCOLS) * 5


def test_a_peak_missing_from_the_ledger_fails_the_ledger_gate(context, monkeypatch):
    def build_with_missing_peak(*args):
        table, outcome_counts = build_cell_table(*args)
        return table, outcome_counts - Counter(kept=1)

    monkeypatch.setattr(f"{PEAK_STAGES_MODULE}.build_cell_table", build_with_missing_peak)
    assert_negatives_gate_fails(context, "gc", "ledger_adds_up", "accounts for")


def replace_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def reverse_labels(table):
    return replace_column(table, "label", table["label"].to_pylist()[::-1])


def replace_first_negative(table, sequence):
    sequences = table["sequence"].to_pylist()
    sequences[1] = sequence
    return replace_column(table, "sequence", sequences)


@pytest.mark.parametrize(
    ("corrupt_table", "gate", "message_fragment"),
    [
        (lambda table: table[:-2], "ledger_adds_up", "the table has"),
        (reverse_labels, "classes_balance", "a pair is"),
        (lambda table: table[:-1], "classes_balance", "negatives in"),
        (lambda table: replace_first_negative(table, "N" * 101), "protocol_holds", "ambiguous"),
        (lambda table: replace_first_negative(table, "ACGU"), "protocol_holds", "101 nt wide"),
    ],
)
def test_a_corrupt_table_fails_a_gate(context, monkeypatch, corrupt_table, gate, message_fragment):
    def build_corrupt_table(*args):
        table, outcome_counts = build_cell_table(*args)
        return corrupt_table(table), outcome_counts

    monkeypatch.setattr(f"{PEAK_STAGES_MODULE}.build_cell_table", build_corrupt_table)
    assert_negatives_gate_fails(context, "gc", gate, message_fragment)


def substitute_protocol(arm):
    return lambda target, draw: PROTOCOLS[arm].draw(target, np.random.default_rng(0))


def duplicate_negatives(target, draw):
    return replace(draw, negatives=draw.negatives[np.arange(len(draw.negatives)) // 2 * 2])


def reverse_negatives(target, draw):
    return replace(draw, negatives=draw.negatives[::-1])


def use_positives_as_negatives(target, draw):
    return replace(draw, negatives=target.positives)


def flip_strands(target, draw):
    return replace(draw, negatives=replace(draw.negatives, is_minus=~draw.negatives.is_minus))


def use_poly_a_sequences(target, draw):
    return replace(draw, codes=np.zeros((len(target.positives), target.width), np.uint8))


@pytest.mark.parametrize(
    ("arm", "corrupt_draw", "message_fragment"),
    [
        ("gc", duplicate_negatives, "used once"),
        ("gc", reverse_negatives, "chromosome"),
        ("gc", substitute_protocol("same_gene"), "region class"),
        ("gc", use_poly_a_sequences, "GC"),
        ("same_gene", use_positives_as_negatives, "clearance"),
        ("same_gene", flip_strands, "own strand"),
        ("transcribed", flip_strands, "own strand"),
        ("bias_aware", reverse_negatives, "fold"),
        ("bias_aware", use_positives_as_negatives, "clearance"),
        ("bias_aware", flip_strands, "another protein"),
        ("bias_aware_region", substitute_protocol("bias_aware"), "region class"),
        ("shuffled", lambda target, draw: replace(draw, codes=draw.codes[::-1]), "dinucleotide"),
        ("shuffled", lambda target, draw: replace(draw, codes=None), "identical"),
    ],
)
def test_a_violated_guarantee_fails_the_protocol_gate(
    context, monkeypatch, arm, corrupt_draw, message_fragment
):
    protocol = PROTOCOLS[arm]

    def draw_corrupt_negatives(target, rng):
        return corrupt_draw(target, protocol.draw(target, rng))

    monkeypatch.setitem(PROTOCOLS, arm, replace(protocol, draw=draw_corrupt_negatives))
    assert_negatives_gate_fails(context, arm, "protocol_holds", message_fragment)


def test_a_peak_missing_from_the_windows_fails_the_ledger_gate(context, monkeypatch):
    monkeypatch.setattr(
        f"{PEAK_STAGES_MODULE}.compute_peak_windows", lambda *args: compute_peak_windows(*args)[1:]
    )
    context.cache.store.delete_record(f"windows/{DATASET}")
    assert "accounts for" in cells.build_windows(context, DATASET).gates["ledger_adds_up"]
    assert cells.build_negatives(context, DATASET, "gc").failed


def test_a_chromosome_in_two_folds_fails_the_fold_gate(context, monkeypatch):
    original_gate = gates.check_fold_blocking

    def check_corrupt_folds(table, folds):
        folds[:2] = (folds[0] + 1) % 5
        return original_gate(table, folds)

    monkeypatch.setattr(gates, "check_fold_blocking", check_corrupt_folds)
    assert_gate_fails(
        context,
        f"folds/{DATASET}/gc",
        lambda: cells.build_folds(context, DATASET, "gc"),
        "folds_are_blocked",
        "chr1 is in two folds",
    )


@pytest.mark.parametrize(
    ("corrupt_fits", "message_fragment"),
    [
        (lambda fits: fits[1:], "planned"),
        (lambda fits: [*fits, fits[0]], "planned"),
        (lambda fits: [replace(fits[0], scores=fits[0].scores[1:]), *fits[1:]], "scores for"),
        (lambda fits: [replace(fits[0], scores=fits[0].scores * np.nan), *fits[1:]], "finite"),
    ],
)
def test_invalid_fits_fail_the_score_gate(context, monkeypatch, corrupt_fits, message_fragment):
    original_fit = KmerModel.fit
    monkeypatch.setattr(KmerModel, "fit", lambda *args: corrupt_fits(list(original_fit(*args))))
    assert_gate_fails(
        context,
        f"scores/kmer3/{DATASET}/gc",
        lambda: scoring.build_scores(context, DATASET, "gc", "kmer3"),
        "scored_once",
        message_fragment,
    )
