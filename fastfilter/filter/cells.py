"""Wrong cells: which they are, and what should be there.

A cell is a suspect if it lies further out than its column's own tail would put it. Then y has a
say: an honest cell carries its slope into y, and a wrong one does not.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# Each tail is drawn on, as an exponential, from the cells with these shares of the column beyond.
INNER, OUTER = 0.25, 0.1
# Before y is heard, a cell is as likely wrong as honest where this share of that tail lies beyond.
EVEN_ODDS = 0.0025
# Real tails outlast exponential ones, so place alone gives log odds of no more than this.
SUREST = 4.0
# All subsets of a row's suspects are weighed. With more than this many, the whole row is wrong.
MOST_SUSPECTS = 7
# A residual counts as no more than this many sd, since y can be wrong too.
WORST_RESIDUAL = 5.0
# Keeps the correlation matrix of aliased columns invertible.
JITTER = 1e-3
# Cells in the arrays that weigh the subsets.
WORK_CELLS = 1 << 18


class Cells(NamedTuple):
    """Some cells, row by row."""

    row: NDArray
    column: NDArray
    value: NDArray
    expected: NDArray

    def put_in(self, X: NDArray) -> NDArray:
        """A copy of X with the expected values."""
        X = np.array(X)
        X[self.row, self.column] = self.expected
        return X


NO_CELLS = Cells(*np.empty((2, 0), np.intp), *np.empty((2, 0)))


def join_cells(parts: list[Cells]) -> Cells:
    cells = Cells(*map(np.concatenate, zip(NO_CELLS, *parts, strict=True)))
    order = np.lexsort((cells.column, cells.row))
    return Cells(*(each[order] for each in cells))


class Line(NamedTuple):
    coef: NDArray
    intercept: float
    scale: float


class Columns(NamedTuple):
    """The law of the honest cells of X."""

    even: NDArray  # (2, d): the low and high values of even odds; infinite if a column has no tails
    decay: NDArray  # (2, d): the length in which each tail falls by e
    centre: NDArray
    spread: NDArray
    precision: NDArray  # of the standardised columns

    @classmethod
    def learn(cls, X: NDArray) -> Self:
        places = np.quantile(X, [OUTER, INNER, 0.5, 1 - INNER, 1 - OUTER], axis=0, method="nearest")
        steps, d = np.diff(places, axis=0), X.shape[1]
        # A short side, like the floor of a price, still has the room of the middle half.
        decay = np.maximum(steps[[0, 3]], steps[1:3].mean(0)) / np.log(INNER / OUTER)
        tailed = (steps > 0).all(0)  # not so dummies, and columns that are mostly one value
        reach = np.where(tailed, decay * np.log(OUTER / EVEN_ODDS), np.inf)
        even = places[[0, 4]] + [[-1], [1]] * reach
        far = (even[0] > X) | (even[1] < X)
        Z = np.where(far, places[2], X)[far.sum(1) <= MOST_SUSPECTS]
        centre, spread = Z.mean(0), Z.std(0)
        spread[~(spread > 0)] = 1.0
        columns = cls(even, np.where(tailed, decay, 1.0), centre, spread, np.eye(d))
        for _ in range(2):  # medians in place of the suspects weaken the correlations at first
            Z = (Z - centre) / spread
            columns = columns._replace(
                precision=np.linalg.inv(Z.T @ Z / len(Z) + JITTER * np.eye(d))
            )
            Z = columns.find(X).put_in(X)[far.sum(1) <= MOST_SUSPECTS]
        return columns

    def find(self, X: NDArray, y: NDArray | None = None, line: Line | None = None) -> Cells:
        """The cells that are more likely wrong than not. Without y, their places decide."""
        odds = np.maximum((self.even[0] - X) / self.decay[0], (X - self.even[1]) / self.decay[1])
        suspect = odds > (0.0 if y is None else -SUREST / 2)
        counts, parts = np.count_nonzero(suspect, axis=1), []
        for k in range(1, MOST_SUSPECTS + 1):
            rows = np.flatnonzero(counts == k)
            size = WORK_CELLS // (k * X.shape[1] + (k << k)) + 1
            for own in (rows[start : start + size] for start in range(0, len(rows), size)):
                columns = suspect[own].nonzero()[1].reshape(-1, k)
                wrong = np.ones(columns.shape, bool)
                if y is not None and line is not None:
                    prior = np.minimum(odds[own[:, None], columns], SUREST)
                    wrong = self._weigh(X[own], y[own], columns, prior, line)
                expected = self._expect(X[own], columns, wrong)[0][wrong]
                cells = own[wrong.nonzero()[0]], columns[wrong]
                parts.append(Cells(*cells, X[cells], expected))
        return join_cells(parts)

    def _expect(self, X: NDArray, columns: NDArray, unknown: NDArray) -> tuple[NDArray, NDArray]:
        """The mean and variance of the unknown of these cells, given the rest of their rows."""
        Z, rows = (X - self.centre) / self.spread, np.arange(len(X))[:, None]
        Z[rows, columns] = np.where(unknown, 0.0, Z[rows, columns])
        among = self.precision[columns[:, :, None], columns[:, None]]
        both = unknown[:, :, None] & unknown[:, None]
        covariance = np.linalg.inv(np.where(both, among, np.eye(columns.shape[1])))
        pull = np.matvec(self.precision[columns], Z) * unknown
        spread = self.spread[columns]
        mean = self.centre[columns] - spread * np.matvec(covariance, pull)
        return mean, spread**2 * covariance.diagonal(0, 1, 2)

    def _weigh(
        self, X: NDArray, y: NDArray, columns: NDArray, prior: NDArray, line: Line
    ) -> NDArray:
        """Which of each row's suspects make up its likeliest set of wrong cells."""
        k, rows, slopes = columns.shape[1], np.arange(len(X))[:, None], line.coef[columns]
        subsets = np.arange(1 << k) >> np.arange(k)[:, None] & 1
        expected, variance = self._expect(X, columns, np.ones(columns.shape, bool))
        excess = slopes * (X[rows, columns] - expected)
        X[rows, columns] = expected
        residual = (y - X @ line.coef - line.intercept)[:, None] - excess @ (1 - subsets)
        noise = line.scale**2 + (slopes**2 * variance) @ subsets + np.finfo(float).tiny
        cost = np.fmin(residual**2 / noise, WORST_RESIDUAL**2) + np.log(noise)
        return subsets.T[np.argmax(prior @ subsets - cost / 2, axis=1)] > 0
