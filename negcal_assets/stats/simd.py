"""A numba type for a SIMD vector of 16 float32 lanes, so one instruction serves 16 fits.

numba keeps a 16-element accumulator in memory. An LLVM vector stays in registers, on any CPU.
`load`, `store` and `splat` have the conventional names of these SIMD operations.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANE_COUNT = 16
_VECTOR_BYTES = 4 * LANE_COUNT
_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


def allocate_lane_array(row_count: int) -> np.ndarray:
    """Return [row_count, LANE_COUNT] float32 zeros, with each row aligned to a cache line."""
    raw = np.zeros((row_count + 1) * _VECTOR_BYTES, np.uint8)
    offset = -raw.ctypes.data % _VECTOR_BYTES
    return (
        raw[offset : offset + row_count * _VECTOR_BYTES]
        .view(np.float32)
        .reshape(row_count, LANE_COUNT)
    )


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _Lanes()


def _get_row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Load `row` of a C-contiguous float32 `array` with LANE_COUNT columns."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, args), align=4)

    return _lanes(array, row), generate_code


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Store `value` in `row` of a C-contiguous float32 `array` with LANE_COUNT columns."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_row_pointer(context, builder, signature, args), align=4)

    return types.void(array, row, value), generate_code


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Broadcast the scalar `value` to every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        vector = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(
            vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
        )

    return _lanes(value), generate_code


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        return _lanes(left, right), lambda _, builder, __, args: getattr(builder, instruction)(
            *args
        )

    @overload(symbol, strict=False)
    def overload_for_lanes(left: Any, right: Any) -> Any:
        return (
            (lambda left, right: apply_instruction(left, right))
            if left == right == _lanes
            else None
        )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
