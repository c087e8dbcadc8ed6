"""The forward and backward passes of a stack of CNNs, each stored as one flat weight vector.

The input is one-hot and max pooling follows each convolution, so most products of a dense
convolution and of its gradients are zero. The first layer and both layers' gradients sum only the
non-zero terms, with `embedding_bag`, whose summation order is fixed on every device.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from negcal_assets.core.sequences import AMBIGUOUS, Sequences

BASE_COUNT = 4
CONV1_CHANNELS, CONV1_KERNEL_SIZE = 16, 12
POOL_SIZE = 4
CONV2_CHANNELS, CONV2_KERNEL_SIZE = 32, 8
CONV2_PADDING = CONV2_KERNEL_SIZE // 2
HIDDEN_UNITS = 64
# Each layer's weights, with input channels last. Its biases follow them in the vector.
LAYER_SHAPES = (
    (CONV1_CHANNELS, CONV1_KERNEL_SIZE, BASE_COUNT),
    (CONV2_CHANNELS, CONV2_KERNEL_SIZE, CONV1_CHANNELS),
    (HIDDEN_UNITS, CONV2_CHANNELS),
    (1, HIDDEN_UNITS),
)
PARAMETER_SIZES = [size for shape in LAYER_SHAPES for size in (math.prod(shape), shape[0])]
PARAMETER_COUNT = sum(PARAMETER_SIZES)

# Sequences are indexed as k-mers. The one-hot code of an ambiguous base or of padding is zero.
ALPHABET_SIZE = AMBIGUOUS + 1
CONV1_PADDING = CONV1_KERNEL_SIZE // 2
RECEPTIVE_FIELD = CONV1_KERNEL_SIZE + POOL_SIZE  # of a pooled position, rounded up to dimers


def initialize_weights(rng: np.random.Generator) -> np.ndarray:
    """Return [PARAMETER_COUNT] weights, uniform within 1 / sqrt(fan-in) as in `torch.nn`."""
    bounds = [math.prod(shape[1:]) ** -0.5 for shape in LAYER_SHAPES for _ in ("weight", "bias")]
    weights = rng.uniform(-1, 1, PARAMETER_COUNT) * np.repeat(bounds, PARAMETER_SIZES)
    return weights.astype(np.float32)


class KmerIndex:
    """Padded, concatenated sequences on a device, as the code of the hexamer at each position."""

    def __init__(self, sequences: Sequences, device: torch.device) -> None:
        self.pooled_lengths = (sequences.lengths + 1) // POOL_SIZE
        self.has_equal_lengths = sequences.has_equal_lengths
        sizes = POOL_SIZE * self.pooled_lengths + CONV1_KERNEL_SIZE
        left_padding, right_padding = (
            np.full_like(sizes, CONV1_PADDING),
            sizes - CONV1_PADDING - sequences.lengths,
        )
        right_padding[-1] += sizes.max() + CONV1_PADDING  # any row is readable at the maximum width
        run_lengths = np.column_stack([left_padding, sequences.lengths, right_padding]).ravel()
        bases = np.full(run_lengths.sum(), AMBIGUOUS, np.uint8)
        bases[np.repeat(np.tile([False, True, False], len(sizes)), run_lengths)] = sequences.codes
        hexamers = np.zeros(len(bases) - CONV1_PADDING, np.int16)
        for offset in range(CONV1_PADDING):
            hexamers *= ALPHABET_SIZE
            hexamers += bases[offset:][: len(hexamers)]
        self.dimer_one_hot = _build_one_hot_table(2, device)
        self.hexamer_one_hot = _build_one_hot_table(CONV1_PADDING, device)
        self._hexamers = torch.as_tensor(hexamers, device=device)
        self._dimers = self._hexamers[::2] // ALPHABET_SIZE ** (CONV1_PADDING - 2)
        self._starts = torch.as_tensor(np.cumsum(sizes) - sizes, device=device)
        self._pooled_lengths = torch.as_tensor(self.pooled_lengths, device=device)

    def get_dimers(self, rows: Tensor, width: int) -> Tensor:
        """Return [networks, batch, width, dimers] codes, which are arbitrary past a row's end."""
        codes = _gather_slices(
            self._dimers, self._starts[rows] // 2, (POOL_SIZE * width + CONV1_KERNEL_SIZE) // 2
        )
        return codes.unfold(2, RECEPTIVE_FIELD // 2, POOL_SIZE // 2)

    def get_hexamers(self, rows: Tensor, width: int, shift: int) -> Tensor:
        """Return [networks, batch, width * POOL_SIZE] codes at the kernel offset `shift`."""
        return _gather_slices(self._hexamers[shift:], self._starts[rows], POOL_SIZE * width)

    def get_lengths(self, rows: Tensor) -> Tensor | None:
        """Return the pooled length of each of `rows`, or None if all lengths are equal."""
        return None if self.has_equal_lengths else self._pooled_lengths[rows]


def compute_logits(
    weights: Tensor, kmer_index: KmerIndex, rows: Tensor, width: int, dropout: Tensor | None = None
) -> Tensor:
    """Return the [networks, batch] logits of each network for its `rows`.

    Args:
        weights: [networks, PARAMETER_COUNT].
        kmer_index: The sequences that `rows` indexes.
        rows: [networks, batch] row indices.
        width: The padded length, in pooled positions.
        dropout: [networks, batch, HIDDEN_UNITS] scale factors for the hidden layer.
    """
    parts = weights.split(PARAMETER_SIZES, dim=1)
    conv1, conv2, dense, output = (
        part.unflatten(1, shape) for part, shape in zip(parts[::2], LAYER_SHAPES, strict=True)
    )
    conv1_bias, conv2_bias, dense_bias, output_bias = parts[1::2]
    lengths = kmer_index.get_lengths(rows)

    pooled = _PooledConv1.apply(conv1, conv1_bias, kmer_index, rows, width).relu()
    if lengths is not None:
        pooled = pooled.masked_fill(_get_padding_mask(lengths, width), 0)
    features = (_PooledConv2.apply(conv2, pooled, lengths) + conv2_bias[:, None]).relu()
    hidden = torch.baddbmm(dense_bias[:, None], features, dense.mT).relu()
    if dropout is not None:
        hidden = hidden * dropout
    return (hidden * output).sum(2) + output_bias


class _PooledConv1(torch.autograd.Function):
    """The first convolution and its pooling: [networks, batch, width, CONV1_CHANNELS]."""

    @staticmethod
    def forward(
        ctx: Any, conv1: Tensor, bias: Tensor, kmer_index: KmerIndex, rows: Tensor, width: int
    ) -> Tensor:
        network_count, dimer_count = len(rows), RECEPTIVE_FIELD // 2
        # The contribution of each dimer, at each position, to each channel at each pooling offset.
        padded = functional.pad(conv1.permute(0, 2, 3, 1), (0, 0, 0, 0, POOL_SIZE, POOL_SIZE))
        shifted = torch.cat(
            [padded[:, POOL_SIZE - i :][:, :RECEPTIVE_FIELD] for i in range(POOL_SIZE)], 3
        )
        table = kmer_index.dimer_one_hot @ shifted.reshape(
            network_count, dimer_count, 2 * BASE_COUNT, -1
        )
        table[:, 0] += bias.repeat(1, POOL_SIZE)[:, None]
        table_offsets = _get_offsets(rows, ALPHABET_SIZE**2, network_count, 1, 1, dimer_count)
        activations = _sum_rows(table, kmer_index.get_dimers(rows, width) + table_offsets)
        pooled, argmax = _compute_max(activations.view(-1, POOL_SIZE, CONV1_CHANNELS))
        ctx.kmer_index = kmer_index
        ctx.save_for_backward(rows, argmax)
        return pooled.view(*rows.shape, width, CONV1_CHANNELS)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, argmax = ctx.saved_tensors
        channel_gradient = gradient.flatten(1, 2).mT.contiguous()
        argmax = argmax.view(len(rows), -1, CONV1_CHANNELS).mT.flatten()
        halves = []
        for shift in (0, CONV1_PADDING):
            hexamers = ctx.kmer_index.get_hexamers(rows, gradient.shape[2], shift).flatten()
            argmax_hexamers = hexamers.index_select(0, argmax).view_as(channel_gradient)
            halves.append(
                _sum_rows(ctx.kmer_index.hexamer_one_hot, argmax_hexamers, channel_gradient)
            )
        return (
            torch.cat(halves, 2).unflatten(2, (-1, BASE_COUNT)),
            channel_gradient.sum(2),
            None,
            None,
            None,
        )


class _PooledConv2(torch.autograd.Function):
    """The second convolution, without bias, and its maximum: [networks, batch, CONV2_CHANNELS]."""

    @staticmethod
    def forward(ctx: Any, conv2: Tensor, pooled: Tensor, lengths: Tensor | None) -> Tensor:
        network_count, batch_size, width, _ = pooled.shape
        # groups=1 selects a kernel that rounds differently, so a single network is duplicated.
        groups = max(network_count, 2 * ctx.needs_input_grad[0])
        image = (
            pooled.expand(groups, -1, -1, -1).permute(1, 2, 0, 3).reshape(batch_size, 1, width, -1)
        )
        filters = conv2.expand(groups, -1, -1, -1).reshape(-1, 1, CONV2_KERNEL_SIZE, CONV1_CHANNELS)
        activations = functional.conv2d(
            image.movedim(3, 1), filters.movedim(3, 1), padding=(0, CONV2_PADDING), groups=groups
        )
        activations = activations[:, :, 0].mT[:, :, : network_count * CONV2_CHANNELS]
        if lengths is not None:
            is_padding = _get_padding_mask(lengths + 1, width + 1).permute(1, 2, 0, 3)
            activations.unflatten(2, (network_count, CONV2_CHANNELS)).masked_fill_(
                is_padding, -math.inf
            )
        maxima, argmax = (
            tensor.unflatten(1, (network_count, CONV2_CHANNELS)).transpose(0, 1)
            for tensor in _compute_max(activations)
        )
        argmax = argmax.to(torch.int32, memory_format=torch.contiguous_format)
        argmax -= _get_offsets(argmax, width + 1, batch_size, 1)
        ctx.save_for_backward(conv2, pooled, argmax)
        return maxima

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        conv2, pooled, argmax = ctx.saved_tensors
        network_count, batch_size, width, _ = pooled.shape
        gradient = gradient.contiguous()

        # Weight gradient: each kernel offset sums its input at each row's argmax.
        padded = functional.pad(pooled.flatten(2), (CONV2_PADDING * CONV1_CHANNELS,) * 2).view(
            -1, CONV1_CHANNELS
        )
        window_starts = argmax + _get_offsets(
            argmax, width + CONV2_KERNEL_SIZE, network_count, batch_size, 1
        )
        input_indices = window_starts.mT.contiguous()[:, :, None] + _get_offsets(
            argmax, 1, CONV2_KERNEL_SIZE, 1
        )
        channel_gradient = gradient.mT.contiguous()[:, :, None]
        weight_gradient = _sum_rows(
            padded, input_indices, channel_gradient.expand_as(input_indices)
        )

        # Input gradient: each position sums the kernel offset that covers it, or a zero row.
        padded_kernel = functional.pad(conv2, (0, 0, 1, 1))
        kernel_indices = (_get_offsets(argmax, 1, width, 1) + (CONV2_PADDING + 1)) - argmax[
            :, :, None
        ]
        kernel_indices.clamp_(0, CONV2_KERNEL_SIZE + 1)
        kernel_indices += _get_offsets(
            argmax, CONV2_KERNEL_SIZE + 2, network_count, 1, 1, CONV2_CHANNELS
        )
        return (
            weight_gradient,
            _sum_rows(
                padded_kernel, kernel_indices, gradient[:, :, None].expand_as(kernel_indices)
            ),
            None,
        )


def _sum_rows(table: Tensor, rows: Tensor, scales: Tensor | None = None) -> Tensor:
    """Sum along the last axis of `rows`, which index `table` as if it were flattened to 2-D."""
    sums = functional.embedding_bag(
        rows.to(torch.int32, memory_format=torch.contiguous_format).reshape(-1, rows.shape[-1]),
        table.detach().reshape(-1, table.shape[-1]),
        mode="sum",
        per_sample_weights=None if scales is None else scales.reshape(-1, rows.shape[-1]),
    )
    return sums.unflatten(0, rows.shape[:-1])


def _compute_max(features: Tensor) -> tuple[Tensor, Tensor]:
    """Reduce [n, positions, channels] over positions. Indices are into `n * positions`."""
    # Pooling a channels-last image is far faster than `max`.
    image = features[None].permute(0, 3, 1, 2)
    values, indices = functional.max_pool2d(image, (1, features.shape[1]), return_indices=True)
    return values[0, :, :, 0].T, indices[0, :, :, 0].T


def _get_offsets(like: Tensor, size: int, *shape: int) -> Tensor:
    """Return 0, size, 2 * size, ... with the given `shape`, on the device of `like`."""
    stop = size * math.prod(shape)
    return torch.arange(0, stop, size, dtype=torch.int32, device=like.device).view(shape)


def _get_padding_mask(lengths: Tensor, width: int) -> Tensor:
    """Return a [networks, batch, width, 1] mask of the positions at or beyond `lengths`."""
    return torch.arange(width, device=lengths.device)[:, None] >= lengths[:, :, None, None]


def _gather_slices(codes: Tensor, starts: Tensor, length: int) -> Tensor:
    return codes.unfold(0, length, 1)[starts].int()


def _build_one_hot_table(length: int, device: torch.device) -> Tensor:
    """Return the [ALPHABET_SIZE ** length, length * BASE_COUNT] one-hot code of every k-mer."""
    letters = np.indices((ALPHABET_SIZE,) * length).reshape(length, -1).T
    one_hot = np.eye(ALPHABET_SIZE, BASE_COUNT, dtype=np.float32)[letters]
    return torch.as_tensor(one_hot.reshape(len(letters), -1), device=device)
