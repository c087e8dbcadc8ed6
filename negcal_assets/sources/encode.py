"""ENCODE's metadata.tsv: choosing one peak file for each experiment, and naming its dataset."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin

import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.readers.lines import read_first_lines
from negcal_assets.readers.table import MAX_HEADER_LINE, is_parquet, read_table

PORTAL_URL = "https://www.encodeproject.org"
METADATA_URL = (
    f"{PORTAL_URL}/metadata/?assay_title=eCLIP&biosample_ontology.term_name=K562"
    "&biosample_ontology.term_name=HepG2&assembly=GRCh38&files.file_type=bed+narrowPeak"
    "&type=Experiment"
)
# File statuses, which are stored. The portal's own, such as "revoked", are stored unchanged.
RELEASED, REPLACED, UNLISTED = "released", "replaced", "no longer listed"
NOT_MERGED, NOT_IN_PAPER = "no longer the merged file", "not in the paper"

_REQUIRED_COLUMNS = (
    *("file_accession", "file_format", "output_type", "file_assembly", "experiment_accession"),
    *("biosample_term_name", "experiment_target", "biological_replicate(s)", "file_status"),
)
_TARGET_HEADER = re.compile(r"experiment[ _]+target", re.IGNORECASE)
_PROTEIN_TAG = re.compile(r"^(eGFP|3xFLAG|FLAG|HA)-")

type MetadataRow = dict[str, Any]


@dataclass(frozen=True)
class PeakFile:
    """A peak file of a dataset. It is the current one if `status` is RELEASED.

    Attributes:
        peaks: The download URL.
        accession: The file's accession (ENCFF...).
        experiment: The experiment's accession (ENCSR...).
        md5: Empty if it is unknown.
    """

    dataset: str
    protein: str
    cell_line: str
    peaks: str
    accession: str
    experiment: str
    md5: str = ""
    status: str = RELEASED

    def to_dict(self) -> dict[str, str]:
        """Return the fields under their keys in encode_files.json."""
        return {
            "dataset": self.dataset,
            "protein": self.protein,
            "cell_line": self.cell_line,
            "peaks": self.peaks,
            "accession": self.accession,
            "experiment": self.experiment,
            "md5": self.md5,
            "status": self.status,
        }

    @classmethod
    def from_dict(cls, row: Mapping[str, str]) -> Self:
        """Invert `to_dict`. Raise KeyError if a key is missing."""
        return cls(
            dataset=row["dataset"],
            protein=row["protein"],
            cell_line=row["cell_line"],
            peaks=row["peaks"],
            accession=row["accession"],
            experiment=row["experiment"],
            md5=row["md5"],
            status=row["status"],
        )


@cache
def load_paper_files() -> tuple[PeakFile, ...]:
    """Return the paper's 95 peak files, without MD5s."""
    with (RESOURCES_DIRECTORY / "panel.tsv").open() as table:
        return tuple(
            PeakFile(
                dataset=row["dataset"],
                protein=row["protein"],
                cell_line=row["cell_line"],
                peaks=_get_download_url(row),
                accession=row["file_accession"],
                experiment=row["experiment_accession"],
            )
            for row in csv.DictReader(table, delimiter="\t")
        )


def is_metadata(path: Path) -> bool:
    """Return whether the file has the header of ENCODE's metadata.tsv."""
    lines = [] if is_parquet(path) else read_first_lines(path, MAX_HEADER_LINE)
    return any(_TARGET_HEADER.search(line) and "replicate" in line.lower() for line in lines)


def read_metadata(path: Path) -> Sequence[MetadataRow]:
    """Return the rows of GRCh38 peak files of CLIP experiments, of any status, oldest first.

    Raises:
        InputError: The file is invalid or truncated, or no experiment has a usable peak file.
    """
    rows = _read_metadata_cached(path, path.stat().st_mtime_ns, path.stat().st_size)
    if not any(map(_select_best_files, _group_by_experiment(rows).values())):
        raise InputError(
            f"{path} lists no released GRCh38 peak file of merged replicates. "
            "Download the metadata of eCLIP experiments, with their bed narrowPeak files."
        )
    return rows


