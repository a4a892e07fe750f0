"""What the default's kernels compute, in plain float64 NumPy, and tables to try them on."""

import numpy as np

from fastfilter.data.rows import frozen
from fastfilter.kernels.directions import CLIP
from fastfilter.kernels.fences import BALL, PRODUCT
from fastfilter.kernels.settle import SAME
from fastfilter.kernels.state import Drawn
from fastfilter.kernels.survey import LARGEST_GROUP
from fastfilter.kernels.sweep import FAR_DOUBT
from fastfilter.kernels.verdict import CARE, MATERIAL, NEGLIGIBLE


def batch(*tables):
    """A sample of all their rows, padded with zeros."""
    sizes = np.array([len(y) for _, y in tables])
    y = np.zeros((len(sizes), sizes.max()))
    X = np.zeros((*y.shape, tables[0][0].shape[1]))
    for g, n in enumerate(sizes):
        X[g, :n], y[g, :n] = tables[g]
    return Drawn(frozen(X), frozen(y), frozen(np.arange(y.shape[1])), sizes)


def gaussian_table(n, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, X.sum(1) + rng.standard_normal(n)


def awkward_tables(n):
    """By name. Each has four columns."""
    (X, y), row = gaussian_table(n), np.arange(n)
    return {
        "constant y": (X, np.full(n, 3.0)),
        "constant x": (np.full_like(X, 3.0), y),
        "zeros": (0 * X, 0 * y),
        "exact": (X, X.sum(1)),
        "aliased": (X[:, [0, 0, 1, 1]], y),
        "discrete": (X.round(), y.round()),
        "dummies": (1.0 * (X > 0), 1.0 * (y > 0)),
        "mostly zero x": (X * (row % 4 == 0)[:, None], y),
        "far cells": (np.where((row % 9 == 0)[:, None], 1e10 * X, X), y),
        "all far": (np.where(row[:, None] % 4 == np.arange(4), 1e6, X), y),
        "some wild": (X, np.where(row % 5 == 0, 1e200, y)),
        "all wild": (np.where(row[:, None] % 4 == np.arange(4), 1e200, X), y),
    }


def units(column, centred=True):
    """The median, and the lower median of the nonzero distances to it."""
    centre = np.median(column) if centred else 0.0
    return centre, np.quantile(np.abs(column[column != centre] - centre), 0.5, method="lower")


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


def trust(residual, limit, leverage, partial):
    """1 within the limit, falling where the fit's uncertainty explains the miss, and then 0."""
    excess = (residual / limit) ** 2
    doubt = np.where(leverage < 1, leverage, 1 + (0 if partial else FAR_DOUBT) * (leverage - 1))
    return np.select([excess <= 1, excess < 1 + doubt], [1.0, 1 / excess], 0.0)


def cap(residual, knee):
    """Huber's weight."""
    return np.minimum(1.0, knee / np.abs(residual))


def squared_distances(X):
    """Mahalanobis, from the rows' own mean and covariance."""
    return len(X) * leverage(with_ones(X), np.ones(len(X))) - 1


def gradient_direction(z, r):
    """The top eigenvector of the sum of r^2 z z', with r clipped."""
    return np.linalg.eigh(gram(z, np.minimum(r**2, CLIP**2)))[1][:, -1]


def fence_scores(kind, forms, rows):
    if kind == BALL:
        return (rows - forms[0])[:, 1:] ** 2 @ forms[1, 1:]
    return rows @ forms[0] * (rows @ forms[1] if kind == PRODUCT else 1.0)


def tie_merits(line, spread):
    """Of the two best ties that are a minority, or 0."""
    values, rows = np.unique(line, return_counts=True)
    merits = np.sqrt((rows - 1) / len(line)) * np.abs(values - np.median(line)) / spread
    return sorted([0.0, 0.0, *merits[rows < LARGEST_GROUP * len(line)]], reverse=True)[:2]


def gap_merit(line):
    """Of the best gap: its width over the range of the majority, times the root of its share."""
    values, best = np.unique(line), 0.0
    for value, width in zip(values[:-1], np.diff(values), strict=True):
        few, many = sorted([line[line <= value], line[line > value]], key=len)
        if len(few) < LARGEST_GROUP * len(line) and np.ptp(many):
            best = max(best, width / np.ptp(many) * np.sqrt(len(few) / len(line)))
    return best


def verdict(scores, kept, residuals, scales):
    """The chances, the winner, its rival and its doubt."""
    chances = np.exp(scores - scores.max())
    chances /= chances.sum()
    likely = chances > NEGLIGIBLE
    squares = residuals**2 @ kept.T + scales**2  # of each fit, on the rows of each reading
    errors = 0.5 * np.log(squares / squares.diagonal()).clip(min=0) * likely
    alike = (np.maximum(errors, errors.T) < np.log(1 + SAME)) * likely
    blunders = (errors - 2 * np.log(MATERIAL)).clip(0, 1)
    losses = (CARE * blunders - alike) @ chances - np.log(MATERIAL) * chances
    winner = np.where(likely, losses, np.inf).argmin()
    against = chances * (errors[winner] > np.log(MATERIAL))
    return chances, winner, against.argmax() if against.any() else -1, against.sum()
