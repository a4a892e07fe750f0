"""`precompile`: small fits that between them call every kernel, on every layout that it reads."""

import numpy as np
from scipy import sparse

from .estimates import robust_covariance, robust_mean
from .fitting import fit, fit_groups


def precompile() -> None:
    """Fill the disk cache for every kernel, so that an image built after this starts warm."""
    rng, levels = np.random.default_rng(0), np.arange(6000) % 20
    for X in rng.lognormal(size=(6000, 3)), rng.normal(size=(6000, 3)):
        y = X.sum(1) + rng.normal(size=6000)
        X[:600], y[:600] = X[:600] + 3, y[:600] - 10
        for result in (
            fit(X, y),
            fit(X, y, alpha=1.0, lags=2),
            fit(X, y, sample_weight=1.0 + levels, cluster=levels),
            fit(X, y, absorb=[levels, np.arange(6000) % 7], cluster=levels),
            fit_groups(X, y, levels),
        ):
            result.summary()
            result.outliers()
    fit(X, y > 2)
    fit(sparse.eye_array(20).tocsr()[levels], y).conf_int()
    for method, covariance in ("residual", None), ("yx", np.eye(3)):
        fit(X, y, method=method, covariance=covariance)
    robust_mean(X)
    robust_covariance(X)
