"""Resolve, download and fingerprint a checkpoint's files, without importing torch."""

import hashlib
from functools import cache
from pathlib import Path

from negcal_assets.core.errors import InputError

CONFIG_PATTERNS = ("*.json", "*.txt", "*.model", "*.py")
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference


def resolve_checkpoint_directory(weights: str, revision: str | None) -> Path:
    """Return the directory `weights`, or else the snapshot of that hub model at `revision`.

    Raises:
        InputError: The download failed, or the directory contains no checkpoint.
    """
    directory = Path(weights).expanduser()
    if directory.is_file():
        raise InputError(f"weights: {weights} is a file. Specify the directory that contains it.")
    if not directory.is_dir():
        directory = _download_snapshot(str(weights), revision)
    if not (directory / "config.json").is_file() or not list_weight_files(directory):
        raise InputError(
            f"weights: {weights} is not a checkpoint. Specify a directory or hub model with "
            "config.json, and model.safetensors or pytorch_model.bin."
        )
    return directory


def list_weight_files(directory: Path) -> list[Path]:
    """Return the files that match the first of `WEIGHT_PATTERNS` with any match."""
    return next(filter(None, (sorted(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)), [])


def compute_fingerprint(directory: Path) -> str:
    """Return a SHA-256 of the weights, configuration, vocabulary and code in `directory`."""
    config_files = sorted(
        path for pattern in CONFIG_PATTERNS for path in directory.glob(f"[!.]{pattern}")
    )
    digest = hashlib.sha256()
    for path in [*config_files, *list_weight_files(directory)]:
        stat = path.stat()
        digest.update(f"{path.name}\0".encode())
        digest.update(_compute_file_digest(path.resolve(), stat.st_size, stat.st_ctime_ns))
    return digest.hexdigest()


@cache
def _compute_file_digest(path: Path, size: int, ctime_ns: int) -> bytes:
    """`size` and `ctime_ns` only invalidate the cache when the file changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@cache  # the fingerprint and the fits must use the same revision
def _download_snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    for pattern in WEIGHT_PATTERNS:
        try:
            patterns = [*CONFIG_PATTERNS, pattern]
            directory = Path(
                snapshot_download(
                    name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"
                )
            )
        except Exception as error:
            raise InputError(
                f"weights: {name!r} is not a local directory, and its download from the Hugging "
                "Face hub failed. Check the name and the connection, or run "
                f"`hf download {name} --local-dir DIRECTORY` on another machine, copy the "
                f"directory and set `weights` to its path.\nCause: {error}"
            ) from error
        if list_weight_files(directory):
            break
    return directory
