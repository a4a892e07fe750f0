"""Lower triangular matrices. For small ones, a call to BLAS costs more than the arithmetic."""

import math

from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, dpotrf, dtrmm, dtrtri, strmm
from .jit import subkernel

# Below this size, nothing here calls BLAS, so its threads need not be held back either.
BLAS_SIZE = 24


@subkernel
def invert_root(A: NDArray) -> bool:
    """Replace A's lower triangle by the W with W A W' = I, unless A is not positive definite."""
    p = len(A)
    if p >= BLAS_SIZE:
        return dpotrf(UPPER, p, A, p, 0) == 0 and dtrtri(UPPER, PLAIN, p, A, p, 0) == 0
    for j in range(p):
        rest = A[j, j]
        for k in range(j - 1, -1, -1):  # row j of Cholesky's factor, from the W so far
            total = 0.0
            for i in range(k + 1):
                total += A[k, i] * A[j, i]
            A[j, k], rest = total, rest - total * total
        if not rest > 0.0:
            return False
        A[j, j] = inverse = 1.0 / math.sqrt(rest)
        for i in range(j):
            total = 0.0
            for k in range(i, j):
                total += A[j, k] * A[k, i]
            A[j, i] = -total * inverse
    return True


@subkernel
def times(W: NDArray, v: NDArray) -> None:
    """v = W v."""
    for j in range(len(W) - 1, -1, -1):
        total = 0.0
        for k in range(j + 1):
            total += W[j, k] * v[k]
        v[j] = total


@subkernel
def transposed_times(W: NDArray, v: NDArray) -> None:
    """v = W' v."""
    for j in range(len(W)):
        own, v[j] = v[j], 0.0
        for k in range(j + 1):
            v[k] += W[j, k] * own


@subkernel
def times_lines(W: NDArray, lines: NDArray, start: int, m: int) -> None:
    """lines = W lines, in their m cells from `start`. W must be 0 above its diagonal."""
    p, stride = len(W), lines.shape[1]
    if p >= BLAS_SIZE and W.itemsize == 4:
        strmm(RIGHT, UPPER, PLAIN, PLAIN, m, p, 1.0, W, p, lines[0, start:], stride)
    elif p >= BLAS_SIZE:
        dtrmm(RIGHT, UPPER, PLAIN, PLAIN, m, p, 1.0, W, p, lines[0, start:], stride)
    for j in range(p - 1 if p < BLAS_SIZE else -1, -1, -1):
        line, own = lines[j, start:], W[j, j]
        for k in range(0, j, 4):
            k1, k2, k3 = min(k + 1, j - 1), min(k + 2, j - 1), min(k + 3, j - 1)
            a0, a1, a2, a3 = (
                W[j, k],
                W[j, k1] * (k1 > k),
                W[j, k2] * (k2 > k1),
                W[j, k3] * (k3 > k2),
            )
            c0, c1 = lines[k, start:], lines[k1, start:]
            c2, c3 = lines[k2, start:], lines[k3, start:]
            for i in range(m):
                line[i] = own * line[i] + a0 * c0[i] + a1 * c1[i] + a2 * c2[i] + a3 * c3[i]
            own = W.dtype.type(1)
        for i in range(0 if j else m):
            line[i] *= own
