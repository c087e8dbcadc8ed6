"""The invariants that a result must satisfy before it is stored.

Each check returns an error message, which is empty if the invariant holds.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.sequences import AMBIGUOUS
from negcal_assets.genome.windows import KEPT
from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask
from negcal_assets.negatives.base import SampledPairs, SamplingProtocol, SamplingTarget
from negcal_assets.readers.text_table import encode_values

# The names are stored in records and shown as asset checks, so they must not change.
GATE_DESCRIPTIONS = {
    "ledger_adds_up": "Every input peak is kept or has a reason.",
    "classes_balance": "Each pair is one positive and then one negative.",
    "protocol_holds": "Every window is whole and unambiguous, and every negative is what its "
    "protocol promises.",
    "folds_are_blocked": "No chromosome is in two folds, and no pair is.",
    "scored_once": "Every row has one finite score from each planned fit that withholds it.",
}


def check_ledger(ledger: Mapping[str, int], peak_count: int, kept_count: int) -> str:
    """`ledger_adds_up`: the outcomes sum to `peak_count`, of which `kept_count` are KEPT."""
    if sum(ledger.values()) != peak_count:
        return f"the ledger accounts for {sum(ledger.values())} peaks of {peak_count}"
    if ledger.get(KEPT, 0) != kept_count:
        return f"the ledger keeps {ledger.get(KEPT, 0)} peaks, and the table has {kept_count}"
    return ""


def check_class_balance(cell: pa.Table) -> str:
    """`classes_balance`: rows 2i and 2i + 1 of `cell` are the positive and negative of pair i."""
    labels, pairs = cell["label"].to_numpy(), cell["pair"].to_numpy()
    positive_count, negative_count = (labels == 1).sum(), (labels == 0).sum()
    if positive_count != negative_count or positive_count + negative_count != len(labels):
        return f"{positive_count} positives and {negative_count} negatives in {len(labels)} rows"
    if (labels[::2] != 1).any() or (pairs != np.arange(len(pairs)) // 2).any():
        return "a pair is not one positive and one negative"
    return ""


def check_protocol(
    cell: pa.Table, pairs: SampledPairs, target: SamplingTarget, protocol: SamplingProtocol
) -> str:
    """`protocol_holds`: windows are complete and unambiguous, and every guarantee holds."""
    widths = (pc.subtract(cell["end"], cell["start"]), pc.binary_length(cell["sequence"]))
    if any((width.to_numpy() != target.width).any() for width in widths):
        return f"a window is not {target.width} nt wide"
    if len(pairs.positives) != len(pairs.negatives):
        return "the windows cannot be paired"
    classes = (pairs.positive_sequences, pairs.negative_sequences)
    if any(sequences.codes.max(initial=0) >= AMBIGUOUS for sequences in classes):
        return "a window holds an ambiguous base"
    for guarantee in protocol.guarantees:
        if (is_violated := ~guarantee.predicate(pairs, target)).any():
            example_id = cell["id"].filter(pc.equal(cell["label"], 0))[int(is_violated.argmax())]
            return (
                f"each negative {guarantee.description}, but {is_violated.sum()} do not, "
                f"such as {example_id}"
            )
    return ""


def check_fold_blocking(cell: pa.Table, folds: np.ndarray) -> str:
    """`folds_are_blocked`: every row has a fold, and no `chrom` or `pair` of `cell` has two."""
    if len(folds) != len(cell) or (folds < 0).any():
        return "a window has no fold"
    for column, noun in (("chrom", "chromosome"), ("pair", "pair")):
        if column in cell.column_names:
            groups, group_names = encode_values(cell[column])
            group_folds = np.empty(len(group_names), int)
            group_folds[groups] = folds
            if (is_split := group_folds[groups] != folds).any():
                return f"{noun} {cell[column][int(is_split.argmax())]} is in two folds"
    return ""


def check_fits(task: TrainingTask, fits: Sequence[HoldoutFit], holdouts: Sequence[Holdout]) -> str:
    """`scored_once`: there is one fit for each of `holdouts`, with a finite score for each row."""
    if sorted(fit.holdout for fit in fits) != sorted(holdouts):
        return f"{len(holdouts)} different fits were planned, and those made are not the same"
    for fit in fits:
        row_count = task.get_fold_mask(fit.holdout).sum()
        fit_name = f"the fit without folds {list(fit.holdout)}"
        if fit.scores.shape != (row_count,):
            return f"{fit_name} gave {fit.scores.size} scores for {row_count} rows"
        if not np.isfinite(fit.scores).all():
            return f"{fit_name} gave a score that is not a finite number"
    return ""
