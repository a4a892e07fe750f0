"""How far out each row is, and what is wrong with the flagged ones.

A row is mapped to coordinates in which honest rows are standard: its continuous columns, less
what its factors predict of them and whitened, then its residual. Factors only condition, because
a rare level is not an outlier. The cell to blame is the one whose correction leaves least.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms import auto
from ..data.memory import dense, row_blocks
from ..data.schema import Variable
from .fitted import Fitted, Piece, add, centre_and_spread, find_cutoff

FAULTS = ("y", "X", "group")
IN_Y, IN_X, IN_GROUP = range(3)
# Honest Gaussian rows pass the limit on distance this often: about as often as the cutoff.
FAR_SHARE = 5e-4
# Standardised cells are clipped here, so that sums of squares keep digits for the other cells.
LARGEST = 1e12
# Variances below this, in standard units, are rounding: the columns are aliased.
LEAST_VARIANCE = 1e-10
# With fewer rows a column than this, a covariance is too noisy to invert without shrinking it.
ROWS_PER_COLUMN = 3
# A wrong number could have been any size: its log is taken as uniform over this many e-folds.
ERROR_RANGE = 8.0
# A difference below this share of its terms has lost half its digits.
CANCELLATION = 1e-8
# A group has at least this many rows, and this share of those that no one cell explains.
GROUP_ROWS, GROUP_SHARE = 5, 0.1
# The search for groups samples this many flagged rows, and keeps this many unexplained ones as
# anchors. That misses no group of a tenth.
SAMPLED, ANCHORS = 4096, 256


class Diagnostics(NamedTuple):
    """The first three have one entry for each row, and the rest one for each flagged row."""

    fitted: NDArray
    residual: NDArray  # in scales
    distance: NDArray
    unit: float  # of the residuals
    cutoff: float
    distance_limit: float
    rows: NDArray  # worst first
    fault: NDArray  # index into FAULTS
    blamed: NDArray  # index into the variables, or -1 for the target


class Geometry(NamedTuple):
    """`standard(X) @ whitener` is standard normal on honest Gaussian rows."""

    centre: NDArray
    spread: NDArray
    discrete: NDArray  # (d,) bool
    whitener: NDArray  # (d, continuous columns)

    def standard(self, X: NDArray) -> NDArray:
        return ((X - self.centre) / self.spread).clip(-LARGEST, LARGEST)


def distance_limit(dimensions: int) -> float:
    from scipy.special import chdtri

    return float(np.sqrt(chdtri(max(dimensions, 1), FAR_SHARE)))


def measure_geometry(fitted: Fitted, variables: tuple[Variable, ...]) -> Geometry:
    """From the rows in use, each counted once. Two-valued columns are taken for factors."""
    once = fitted._replace(used=(fitted.used > 0).astype(np.float64))
    kept = once.used.sum()
    centre, spread = centre_and_spread(once.fold, kept, once.origin())

    def moments(piece: Piece) -> tuple[NDArray, ...]:
        Z = (piece.X[piece.used > 0] - centre) / spread
        squares = Z * Z
        return Z.T @ Z, (squares * Z).sum(0), (squares * squares).sum(0)

    covariance, third, fourth = (total / kept for total in once.fold(moments, add))
    second = covariance.diagonal()
    # Kurtosis is at least skewness squared plus one, with equality for two values only.
    discrete = fourth * second <= (third**2 + second**3) * (1 + LEAST_VARIANCE)
    discrete[[j for each in variables if each.is_factor for j in each.columns]] = True
    given, free = discrete.nonzero()[0], (~discrete).nonzero()[0]
    across = covariance[np.ix_(given, free)]
    effects = np.linalg.lstsq(covariance[np.ix_(given, given)], across, rcond=LEAST_VARIANCE)[0]
    within = covariance[np.ix_(free, free)] - across.T @ effects
    if kept < ROWS_PER_COLUMN * len(centre):
        within = (within + np.diag(second[free])) / 2
    values, vectors = np.linalg.eigh(within)
    whitener = np.empty((len(centre), len(free)))
    whitener[free] = vectors / np.sqrt(values.clip(min=LEAST_VARIANCE))
    whitener[given] = -effects @ whitener[free]
    return Geometry(centre, spread, discrete, whitener)


def _patterns(cells: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct rows of a factor's columns, and how often each occurs."""
    keys = (cells * np.sqrt(np.arange(np.pi, cells.shape[1] + 3))).sum(1)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return cells[first], counts


