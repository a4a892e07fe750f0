"""A quick look for the mark of wrong cells, so that other tables pay little for them."""

import numpy as np
from numpy.typing import NDArray

from ..kernels.speckles import FAR, find_scattered
from .sample import Sample

# Honest far cells carry their whole slope into y, and wrong ones none of it.
CARRIED = 0.7


def are_speckled(sample: Sample, studied: NDArray) -> NDArray:
    """Whether many rows of each problem have far cells that are scattered, and that y ignores."""
    speckled = studied.copy()
    if find_scattered.direct(speckled, sample.columns, sample.sizes, sample.lines):
        columns = sample.columns[speckled]
        far = np.abs(columns[:, 1:-1]) > FAR
        kept = (sample.used[speckled] > 0) | far.any(1)
        speckled[speckled.copy()] = _carried(columns, far, kept) < CARRIED
    return speckled


def _carried(columns: NDArray, far: NDArray, kept: NDArray) -> NDArray:
    """The share of their slopes, as the other cells tell those, that the far cells bring to y."""
    columns *= kept[:, None]
    excess, Z, y = columns[:, 1:-1] * far, columns[:, :-1], columns[:, -1]
    Z[:, 1:] *= ~far
    calm = Z * ~far.any(1, keepdims=True)
    beta = np.linalg.solve(calm @ calm.mT + np.eye(Z.shape[1]), calm @ y[..., None])[..., 0]
    lift = np.vecmat(beta[:, 1:], excess)
    return np.vecdot(lift, y - np.vecmat(beta, Z)) / np.vecdot(lift, lift)
