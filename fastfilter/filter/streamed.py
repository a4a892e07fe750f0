"""The state of the paper's methods: one problem, whose scores are passes over all of its rows."""

import copy
import math
from functools import cached_property
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.layouts import dense_rows, in_place
from ..data.memory import MemoryRows
from ..data.rows import Piece, frozen
from ..data.sampling import positions, sample_size
from ..kernels import forms
from ..kernels.state import Block, Progress
from ..kernels.tails import HONEST_PART
from . import laws
from .eigen import top_eigenpair
from .loop import Kept, Suspicion
from .margins import Margin, read_margins
from .model import NO_FORM, PILOT_ROWS, Model, NotFiniteError, gram_of, scratch, symmetric, tile
from .rounds import Round
from .whitening import NEGLIGIBLE_VARIANCE, whitener_of

# A cut takes at most one honest row on each side for each bad row, so 3 eps in all. A filter
# that needs this many times eps has met data that are not the model's.
MOST_DROPPED = 3.5
# Rounding in a column that a downdate has made constant, relative to its robust variance.
LEFTOVER = 1e-3
# Past this ratio of X to the sd that is given for it, squares of whitened rows could overflow.
MISMATCH = 1e60
# Scores are sorted as float32.
LARGEST_SCORE = 1e37


def check_width(d: int, limit: int) -> None:
    """Refuse a covariance that is too large, before anything is allocated."""
    if d > limit:
        raise ValueError(
            f"X has {d:,} columns, and one {d:,} x {d:,} covariance takes {8e-9 * d * d:,.2f} GB; "
            f"the limit for this filter is {limit:,} columns"
        )


def _across(vectors: NDArray) -> NDArray:
    """An orthonormal basis of the directions at right angles to these columns."""
    axes, sizes, _ = np.linalg.svd(vectors / np.linalg.norm(vectors, axis=0).clip(min=1e-300))
    return axes[:, (sizes**2 > NEGLIGIBLE_VARIANCE).sum() :]


