"""A table together with the model that made it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Honest rows follow y = X @ coef + intercept + noise; corrupted rows may be anything.

    Attributes:
        X: Shape (n, d).
        y: Shape (n,).
        coef: Shape (d,). The true slopes.
        intercept: The true constant term.
        scale: Sigma, the standard deviation of the honest noise.
        covariance: Shape (d, d). The covariance of the distribution of honest rows of X.
        mean: Shape (d,). The mean of that distribution.
        corrupted: Shape (n,). True for the rows that were replaced.
    """

    X: NDArray[np.float64]
    y: NDArray[np.float64]
    coef: NDArray[np.float64]
    intercept: float
    scale: float
    covariance: NDArray[np.float64]
    mean: NDArray[np.float64]
    corrupted: NDArray[np.bool_]

    def error(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """The root mean square distance from the true prediction on a new honest row, in sigma."""
        slopes = np.asarray(coef, dtype=np.float64)
        if slopes.shape != self.coef.shape:
            raise ValueError(f"coef must have shape {self.coef.shape}, not {slopes.shape}")
        gap = slopes - self.coef
        bias = gap @ self.mean + intercept - self.intercept
        variance = max(float(gap @ self.covariance @ gap), 0.0)  # rounding can take it below 0
        return math.sqrt(variance + bias**2) / self.scale

    def __repr__(self) -> str:
        n, d = self.X.shape
        return f"Problem({n} rows, {d} columns, {int(self.corrupted.sum())} corrupted)"
