"""One step of power iteration. With its earlier iterates kept, that is a step of Lanczos'."""

import math

from numpy.typing import NDArray

from .jit import kernel, subkernel


@subkernel
def orthonormalise(basis: NDArray, k: int, overlaps: NDArray) -> float:
    """Make basis[k] a unit vector orthogonal to those before it, and return the length it had left.

    Its components along them are added to `overlaps`.
    """
    new = basis[k]
    for _ in range(2):  # the second round removes what cancellation left in the first
        for j in range(k):
            old, overlap = basis[j], 0.0
            for i in range(len(new)):
                overlap += old[i] * new[i]
            for i in range(len(new)):
                new[i] -= overlap * old[i]
            overlaps[j] += overlap
    squares = 0.0
    for i in range(len(new)):
        squares += new[i] * new[i]
    length = math.sqrt(squares)
    if length > 0.0:
        for i in range(len(new)):
            new[i] /= length
    return length


@kernel
def extend_basis(basis: NDArray, k: int, overlaps: NDArray) -> float:
    """For an iteration whose operator is a pass over all rows, and so runs in Python."""
    return orthonormalise(basis, k, overlaps)
