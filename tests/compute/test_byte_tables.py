"""Every processor's way to look bytes up. Instructions that this one lacks are spelt out from their manuals."""

import numba
import numpy as np
import pytest
from llvmlite import binding, ir
from numpy.testing import assert_array_equal

from genomerit.compute.compiling import byte_tables, simd


def by_the_manual(builder, name, result, arguments):
    """`pshufb` reads within a byte's own 16 and gives 0 if its top bit is set. `tbl` gives 0 past the table's end."""
    (table, indexes), out, octet = arguments, result(None), ir.IntType(8)
    assert table.type == indexes.type == result
    for lane in range(result.count):
        index = builder.extract_element(indexes, octet(lane))
        entry = builder.extract_element(table, builder.add(builder.and_(index, octet(15)), octet(lane // 16 * 16)))
        inside = builder.icmp_unsigned("<=", index, octet(15 if "tbl" in name else 127))
        out = builder.insert_element(out, builder.select(inside, entry, octet(0)), octet(lane))
    return out


@pytest.mark.parametrize(
    ("triple", "processor", "width", "instruction"),
    [
        (None, None, None, None),
        ("x86_64-linux-gnu", "generic", 16, None),
        ("x86_64-linux-gnu", "nehalem", 16, "ssse3"),
        ("x86_64-linux-gnu", "haswell", 32, "avx2"),
        ("x86_64-linux-gnu", "icelake-server", 64, "avx512"),
        ("arm64-apple-darwin", "apple-m1", 16, "neon"),
    ],
)
def test_tables_are_looked_up_alike_on_every_processor(triple, processor, width, instruction, monkeypatch):
    if triple:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        try:
            chosen = byte_tables._byte_lookup(triple, processor, "")
        except RuntimeError:
            pytest.skip("this LLVM was built without that target")
        assert (chosen[0], chosen[1] and chosen[1].split(".")[2]) == (width, instruction)
        monkeypatch.setattr(byte_tables, "_byte_lookup", lambda *target: chosen)
        monkeypatch.setattr(byte_tables, "emit_call", by_the_manual)

    @numba.njit
    def look_up(entries, indexes, tables, out):
        byte_tables.store_table(tables, 1, simd.load(entries, 0))
        first, second = byte_tables.look_up(tables, 1, simd.load(indexes, 0))
        simd.store(out, 0, first)
        simd.store(out, 32, second)

    rng, out = np.random.default_rng(0), np.empty(64, np.int16)
    entries, indexes = rng.integers(-32768, 32768, 16, np.int32), rng.integers(0, 16, 64, np.uint8)
    look_up(entries, indexes, np.empty(64, np.uint8), out)
    assert_array_equal(out.reshape(2, 4, 8), entries[indexes].reshape(4, 2, 8).swapaxes(0, 1))
