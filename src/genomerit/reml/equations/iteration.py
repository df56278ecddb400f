"""Preconditioned conjugate gradients. They stop on the preconditioned residual, so no equation's units matter."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from genomerit import progress
from genomerit.compute.arrays import Floats
from genomerit.errors import InputError

Operator = Callable[[Floats], Floats]

_MOST_STEPS = 20_000


def iterate(multiply: Operator, precondition: Operator, target: Floats, tolerance: float) -> tuple[Floats, int]:
    """The solution, and the steps that it took."""
    solution, residual, direction = np.zeros(len(target)), target.copy(), precondition(target)
    start = size = blas.ddot(residual, direction)
    with progress.bar("Solving the equations, step") as advance:
        for step in range(_MOST_STEPS):
            if size <= tolerance**2 * start:
                return solution, step
            image = multiply(direction)
            length = size / blas.ddot(direction, image)
            solution += length * direction
            residual -= length * image
            guess = precondition(residual)
            size, before = blas.ddot(residual, guess), size
            direction = guess + size / before * direction
            advance(1)
    raise InputError(
        f"The mixed-model equations were not solved in {_MOST_STEPS:,} steps. Is the residual variance tiny beside "
        "the others, or --blend near zero?"
    )
