"""Rows as they lie, by row. NumPy's loops would be as short as the rows."""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel


@kernel
def standardise_rows(X: NDArray, centre: NDArray, inverse_spread: NDArray, largest: float) -> None:
    """In place, and clipped. NaN stays."""
    for g in range(len(X)):
        for i in range(X.shape[1]):
            for j in range(X.shape[2]):
                z = (X[g, i, j] - centre[g, j]) * inverse_spread[g, j]
                X[g, i, j] = largest if z > largest else -largest if z < -largest else z


@kernel
def find_ranges(X: NDArray, used: NDArray, ranges: NDArray, two_valued: NDArray) -> None:
    """The least and the greatest cell of each column in the rows in use, and if it has others."""
    for g in range(len(X)):
        low, high = ranges[g, 0], ranges[g, 1]
        for j in range(X.shape[2]):
            low[j], high[j], two_valued[g, j] = np.inf, -np.inf, True
        for i in range(X.shape[1]):
            for j in range(X.shape[2] if used[g, i] > 0.0 else 0):
                cell = X[g, i, j]
                low[j], high[j] = min(low[j], cell), max(high[j], cell)
        for j in range(X.shape[2]):
            for i in range(X.shape[1]):
                if used[g, i] > 0.0 and low[j] < X[g, i, j] < high[j]:
                    two_valued[g, j] = False
                    break
