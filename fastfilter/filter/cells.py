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
# With lower log odds than this, a cell is no suspect.
SUSPECT = -2.0
# y corrects those odds: by one of these shifts and gains, which cost their Gaussian log odds.
SHIFTS, GAINS = (each.ravel() for each in np.mgrid[-6:3.1:0.5, 0.1:1.7:0.15])
SURPRISE = (SHIFTS / 2) ** 2 / 2 + (2 * (GAINS - 1)) ** 2 / 2
# All subsets of a row's suspects are weighed. With more than this many, the whole row is wrong.
MOST_SUSPECTS = 7
# A residual counts as no more than this many sd, since y can be wrong too.
WORST_RESIDUAL = 5.0
# The other cells of a column hold at least the rest of the information on its slope.
MOST_UNDECIDED = 0.75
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


class CellLaw(NamedTuple):
    """The law of the honest cells of X."""

    even: NDArray  # (2, d): the low and high values of even odds; infinite if a column has no tails
    decay: NDArray  # (2, d): the length in which each tail falls by e
    centre: NDArray
    spread: NDArray
    precision: NDArray  # of the standardised columns
    corrections: NDArray = np.array(
        [[0.0, 1.0]] * 2
    )  # the shift and gain, for short and long tails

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

    def _odds(self, X: NDArray) -> NDArray:
        """The log odds that each cell is wrong, by its place."""
        return np.maximum((self.even[0] - X) / self.decay[0], (X - self.even[1]) / self.decay[1])

    def _is_long(self, values: NDArray, columns: NDArray) -> NDArray:
        """1 for each value on the side of its column's longer tail, or else 0."""
        return 1 * ((values > self.centre[columns]) == self.decay.argmax(0)[columns])

    def _prior(self, values: NDArray, columns: NDArray, odds: NDArray) -> NDArray:
        """The log odds of these suspects by their places, once corrected."""
        shift, gain = np.moveaxis(self.corrections[self._is_long(values, columns)], -1, 0)
        return np.minimum(shift + gain * odds, SUREST)

    def corrected(self, X: NDArray, y: NDArray, line: Line) -> Self:
        """With the odds that best explain y, in the rows that have one suspect."""
        suspect = (odds := self._odds(X)) > SUSPECT
        rows, columns = np.nonzero(suspect & (suspect.sum(1, keepdims=True) == 1))
        honest, wrong = self._fits(X[rows], y[rows], columns[:, None], line).T
        prior = np.minimum(SHIFTS[:, None] + GAINS[:, None] * odds[rows, columns], SUREST)
        chances = np.logaddexp(honest, prior + wrong) - np.logaddexp(0, prior)
        sides = np.eye(2)[self._is_long(X[rows, columns], columns)]
        best = np.argmax(chances @ sides - SURPRISE[:, None], axis=0)
        return self._replace(corrections=np.column_stack([SHIFTS[best], GAINS[best]]))

    def find(self, X: NDArray, y: NDArray | None = None, line: Line | None = None) -> Cells:
        """The cells that are more likely wrong than not. Without a line, their places decide."""
        suspect = (odds := self._odds(X)) > (0.0 if line is None else SUSPECT)
        counts, parts = np.count_nonzero(suspect, axis=1), []
        for k in range(1, MOST_SUSPECTS + 1):
            rows, subsets = np.flatnonzero(counts == k), _subsets(k)
            size = WORK_CELLS // (k * X.shape[1] + (k << k)) + 1
            for own in (rows[start : start + size] for start in range(0, len(rows), size)):
                columns = suspect[own].nonzero()[1].reshape(-1, k)
                wrong, at = np.ones(columns.shape, bool), (own[:, None], columns)
                if y is not None and line is not None:
                    chances = self._prior(X[at], columns, odds[at]) @ subsets
                    chances += self._fits(X[own], y[own], columns, line)
                    wrong = subsets.T[chances.argmax(1)] > 0
                expected = self._expect(X[own], columns, wrong)[0][wrong]
                cells = own[wrong.nonzero()[0]], columns[wrong]
                parts.append(Cells(*cells, X[cells], expected))
        return join_cells(parts)

    def undecided(self, X: NDArray, repaired: NDArray, y: NDArray, line: Line) -> NDArray:
        """The share of the information on each slope that doubt about the suspects takes away.

        A far cell that was kept for agreeing with the line cannot also confirm it. This is Louis's
        missing information, for each suspect with the verdicts on the others taken as given.
        """
        own = self.precision.diagonal()
        away = (repaired - self.centre) / self.spread @ self.precision * (self.spread / own)
        at = rows, columns = np.nonzero((odds := self._odds(X)) > SUSPECT)
        slopes, gap = line.coef[columns] / line.scale, (X - repaired + away)[at]
        wrong = (y - repaired @ line.coef - line.intercept)[rows] / line.scale + slopes * away[at]
        honest, noise = wrong - slopes * gap, 1 + slopes**2 * (self.spread**2 / own)[columns]
        log_odds = self._prior(X[at], columns, odds[at])
        log_odds += (honest**2 - wrong**2 / noise - np.log(noise)) / 2
        doubt = (gap * honest / (2 * np.cosh(log_odds / 2))) ** 2 * (abs(wrong) < WORST_RESIDUAL)
        share = np.bincount(columns, np.nan_to_num(doubt), len(own)) / np.vecdot(away.T, away.T)
        return np.nan_to_num(share).clip(max=MOST_UNDECIDED)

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

    def _fits(self, X: NDArray, y: NDArray, columns: NDArray, line: Line) -> NDArray:
        """The log likelihood of y, if each subset of these cells were the wrong ones. Edits X."""
        rows, slopes = np.arange(len(X))[:, None], line.coef[columns]
        subsets = _subsets(columns.shape[1])
        expected, variance = self._expect(X, columns, np.ones(columns.shape, bool))
        excess = slopes * (X[rows, columns] - expected)
        X[rows, columns] = expected
        residual = (y - X @ line.coef - line.intercept)[:, None] - excess @ (1 - subsets)
        noise = line.scale**2 + (slopes**2 * variance) @ subsets + np.finfo(float).tiny
        return -(np.fmin(residual**2 / noise, WORST_RESIDUAL**2) + np.log(noise)) / 2


def _subsets(k: int) -> NDArray:
    """Shape (k, 2**k), with a 1 for each member."""
    return np.arange(1 << k) >> np.arange(k)[:, None] & 1