class Streamed(Kept):
    """x is in the model's robust units, and z = (x - mean) @ whitener.

    Scores have one value for each kept row, or with `cut_too` for each row.

    Attributes:
        index: The numbers of the kept rows.
        mean, scatter: The mean and covariance of their x.
        whitener: Shape (d, rank). It follows `scatter` unless it has been fixed.
        rounds: The cuts so far.
        overrun: The test that would have dropped more rows than the `budget`, if one has.
        trouble: Why the result has no guarantee, if it has none.
        given: The whitener of the user's covariance, if there is one.
        aside: Which columns z leaves out, if any.
        hidden: In column units, the sd of each column of z that a trimmed variance misses.
    """

    def __init__(
        self, X: Any, y: NDArray, eps: float, whitener: NDArray | None, random_state: Any
    ) -> None:
        """`whitener` is for X in the user's units."""
        n, d = X.shape
        self.eps, self.rng = eps, np.random.default_rng(random_state)
        self._weight, self._has_target = np.ones(n), bool(y.any())
        self.source = MemoryRows(X, y, self._weight)
        model = Model(self.source.lend(positions(n, sample_size(d), self.rng)), True)
        flags = np.ones(1, bool), np.zeros(1, bool)
        cut_in, room = np.full((1, n), -1, np.int8), np.zeros(1, np.intp)
        super().__init__(model, Progress(self._weight[None], cut_in, room, *flags))
        self.budget, self.overrun = min(math.ceil(MOST_DROPPED * eps * n), n // 2), ""
        if eps == 0:
            model.trust_wild_cells()
        self.units = self.model.units[0]
        self.inverse_spread = self.units["inverse_spread"][1:-1]
        self._fixed = whitener is not None
        self._whitener = None if whitener is None else self._in_robust_units(whitener)
        self.given, self.trouble, self.hidden = self._whitener, "", np.zeros(d)
        self.aside: NDArray | None = None
        self.rounds: list[Round] = []
        self.refit()
        self._usable = self.index

    def _in_robust_units(self, whitener: NDArray) -> NDArray:
        size = np.abs(self.units["centre"][1:-1]) + 1 / self.inverse_spread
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
        self.model.refit_source(self.source)
        self.index = (self.source.used > 0).nonzero()[0]
        self.progress.room[0] = self.budget - (len(self._weight) - len(self))
        if not len(self):  # every row has a cell that would overflow
            raise NotFiniteError
        moments = symmetric(self.model.gram[0]) / len(self)
        self.mean, self._squares = moments[0, 1:], moments.diagonal()[1:] + LEFTOVER
        self.scatter = moments[1:, 1:] - np.outer(self.mean, self.mean)
        self._residuals: NDArray | None = None
        if not self._fixed:
            self._whitener = None

    def as_lines(self, suspicion: Suspicion) -> NDArray:
        scores = suspicion.scores
        if suspicion.laws[0].about_median:  # a large offset would leave float32 no digits
            scores = scores - laws.median(scores[positions(len(scores), PILOT_ROWS, 0)])
        return scores.clip(-LARGEST_SCORE, LARGEST_SCORE).astype(np.float32)[None, None]

    def every_row(self, lines: NDArray) -> NDArray:
        everywhere = np.full(self._weight.shape, np.nan, np.float32)  # NaN is in no tail
        everywhere[self.index] = lines[0, 0]
        return everywhere[None, None]

    def note(self, suspicion: Suspicion, tails: NDArray) -> None:
        """A tail that is too large for the room loses its furthest rows."""
        test, ((scores,),), _, direction, spectrum = suspicion
        tail, rows = tails[0], (self.progress.cut_in[0] == self.cuts).nonzero()[0]
        threshold, whole = float(tail.threshold), self.progress.active[0]
        if not whole:
            beyond = np.maximum(scores - tail.high, tail.low - scores)
            margin = float(np.sort(beyond)[-max(self.progress.room[0], 0) - 1])
            self.overrun, threshold, rows = test, threshold + margin, self.index[beyond > margin]
        statistic, limit = spectrum or (int(tail.rows), float(tail.honest / HONEST_PART))
        direction = np.zeros(len(self.mean)) if direction is None else direction
        if len(rows):
            cut = Round(test, statistic, limit, threshold, direction, rows)
            self.rounds.append(cut) if whole else self.drop(cut)

    def drop(self, cut: Round) -> None:
        self._weight[cut.rows] = 0.0
        self.rounds.append(cut)
        self.refit()

    def take_back(self, sound: int) -> None:
        """Undo all but the first `sound` rounds."""
        for cut in self.rounds[sound:]:
            self._weight[cut.rows] = 1.0
        self.rounds, self.trouble = self.rounds[:sound], ""
        self.refit()

    def has(self, rows: NDArray) -> NDArray:
        return self._weight[rows] > 0

    def differ(self, rows: NDArray) -> bool:
        """Whether these rows are more than copies of one, as far as a few of them show."""
        X = dense_rows(self.source.X, rows[:PILOT_ROWS])
        return bool((X[0] != X).any())

    @cached_property
    def margins(self) -> list[Margin]:
        """Each column before any cut, in robust units."""
        return read_margins(self.source, self._usable, self.units[1:-1], self.eps)

    @property
    def whitener(self) -> NDArray:
        if self._whitener is None:
            whitener = whitener_of(self.scatter, self._squares)
            if self.aside is not None:
                whitener = whitener @ _across(whitener.T @ self.scatter[:, self.aside])
            self._whitener = whitener
        return self._whitener

    def fix_whitener(self) -> None:
        """From now on, treat the present covariance as known."""
        self._whitener, self._fixed = self.whitener, True

    def set_aside(self, columns: NDArray | None) -> None:
        """Whiten as at the start, but let z hold only what these columns do not predict."""
        self.aside, self._whitener, self._fixed = columns, self.given, self.given is not None
        if self.given is not None and columns is not None:
            self._whitener = self.given @ _across(np.linalg.inv(self.given)[:, columns])

    def use_column_units(self, variances: NDArray) -> None:
        """Let z be X, centred, with each column over the root of this bound on its variance."""
        trimmed = [laws.robust_variance(m.cells - m.centre, self.eps) for m in self.margins]
        inverse = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        self.hidden = np.sqrt((variances - trimmed).clip(min=0.0)) * inverse
        self._whitener, self._fixed = np.diag(inverse), True

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def user_mean(self) -> NDArray:
        return self.units["centre"][1:-1] + self.mean / self.inverse_spread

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
        return (y - self.units[-1].centre) * self.units[-1].inverse_spread

    def whitened(self, rows: NDArray) -> NDArray:
        """z for a few of the kept rows, by column."""
        x = dense_rows(self.source.X, self.index[rows])
        x -= self.user_mean()
        return (self.whitener.T * self.inverse_spread) @ x.T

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
        return self._scores(forms.LARGEST_CELL, NO_FORM)

    def moment(self, weight: NDArray) -> NDArray:
        """mean(weight [1, z] [1, z]')"""
        everywhere = np.zeros(len(self._weight))
        everywhere[self.index] = weight
        return self._moment(everywhere, NO_FORM)

    def quadratic_moment(self, M: NDArray) -> NDArray:
        """`moment(quadratic(M))` in one pass."""
        return self._moment(self.source.used, self._triangle(M))

    def _moment(self, weight: NDArray, form: NDArray) -> NDArray:
        def part(block: Block) -> NDArray:
            return gram_of(block.X, block.y, self.model.units, block.used, form)[0]

        source, lift = copy.copy(self.source), self._lift()[:-1]
        source.used = weight
        return lift.T @ symmetric(source.sweep(part, add)) @ lift / len(self)

    def top_direction(self, covariance: NDArray) -> tuple[float, NDArray]:
        """The top eigenvalue and eigenvector of a symmetric matrix."""
        return top_eigenpair(covariance.dot, self.rng.standard_normal(len(covariance)))

    def _scores(self, kind: int, form: NDArray, cut_too: bool = False) -> NDArray:
        """While its rows are at hand, a pass finds the residuals too."""
        (n, d), wanted = self.source.shape, self._residuals is None and self._has_target
        scores, residuals, second = np.zeros(n), np.empty(n * wanted), -self.model.beta[0]

        def write(piece: Piece) -> None:
            X, room = in_place(piece.X), (tile(d)[0], scratch(d))
            rows = slice(piece.start, piece.start + piece.y.size)
            lines = scores[rows], residuals[rows]
            forms.score_forms(X, piece.y[0], self.units, room, kind, (form, second), lines)

        self.source.fold(write, lambda *_: None)
        if wanted:
            self._residuals = frozen(residuals[self.index])
        return scores if cut_too or len(scores) == len(self) else scores[self.index]
