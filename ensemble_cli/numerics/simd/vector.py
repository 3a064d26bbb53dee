"""A SIMD vector type for numba, and its intrinsics.

numba vectorizes a plain loop only through memory. A `SimdVector` is 256 bytes (64 float32 or 32 float64
lanes) that stay in registers, on any CPU that LLVM supports. It has `+`, `-` and `*`, with another vector or
a scalar, and the intrinsics below. No access checks bounds: arrays must come from `allocate_padded`.

An intrinsic receives numba's typing context and the types of its arguments, and returns a signature and a
code generator. Its docstring describes the call in compiled code, which omits the context.
"""

import operator
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

# Several hardware registers wide. It is the same on every CPU, and so is the order of summation.
_VECTOR_BYTES = 256
_CACHE_LINE_BYTES = 64
# Lanes in a vector of float32.
SINGLE_WIDTH = _VECTOR_BYTES // 4
# Lanes in a vector of float64.
DOUBLE_WIDTH = _VECTOR_BYTES // 8

_INT32 = ir.IntType(32)


def get_lane_count(dtype: DTypeLike) -> int:
    """Return the number of lanes in a vector of `dtype`."""
    return _VECTOR_BYTES // np.dtype(dtype).itemsize


def allocate_padded(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that are aligned to a cache line, with the last axis rounded up to whole vectors."""
    n_lanes = get_lane_count(dtype)
    shape = (*shape[:-1], -(-shape[-1] // n_lanes) * n_lanes)
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + n_bytes].view(dtype).reshape(shape)


class SimdVector(types.Type):
    """The numba type of a vector whose lanes have the numba type `element_type`."""

    def __init__(self, element_type: Any, n_bytes: int = _VECTOR_BYTES) -> None:
        self.element_type = element_type
        self.n_bytes = n_bytes
        super().__init__(name=f"SimdVector({element_type}, {n_bytes})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    """The representation of a `SimdVector` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        llvm_element = manager.lookup(vector_type.element_type).get_value_type()
        n_lanes = 8 * vector_type.n_bytes // vector_type.element_type.bitwidth
        super().__init__(manager, vector_type, ir.VectorType(llvm_element, n_lanes))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: SimdVector) -> Any:
    """Emit code that copies a scalar to every lane. A vector is returned unchanged."""
    if isinstance(value_type, SimdVector):
        return value
    llvm_vector = context.get_value_type(vector_type)
    scalar = context.cast(builder, value, value_type, vector_type.element_type)
    first_lane = builder.insert_element(llvm_vector(None), scalar, _INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT32, llvm_vector.count)(None))


def _emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a vector pointer to `matrix[row, column]`, which are the first three arguments."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, context.get_value_type(SimdVector(array_type.dtype)).as_pointer())


