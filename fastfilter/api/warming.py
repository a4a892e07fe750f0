"""`precompile`: small fits that between them call every kernel, on every layout that it reads."""

import numpy as np

from ..datasets import make_regression
from .estimates import robust_covariance, robust_mean
from .fitting import fit, fit_groups


def precompile() -> None:
    """Fill the disk cache for every kernel, so that an image built after this starts warm."""
    for covariates in "gaussian", "skewed":
        data = make_regression(6000, 3, eps=0.1, covariates=covariates)
        X, y, levels = data.X, data.y, np.arange(6000) % 20
        by_column = np.asfortranarray(np.tile(X, (20, 1))), np.tile(y, 20)
        for result in (
            fit(X, y),
            fit(*by_column),
            fit(X, y, alpha=1.0, lags=2),
            fit(X, y, sample_weight=1.0 + levels, cluster=levels),
            fit(X, y, absorb=[levels, np.arange(6000) % 7], cluster=levels),
            fit_groups(X, y, levels),
        ):
            result.summary()
            result.outliers()
    data = make_regression(2000, 3, eps=0.1)
    for method, covariance in ("residual", None), ("yx", data.covariance):
        fit(data.X, data.y, method=method, covariance=covariance)
    robust_mean(data.X)
    robust_covariance(data.X)
