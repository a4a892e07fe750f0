"""A quick look for the mark of wrong cells, so that other tables pay little for them."""

import numpy as np
from numpy.typing import NDArray

from .sample import Sample

# In median distances from the centre, which is over 4 sd of a Gaussian column.
FAR = 6.0
# Fewer columns than this cannot spoil most rows, and dropping rows serves.
LEAST_COLUMNS = 4
# It takes this many rows for each column to learn the columns' tails and correlations.
ROWS_PER_COLUMN = 10
# With a far cell in fewer of the rows than this, dropping them costs little.
HIT_SHARE = 0.1
# Accidents strike cells one by one, so they hit at least this share of the rows that chance would.
SCATTER = 0.8
# Honest far cells carry their whole slope into y, and wrong ones none of it.
CARRIED = 0.7


def are_speckled(sample: Sample, studied: NDArray) -> NDArray:
    """Whether many rows of each problem have far cells that are scattered, and that y ignores."""
    speckled, sizes, d = studied.copy(), sample.sizes, sample.columns.shape[1] - 2
    if d < LEAST_COLUMNS:
        return speckled & False
    far = np.abs(sample.columns[:, 1:-1]) > FAR
    hit, kept = far.any(1), sample.used > 0
    speckled &= hit.sum(1) >= HIT_SHARE * sizes
    if not np.count_nonzero(speckled):
        return speckled
    shares = far.sum(2) / sizes[:, None]
    speckled &= hit.sum(1) >= SCATTER * sizes * (1 - (1 - shares).prod(1))
    speckled &= np.sort(shares)[:, -LEAST_COLUMNS] > shares.max(1) / 10
    speckled &= sizes >= ROWS_PER_COLUMN * d
    if len(left := speckled.nonzero()[0]):
        speckled[left] = _carried(sample.columns[left], far[left], (kept | hit)[left]) < CARRIED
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
