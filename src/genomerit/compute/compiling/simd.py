"""64-byte vectors for numba. LLVM lowers them to AVX-512, AVX2, SSE or NEON, so a kernel is written once.

Indexes are flat positions in a contiguous array and are not checked.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from genomerit.compute.arrays import VECTOR_BYTES


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element, self.lanes = element, 8 * VECTOR_BYTES // element.bitwidth
        super().__init__(f"Vector({element})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


def emit_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(array_type.dtype), lanes)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _instruction(builder: Any, name: str, element: Any) -> Any:
    return getattr(builder, f"f{name}" if isinstance(element, types.Float) else name)


def emit_call(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_shuffle(builder: Any, x: Any, y: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    return emit_shuffle(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), empty, [0] * lanes)


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """How many of the array's elements fill a vector, as a compile-time constant."""
    lanes = Vector(array.dtype).lanes
    return types.intp(array), lambda context, builder, signature, given: context.get_constant(types.intp, lanes)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(emit_address(context, builder, array, given[0], given[1], vector.lanes), align=1)

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The array may hold narrower integers than the vector, which then saturate."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address, value = emit_address(context, builder, array, given[0], given[1], vector.lanes), given[2]
        if array.dtype != vector.element:
            for comparison, limit in (("<", array.dtype.maxval), (">", array.dtype.minval)):
                limits = value.type([limit] * vector.lanes)
                value = builder.select(builder.icmp_signed(comparison, value, limits), value, limits)
            value = builder.trunc(value, ir.VectorType(context.get_value_type(array.dtype), vector.lanes))
        builder.store(value, address, align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def accumulate(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + lanes] += vector, where the array may hold wider integers than the vector."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = emit_address(context, builder, array, given[0], given[1], vector.lanes)
        before = builder.load(address, align=1)
        addend = given[2] if array.dtype == vector.element else builder.sext(given[2], before.type)
        builder.store(_instruction(builder, "add", array.dtype)(before, addend), address, align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    vector = Vector(value)
    return vector(value), lambda context, builder, signature, given: _spread(builder, given[0], vector.lanes)


@intrinsic
def decode(_: Any, words: Any, index: Any, shift: Any, values: Any) -> Any:
    """Lane i is values[(words[index + i] >> shift) & 3], for uint32 words and a tuple of four values."""
    vector = Vector(values.dtype)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = vector.lanes
        packed = builder.load(emit_address(context, builder, words, given[0], given[1], lanes), align=1)
        codes = builder.lshr(packed, _spread(builder, given[2], lanes))
        codes = builder.trunc(codes, ir.VectorType(ir.IntType(min(32, vector.element.bitwidth)), lanes))
        low, high = (
            builder.icmp_unsigned("!=", builder.and_(codes, codes.type([bit] * lanes)), codes.type(None))
            for bit in (1, 2)
        )
        v0, v1, v2, v3 = (_spread(builder, builder.extract_value(given[3], k), lanes) for k in range(4))
        return builder.select(high, builder.select(low, v3, v2), builder.select(low, v1, v0))

    return vector(words, types.intp, types.uint32, values), emit


@intrinsic
def multiply_pairs(_: Any, x: Any, y: Any) -> Any:
    """x[2i] y[2i] + x[2i + 1] y[2i + 1] in int32, reading both vectors as int16. One instruction on x86."""
    result = Vector(types.int32)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * result.lanes) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(own, narrow), wide) for own in given))
        return builder.add(*(emit_shuffle(builder, products, products, range(k, wide.count, 2)) for k in (0, 1)))

    return result(x, y), emit


@intrinsic
def narrow(_: Any, x: Any, y: Any) -> Any:
    """The low 16 bits of two vectors' 32-bit lanes, as int16: four lanes of x, then four of y, and so on."""
    result = Vector(types.int16)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        x, y = (builder.bitcast(own, context.get_value_type(result)) for own in given)
        return emit_shuffle(builder, x, y, [k // 8 * 8 + k % 4 * 2 + k // 4 % 2 * 32 for k in range(32)])

    return result(x, y), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The even lanes and the odd lanes of an int16 vector, read as unsigned, as two int32 vectors."""
    result = Vector(types.int32)
    pair = types.UniTuple(result, 2)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        both = builder.bitcast(given[0], context.get_value_type(result))
        halves = builder.and_(both, both.type([0xFFFF] * 16)), builder.lshr(both, both.type([16] * 16))
        return context.make_tuple(builder, pair, halves)

    return pair(vector), emit


@intrinsic
def to_float(_: Any, vector: Any) -> Any:
    result = Vector(types.float32)
    return result(vector), lambda context, builder, _, given: builder.sitofp(given[0], context.get_value_type(result))


@intrinsic
def to_whole(_: Any, vector: Any) -> Any:
    """The nearest int32s."""
    result = Vector(types.int32)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        nearest = emit_call(builder, f"llvm.rint.v{vector.lanes}f32", given[0].type, given)
        return builder.fptosi(nearest, context.get_value_type(result))

    return result(vector), emit


def _larger_magnitude(builder: Any, x: Any, y: Any) -> Any:
    """Floats without their sign bit are ordered as integers are."""
    whole = ir.VectorType(ir.IntType(32), x.type.count)
    a, b = builder.bitcast(x, whole), builder.and_(builder.bitcast(y, whole), whole([0x7FFFFFFF] * whole.count))
    return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), x.type)


@intrinsic
def keep_largest(_: Any, largest: Any, vector: Any) -> Any:
    """max(largest, |vector|) in each float32 lane."""
    return largest(largest, vector), lambda context, builder, _, given: _larger_magnitude(builder, *given)


def _reduce(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := value.type.count // 2:
        value = combine(*(emit_shuffle(builder, value, value, range(k, k + half)) for k in (0, half)))
    return builder.extract_element(value, ir.IntType(32)(0))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _reduce(builder, given[0], _instruction(builder, "add", vector.element))

    return vector.element(vector), emit


@intrinsic
def largest_lane(_: Any, vector: Any) -> Any:
    """Of what `keep_largest` gave."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _reduce(builder, given[0], partial(_larger_magnitude, builder))

    return vector.element(vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for a cache line that will be read soon. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = builder.bitcast(emit_address(context, builder, array, given[0], given[1], 1), cgutils.voidptr_t)
        read, to_second_level, data = (ir.IntType(32)(own) for own in (0, 2, 1))
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, read, to_second_level, data])

    return types.none(array, types.intp), emit


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """A float32's bits as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.bitcast(given[0], context.get_value_type(result))

    return result(value if value == types.float32 else types.int32), emit


def _define(symbol: Any, name: str) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        return x(x, y), lambda context, builder, signature, given: _instruction(builder, name, x.element)(*given)

    def choose(x: Any, y: Any) -> Any:
        def implementation(x: Any, y: Any) -> Any:
            return apply(x, y)

        return implementation if isinstance(x, Vector) else None

    extending.overload(symbol)(choose)


_define(operator.add, "add")
_define(operator.mul, "mul")
_define(operator.and_, "and_")
_define(operator.rshift, "ashr")
