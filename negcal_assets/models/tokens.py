"""Tokenization of sequences for a language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from negcal_assets.core.sequences import Sequences

# All 3-mers. This exceeds WordPiece's limit of 100 characters per word, and so detects it.
PROBE_SEQUENCE = "".join(map("".join, product("ACGU", repeat=3)))
# Input formats: one unbroken string (None), or overlapping k-mers separated by spaces.
KMER_LENGTHS = (None, 1, 3, 4, 5, 6)


@dataclass(frozen=True)
class Vocabulary:
    """`encode` returns each row's token ids, without the special tokens `prefix` and `suffix`."""

    encode: Callable[[Sequences], list[np.ndarray]]
    prefix: Sequence[int]
    suffix: Sequence[int]
    padding_token: int

    def pad_chunks(self, chunks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Add special tokens and padding to `chunks`.

        Returns:
            Three [chunks, width] arrays: the token ids, a mask of all tokens except padding, and a
            mask of the sequence tokens.
        """
        ends = np.array([len(self.prefix) + len(chunk) for chunk in chunks])[:, None]
        positions = np.arange(ends.max() + len(self.suffix))
        attention_mask = positions < ends + len(self.suffix)
        tokens = np.full(attention_mask.shape, self.padding_token)
        tokens[attention_mask] = np.concatenate(
            [part for chunk in chunks for part in (self.prefix, chunk, self.suffix)]
        )
        return tokens, attention_mask, (positions >= len(self.prefix)) & (positions < ends)


def create_nucleotide_vocabulary(
    base_tokens: Sequence[int], start_token: int, end_token: int
) -> Vocabulary:
    """Return a vocabulary with one token per base. `base_tokens` is in the order A, C, G, U, N."""

    def encode(sequences: Sequences) -> list[np.ndarray]:
        return np.split(np.array(base_tokens, np.int32)[sequences.codes], sequences.offsets[1:-1])

    return Vocabulary(encode, [start_token], [end_token], padding_token=0)


def create_tokenizer_vocabulary(tokenizer: Any) -> Vocabulary:
    """Return a vocabulary that uses the lossless input format with the fewest tokens.

    Raises:
        ValueError: `tokenizer` encodes no input format losslessly.
    """

    def tokenize(texts: list[str]) -> list[list[int]]:
        return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def is_lossless(formatter: Callable[[str], str]) -> bool:
        # Some tokenizers drop unknown characters, so test that decoding restores the text.
        (tokens,) = tokenize([formatter(PROBE_SEQUENCE)])
        decoded = "".join(tokenizer.decode(tokens, skip_special_tokens=True).split())
        return decoded.upper() == formatter(PROBE_SEQUENCE).replace(" ", "")

    formatters = [
        partial(_format_sequence, k, fourth_base) for k in KMER_LENGTHS for fourth_base in "UT"
    ]
    lossless_formatters = list(filter(is_lossless, formatters))
    if not lossless_formatters:
        raise ValueError("the tokenizer is missing, or encodes neither A, C, G, U nor A, C, G, T")
    formatter = min(
        lossless_formatters, key=lambda formatter: len(tokenize([formatter(PROBE_SEQUENCE)])[0])
    )

    def encode(sequences: Sequences) -> list[np.ndarray]:
        rows = tokenize([formatter(text) for text in sequences.to_strings()])
        return [np.array(row, np.int32) for row in rows]

    encoding = tokenizer(formatter(PROBE_SEQUENCE), return_special_tokens_mask=True, verbose=False)
    tokens, sequence_positions = (
        encoding["input_ids"],
        np.flatnonzero(np.equal(encoding["special_tokens_mask"], 0)),
    )
    return Vocabulary(
        encode,
        tokens[: sequence_positions[0]],
        tokens[sequence_positions[-1] + 1 :],
        tokenizer.pad_token_id or 0,
    )


def _format_sequence(kmer_length: int | None, fourth_base: str, rna: str) -> str:
    text = rna.replace("U", fourth_base)
    if kmer_length is None:
        return text
    return " ".join(text[i : i + kmer_length] for i in range(len(text) - kmer_length + 1))