def _build_elementwise(argument_types: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return the signature and code generator of `emit(builder, *vectors)`, with scalars broadcast."""
    vector_type = next(each for each in argument_types if isinstance(each, SimdVector))

    def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vectors = [
            _emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(arguments, argument_types, strict=True)
        ]
        return emit(builder, *vectors)

    return vector_type(*argument_types), codegen


def _build_reduction(vector_type: SimdVector, emit: Callable[..., Any]) -> Any:
    """Return the signature and code generator of repeated halving by `emit(builder, lower, upper)`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            masks = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            value = emit(builder, *(builder.shuffle_vector(value, value, mask) for mask in masks))
        return builder.extract_element(value, _INT32(0))

    return vector_type.element_type(vector_type), codegen


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    """Emit `left if left < right else right` for each lane."""
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load the vector that starts at `matrix[row, column]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, arguments), align=4)

    return SimdVector(matrix.dtype)(matrix, row, column), codegen


@intrinsic
def load_half(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load a vector of half the width. Two whole ones would take all 16 registers of AVX2, and spill."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer_type = context.get_value_type(signature.return_type).as_pointer()
        pointer = builder.bitcast(_emit_pointer(context, builder, signature, arguments), pointer_type)
        return builder.load(pointer, align=4)

    return SimdVector(matrix.dtype, _VECTOR_BYTES // 2)(matrix, row, column), codegen


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store `vector` from `matrix[row, column]` on."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _emit_pointer(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(pointer, arguments[3].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(matrix, row, column, vector), codegen


@intrinsic
def load_widened(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load DOUBLE_WIDTH float32 or uint8 values from `matrix[row, column]` on, as a float64 vector."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = ir.VectorType(context.get_value_type(matrix.dtype), DOUBLE_WIDTH)
        pointer = builder.bitcast(_emit_pointer(context, builder, signature, arguments), narrow.as_pointer())
        widen = builder.fpext if matrix.dtype == types.float32 else builder.uitofp
        return widen(builder.load(pointer, align=1), context.get_value_type(signature.return_type))

    return SimdVector(types.float64)(matrix, row, column), codegen


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch the vector at `matrix[row, column]`. It is only a hint, so any address is safe."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte_pointer = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        start = builder.bitcast(_emit_pointer(context, builder, signature, arguments), byte_pointer)
        options = [_INT32(0), _INT32(3), _INT32(1)]  # for reading, maximal locality, data cache
        for offset in range(0, _VECTOR_BYTES, _CACHE_LINE_BYTES):
            builder.call(function, [builder.gep(start, [_INT32(offset)]), *options])
        return context.get_dummy_value()

    return types.void(matrix, row, column), codegen


@intrinsic
def broadcast(_: Any, like: Any, value: Any) -> Any:
    """Return a vector with the dtype of the array `like` and `value` in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(context, builder, arguments[1], value, signature.return_type)

    return SimdVector(like.dtype)(like, value), codegen


@intrinsic
def select_less(_: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if left < right else if_false` in each lane."""
    return _build_elementwise(
        (left, right, if_true, if_false),
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y),
    )


@intrinsic
def take_minimum(_: Any, left: Any, right: Any) -> Any:
    """Return `left if left < right else right` in each lane."""
    return _build_elementwise((left, right), _emit_minimum)


@intrinsic
def take_maximum(_: Any, left: Any, right: Any) -> Any:
    """Return `left if left > right else right` in each lane."""
    return _build_elementwise(
        (left, right), lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def mask_less_equal(_: Any, vector: Any, bound: Any) -> Any:
    """Return an int64 bit mask whose bit i is set if lane i is at most `bound`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bounds = _emit_broadcast(context, builder, arguments[1], bound, vector)
        mask = builder.fcmp_ordered("<=", arguments[0], bounds)
        return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))

    return types.int64(vector, bound), codegen


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Count the set bits of an integer (popcount)."""
    return bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Sum the lanes, in an order that is the same on every CPU."""
    return _build_reduction(vector, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def reduce_min(_: Any, vector: Any) -> Any:
    """Return the minimum of the lanes, which must not be NaN."""
    return _build_reduction(vector, _emit_minimum)


@intrinsic
def transpose(_: Any, square: Any) -> Any:
    """Transpose in place the contiguous n_lanes × n_lanes matrix at the start of `square`, in 8 × 8 tiles."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tiles_per_row = _VECTOR_BYTES // square.dtype.bitwidth
        data = context.make_array(square)(context, builder, arguments[0]).data
        tile_row_type = ir.VectorType(context.get_value_type(square.dtype), 8)
        tile_rows = builder.bitcast(data, tile_row_type.as_pointer())
        masks = [ir.VectorType(_INT32, 8)([half + i // 2 + i % 2 * 8 for i in range(8)]) for half in (0, 4)]
        for top, left in combinations_with_replacement(range(tiles_per_row), 2):
            pointers = [
                [builder.gep(tile_rows, [_INT32((8 * a + row) * tiles_per_row + b)]) for row in range(8)]
                for a, b in ((top, left), (left, top))
            ]
            tiles = [[builder.load(pointer, align=4) for pointer in tile] for tile in pointers]
            for rows, targets in zip(tiles, reversed(pointers), strict=True):
                for _round in range(3):  # three perfect shuffles transpose 8 × 8
                    rows = [builder.shuffle_vector(rows[i], rows[i + 4], m) for i in range(4) for m in masks]
                for row, target in zip(rows, targets, strict=True):
                    builder.store(row, target, align=4)
        return context.get_dummy_value()

    return types.void(square), codegen


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Overload the Python operator `operation` for vectors with an LLVM `instruction`."""

    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        return _build_elementwise(
            (left, right), lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
        )

    @overload(operation)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # must match the lambda's
        if isinstance(left, SimdVector) or isinstance(right, SimdVector):
            return lambda left, right: apply_instruction(left, right)
        return None


_register_operator(operator.add, "fadd")
_register_operator(operator.iadd, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
