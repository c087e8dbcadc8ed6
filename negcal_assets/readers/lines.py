"""Reading of line-oriented files in blocks, with the size limits enforced."""

from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import numpy as np

from negcal_assets.core.errors import InputError
from negcal_assets.readers import limits
from negcal_assets.readers.text import (
    decode_utf8,
    normalize_line_endings,
    open_input_file,
    validate_utf8,
)

BLOCK_BYTES = 2**22
_PREVIEW_BYTES = 2**16
_MAX_CONTINUATION_BYTES = 3  # per UTF-8 character


def read_line_blocks(path: Path) -> Iterator[bytes]:
    """Yield the content of `path` in blocks of valid UTF-8 with LF line endings.

    Raises:
        InputError: The file is not UTF-8, or exceeds a limit. Limits are checked for each block,
            so an oversized file is rejected before all of it is read.
    """
    byte_count = line_count = 0
    with open_input_file(path) as stream:
        while block := normalize_line_endings(_read_block(stream, BLOCK_BYTES)):
            line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            line_lengths = np.diff(line_ends, prepend=-1, append=len(block))  # with the LF
            if (is_too_long := line_lengths > limits.MAX_LINE_BYTES + 1).any():
                raise InputError(
                    f"{path}, line {line_count + is_too_long.argmax() + 1} is over the limit of "
                    f"{limits.MAX_LINE_BYTES:,} bytes. Write one short window per row."
                )
            byte_count += len(block)
            line_count += len(line_ends)
            if byte_count > limits.MAX_FILE_BYTES or line_count > limits.MAX_LINES:
                raise InputError(
                    f"{path} is over the limit of {limits.MAX_LINES:,} lines or "
                    f"{limits.MAX_FILE_BYTES:,} bytes. Split it by dataset, or subsample it."
                )
            validate_utf8(path, block)
            yield block


def read_first_lines(path: Path, max_line_count: int) -> list[str]:
    """Return at most `max_line_count` lines from the start of `path`, without line endings.

    Raises:
        InputError: The file cannot be read, or one of these lines is not UTF-8.
    """
    with open_input_file(path) as stream:
        lines = _read_block(stream, _PREVIEW_BYTES).splitlines()[:max_line_count]
    return [decode_utf8(path, line) for line in lines]


def _read_block(stream: BufferedReader, min_bytes: int) -> bytes:
    """Read `min_bytes`, then up to the next LF, or else up to a character boundary."""
    block = stream.read(min_bytes) + stream.readline(limits.MAX_LINE_BYTES + 1)
    # A file with CR line endings has no LF, so `readline` can stop inside a character.
    for _ in range(_MAX_CONTINUATION_BYTES):
        if b"\x80" <= stream.peek(1)[:1] <= b"\xbf":
            block += stream.read(1)
    return block
