"""File system helpers: the user's cache directory, checksums and atomic writes."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from negcal_assets.core.errors import InputError

RESOURCES_DIRECTORY = Path(__file__).parent.parent / "resources"
MIN_BYTES_TO_CACHE_CHECKSUM = 2**24
# A file modified within the timestamp resolution could change again and keep its timestamps.
MIN_AGE_SECONDS_TO_CACHE_CHECKSUM = 2


def get_cache_directory(*subdirectories: str) -> Path:
    """Create and return `subdirectories` under NEGCAL_CACHE, or under the platform's user cache.

    Raises:
        InputError: The directory cannot be created.
    """
    cache_root = os.environ.get("NEGCAL_CACHE") or user_cache_path("negcal")
    directory = Path(cache_root, *subdirectories).absolute()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"the cache directory {directory} cannot be created ({error.strerror}). "
            "Set NEGCAL_CACHE to a writable directory."
        ) from None
    return directory


def get_or_build_cache_entry(kind: str, name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache directory `kind/name`, calling `build` first if it does not exist.

    `build` fills the empty directory that it receives. It runs under a file lock and the directory
    is renamed afterwards, so no process sees an incomplete entry.
    """
    entry_directory = get_cache_directory(kind) / name
    if not entry_directory.exists():
        with FileLock(entry_directory.with_name(f"{name}.lock")):
            if not entry_directory.exists():
                temporary_directory = entry_directory.with_name(f"{name}.partial")
                shutil.rmtree(temporary_directory, ignore_errors=True)
                temporary_directory.mkdir()
                build(temporary_directory)
                temporary_directory.rename(entry_directory)
    return entry_directory


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path` by renaming a temporary file. Parent directories are created."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    temporary_path.write_bytes(data)
    temporary_path.replace(path)


def require_file(path: Path) -> None:
    """Raise InputError unless `path` is a regular file."""
    if not path.is_file():
        cause = "is a pipe or a device" if path.exists() else "does not exist"
        cause = "is a directory" if path.is_dir() else cause
        raise InputError(f"{path} {cause}. Specify the path of a regular file.")


def compute_digest(value: Any) -> str:
    """Return the hexadecimal SHA-256 of `value`, which is bytes or is JSON-serializable."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def compute_file_checksum(path: Path, algorithm: str = "sha256") -> str:
    """Return the hexadecimal checksum of the file at `path`, by the hashlib `algorithm`.

    The checksum of a large file is cached until its size, timestamps or inode change.

    Raises:
        InputError: `path` is not a readable regular file.
    """
    require_file(path)
    stat = path.stat()
    if stat.st_size < MIN_BYTES_TO_CACHE_CHECKSUM:
        return _hash_file(path, algorithm)
    identity = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
    cache_path = get_cache_directory("checksums") / compute_digest([*identity, algorithm])
    if cache_path.exists():
        return cache_path.read_text()
    is_cacheable = time.time() - stat.st_ctime > MIN_AGE_SECONDS_TO_CACHE_CHECKSUM
    checksum = _hash_file(path, algorithm)
    if is_cacheable:
        write_atomically(cache_path, checksum.encode())
    return checksum


def _hash_file(path: Path, algorithm: str) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, algorithm).hexdigest()
    except PermissionError:
        raise InputError(f"{path} is not readable. Check its permissions.") from None
