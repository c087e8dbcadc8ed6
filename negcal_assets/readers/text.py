"""Opening, decompression and UTF-8 decoding of input files."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, TextIOWrapper
from lzma import LZMAError
from pathlib import Path
from typing import Any, cast

from isal import isal_zlib
from xopen import xopen

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import require_file

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_DECOMPRESSION_ERRORS: Any = (EOFError, OSError, zlib.error, isal_zlib.error, LZMAError)
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html|\?xml|head|body)", re.IGNORECASE)
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # how `surrogateescape` decodes an invalid byte


@contextmanager
def open_input_file(path: Path, *, text: bool = True) -> Iterator[BufferedReader]:
    """Yield a binary stream of the decompressed content of `path`, after any byte-order mark.

    Args:
        path: An uncompressed file, or one in any compression format that xopen detects.
        text: Reject a file that starts with NUL bytes, such as UTF-16 or a binary format.

    Raises:
        InputError: The file is missing, unreadable, empty, truncated, corrupt or a web page.
    """
    require_file(path)
    try:
        # For a file object without a name, xopen detects the compression from the content, so a
        # wrong suffix is harmless.
        raw_file = os.fdopen(os.open(path, os.O_RDONLY), "rb")
        with raw_file, cast(BufferedReader, xopen(raw_file, "rb", threads=0)) as stream:
            first_bytes = stream.peek(256)[:256]
            _validate_first_bytes(path, first_bytes.removeprefix(_BYTE_ORDER_MARK), text)
            if first_bytes.startswith(_BYTE_ORDER_MARK):
                stream.read(len(_BYTE_ORDER_MARK))
            yield stream
    except PermissionError:
        raise InputError(f"{path} is not readable. Check its permissions.") from None
    except _DECOMPRESSION_ERRORS as error:
        if getattr(error, "errno", None):  # an operating system error, such as a full disk
            raise
        raise InputError(
            f"{path} is truncated or corrupt ({error}). Download or copy it again."
        ) from None


def read_text(path: Path) -> str:
    """Return the text of `path` with LF line endings. Raise InputError unless it is UTF-8."""
    with open_input_file(path) as stream:
        return decode_utf8(path, normalize_line_endings(stream.read()))


def normalize_line_endings(data: bytes) -> bytes:
    """Return `data` with each CRLF and CR replaced by LF."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def decode_utf8(path: Path, data: bytes) -> str:
    """Decode `data`, a part of the content of `path` that starts and ends on character boundaries.

    Decoding is strict, because replacing invalid bytes would make distinct ids equal.

    Raises:
        InputError: `data` is not UTF-8. The message names the first invalid line of the file.
    """
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InputError(
            f"{_locate_invalid_byte(path)} is not UTF-8 text. Save the file with the UTF-8 "
            "encoding (in a spreadsheet: CSV UTF-8), or convert it with iconv."
        ) from None


def validate_utf8(path: Path, data: bytes) -> None:
    """Raise the InputError of `decode_utf8` unless `data`, a part of `path`, is UTF-8."""
    if not data.isascii():
        decode_utf8(path, data)


def _locate_invalid_byte(path: Path) -> str:
    # Reading the file again here saves every reader from counting the lines of valid files.
    with open_input_file(path) as stream:
        for line_number, line in enumerate(TextIOWrapper(stream, "utf-8", "surrogateescape"), 1):
            if match := _ESCAPED_BYTE.search(line):
                return f"{path}, line {line_number}: byte {ord(match[0]) & 0xFF:#04x}"
    return str(path)


def _validate_first_bytes(path: Path, first_bytes: bytes, is_text: bool) -> None:
    if not first_bytes:
        raise InputError(f"{path} is empty. Check the step that wrote it, or download it again.")
    if _WEB_PAGE.match(first_bytes):
        raise InputError(
            f"{path} contains a web page, probably an HTTP error response. Download it again."
        )
    if is_text and b"\0" in first_bytes:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text, TSV or CSV (UTF-8).")
