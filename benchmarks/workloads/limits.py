"""Past 32-bit indexes: a Cholesky factor of over 2³¹ entries, and relationships from over 2³¹ calls."""

import numpy as np

import genomerit as gm
from benchmarks import harness
from genomerit.compute.linear import dense
from genomerit.compute.packed import LOW_BITS, PER_WORD, Packed
from genomerit.data.markers import marker_table
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term

RANK = 512  # enough to fill OpenBLAS's panels


def add_arguments(parser):
    parser.add_argument("check", choices=["factor", "gram"])
    parser.add_argument("--individuals", type=int, help="default 46,400 for factor and 2,800 for gram")
    parser.add_argument("--markers", type=int, default=777_008)
    parser.add_argument("--precision", default="float32", choices=["float32", "float64"])
    parser.add_argument("--invert", action="store_true", help="also invert the factor, which takes twice as long")


def run(arguments):
    if arguments.check == "factor":
        factor(arguments.individuals or 46_400, np.dtype(arguments.precision), arguments.invert)
    else:
        gram(arguments.individuals or 2800, arguments.markers // PER_WORD)


def check(label, found, expected, tolerance):
    error = np.abs(found - expected).max() / np.abs(expected).max()
    harness.row(label, f"{error:.1e}", f"relative error, at most {tolerance:.0e}")
    if not error <= tolerance:
        raise SystemExit(f"{label} is wrong.")


def factor(size, precision, invert):
    """V = I + WWᵀ has |V| = |C| and V⁻¹ = I − WC⁻¹Wᵀ, where C = I + WᵀW."""
    rng, tolerance = np.random.default_rng(1), 1e4 * np.finfo(precision).eps
    W = (rng.normal(size=(size, RANK)) / np.sqrt(RANK)).astype(precision).astype(np.float64)
    C, y, V = np.eye(RANK) + W.T @ W, rng.normal(size=size), np.zeros((size, size), precision)
    dense.add_outer_in_place(V, W)
    V.flat[:: size + 1] += 1
    seconds = harness.seconds_of(lambda: dense.factor_in_place(V))
    harness.row(f"{precision} factor of {size:,}", f"{seconds:.0f} s", f"{V.size / 2**31:.3f} × 2³¹ entries")
    solved = dense.solve_factor(V, dense.solve_factor(V, y), transposed=True)
    check("solve", solved, y - W @ np.linalg.solve(C, W.T @ y), tolerance)
    check("log-determinant", dense.log_determinant(V), np.linalg.slogdet(C)[1], tolerance)
    if invert:
        dense.invert_in_place(V)
        check("inverse's last row", V[-1], (np.arange(size) == size - 1) - W @ np.linalg.solve(C, W[-1]), tolerance)


def gram(size, words):
    """Random calls, 0.4% of them missing. Some rows are decoded and multiplied by NumPy alone."""
    rng, calls = np.random.default_rng(1), Packed.zeros(size, words * PER_WORD)
    for piece in calls.pieces():
        bits = rng.integers(0, 2**32, (4, *calls.words[piece].shape), np.uint32)
        gaps = np.bitwise_and.reduce(bits & (bits >> 1), axis=0) & LOW_BITS
        calls.words[piece] = ((bits[0] & LOW_BITS) + (bits[1] & LOW_BITS)) | 3 * gaps
    ids = np.arange(size).astype(str).astype(object)
    herd = gm.Genotypes(ids, marker_table(f"m{j}" for j in range(calls.columns)), calls)
    rows, q = np.array([0, 1, *rng.integers(0, size, 10), size - 2, size - 1]), herd.frequencies()
    codes = (calls.words[:, rows].T[..., None] >> 2 * np.arange(PER_WORD) & 3).reshape(len(rows), -1)
    last = calls.words[-1] >> 30
    check("last marker's frequency", q[-1], last[last < 3].mean() / 2, 1e-12)
    codings = {
        "additive": ([-2 * q, 1 - 2 * q, 2 - 2 * q, 0 * q], 1e-10),
        "dominance": ([-2 * q**2, 2 * q * (1 - q), -2 * (1 - q) ** 2, 0 * q], 1e-5),
    }
    for name, (values, tolerance) in codings.items():
        term, W = learn_term(name, herd, CodingSettings(), "diagonal")[1], np.choose(codes, values)
        weights = np.bincount(rows, rng.normal(size=len(rows)), size)
        product = term.values(term.effects(weights))
        seconds = harness.seconds_of(term.dense)
        harness.row(f"{name} matrix", f"{seconds:.0f} s", f"{size * calls.columns / 2**31:.3f} × 2³¹ calls")
        check("sampled entries", term.block(rows, rows), W @ W.T / term.divisor, tolerance)
        check("products without the matrix", product, term.dense() @ weights, tolerance)