def _levels_in_use(fitted: Fitted, factors: dict[int, list[int]]) -> dict[int, tuple]:
    """Each factor's levels, as rows of its columns, with their counts block by block."""

    def part(rows: slice, X: NDArray) -> list[tuple[NDArray, NDArray]]:
        X = X[fitted.used[rows] > 0]
        return [_patterns(X[:, columns]) for columns in factors.values()]

    levels = {}
    for number, parts in zip(factors, zip(*fitted.map_blocks(part), strict=True), strict=True):
        cells, counts = map(np.concatenate, zip(*parts, strict=True))
        distinct, which = np.unique(cells, axis=0, return_inverse=True)
        levels[number] = distinct, np.bincount(which.ravel(), counts)
    return levels


def _squares(U: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", U, U)


def _correct_number(U: NDArray, squares: NDArray, moves: NDArray) -> tuple[NDArray, NDArray]:
    """What is left of each row after the best move along these directions, and the move's cost.

    Both are twice a negative log-probability, so that they add and compare across cells.
    """
    _, singular, basis = np.linalg.svd(moves, full_matrices=False)
    basis = basis[singular > singular[0] / LARGEST]
    along = U @ basis.T
    moved = _squares(along)
    rest, size = squares - moved, np.sqrt(moved).clip(min=auto.CUTOFF)
    lost = (rest < CANCELLATION * squares).nonzero()[0]
    rest[lost] = _squares(U[lost] - along[lost] @ basis)
    return rest, 2 * len(basis) * np.log(size * ERROR_RANGE / np.sqrt(2 * np.pi))


def _correct_level(
    U: NDArray, moves: NDArray, cells: NDArray, levels: NDArray, counts: NDArray
) -> tuple[NDArray, NDArray]:
    """The same for the best change of level. A level that no kept row has is wrong for certain."""
    rest, cost, own = np.zeros(len(U)), np.full(len(U), np.inf), np.zeros(len(U))
    for level, count in zip(levels, counts, strict=True):
        same = (cells == level).all(1)
        own[same] = count
        left = _squares(U + (level - cells) @ moves)
        price = np.where(same, np.inf, 2 * np.log(max(len(levels) - 1, 1) / count))
        better = left + price < rest + cost
        rest[better], cost[better] = left[better], price[better]
    return rest, cost + 2 * np.log(own)


def _evenly(rows: NDArray, most: int) -> NDArray:
    return rows[:: len(rows) // most + 1]


def _in_groups(U: NDArray, anchors: NDArray) -> NDArray:
    """Which rows are as close to many of the anchors as honest rows are to each other."""
    gaps = _squares(U)[:, None] - 2 * U @ anchors.T + _squares(anchors)
    # The distance between two honest rows has about this mean, and an sd of 1.
    near = (gaps < (np.sqrt(2 * U.shape[1]) + 1) ** 2).sum(1)
    return near >= max(GROUP_ROWS, GROUP_SHARE * len(anchors))


def _explain(
    fitted: Fitted, geometry: Geometry, variables: tuple[Variable, ...], rows: NDArray, unit: float
) -> tuple[NDArray, NDArray]:
    """For these rows: the variable to blame, and the fault."""
    moves = np.column_stack([geometry.whitener, -fitted.coef * geometry.spread / unit])
    factors = {
        number: list(each.columns)
        for number, each in enumerate(variables)
        if geometry.discrete[list(each.columns)].all()
    }
    levels = _levels_in_use(fitted, factors) if factors else {}
    middle = fitted.predict(geometry.centre)

    def blame(rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The best cell to correct, whether the row stays far out even so, and where it is."""
        X = dense(fitted.X[rows])
        U = geometry.standard(X) @ moves
        U[:, -1] += ((fitted.y[rows] - middle) / unit).clip(-(LARGEST**2), LARGEST**2)
        squares = _squares(U)
        options = [_correct_number(U, squares, np.eye(1, U.shape[1], U.shape[1] - 1))]
        for number, each in enumerate(variables):
            at = list(each.columns)
            if number in levels:
                per_cell = moves[at] / geometry.spread[at, None]
                options.append(_correct_level(U, per_cell, X[:, at], *levels[number]))
            else:
                options.append(_correct_number(U, squares, moves[at]))
        rest, cost = np.array(options).transpose(1, 0, 2)
        total = np.where(np.isneginf(cost), -np.inf, np.nan_to_num(rest + cost, nan=np.inf))
        best = total.argmin(0)
        return best - 1, rest[best, np.arange(len(U))] > distance_limit(U.shape[1]) ** 2, U

    _, unexplained, U = blame(_evenly(rows, SAMPLED))
    anchors, found = _evenly(U[unexplained], ANCHORS), []
    for part in row_blocks(len(rows), len(moves) + len(anchors)):
        blamed, unexplained, U = blame(rows[part])
        together = unexplained & _in_groups(U, anchors)
        found.append((blamed, np.where(together, IN_GROUP, np.where(blamed < 0, IN_Y, IN_X))))
    blamed, fault = map(np.concatenate, zip(*found, strict=True))
    return blamed, fault


def diagnose(fitted: Fitted, variables: tuple[Variable, ...]) -> Diagnostics:
    geometry = measure_geometry(fitted, variables)
    # An exact fit has no scale. Residuals are then in units just above the rounding of y.
    unit = fitted.scale or float(np.abs(fitted.y[fitted.used > 0]).max() or 1.0) / LARGEST

    def measure(rows: slice, X: NDArray) -> tuple[NDArray, ...]:
        value = fitted.predict(X)
        distance = np.sqrt(_squares(geometry.standard(X) @ geometry.whitener))
        return value, (fitted.y[rows] - value) / unit, distance

    value, residual, distance = map(np.concatenate, zip(*fitted.map_blocks(measure), strict=True))
    dimensions = geometry.whitener.shape[1]
    limit, rows = distance_limit(dimensions), (~fitted.inliers).nonzero()[0]
    cutoff = find_cutoff(residual, fitted.weight, fitted.used)[0]
    if not len(rows):
        return Diagnostics(value, residual, distance, unit, cutoff, limit, rows, rows, rows)
    with np.errstate(all="ignore"):
        blamed, fault = _explain(fitted, geometry, variables, rows, unit)
    # A row that is ordinary on its own was flagged for the company it keeps.
    ordinary = (np.abs(residual[rows]) < cutoff) & (distance[rows] < limit)
    fault[ordinary] = IN_GROUP
    order = np.argsort(-np.hypot(residual[rows], distance[rows]), kind="stable")
    return Diagnostics(
        value, residual, distance, unit, cutoff, limit, rows[order], fault[order], blamed[order]
    )


def table(
    found: Diagnostics, positions: NDArray, names: list[str], target: str
) -> dict[str, NDArray]:
    """The flagged rows. `positions` says where in the input each row of the fit was."""
    return {
        "row": positions[found.rows],
        "residual": found.residual[found.rows],
        "distance": found.distance[found.rows],
        "fault": np.array(FAULTS)[found.fault],
        "column": np.array([*names, target])[found.blamed],
    }
