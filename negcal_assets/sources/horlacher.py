"""The layout of Horlacher et al.'s benchmark (doi:10.5281/zenodo.10600977)."""

import re
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import compute_file_checksum, get_or_build_cache_entry
from negcal_assets.readers.peaks import read_bed
from negcal_assets.readers.text import open_input_file

ARMS = ("negative-1", "negative-2")
FOLD_COUNT = 5
GRCH37_DIRECTORIES = ("iONMF", "Mukherjee-PAR-CLIP")
_SITE_FILE = re.compile(r"(?:^|/)(\w[\w.+-]*)/fold-(\d)/(?:positive|negative-[12])\.fold-\2\.bed$")


def is_horlacher_layout(path: Path) -> bool:
    return path.is_dir() or path.name.endswith((".tar", ".tar.gz", ".tgz"))


def list_dataset_files(path: Path) -> dict[str, dict[str, dict[str, Path]]]:
    """Return the site files by dataset, arm and role, from the archive or a directory above them.

    Raises:
        InputError: `path` holds no dataset, or holds one twice.
    """
    root = path if path.is_dir() else _extract_archive(path)
    directories = defaultdict(list)
    for file in root.rglob("positive.fold-0.bed"):
        if _is_grch38_site_file(file.as_posix()):
            directories[file.parents[1].name].append(file.parents[1])
    if not directories:
        raise InputError(
            f"{path} holds no <RBP>_<CELL>/fold-0/positive.fold-0.bed. Give the benchmark's "
            "samples.tar.gz, the directory that it unpacks to, or a manifest."
        )
    if copies := next((paths for paths in directories.values() if len(paths) > 1), None):
        raise InputError(f"{copies[0]} and {copies[1]} are the same dataset. Give one's parent.")
    return {
        name: {
            arm: {
                f"{site_class}.{fold}": directory / f"fold-{fold}" / f"{site_class}.fold-{fold}.bed"
                for site_class in ("positive", arm)
                for fold in range(FOLD_COUNT)
            }
            for arm in ARMS
        }
        for name, (directory,) in directories.items()
    }


def read_sites(files: dict[str, Path]) -> pd.DataFrame:
    """Return `chrom start end strand label fold`, from one arm of `list_dataset_files`."""
    parts = [
        read_bed(path).assign(label=int(role.startswith("positive")), fold=int(role[-1]))
        for role, path in files.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _is_grch38_site_file(name: str) -> bool:
    collection = name.split("/")[-4:-3]
    return bool(_SITE_FILE.search(name)) and set(collection).isdisjoint(GRCH37_DIRECTORIES)


def _extract_archive(archive: Path) -> Path:
    def extract_to(directory: Path) -> None:
        try:
            with (
                open_input_file(archive, text=False) as stream,
                tarfile.open(None, "r|", stream) as members,
            ):
                for member in members:
                    is_needed = member.isfile() and _is_grch38_site_file(member.name)
                    if is_needed and (content := members.extractfile(member)):
                        # Only the three components that _SITE_FILE has validated reach the path.
                        target = directory.joinpath(*member.name.split("/")[-3:])
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with target.open("wb") as output:
                            shutil.copyfileobj(content, output)
        except tarfile.TarError as error:
            raise InputError(
                f"{archive} is not a complete tar file ({error}). Download it again."
            ) from error

    return get_or_build_cache_entry("benchmarks", compute_file_checksum(archive), extract_to)
