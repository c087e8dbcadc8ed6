"""Nucleotide sequences of any lengths, stored as one array of base codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

RNA_ALPHABET = b"ACGU"  # indexed by base code
AMBIGUOUS = 4  # the code of every other character

# Tables for `bytes.translate`.
_ASCII_TO_CODE = bytes(
    {"A": 0, "C": 1, "G": 2, "T": 3, "U": 3}.get(chr(byte).upper(), AMBIGUOUS)
    for byte in range(256)
)
_CODE_TO_ASCII = RNA_ALPHABET.ljust(256, b"N")


def get_text_buffers(strings: Any) -> tuple[bytes, np.ndarray]:
    """Return the concatenated bytes of `strings`, and the [rows + 1] offsets that delimit them.

    `strings` is a list, an Arrow array, or anything else that `pyarrow.array` accepts.
    """
    if isinstance(strings, pa.Array | pa.ChunkedArray):
        array = strings
    else:
        array = pa.array(strings, pa.large_string() if isinstance(strings, list) else None)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    array = array.cast(pa.large_string())
    if not len(array):
        return b"", np.zeros(1, np.int64)
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset :][: len(array) + 1]
    return data_buffer[int(offsets[0]) : int(offsets[-1])].to_pybytes(), offsets - offsets[0]


@dataclass(frozen=True, eq=False)
class Sequences:
    """An immutable ragged array of base codes. Row i is `codes[offsets[i]:offsets[i + 1]]`.

    Attributes:
        codes: [total length] uint8, with A, C, G and U as 0 to 3, and otherwise AMBIGUOUS.
        offsets: [rows + 1] int64.
    """

    codes: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        # numba recompiles a kernel for each combination of writable and read-only arguments.
        self.codes.flags.writeable = False
        self.offsets.flags.writeable = False

    @classmethod
    def from_strings(cls, strings: Any) -> Sequences:
        """Encode `strings`, ignoring case and reading T as U. Other characters are AMBIGUOUS."""
        text, offsets = get_text_buffers(strings)
        return cls(np.frombuffer(text.translate(_ASCII_TO_CODE), np.uint8), offsets)

    @classmethod
    def from_matrix(cls, codes: np.ndarray) -> Sequences:
        """Return one sequence for each row of the [rows, width] matrix `codes`."""
        return cls(codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """The [rows] sequence lengths."""
        return np.diff(self.offsets)

    @cached_property
    def has_equal_lengths(self) -> bool:
        return bool((self.lengths == self.lengths[:1]).all())

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """The [rows] mask of the sequences that contain an AMBIGUOUS code."""
        mask = np.zeros(len(self), bool)
        if self.codes.max(initial=0) == AMBIGUOUS:
            positions = np.flatnonzero(self.codes == AMBIGUOUS)
            mask[np.searchsorted(self.offsets, positions, side="right") - 1] = True
        return mask

    def take(self, rows: np.ndarray) -> Sequences:
        """Return the sequences that `rows` selects, as integer indices or as a boolean mask."""
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        selection = self._wrap_in_arrow(self.codes, pa.large_binary()).take(indices)
        offsets = np.concatenate([[0], np.cumsum(self.lengths[indices])])
        return Sequences(np.frombuffer(selection.buffers()[2], np.uint8)[: offsets[-1]], offsets)

    def to_padded_matrix(self, fill_code: int = AMBIGUOUS) -> np.ndarray:
        """Return [rows, maximum length] codes, with shorter rows right-padded with `fill_code`."""
        if self.has_equal_lengths and len(self):
            return self.codes.reshape(len(self), -1).copy()
        is_base = np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]
        matrix = np.full(is_base.shape, fill_code, np.uint8)
        matrix[is_base] = self.codes
        return matrix

    def to_arrow(self) -> pa.Array:
        """Return an Arrow array of upper-case RNA strings, with N for AMBIGUOUS."""
        text = self.codes.tobytes().translate(_CODE_TO_ASCII)
        return self._wrap_in_arrow(text, pa.large_string())

    def to_strings(self) -> list[str]:
        """Return a list of upper-case RNA strings, with N for AMBIGUOUS."""
        return self.to_arrow().to_pylist()

    def _wrap_in_arrow(self, data: Any, data_type: pa.DataType) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(data_type, len(self), buffers)
