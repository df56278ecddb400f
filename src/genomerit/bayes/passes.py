"""An iteration's passes over the records and over a term's rows. As NumPy calls they would outlast a small sweep."""

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.jit import kernel, summing_kernel


@summing_kernel
def dot(x: Array, y: Array) -> float:
    """Unlike BLAS's, it never depends on the number of threads."""
    summed = 0.0
    for i in range(len(x)):
        summed += x[i] * y[i]
    return summed


@summing_kernel
def weighted_dot(x: Floats, y: Floats, weights: Floats) -> float:
    summed = 0.0
    for i in range(len(x)):
        summed += x[i] * y[i] * weights[i]
    return summed


@summing_kernel
def variance(values: Floats) -> float:
    mean = squares = 0.0
    for i in range(len(values)):
        mean += values[i]
    mean /= len(values)
    for i in range(len(values)):
        squares += (values[i] - mean) ** 2
    return squares / len(values)


@kernel
def perturb(residual: Floats, weights: Floats, roots: Floats, sd: float, normals: Array, out: Floats) -> None:
    """The weighted residual plus noise of variance sd² × roots²."""
    for i in range(len(out)):
        out[i] = weights[i] * residual[i] + sd * roots[i] * normals[i]


@kernel
def gather(rows: Indexes, residual: Floats, weights: Floats, weighted: Floats, for_sweep: Array) -> None:
    """Each row's sum of weighted residuals, in float64 and in float32."""
    for row in range(len(weighted)):
        weighted[row] = 0
    for i in range(len(rows)):
        weighted[np.uintp(rows[i])] += weights[i] * residual[i]
    for row in range(len(weighted)):
        for_sweep[row] = weighted[row]


@summing_kernel
def settle(
    weighted: Floats, swept: Array, kept: bool, weights: Floats, before: Floats, values: Floats
) -> tuple[float, float]:
    """The rows' values, from what a sweep that is `kept` took off the residual.

    Returns their weighted products with themselves, and with what the records leave for the term to explain.
    """
    square = cross = 0.0
    for row in range(len(values)):
        taken = np.float32(weighted[row]) - swept[row] if kept else np.float32(0)
        values[row] = value = before[row] + taken / weights[row]
        square += weights[row] * value * value
        cross += value * (weighted[row] + weights[row] * before[row])
    return square, cross


@kernel
def scatter(rows: Indexes, factor: float, before: Floats, values: Floats, residual: Floats) -> None:
    """Multiply the rows' values, and take their change off the records' residuals."""
    for row in range(len(values)):
        values[row] *= factor
    for i in range(len(rows)):
        residual[i] -= values[np.uintp(rows[i])] - before[np.uintp(rows[i])]


@kernel
def add_sums(values: Floats, members: Floats, moments: Floats) -> None:
    """Add members @ values to moments[0], and its square to moments[1]."""
    for k in range(len(members)):
        for i in range(values.shape[1]):
            summed = 0.0
            for term in range(len(values)):
                summed += members[k, term] * values[term, i]
            moments[0, k, i] += summed
            moments[1, k, i] += summed * summed
