"""The input files of an audit: one dataset's, or a manifest that lists many datasets."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import require_file
from negcal_assets.core.names import MAX_NAME_LENGTH, validate_name
from negcal_assets.readers.table import read_text_table

FILE_ROLES = ("windows", "positives", "negatives", "test_positives", "test_negatives")
NAME_COLUMNS = ("dataset", "protein", "cell_line", "arm")
DEFAULT_ARM = "given"
_VALID_ROLE_COMBINATIONS = (
    ["windows"],
    ["positives", "negatives"],
    ["test_positives", "test_negatives"],
    ["positives", "negatives", "test_positives", "test_negatives"],
)
_COLUMN_ALIASES = {
    **dict.fromkeys(["table", "path", "file"], "windows"),
    **{role.removesuffix("s"): role for role in FILE_ROLES},
    "name": "dataset",
    "rbp": "protein",
}


@dataclass(frozen=True)
class ManifestEntry:
    """The inputs of one dataset and arm.

    Attributes:
        files: The windows, by their role in FILE_ROLES.
        genome: The genome from which to read windows that have only coordinates.
        names: The values that the user specified for NAME_COLUMNS, by column.
    """

    files: dict[str, Path | pd.DataFrame]
    genome: Path | None = None
    names: dict[str, str] = field(default_factory=dict)

    def validate(self, location: str = "") -> None:
        """Raise InputError for an invalid combination of roles, an unsafe name or a missing file.

        `location` is the entry's file and line, as a prefix for the error message.
        """
        roles = [role for role in FILE_ROLES if role in self.files]
        if roles not in _VALID_ROLE_COMBINATIONS:
            prefix = f"{location}: " if location else ""
            raise InputError(
                f"{prefix}specify a table of windows, or positives and negatives, or test "
                "positives and test negatives, or all four of those. "
                f"Got: {', '.join(roles) or 'none'}."
            )
        for column, name in self.names.items():
            validate_name(column.replace("_", " "), name, location)
        for source in (*self.files.values(), self.genome):
            if isinstance(source, Path):
                require_file(source)

    @property
    def default_dataset_name(self) -> str:
        """The dataset name derived from the first file: `QKI.positives.fa.gz` gives `QKI`."""
        first_source = next(iter(self.files.values()))
        if not isinstance(first_source, Path):
            return "windows"
        stem = re.sub(r"(\.[A-Za-z]+)?(\.(b?gz|bz2|xz))?$", "", first_source.name, count=1)
        stem = re.sub(r"(?i)(^|[._-])pos(itives?)?$", "", stem)
        return re.sub(r"[^\w.+-]+", "_", stem).strip("_.+-")[:MAX_NAME_LENGTH] or "windows"


def read_manifest(source: Path | pd.DataFrame, genome: Path | None = None) -> list[ManifestEntry]:
    """Return one validated entry for each distinct row of a manifest.

    Args:
        source: The manifest. Relative paths are resolved against its directory, or against the
            working directory for a DataFrame.
        genome: The default for rows without a `genome` value.

    Raises:
        InputError: A row is invalid, or two different rows have the same dataset and arm.
    """
    required = ("dataset", ("windows", "positives", "test_positives"))
    table = read_text_table(source, required, _COLUMN_ALIASES)
    table.raise_on_invalid_rows(table.is_empty("dataset"), "dataset", "Add a value.")
    base_directory = source.parent if isinstance(source, Path) else Path()
    entries: dict[tuple[str, str], ManifestEntry] = {}
    for row in range(len(table)):
        cells = {name: text for name in table.columns if (text := table[name][row].as_py())}
        paths = {
            name: base_directory / Path(cells[name]).expanduser()
            for name in (*FILE_ROLES, "genome")
            if name in cells
        }
        row_genome = paths.pop("genome", genome)
        names = {column: cells[column] for column in NAME_COLUMNS if column in cells}
        entry = ManifestEntry({**paths}, row_genome, names)
        entry.validate(table.format_location(row))
        dataset, arm = cells["dataset"], cells.get("arm", DEFAULT_ARM)
        if entries.setdefault((dataset, arm), entry) != entry:
            raise InputError(
                f"{table.format_location(row)}: an earlier row also names the dataset {dataset}. "
                "Use distinct dataset names, or distinct values in an arm column."
            )
    return list(entries.values())
