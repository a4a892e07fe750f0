"""What the default's kernels compute, for one problem, in plain float64 NumPy."""

import numpy as np

from fastfilter.kernels.directions import CLIP, SHIFT
from fastfilter.kernels.scores import DISTANCE, NOTHING, PROJECTION, SLANT
from fastfilter.kernels.sweep import FAR_DOUBT
from fastfilter.kernels.units import OUTER_SHARE


def units(column, centred=True):
    """The median, and the nonzero distance to it that leaves out the outer share of the rows."""
    centre = np.median(column) if centred else 0.0
    distances = np.sort(np.abs(column[column != centre] - centre))
    inner = len(distances) * (1 - OUTER_SHARE * len(distances) / len(column))
    return centre, distances[int(inner + 0.5) - 1]


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def standard_rows(X, y):
    """[1, x, y], for continuous columns that are short enough to be their own pilot."""
    table = np.column_stack([X, y])
    centre, spread = np.transpose([units(column) for column in table.T])
    return with_ones((table - centre) / spread)


def gram(design, weight):
    return design.T @ (weight[:, None] * design)


def least_squares(X, y, weight, alpha=0.0):
    """The intercept, then the slopes. Only the slopes are penalised."""
    design, penalty = with_ones(X), np.diag([0.0] + [alpha] * X.shape[1])
    return np.linalg.solve(gram(design, weight) + penalty, design.T @ (weight * y))


def leverage(design, weight):
    """Of each row, against the weighted rows."""
    return np.einsum("ij,jk,ik->i", design, np.linalg.inv(gram(design, weight)), design)


def trust(residual, limit, leverage):
    """1 within the limit, falling where the fit's uncertainty explains the miss, and then 0."""
    excess = (residual / limit) ** 2
    doubt = np.where(leverage < 1, leverage, 1 + FAR_DOUBT * (leverage - 1))
    return np.select([excess <= 1, excess < 1 + doubt], [1.0, 1 / excess], 0.0)


def cap(residual, knee):
    """Huber's weight."""
    return np.minimum(1.0, knee / np.abs(residual))


def squared_distances(X):
    """Mahalanobis, from the rows' own mean and covariance."""
    return len(X) * leverage(with_ones(X), np.ones(len(X))) - 1


def gradient_direction(z, r):
    """The dominant eigenvector of the sum of (r^2 - SHIFT) z z', with r clipped."""
    values, vectors = np.linalg.eigh(gram(z, np.minimum(r**2, CLIP**2) - SHIFT))
    return vectors[:, np.abs(values).argmax()]


def scores(kind, uses_residual, t, r, distance):
    """t and r come centred."""
    x = {NOTHING: np.ones(len(t)), PROJECTION: np.abs(t), DISTANCE: distance}
    x = x[PROJECTION if kind == SLANT else kind]
    return x * np.abs(r) if uses_residual else x


def pull(t, r, terms):
    """The root mean square of the fit of r on [1, t], over the sd of what that fit leaves."""
    fitted = with_ones(t) @ least_squares(t[:, None], r, np.ones(len(t)))
    return np.sqrt(np.mean(fitted**2) / (np.sum((r - fitted) ** 2) / (len(t) - terms)))