@lru_cache(4)
def _read_metadata_cached(path: Path, mtime_ns: int, size: int) -> Sequence[MetadataRow]:
    """`mtime_ns` and `size` only invalidate the cache when the file changes."""
    table = read_table(path, _REQUIRED_COLUMNS, {"assembly": "file_assembly"})
    if (is_truncated := table.file_status == "").any():
        raise InputError(
            f"{path}, line {is_truncated.idxmax()} has no File Status. Download the file again."
        )
    table = table.reindex(columns=[*table.columns, *{"md5sum", "assay"} - set(table)]).fillna("")
    dates = table.get("experiment_date_released")
    return (
        table.assign(
            released=pd.to_datetime(dates, errors="coerce", format="mixed"),
            md5sum=table.md5sum.str.lower().str.extract("^([0-9a-f]{32})$")[0].fillna(""),
        )[
            (table.file_assembly == "GRCh38")
            & (table.output_type == "peaks")
            & table.file_format.str.match(r"bed\b")
            & table.assay.str.contains("CLIP|^$")
            & (table.experiment_target != "")
        ]
        .sort_values(["released", "experiment_accession", "file_accession"])
        .to_dict("records")
    )


def merge_metadata(known_files: Sequence[PeakFile], rows: Sequence[MetadataRow]) -> list[PeakFile]:
    """Return `known_files` with their statuses updated from `rows`, and the newly chosen files."""
    current_files = _choose_current_files(known_files, rows)
    portal_statuses = {row["file_accession"]: row["file_status"] for row in rows}
    former_files = []
    for file in known_files:
        current = current_files.get(file.experiment)
        if current and (current.accession, current.md5) == (file.accession, file.md5):
            continue
        status = REPLACED if current else portal_statuses.get(file.accession, UNLISTED)
        status = NOT_MERGED if status == RELEASED else status
        former_files.append(replace(file, status=status) if file.status == RELEASED else file)
    return [*former_files, *current_files.values()]


def _choose_current_files(
    known_files: Sequence[PeakFile], rows: Sequence[MetadataRow]
) -> dict[str, PeakFile]:
    """Return one file for each experiment that has a usable one. Ties go to the file in use.

    An experiment keeps its dataset name from `known_files` or from the paper. If two others would
    share a name, the older gets it, and the newer has its accession appended.
    """
    names = {file.experiment: file.dataset for file in (*load_paper_files(), *known_files)}
    reserved_names = {name.casefold() for name in names.values()}
    accessions_in_use = {file.accession for file in known_files if file.status == RELEASED}
    current_files = {}
    for experiment, experiment_rows in _group_by_experiment(rows).items():
        if not (best_rows := _select_best_files(experiment_rows)):
            continue
        rows_in_use = (row for row in best_rows if row["file_accession"] in accessions_in_use)
        row = next(rows_in_use, best_rows[0])
        target = _sanitize_name(row["experiment_target"].removesuffix("-human"))
        cell_line = _sanitize_name(row["biosample_term_name"])
        if experiment not in names:
            name = f"{target}_{cell_line}"
            if name.casefold() in reserved_names:
                name += f"_{_sanitize_name(experiment)}"
            names[experiment] = name
            reserved_names.add(name.casefold())
        current_files[experiment] = PeakFile(
            dataset=names[experiment],
            protein=_PROTEIN_TAG.sub("", target),
            cell_line=cell_line,
            peaks=_get_download_url(row),
            accession=row["file_accession"],
            experiment=experiment,
            md5=row["md5sum"],
        )
    return current_files


def _group_by_experiment(rows: Sequence[MetadataRow]) -> dict[str, list[MetadataRow]]:
    rows_by_experiment = defaultdict(list)
    for row in rows:
        rows_by_experiment[row["experiment_accession"]].append(row)
    return rows_by_experiment


def _select_best_files(rows: Sequence[MetadataRow]) -> list[MetadataRow]:
    """Return an experiment's released files with the most replicates, of the current analysis.

    One replicate of several never substitutes for a revoked merged file: its peaks are unfiltered.
    """
    replicate_sets = [set(re.findall(r"\d+", row["biological_replicate(s)"])) for row in rows]
    min_replicate_count = min(2, len(set().union(*replicate_sets)))
    ranked_rows = [
        ((len(replicates), row.get("file_analysis_status") == RELEASED), row)
        for replicates, row in zip(replicate_sets, rows, strict=True)
        if row["file_status"] == RELEASED and len(replicates) >= min_replicate_count
    ]
    best_rank = max((rank for rank, _ in ranked_rows), default=None)
    return [row for rank, row in ranked_rows if rank == best_rank]


def _get_download_url(row: MetadataRow) -> str:
    accession = row["file_accession"]
    default_path = f"/files/{accession}/@@download/{accession}.bed.gz"
    return urljoin(PORTAL_URL, row.get("file_download_url") or default_path)


def _sanitize_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text)[:32].strip("_.+-")
