"""A run's list of ENCODE's files, stored as encode_files.json. Nothing here uses the network."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from negcal_assets.config.source_settings import BUILT_IN_STUDIES, ENCODE
from negcal_assets.config.study import Study, is_url
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY, write_atomically
from negcal_assets.sources import encode
from negcal_assets.sources.downloads import Downloads
from negcal_assets.sources.encode import PeakFile

LISTING_FILE = "encode_files.json"
GENCODE_URL = "https://ftp.ebi.ac.uk/pub/databases/gencode"


@dataclass(frozen=True)
class Listing:
    """Every file that a run has known, selected or not, so that no dataset name is ever reused.

    Attributes:
        source: The value of the study's `datasets` key.
        retrieved_at: The modification time of the metadata file, as a Unix timestamp.
    """

    source: str = ""
    retrieved_at: float = 0
    files: tuple[PeakFile, ...] = ()

    @property
    def released(self) -> dict[str, PeakFile]:
        """The current file of each dataset, by dataset name."""
        return {file.dataset: file for file in self.files if file.status == encode.RELEASED}

    def merge_metadata(self, source: str, metadata_path: Path) -> Listing:
        """Return a listing updated from a metadata.tsv. Raise InputError if that is invalid."""
        files = encode.merge_metadata(self.files, encode.read_metadata(metadata_path))
        return Listing(source, metadata_path.stat().st_mtime, tuple(files))

    def to_json(self) -> bytes:
        """Return the content of LISTING_FILE. The keys are part of the stored format."""
        files = [file.to_dict() for file in self.files]
        document = {"source": self.source, "answered": self.retrieved_at, "files": files}
        return json.dumps(document, indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Invert `to_json`. Raise ValueError if `data` is not a complete listing."""
        try:
            document = json.loads(data)
            files = tuple(map(PeakFile.from_dict, document["files"]))
            return cls(document["source"], document["answered"], files)
        except (KeyError, TypeError) as error:
            raise ValueError(f"invalid listing: {error!r}") from error


def save_listing(run_directory: Path, listing: Listing) -> None:
    """Replace the run's LISTING_FILE atomically."""
    write_atomically(run_directory / LISTING_FILE, listing.to_json())


def load_listing(run_directory: Path | None) -> Listing:
    """Return the run's stored listing, or an empty one. Raise InputError if it is corrupt."""
    if run_directory is None or not (path := run_directory / LISTING_FILE).exists():
        return Listing()
    try:
        return Listing.from_json(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is corrupt. Restore it from the latest directory in releases/."
        ) from error


def load_study_listing(study: Study, run_directory: Path | None) -> Listing | None:
    """Return the listing for `study.datasets`: None if it is not ENCODE's, or not yet fetched."""
    source = study.datasets
    if not isinstance(source, str):
        return None
    if source in BUILT_IN_STUDIES or is_url(source):
        stored = load_listing(run_directory)
        return stored if stored.source == source else None
    if Path(source).is_file() and encode.is_metadata(Path(source)):
        return load_listing(run_directory).merge_metadata(source, Path(source))
    return None


def follows_portal(study: Study) -> bool:
    """Return whether the study's datasets come from a live query of ENCODE's portal."""
    source = str(study.datasets)
    return source == ENCODE or source.startswith(f"{encode.PORTAL_URL}/metadata/")


def create_downloads(study: Study, listing: Listing | None) -> Downloads:
    """Return the download cache, with the study's mirrors and the MD5s of `study` and `listing`."""
    mirrors = {
        encode.PORTAL_URL: study.get_encode_mirror(),
        GENCODE_URL: study.get_gencode_mirror(),
    }
    listed_md5s = {file.peaks: file.md5 for file in listing.released.values()} if listing else {}
    return Downloads(
        {base: mirror for base, mirror in mirrors.items() if mirror},
        _load_reference_md5s() | listed_md5s | (study.md5 or {}),
    )


@cache
def _load_reference_md5s() -> dict[str, str]:
    with (RESOURCES_DIRECTORY / "references.tsv").open() as table:
        return {row["url"]: row["md5"] for row in csv.DictReader(table, delimiter="\t")}
