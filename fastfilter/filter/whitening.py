"""Matrices R with R' S R = I, for a covariance S that is given or estimated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import validation

# Correlations that differ from their transposes by more are not rounding, even in float32.
ASYMMETRY = 1e-6
# Variances below this share of the largest are rounding in a downdated Gram matrix.
NEGLIGIBLE_VARIANCE = 1e-11


def known_whitener(covariance: Any, d: int) -> NDArray:
    """Check the user's covariance, and whiten by it."""
    S = np.asarray(validation.as_numbers(covariance, "covariance"), dtype=np.float64)
    if S.shape != (d, d):
        raise ValueError(f"X has {d} columns, so covariance needs shape {(d, d)}, not {S.shape}")
    validation.check_finite(S, "covariance", remedy="")
    if S.diagonal().min() <= 0:
        j = int(S.diagonal().argmin())
        raise ValueError(f"covariance is not positive definite: column {j} has variance {S[j, j]}")
    sd = np.sqrt(S.diagonal())
    skew = np.abs(S - S.T) / sd / sd[:, None]
    if skew.max() > ASYMMETRY:
        i, j = divmod(int(skew.argmax()), d)
        raise ValueError(f"covariance is not symmetric: entries [{i}, {j}] and [{j}, {i}] differ")
    whitener = whitener_of(S, S.diagonal())
    if whitener.shape[1] < d:
        raise ValueError(
            f"covariance is not positive definite: only {whitener.shape[1]} of its {d} "
            "eigenvalues are above 0"
        )
    return whitener


def whitener_of(S: NDArray, squares: NDArray) -> NDArray:
    """Shape (d, rank). `squares` is the size of the sums that each variance was computed from."""
    unit = np.sqrt(np.where(squares > 0, squares, np.inf))
    values, vectors = np.linalg.eigh(S / unit / unit[:, None])
    live = values > NEGLIGIBLE_VARIANCE * max(values[-1], 1.0)
    return vectors[:, live] / np.sqrt(values[live]) / unit[:, None]
