"""FASTA files: many short records as a table, or a few long records as a stream.

The two shapes need different algorithms, each at least 10 times slower on the other's input:
`read_fasta` has no Python loop over records, and `stream_fasta` never loads a whole record. dnaio
and needletail load whole records (over 900 MB for a 240 Mb chromosome, against 4 MB), reject `;`
comments, and do not give a record's line number.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.readers import limits
from negcal_assets.readers.lines import BLOCK_BYTES, read_first_lines, read_line_blocks
from negcal_assets.readers.text import decode_utf8, open_input_file
from negcal_assets.readers.text_table import TEXT, Aliases, TextTable, resolve_column_names

_COMMENT_PREFIXES = ("#", ";")
_MAX_FIRST_HEADER_LINE = 50
_HEADER_KEY = re.compile(r"[\s|;,]([A-Za-z][\w.-]*(?==)|(?:label|class)(?=:))")


def is_fasta(path: Path) -> bool:
    """Return whether the first line of `path` that is not blank or a comment starts with `>`."""
    lines = (line.strip() for line in read_first_lines(path, _MAX_FIRST_HEADER_LINE))
    first_line = next((line for line in lines if line and line[0] not in _COMMENT_PREFIXES), "")
    return first_line.startswith(">")


def read_fasta(path: Path, aliases: Aliases = None) -> TextTable:
    """Read a FASTA file of windows, for which `is_fasta` is true.

    Args:
        path: The file.
        aliases: Column names by alternative spelling, applied to the keys in the headers.

    Returns:
        One row per record, with the line number of its header. The columns are `id`, `header`,
        `sequence`, and one for each `key=value` in the first header.

    Raises:
        InputError: The file is unreadable, is not UTF-8, or exceeds a limit.
    """
    blocks = []
    for block in read_line_blocks(path):
        if len(block) >= BLOCK_BYTES and b">" not in block:
            raise InputError(
                f"{path} contains a sequence over the limit of {limits.MAX_SEQUENCE_LENGTH:,} nt. "
                "Pass windows here, and a genome with --genome."
            )
        blocks.append(block)
    text = pa.array([b"".join(blocks)], pa.large_binary()).cast(TEXT)
    lines = pc.utf8_trim_whitespace(pc.split_pattern(text, "\n").flatten())
    is_header, *comment_masks = (
        pc.starts_with(lines, prefix).to_numpy(False) for prefix in (">", *_COMMENT_PREFIXES)
    )
    is_sequence = ~is_header & ~np.any(comment_masks, axis=0)
    record_offsets = np.append(np.cumsum(is_sequence)[is_header], is_sequence.sum())
    record_lines = pa.LargeListArray.from_arrays(record_offsets, lines.filter(is_sequence))
    sequences = pc.binary_join(record_lines, pa.scalar("", TEXT))
    headers = pc.ascii_ltrim(lines.filter(is_header), "> \t")
    keys = list(dict.fromkeys(_HEADER_KEY.findall(headers[0].as_py())))
    columns = {
        name: _extract_header_values(headers, key)
        for key, name in zip(keys, resolve_column_names(keys, aliases), strict=True)
    }
    columns["id"] = pc.list_element(pc.ascii_split_whitespace(headers, max_splits=1), 0)
    columns |= {"header": headers, "sequence": pc.replace_substring(sequences, " ", "")}
    return TextTable(str(path), columns, np.flatnonzero(is_header) + 1)


def stream_fasta(path: Path, chunk_bytes: int) -> Iterator[str | bytes]:
    """Yield each record's name as `str`, then its sequence as `bytes` of at most `chunk_bytes`.

    Raises:
        InputError: The file is unreadable or is not FASTA, or a header is empty or is not UTF-8.
    """
    has_record = False
    with open_input_file(path) as stream:

        def read_chunk() -> bytes:
            # Blank lines are ignored, and this is faster than `normalize_line_endings` for CRLF.
            return stream.read(chunk_bytes).replace(b"\r", b"\n")

        while chunk := read_chunk():
            while chunk:
                bases, header_marker, chunk = chunk.partition(b">")
                for whitespace in (b"\n", b" ", b"\t"):
                    bases = bases.replace(whitespace, b"")
                if bases and not has_record:
                    raise InputError(
                        f"{path} does not start with a >name line. Use a FASTA or .2bit file."
                    )
                if bases:
                    yield bases
                if header_marker:
                    while b"\n" not in chunk and (next_chunk := read_chunk()):
                        chunk += next_chunk
                    header, _, chunk = chunk.partition(b"\n")
                    has_record = True
                    yield _parse_record_name(path, header)


def _parse_record_name(path: Path, header: bytes) -> str:
    if not (tokens := decode_utf8(path, header).split(maxsplit=1)):
        raise InputError(f"{path} has a > line with no name. Name every sequence.")
    return tokens[0]


def _extract_header_values(headers: pa.Array, key: str) -> pa.Array:
    matches = pc.extract_regex(headers, rf"[\s|;,]{re.escape(key)}[=:](?P<value>[^\s|;]*)")
    return pc.ascii_rtrim(pc.struct_field(matches, "value").fill_null(""), ",")
