"""Plain least squares to judge fits by, and assertions in units of its standard errors."""

import numpy as np


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def parameters(result):
    """The intercept, then the slopes."""
    return np.r_[result.intercept, result.coef]


def least_squares(X, y, weights=None):
    """The intercept, then the slopes."""
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(with_ones(X) * root[:, None], y * root)[0]


def standard_errors(X, y):
    design = with_ones(X)
    residuals = y - design @ least_squares(X, y)
    variance = residuals @ residuals / (len(y) - design.shape[1])
    return np.sqrt(variance) * np.linalg.norm(np.linalg.pinv(design), axis=1)


def gap(result, X, y):
    """How far the worst parameter is from least squares on these rows, in its standard errors."""
    return np.max(np.abs(parameters(result) - least_squares(X, y)) / standard_errors(X, y))


def assert_close_to_least_squares(result, X, y, within=2.0):
    assert gap(result, X, y) <= within


def flagged(result):
    return np.flatnonzero(~result.inliers).tolist()
