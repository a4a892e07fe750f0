"""The rows that a filter of the paper has kept so far, their fit, and passes over them."""

from collections.abc import Callable
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels import forms
from ..kernels.units import CENTRE, INVERSE_SPREAD, INVERSE_WILD, WILD_MAGNITUDE
from ..sources.base import Block, frozen
from ..sources.memory import MemorySource
from ..support.rounds import Round
from .eigen import top_eigenpair
from .model import Model, NotFiniteError, scratch
from .sampling import sample_rows, sample_size
from .whitening import whitener_of

# Rounding in a column that a downdate has made constant, relative to its robust variance.
LEFTOVER = 1e-3
# Past this ratio of X to the sd that is given for it, squares of whitened rows could overflow.
MISMATCH = 1e60


def check_width(d: int, limit: int) -> None:
    """Refuse a covariance that is too large, before anything is allocated."""
    if d > limit:
        raise ValueError(
            f"X has {d:,} columns, and one {d:,} x {d:,} covariance takes {8e-9 * d * d:,.2f} GB; "
            f"the limit for this filter is {limit:,} columns"
        )


def _symmetric(lower: NDArray) -> NDArray:
    return np.tril(lower) + np.tril(lower, -1).T


class Kept:
    """x is in the model's robust units, and z = (x - mean) @ whitener.

    Scores have one value for each kept row, or with `cut_too` for each row.

    Attributes:
        index: The numbers of the kept rows.
        mean, scatter: The mean and covariance of their x.
        whitener: Shape (d, rank). It follows `scatter` unless it has been fixed.
        rounds: The cuts so far.
    """

    def __init__(
        self, X: Any, y: NDArray, eps: float, whitener: NDArray | None, random_state: Any
    ) -> None:
        """`whitener` is for X in the user's units."""
        n, d = X.shape
        self.eps, self.rng = eps, np.random.default_rng(random_state)
        self._weight = np.ones(n)
        self.source = MemorySource(X, y, self._weight)
        sample, target = self.source.take(sample_rows(n, None, sample_size(d), self.rng))
        self.model = Model(
            frozen(sample[None]), frozen(target[None]), np.array([len(target)]), True
        )
        if eps == 0:
            self.model.units[:, INVERSE_WILD, 1:] = 1 / WILD_MAGNITUDE
        self.units = self.model.units[0]
        self.inverse_spread = self.units[INVERSE_SPREAD, 1:-1]
        self._fixed = whitener is not None
        self._whitener = None if whitener is None else self._in_robust_units(whitener)
        self.rounds: list[Round] = []
        self.refit()

    def _in_robust_units(self, whitener: NDArray) -> NDArray:
        size = np.abs(self.units[CENTRE, 1:-1]) + 1 / self.inverse_spread
        too_large = size / MISMATCH > 1 / np.abs(whitener).max(1)
        if too_large.any():
            raise ValueError(
                f"covariance is far too small for column {too_large.argmax()} of X, whose values "
                f"are over {MISMATCH:g} times its standard deviation"
            )
        return whitener / self.inverse_spread[:, None]

    def __len__(self) -> int:
        return len(self.index)

    def refit(self) -> None:
        """Downdate the moments by the rows that were dropped, and solve least squares."""
        self.model.refit_source(self.source, np.inf)
        self.index = self.source.used.nonzero()[0]
        if not len(self):  # every row has a cell that would overflow
            raise NotFiniteError
        moments = _symmetric(self.model.gram[0]) / len(self)
        self.mean, self._squares = moments[0, 1:], moments.diagonal()[1:] + LEFTOVER
        self.scatter = moments[1:, 1:] - np.outer(self.mean, self.mean)
        self._residuals: NDArray | None = None
        if not self._fixed:
            self._whitener = None

    def drop(self, cut: Round) -> None:
        self._weight[cut.rows] = 0.0
        self.rounds.append(cut)
        self.refit()

    @property
    def whitener(self) -> NDArray:
        if self._whitener is None:
            self._whitener = whitener_of(self.scatter, self._squares)
        return self._whitener

    def fix_whitener(self) -> None:
        """From now on, treat the present covariance as known."""
        self._whitener, self._fixed = self.whitener, True

    def keep_user_units(self) -> None:
        """Let z be X as given, centred, over one common factor that prevents overflow."""
        self._whitener, self._fixed = np.diag(self.inverse_spread.min() / self.inverse_spread), True

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def user_mean(self) -> NDArray:
        return self.units[CENTRE, 1:-1] + self.mean / self.inverse_spread

    def user_covariance(self) -> NDArray:
        return self.scatter / np.outer(self.inverse_spread, self.inverse_spread)

    def user_direction(self, v: NDArray) -> NDArray:
        """The coefficients on X that give z.v."""
        return self.whitener @ v * self.inverse_spread

    def _lift(self) -> NDArray:
        """The matrix that takes a row [1, x, y] to [1, z]."""
        lift = np.zeros((len(self.mean) + 2, self.rank + 1))
        lift[0, 0], lift[0, 1:], lift[1:-1, 1:] = 1.0, -self.mean @ self.whitener, self.whitener
        return lift

    def linear(self, form: NDArray, cut_too: bool = False) -> NDArray:
        """A linear form of each row [1, x, y]."""
        return self._scores(forms.LINEAR, form[None], cut_too)

    def residuals(self) -> NDArray:
        """Of least squares. One pass serves every test of a round, so they are read-only."""
        if self._residuals is None:
            self._residuals = frozen(self.linear(-self.model.beta[0]))
        return self._residuals

    def targets(self) -> NDArray:
        """y, which needs no pass over X."""
        y = self.source.y[self.index]
        return (y - self.units[CENTRE, -1]) * self.units[INVERSE_SPREAD, -1]

    def whitened(self, rows: NDArray) -> NDArray:
        """z for a few of the kept rows."""
        x = self.source.take(self.index[rows])[0] - self.user_mean()
        x *= self.inverse_spread
        return x @ self.whitener

    def project(self, v: NDArray, cut_too: bool = False) -> NDArray:
        """z.v"""
        return self.linear(self._lift()[:, 1:] @ v, cut_too)

    def _triangle(self, M: NDArray) -> NDArray:
        lift = self._lift()
        full = lift @ M @ lift.T
        return np.tril(full) + np.tril(full, -1)

    def quadratic(self, M: NDArray) -> NDArray:
        """[1, z]' M [1, z], for symmetric M."""
        return self._scores(forms.QUADRATIC, self._triangle(M))

    def largest_cells(self) -> NDArray:
        """How far each row's most extreme cell is from the median of its column, in MADs."""
        return self._scores(forms.LARGEST_CELL, np.empty((0, 0)))

    def moment(self, weight: NDArray) -> NDArray:
        """mean(weight [1, z] [1, z]')"""
        everywhere = np.zeros(len(self._weight))
        everywhere[self.index] = weight
        source = MemorySource(self.source.X, self.source.y, everywhere)
        return self._moment(source, lambda block: block.weight[0])

    def quadratic_moment(self, M: NDArray) -> NDArray:
        """`moment(quadratic(M))` in one pass."""
        form = self._triangle(M)

        def weigh(block: Block) -> NDArray:
            scores = self._block_scores(block, forms.QUADRATIC, form)
            return frozen(np.where(block.used[0] > 0, scores, 0.0))

        return self._moment(self.source, weigh)

    def _moment(self, source: MemorySource, weigh: Callable[[Block], NDArray]) -> NDArray:
        def part(block: Block) -> NDArray:
            gram = np.zeros_like(self.model.gram[0])
            forms.weighted_gram(*self._arguments(block), weigh(block), gram)
            return gram

        lift = self._lift()[:-1]
        return lift.T @ _symmetric(source.sweep(part, add)) @ lift / len(self)

    def top_direction(self, covariance: NDArray) -> tuple[float, NDArray]:
        """The top eigenvalue and eigenvector of a symmetric matrix."""
        return top_eigenpair(covariance.dot, self.rng.standard_normal(len(covariance)))

    def _arguments(self, block: Block) -> tuple[NDArray, ...]:
        columns, buffer, _ = scratch(block.X.shape[2])
        return block.X[0], block.y[0], self.units, columns[0], buffer

    def _block_scores(self, block: Block, kind: int, form: NDArray) -> NDArray:
        scores = np.zeros(block.y.shape[1])
        forms.score_forms(*self._arguments(block), kind, form, scores)
        return scores

    def _scores(self, kind: int, form: NDArray, cut_too: bool = False) -> NDArray:
        parts = self.source.sweep(lambda block: [self._block_scores(block, kind, form)], add)
        scores = np.concatenate(parts)
        return scores if cut_too or len(scores) == len(self) else scores[self.index]
