"""Tables of sixteen 16-bit entries, which the processor looks up for many bytes at once.

These are the only vector operations that name a processor's own instructions. x86's `pshufb` answers each 16 bytes from
the same 16 bytes of its table, so a wide one gets the table several times over. ARM's `tbl` takes 16 at a time.
"""

import re
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types

from genomerit.compute.arrays import VECTOR_BYTES
from genomerit.compute.compiling.simd import Vector, emit_address, emit_call, emit_shuffle, intrinsic

# For each way to look bytes up: how it shows in assembly, its width, and LLVM's name for it.
_BYTE_LOOKUPS = (
    (r"pshufb.*zmm", 64, "llvm.x86.avx512.pshuf.b.512"),
    (r"pshufb.*ymm", 32, "llvm.x86.avx2.pshuf.b"),
    (r"pshufb", 16, "llvm.x86.ssse3.pshuf.b.128"),
    (r"\btbl\b", 16, "llvm.aarch64.neon.tbl1.v16i8"),
)


@cache
def _byte_lookup(triple: str, processor: str, features: str) -> tuple[int, str | None]:
    """LLVM has no portable lookup of bytes, but it shows the processor's own when it compiles a fixed shuffle."""
    module, octets = ir.Module(), ir.VectorType(ir.IntType(8), VECTOR_BYTES)
    function = ir.Function(module, ir.FunctionType(octets, [octets]), "probe")
    builder, order = ir.IRBuilder(function.append_basic_block()), [k // 16 * 16 + 7 * k % 16 for k in range(64)]
    builder.ret(emit_shuffle(builder, function.args[0], function.args[0], order))
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    return next(((width, name) for sign, width, name in _BYTE_LOOKUPS if re.search(sign, assembly)), (16, None))


def _pick_bytes(context: Any, builder: Any, table: Any, indexes: Any) -> Any:
    """table[indexes], for 16 bytes and 64 indexes below 16."""
    width, name = _byte_lookup(*context.codegen().magic_tuple())
    tables, parts = emit_shuffle(builder, table, table, [k % 16 for k in range(width)]), []
    for start in range(0, VECTOR_BYTES, width):
        part = own = emit_shuffle(builder, indexes, indexes, range(start, start + width))
        if name:
            part = emit_call(builder, name, own.type, [tables, own])
        for lane in map(ir.IntType(32), range(0 if name else width)):
            entry = builder.extract_element(table, builder.extract_element(own, lane))
            part = builder.insert_element(part, entry, lane)
        parts.append(part)
    while len(parts) > 1:
        parts = [
            emit_shuffle(builder, x, y, range(2 * x.type.count)) for x, y in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


@intrinsic
def store_table(_: Any, tables: Any, number: Any, entries: Any) -> Any:
    """Keep 16 int32s as 16-bit entries for `look_up`, in 32 of an array's bytes."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        start, octets = builder.mul(given[1], given[1].type(32)), ir.VectorType(ir.IntType(8), 16)
        low, high = (builder.trunc(builder.lshr(given[2], given[2].type([own] * 16)), octets) for own in (0, 8))
        address = emit_address(context, builder, tables, given[0], start, 32)
        builder.store(emit_shuffle(builder, low, high, range(32)), address, align=1)

    return types.none(tables, types.intp, entries), emit


@intrinsic
def look_up(_: Any, tables: Any, number: Any, indexes: Any) -> Any:
    """A table's entries for a vector's 64 bytes, each below 16, as two int16 vectors.

    Of each 16 bytes, the first vector answers the first eight and the second the others: no lane has far to go.
    """
    result = Vector(types.int16)
    pair = types.UniTuple(result, 2)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        start, octets = builder.mul(given[1], given[1].type(32)), ir.VectorType(ir.IntType(8), VECTOR_BYTES)
        places = [
            emit_address(context, builder, tables, given[0], builder.add(start, start.type(k)), 16) for k in (0, 16)
        ]
        wanted = builder.bitcast(given[2], octets)
        low, high = (_pick_bytes(context, builder, builder.load(own, align=1), wanted) for own in places)
        woven = (
            emit_shuffle(builder, low, high, [k // 16 * 16 + first + k % 16 // 2 + k % 2 * 64 for k in range(64)])
            for first in (0, 8)
        )
        entries = [builder.bitcast(own, context.get_value_type(result)) for own in woven]
        return context.make_tuple(builder, pair, entries)

    return pair(tables, types.intp, indexes), emit


@intrinsic
def add_every_pair(_: Any, array: Any, index: Any) -> Any:
    """Lane i + 4j is array[index + i] + array[index + 4 + j], for float32s."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        eight = builder.load(emit_address(context, builder, array, given[0], given[1], 8), align=1)
        first, second = [k % 4 for k in range(16)], [4 + k // 4 for k in range(16)]
        return builder.fadd(emit_shuffle(builder, eight, eight, first), emit_shuffle(builder, eight, eight, second))

    return Vector(types.float32)(array, types.intp), emit
