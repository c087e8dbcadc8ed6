"""Numba kernels that read windows from a genome stored as bit planes.

`planes` is a [block_count, 3] uint64 array. Row b describes bases 64 b to 64 b + 63, one bit per
base, in three planes: the high bit of the base code (A=0, C=1, G=2, U=3), its low bit, and whether
the base is ambiguous. A window's GC and dinucleotide counts then take a few population counts.
The kernels do not check bounds.
"""

from typing import Any

import numpy as np
from numba import njit, types, uint64
from numba.extending import intrinsic

from negcal_assets.core.sequences import AMBIGUOUS

HIGH_PLANE, LOW_PLANE, AMBIGUOUS_PLANE = range(3)


@intrinsic
def _popcount(typing_context: Any, value: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@njit(cache=True, nogil=True)
def pack_bases(ascii_blocks: np.ndarray) -> np.ndarray:
    """Convert [block_count, 64] ASCII bases, in either case, to [block_count, 3] bit planes."""
    planes = np.empty((len(ascii_blocks), 3), np.uint64)
    characters = ascii_blocks.ravel()
    flags = np.empty(len(characters), np.uint8)  # bit p of a byte is the base's bit in plane p
    for index in range(len(characters)):
        uppercase = np.uint8(characters[index] & 0xDF)
        is_a, is_c, is_g = uppercase == 65, uppercase == 67, uppercase == 71
        is_u = (uppercase == 84) | (uppercase == 85)  # T or U
        is_ambiguous = not (is_a | is_c | is_g | is_u)
        flags[index] = (
            (is_g | is_u) | ((is_c | is_u) << LOW_PLANE) | (is_ambiguous << AMBIGUOUS_PLANE)
        )
    flag_words = flags.view(np.uint64)
    # The multiplication gathers the lowest bit of each of eight bytes into the top byte.
    low_bit_mask, multiplier = uint64(0x0101010101010101), uint64(0x0102040810204080)
    for block in range(len(planes)):
        for plane in range(3):
            packed = uint64(0)
            for word_index in range(8):
                low_bits = (flag_words[8 * block + word_index] >> uint64(plane)) & low_bit_mask
                packed |= ((low_bits * multiplier) >> uint64(56)) << uint64(8 * word_index)
            planes[block, plane] = packed
    return planes


@njit(cache=True, nogil=True)
def _read_bits(planes: np.ndarray, plane: int, start: int, bit_count: int) -> Any:
    """Return `bit_count` (1 to 64) bits of `plane` from position `start`, as a uint64."""
    block, shift = start >> 6, uint64(start & 63)
    # Two shifts, because a single shift by 64 is undefined.
    next_block_bits = (planes[block + 1, plane] << uint64(1)) << (uint64(63) - shift)
    mask = ~uint64(0) >> uint64(64 - bit_count)
    return ((planes[block, plane] >> shift) | next_block_bits) & mask


@njit(cache=True, nogil=True)
def count_window_gc(planes: np.ndarray, start: int, width: int) -> int:
    """Return the G+C count of `[start, start + width)`, or -1 if it has an ambiguous base."""
    gc_count = 0
    for position in range(start, start + width, 64):
        bit_count = min(64, start + width - position)
        if _read_bits(planes, AMBIGUOUS_PLANE, position, bit_count):
            return -1
        high_bits = _read_bits(planes, HIGH_PLANE, position, bit_count)
        low_bits = _read_bits(planes, LOW_PLANE, position, bit_count)
        gc_count += _popcount(high_bits ^ low_bits)
    return gc_count


@njit(cache=True, nogil=True)
def count_gc(planes: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Return `count_window_gc` of the window at each of `starts`."""
    counts = np.empty(len(starts), np.int64)
    for row, start in enumerate(starts):
        counts[row] = count_window_gc(planes, start, width)
    return counts


@njit(cache=True, nogil=True)
def count_dinucleotides(planes: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Return the [16, window_count] plus-strand dinucleotide counts of unambiguous windows."""
    counts = np.zeros((16, len(starts)), np.int16)
    for offset in range(0, width - 1, 63):
        pair_count = min(63, width - 1 - offset)
        high_words, low_words = np.empty(len(starts), np.uint64), np.empty(len(starts), np.uint64)
        for row, start in enumerate(starts):
            high_words[row] = _read_bits(planes, HIGH_PLANE, start + offset, pair_count + 1)
            low_words[row] = _read_bits(planes, LOW_PLANE, start + offset, pair_count + 1)
        pair_mask, one = ~uint64(0) >> uint64(64 - pair_count), uint64(1)
        for dinucleotide in range(16):
            # A mask is all ones if the dinucleotide's bit is 0, so `^` sets the bits that match.
            first_high_mask = uint64(dinucleotide >> 3) - one
            first_low_mask = uint64(dinucleotide >> 2 & 1) - one
            second_high_mask = uint64(dinucleotide >> 1 & 1) - one
            second_low_mask = uint64(dinucleotide & 1) - one
            window_counts = counts[dinucleotide]
            for row in range(len(starts)):
                high, low = high_words[row], low_words[row]
                first_match = (high ^ first_high_mask) & (low ^ first_low_mask)
                second_match = ((high >> one) ^ second_high_mask) & ((low >> one) ^ second_low_mask)
                window_counts[row] += _popcount(first_match & second_match & pair_mask)
    return counts


@njit(cache=True, nogil=True)
def unpack_codes(
    planes: np.ndarray, starts: np.ndarray, is_minus: np.ndarray, width: int
) -> np.ndarray:
    """Return [window_count, width] base codes, reverse-complemented in the rows of `is_minus`."""
    codes, buffer = np.empty((len(starts), width), np.uint8), np.empty(width + 64, np.uint8)
    for row, start in enumerate(starts):
        complement_mask = np.uint8(3 * is_minus[row])
        for offset in range(0, width, 64):
            bit_count = min(64, width - offset)
            high = _read_bits(planes, HIGH_PLANE, start + offset, bit_count)
            low = _read_bits(planes, LOW_PLANE, start + offset, bit_count)
            ambiguous = _read_bits(planes, AMBIGUOUS_PLANE, start + offset, bit_count)
            block = buffer[offset : offset + 64]
            for bit in range(64):
                bit_mask = uint64(1) << uint64(bit)
                code = (2 * ((high & bit_mask) != 0) + ((low & bit_mask) != 0)) ^ complement_mask
                block[bit] = AMBIGUOUS if ambiguous & bit_mask else code
        window_codes = codes[row]
        if complement_mask:
            for index in range(width):
                window_codes[index] = buffer[width - 1 - index]
        else:
            for index in range(width):
                window_codes[index] = buffer[index]
    return codes
