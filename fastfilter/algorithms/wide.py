"""Designs with no more rows than coefficients."""

import numpy as np
from numpy.typing import NDArray


def shortest_fit(
    X: NDArray, y: NDArray, weight: NDArray, fit_intercept: bool
) -> tuple[NDArray, float]:
    """The least-squares fit of least norm in standardised columns."""
    share = weight / weight.sum()
    size, y_size = np.abs(X).max(0).clip(min=1e-300), max(np.abs(y).max(), 1e-300)
    X, y = X / size, y / y_size  # so that squares cannot overflow
    # About the first row, a constant column is exactly 0.
    centre = (X[0] + share @ (X - X[0])) * fit_intercept
    level = share @ y * fit_intercept
    rows = (X - centre) * np.sqrt(share)[:, None]
    spread = np.linalg.norm(rows, axis=0)
    spread[spread == 0] = np.inf
    coef = np.linalg.lstsq(rows / spread, (y - level) * np.sqrt(share), rcond=1e-11)[0] / spread
    return coef * y_size / size, float(level - centre @ coef) * y_size
