"""Weighted least-squares fits in robust units, kept current as rows are dropped and readmitted."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import moments
from ..kernels.columns import TILE_ROWS
from ..kernels.moments import (
    CUTOFF,
    FACTS,
    INVALID,
    NOISE,
    PINNED,
    ROWS,
    SQUARES,
    STEP,
    SUMS,
    TERMS,
)
from ..kernels.sweep import LINES, sweep
from ..kernels.units import CENTRE, INVERSE_SPREAD, PENALTY, UNITS, measure_units, pick_pilot
from ..sources.base import PADDING, Block, Source, frozen
from ..support.threads import stop_if_abandoned

# Rows that fix the units. Their medians are within a tenth of a spread, and they sort quickly.
PILOT_ROWS = 256
# A downdate that shrinks a diagonal entry this much has cost half its digits.
CANCELLATION = 1e-7
# Rows are judged under a penalty of at most this times d^2 / (n - d), in robust units. With none,
# a group could be fitted through columns that few other rows inform.
JUDGING_RIDGE = 0.25

NO_FENCES = np.zeros((1, 0, 4, 1))
# What a sweep gets for X and y when the rows are already standardised.
_LOADED = frozen(np.empty((0, 0, 0))), frozen(np.empty((0, 0)))


class NotFiniteError(ValueError):
    """A pass met NaN or infinity. The caller knows the names, and says where."""


class Rule(NamedTuple):
    """All that a pass needs in order to judge a row, in the order `sweep` takes it."""

    active: NDArray
    units: NDArray
    beta: NDArray
    whitener: NDArray
    fit: NDArray
    cutoff: float
    fences: NDArray


def scratch(d: int) -> tuple[NDArray, NDArray, NDArray]:
    """A tile of columns, a buffer for [1, x] and three more lines, and the lines of a sweep."""
    slab = np.empty((2 * d + 6, TILE_ROWS + PADDING))
    return slab[None, : d + 2], slab[d + 2 :], np.empty((LINES, TILE_ROWS))


def _sweep_part(rule: Rule, afresh: bool, block: Block) -> tuple[NDArray, NDArray]:
    if afresh:
        block.used[:] = 0.0
    d = block.X.shape[2]
    gram, totals = np.zeros((1, d + 1, d + 1)), np.empty((1, SUMS + d + 1))
    sweep(*block, *rule, gram, totals, *scratch(d))
    return gram, totals


def _add(left: tuple[NDArray, NDArray], right: tuple[NDArray, NDArray]) -> tuple[NDArray, NDArray]:
    return left[0] + right[0], left[1] + right[1]


class Model:
    """A batch of fits of y on [1, x], in the units of a sample of each problem."""

    def __init__(self, X: NDArray, y: NDArray, sizes: NDArray, fit_intercept: bool) -> None:
        problems, m, d = X.shape
        pilot = np.empty((problems, d + 1, min(m, PILOT_ROWS)))
        pick_pilot(X, y, sizes, pilot)
        pilot.sort()
        self.units, self.grain = np.zeros((problems, UNITS, d + 2)), np.empty(problems)
        measure_units(X, y, sizes, pilot, fit_intercept, self.units, self.grain)
        self.fit_intercept = fit_intercept
        self.gram, self.whitener = np.zeros((2, problems, d + 1, d + 1))
        self.totals = np.zeros((problems, SUMS + d + 1))
        self.fit = np.zeros((problems, FACTS))
        self.fit[:, CUTOFF:] = 1.0
        self.beta = np.zeros((problems, d + 2))
        self.beta[:, -1] = -1.0
        self._scratch = scratch(d)[1:]
        self.everyone = np.ones(problems, bool)

    def set_ridge(self, alpha: float) -> None:
        """Penalise the squared coefficients, in the user's units."""
        root = np.sqrt(alpha) * self.units[:, INVERSE_SPREAD, 1:-1]
        self.units[:, PENALTY, 1:-1] = root.clip(max=1e30) ** 2

    def set_judging_ridge(self, alpha: float, rows: float | NDArray) -> None:
        """No more of the penalty than a fit of so many rows needs in order to judge them.

        Shrinkage leaves signal in the residuals, which makes honest far rows look wrong.
        """
        self.set_ridge(alpha)
        penalty = self.units[:, PENALTY, 1:-1]
        d = penalty.shape[1]
        needed = JUDGING_RIDGE * d * d / np.maximum(np.reshape(rows, (-1, 1)) - d, 1e-60)
        np.minimum(penalty, needed, out=penalty)

    def shrink(self, alpha: float) -> None:
        """Solve again with this penalty, on the same rows and weights."""
        fit = self.fit
        # The sums of a pass at the last solution follow from its normal equations.
        self.totals[:, SUMS:] = (self.units[:, PENALTY] * self.beta)[:, :-1]
        self.totals[:, SQUARES] = fit[:, NOISE] ** 2 * (fit[:, ROWS] - fit[:, TERMS]).clip(min=1)
        self.set_ridge(alpha)
        self._solve(self.everyone)

    def pin_intercept(self) -> None:
        """A search always fits an intercept. Call this after it."""
        if not self.fit_intercept:
            self.units[:, PENALTY, 0], self.beta[:, 0] = PINNED, 0.0

    def refit(
        self,
        columns: NDArray,
        weight: NDArray,
        used: NDArray,
        active: NDArray,
        cutoff: float = np.inf,
        fences: NDArray = NO_FENCES,
    ) -> None:
        """Judge standardised rows that make up whole problems, and refit the active ones."""
        rule = (active, self.units, self.beta, self.whitener, self.fit, cutoff, fences)
        sweep(*_LOADED, weight, used, *rule, self.gram, self.totals, columns, *self._scratch)
        self._solve(active)

    def refit_source(
        self,
        source: Source,
        cutoff: float,
        fences: NDArray = NO_FENCES,
        afresh: bool = False,
    ) -> int:
        """The same for one problem in many blocks, and the number of passes that it took.

        `afresh` forgets the rows seen before.
        """
        # Copies, because a lazy source may evaluate this pass again later.
        units, beta, whitener = self.units.copy(), self.beta.copy(), self.whitener.copy()
        rule = Rule(self.everyone, units, beta, whitener, self.fit.copy(), cutoff, fences)
        job = partial(_sweep_part, rule, afresh)
        change, totals = source.sweep(job, _add)
        if totals[0, INVALID]:
            raise NotFiniteError
        before = self.gram[0].diagonal()
        gram = change if afresh else self.gram + change
        if not afresh and (gram[0].diagonal() < CANCELLATION * before).any():
            return 1 + self.refit_source(source, cutoff, fences, afresh=True)
        self.gram, self.totals = gram, totals.copy()
        self._solve(self.everyone)
        return 1

    def _solve(self, active: NDArray) -> None:
        stop_if_abandoned()
        state = (self.units, self.grain, self.whitener, self.beta, self.fit)
        moments.solve(active, self.gram, self.totals, *state)

    def unsettled(self, tolerance: float) -> NDArray:
        """Whether the last step moved each fit by more than this many standard errors in all."""
        return self.fit[:, STEP] > tolerance

    def scales(self) -> NDArray:
        """The sd of the noise, in the user's units."""
        return self.fit[:, NOISE] / self.units[:, INVERSE_SPREAD, -1]

    def coefficients(self, which: slice = slice(None)) -> tuple[NDArray, NDArray]:
        """Slopes and intercepts in the user's units."""
        centre, inverse = self.units[which, CENTRE], self.units[which, INVERSE_SPREAD]
        raw = self.beta[which] * (inverse / inverse[:, -1:])
        intercept = raw[:, 0] - (raw * centre).sum(1)
        return raw[:, 1:-1], intercept * self.fit_intercept
