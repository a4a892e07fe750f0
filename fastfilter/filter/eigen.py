"""The top eigenvector of a symmetric operator that is only ever applied."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..kernels.power import extend_basis

# Enough to lift an eigenvalue a tenth above the rest by a factor of 800 from a random start.
MAX_STEPS = 12
# The iteration ends when the residual is this share of the gap to the next eigenvalue, which
# bounds the angle to the true vector.
ANGLE = 0.02
# Before this step a small residual may only mean that the start has missed the top.
MIN_STEPS = 4
# A step that adds this little, relative to the eigenvalue, has exhausted the space.
EXHAUSTED = 1e-10


def top_eigenpair(apply: Callable[[NDArray], NDArray], start: NDArray) -> tuple[float, NDArray]:
    """The largest eigenvalue, from below, and its unit vector, which has the shape of `start`."""
    if not start.size:
        return 0.0, start
    basis = np.empty((MAX_STEPS + 1, start.size))
    overlaps = np.zeros((MAX_STEPS, MAX_STEPS))
    basis[0] = start.ravel() / np.linalg.norm(start)
    for k in range(1, MAX_STEPS + 1):
        basis[k] = apply(basis[k - 1].reshape(start.shape)).ravel()
        length = extend_basis(basis, k, overlaps[k - 1])
        values, vectors = np.linalg.eigh(overlaps[:k, :k])
        if length <= EXHAUSTED * abs(values[-1]):
            break
        if k >= MIN_STEPS and length * abs(vectors[-1, -1]) < ANGLE * (values[-1] - values[-2]):
            break
    return float(values[-1]), (vectors[:, -1] @ basis[:k]).reshape(start.shape)
