"""Parsing and validation of a study's list of datasets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from negcal_assets.config.study import resolve_location
from negcal_assets.core.errors import InputError
from negcal_assets.core.names import validate_name
from negcal_assets.readers.table import read_table
from negcal_assets.readers.text import read_text

REQUIRED_COLUMNS = ("dataset", "protein", "peaks")
DEFAULT_CELL_LINE = "unspecified"
_COLUMN_ALIASES = {
    "name": "dataset",
    "rbp": "protein",
    "cell": "cell_line",
    "cellline": "cell_line",
}
_FILE_SUFFIXES = re.compile(r"(\.(bed\d*|narrowpeak|peaks?|tsv|txt|csv|b?gz|bz2|xz|zst))+$", re.I)
_ENCODE_PEAK_NAME = re.compile(r"\t([\w.-]+?)_(K562|HepG2)_(IDR|rep\d+)\t")
_CELL_LINE_TOKEN = re.compile(r"(?<![^_.-])(K562|HepG2)(?![^_.-])")


@dataclass(frozen=True)
class Dataset:
    """One protein's peaks in one cell line. `dataset` is its name, and `peaks` a path or URL."""

    dataset: str
    protein: str
    cell_line: str
    peaks: str

    def to_dict(self) -> dict[str, str]:
        """Return the fields under their column names, which are stored and hashed."""
        return {
            "dataset": self.dataset,
            "protein": self.protein,
            "cell_line": self.cell_line,
            "peaks": self.peaks,
        }


def parse_dataset(row: Mapping[str, Any], source_name: str, base: Path | str) -> Dataset:
    """Validate one row of a list of datasets.

    Args:
        row: Values by column name. `cell_line` is optional.
        source_name: The row's origin, for error messages.
        base: The directory (Path) or URL (str) against which a relative `peaks` is resolved.

    Raises:
        InputError: A required value is empty, or a name is unsafe.
    """
    fields = {key: str(value).strip() for key, value in row.items() if value is not None}
    for key in REQUIRED_COLUMNS:
        if not fields.get(key):
            raise InputError(f"{source_name}: {key} is empty. It is required.")
    return Dataset(
        validate_name("dataset", fields["dataset"], source_name),
        validate_name("protein", fields["protein"], source_name),
        validate_name("cell line", fields.get("cell_line") or DEFAULT_CELL_LINE, source_name),
        urljoin(base, fields["peaks"])
        if isinstance(base, str)
        else resolve_location(fields["peaks"], base),
    )


def read_datasets(path: Path, url: str | None = None) -> list[Dataset]:
    """Read a table of datasets, or raise InputError. `url` is its origin, if it was downloaded."""
    rows = read_table(path, REQUIRED_COLUMNS, _COLUMN_ALIASES).to_dict("index")
    return [
        parse_dataset(row, f"{url or path}, line {line_number}", url or path.parent)
        for line_number, row in rows.items()
    ]


def index_datasets(datasets: Iterable[Dataset], source_name: str) -> dict[str, Dataset]:
    """Return `datasets` by name, sorted by cell line and then by name.

    Raises:
        InputError: There is no dataset, two have the same name, or a protein or cell line has two
            spellings that differ only in case. The message starts with `source_name`.
    """
    ordered = sorted(datasets, key=lambda dataset: (dataset.cell_line, dataset.dataset))
    if not ordered:
        raise InputError(f"{source_name} lists no dataset. Add one.")
    # Names become file names, and some file systems are case-insensitive.
    names = [dataset.dataset.casefold() for dataset in ordered]
    if len(set(names)) < len(names):
        duplicate = next(entry for entry in ordered if names.count(entry.dataset.casefold()) > 1)
        raise InputError(
            f"{source_name}: two datasets are named {duplicate.dataset}. Rename or remove one."
        )
    for column in ("protein", "cell_line"):
        spellings: dict[str, str] = {}
        for name in (dataset.to_dict()[column] for dataset in ordered):
            if (first_spelling := spellings.setdefault(name.casefold(), name)) != name:
                raise InputError(
                    f"{source_name}: the {column} values {first_spelling} and {name} differ only "
                    "in case. Use one spelling."
                )
    return {dataset.dataset: dataset for dataset in ordered}


def infer_datasets_from_files(paths: Sequence[Path], protein: str | None) -> list[Dataset]:
    """Return one dataset for each peak file. If `protein` is None, it is inferred too."""
    datasets = []
    for path in paths:
        name = re.sub(r"[^\w.+-]+", "_", _FILE_SUFFIXES.sub("", path.name)).strip("_.+-")
        inferred_protein, cell_line = _infer_protein_and_cell_line(path, name)
        row = {"dataset": name, "protein": protein or inferred_protein, "cell_line": cell_line}
        datasets.append(parse_dataset({**row, "peaks": path}, str(path), Path.cwd()))
    return datasets


def _infer_protein_and_cell_line(path: Path, dataset_name: str) -> tuple[str, str | None]:
    """Use ENCODE's peak names if the file has them, and otherwise the tokens of `dataset_name`."""
    if peak_name := _ENCODE_PEAK_NAME.search(read_text(path), endpos=10_000):
        return peak_name[1], peak_name[2]
    match = _CELL_LINE_TOKEN.search(dataset_name)
    cell_line = match[1] if match else None
    tokens = (token for token in re.split(r"[_.]", dataset_name) if token != cell_line)
    return next(tokens, dataset_name), cell_line
