"""The clean least-squares fit of a table, with the summaries that faults scale themselves by."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Line(NamedTuple):
    coef: NDArray
    intercept: float
    sigma: float  # zero up to rounding when y is exactly linear
    means: NDArray
    sds: NDArray
    two_valued: NDArray  # true of constant columns too
    y_mean: float
    y_sd: float
    root: NDArray  # white rows @ root have the covariance of X
    rank: int  # of the centred X

    def predict(self, X: NDArray) -> NDArray:
        return X @ self.coef + self.intercept

    @property
    def spread(self) -> float:
        """The sd of y, or a stand-in when y is constant."""
        return self.y_sd if self.y_sd > 1e-12 * abs(self.y_mean) else 0.1 * abs(self.y_mean) or 1.0

    @property
    def unit(self) -> float:
        """Sigma, or a stand-in when the fit is exact, so that a fault in sigmas still shows."""
        return self.sigma if self.sigma > 1e-9 * self.spread else 0.05 * self.spread


def describe(X: NDArray, y: NDArray) -> Line:
    n = len(y)
    low, high = X.min(axis=0), X.max(axis=0)
    means = np.where(low == high, low, X.mean(axis=0))
    centred, y_mean = X - means, float(y.mean())
    gram = centred.T @ centred / n
    sds = np.sqrt(gram.diagonal())
    scales = np.where(sds > 0, sds, 1.0)
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    spanned = values > 1e-14 * values[-1]
    values, vectors = values[spanned], vectors[:, spanned]
    whiten = vectors / np.sqrt(values * n) / scales[:, None]
    coef, residuals = np.zeros(X.shape[1]), y - y_mean
    # Further rounds win back the digits that the normal equations lose on raw polynomials.
    for _ in range(1 if values.min(initial=1) > 1e-4 else 3):
        coef += whiten @ (residuals @ centred @ whiten)
        residuals = y - y_mean - centred @ coef
    return Line(
        coef=coef,
        intercept=float(y_mean - means @ coef),
        sigma=float(np.sqrt(residuals @ residuals / max(n - len(values) - 1, 1))),
        means=means,
        sds=sds,
        two_valued=((low == X) | (high == X)).all(axis=0),
        y_mean=y_mean,
        y_sd=float(y.std()),
        root=(vectors * np.sqrt(values)) @ vectors.T * sds,
        rank=len(values),
    )
