"""The record of one stored result, and its JSON form.

The JSON keys and the values of the enums are part of the store format. Python names are not.
"""

import json
import math
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self, TypedDict

FORMAT_VERSION = 2
OK, SKIPPED, FAILED = "ok", "skipped", "failed"


class ReasonCode(StrEnum):
    """Why a record is not OK, for the reasons that callers must distinguish."""

    OTHER = "other"
    TOO_FEW_PAIRS = "too_few_pairs"


class ChangeCode(StrEnum):
    """The kind of change that caused a result to be built."""

    FIRST_BUILD = "first_build"
    INPUT_CHANGED = "input_changed"
    OTHER = "other"


class Change(NamedTuple):
    """One cause of a build. For INPUT_CHANGED, `input_path` is the path of the changed record."""

    code: ChangeCode
    message: str
    input_path: str = ""


class InputFile(TypedDict):
    """A user's file that a stage read. `sha256` is empty if the file was unreadable."""

    location: str
    sha256: str


class RecordMetadata(TypedDict, total=False):
    """The summary values that stages store beside their table. Keys are part of the format."""

    # Any failed stage
    bad_input: bool
    traceback: str
    # datasets, genome, regions and fold_map
    datasets: int
    proteins: int
    chromosomes: Any  # genome: their count; fold_map: their names
    bases: int
    genes: int
    folds: int
    notes: list[str]
    # windows and site_pool
    peaks: int
    windows: int
    sites: int
    ledger: dict[str, int]  # input rows by outcome
    ledgers: dict[str, dict[str, int]]  # a benchmark's, by arm
    overlapping_share: float
    renamed: bool  # chromosome names were mapped to the genome's
    split_pooled: bool  # format 1 only: a benchmark's train/test split was ignored
    # negatives and folds
    pairs: int
    positives: int
    negatives: int
    quality: dict[str, float]
    pairs_by_fold: list[int]
    fold_names: list[str]  # a benchmark's own
    made: str  # how a benchmark's folds were assigned
    training_rows: int  # of a benchmark with a train/test split
    # scores, nested_auroc and comparisons
    rows: int
    fits: int
    model_auroc: float
    training: list[dict[str, Any]]
    held_out: bool  # one model, trained on other rows, produced the scores
    contributions: list[dict[str, Any]]
    noise_fractions: dict[str, float]
    coefficients: dict[str, float]
    uses_ranks: bool
    comparisons: list[dict[str, Any]]
    # controls, spans, figures and report
    cells: int
    files: dict[str, str]  # SHA-256 by path under results/
    page: str  # SHA-256 of report.html
    bytes: int


_JSON_KEY_BY_FIELD = {
    "path": "path",
    "status": "status",
    "reason": "reason",
    "reason_code": "reason_code",
    "key": "key",
    "digest": "digest",
    "has_table": "has_table",
    "version": "version",
    "inputs": "inputs",
    "files": "files",
    "settings": "settings",
    "metadata": "facts",
    "gates": "gates",
    "changes": "changed",
    "built_at": "built",
    "packages": "packages",
}


@dataclass(frozen=True)
class Record:
    """The status and provenance of one stage's result.

    Attributes:
        path: The result's name in the store, such as `negatives/QKI/gc`.
        status: OK, SKIPPED or FAILED. `reason` and `reason_code` explain the last two.
        key: The hash of `version`, `inputs`, `settings` and the checksums in `files`. It is empty
            on a record that is not stored.
        digest: The SHA-256 of the table, or `key` if there is no table.
        version: The version of the stage's code.
        inputs: The digest of each upstream record, by path.
        files: The user's files that the stage read, by role.
        gates: Each gate's error message by gate name. It is empty if the gate passed.
        changes: Why the result was last built.
        packages: The versions of the libraries that built it.
    """

    path: str
    status: str
    reason: str = ""
    reason_code: ReasonCode = ReasonCode.OTHER
    key: str = ""
    digest: str = ""
    has_table: bool = False
    version: str = ""
    inputs: dict[str, str] = field(default_factory=dict)
    files: dict[str, InputFile] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    metadata: RecordMetadata = field(default_factory=RecordMetadata)
    gates: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    built_at: str = ""
    packages: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def failed(self) -> bool:
        return self.status == FAILED

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their JSON keys."""
        return {key: getattr(self, name) for name, key in _JSON_KEY_BY_FIELD.items()}

    def to_json(self) -> bytes:
        return json.dumps(self.to_dict()).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Parse a record of any format up to FORMAT_VERSION.

        Raises:
            ValueError: `data` is not a complete record.
        """
        try:
            document = {"reason_code": ReasonCode.OTHER} | json.loads(data)
            fields = {name: document[key] for name, key in _JSON_KEY_BY_FIELD.items()}
            fields["reason_code"] = ReasonCode(fields["reason_code"])
            fields["changes"] = list(map(_parse_change, fields["changes"]))
            for contribution in fields["metadata"].get("contributions", ()):
                _migrate_contribution(contribution)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"invalid record: {error!r}") from error
        return cls(**fields)


def _migrate_contribution(row: dict[str, Any]) -> None:
    """Move the interval of a format 1 row, which is DeLong's, to its own fields."""
    if "delong_ci_low" not in row:
        row |= {"delong_ci_low": row["ci_low"], "delong_ci_high": row["ci_high"]}
        row |= dict.fromkeys(["ci_low", "ci_high", "p_value"], math.nan)
        row |= {"is_inverted": False, "note": "stored with no calibrated interval: run it again"}


def _parse_change(stored: str | list[str]) -> Change:
    if not isinstance(stored, str):
        code, *text_fields = stored
        return Change(ChangeCode(code), *text_fields)
    # Format 1 stored only the message, so its fixed wording is migrated to a code here.
    if match := re.fullmatch("input (.+) changed", stored):
        return Change(ChangeCode.INPUT_CHANGED, stored, match[1])
    is_first_build = stored == "it had not been built"
    return Change(ChangeCode.FIRST_BUILD if is_first_build else ChangeCode.OTHER, stored)
