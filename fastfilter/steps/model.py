"""Weighted least-squares fits in robust units, kept current as rows are dropped and readmitted."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import moments
from ..kernels.moments import CUTOFF, FACTS, INVALID, KNEE, PINNED, STEP, SUMS
from ..kernels.sweep import sweep
from ..kernels.units import CENTRE, INVERSE_SPREAD, PENALTY, UNITS, measure_units, pick_pilot
from ..sources.base import Block, Source

# Rows that fix the units. Their medians are within a tenth of a spread, and they sort quickly.
PILOT_ROWS = 256
# Rows standardised at a time: they stay in cache between the residuals and the Gram update.
TILE_ROWS = 256
# A downdate that shrinks a diagonal entry this much has cost half its digits.
CANCELLATION = 1e-7

# A fit has settled when a step moves it by this many standard errors in all.
SETTLED = 0.3

NO_FENCES = np.zeros((1, 0, 4, 1))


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


def _sweep_block(rule: Rule, block: Block, gram: NDArray) -> NDArray:
    problems, q = rule.beta.shape
    totals = np.zeros((problems, SUMS + q - 1))
    sweep(*block, *rule, gram, totals, np.empty(TILE_ROWS * (2 * q + 5)))
    return totals


def _sweep_part(rule: Rule, afresh: bool, block: Block) -> tuple[NDArray, NDArray]:
    if afresh:
        block.used[:] = 0.0
    gram = np.zeros_like(rule.whitener)
    return gram, _sweep_block(rule, block, gram)


def _add(left: tuple[NDArray, NDArray], right: tuple[NDArray, NDArray]) -> tuple[NDArray, NDArray]:
    return left[0] + right[0], left[1] + right[1]


class Model:
    """A batch of fits of y on [1, x], in the units of a sample of each problem."""

    def __init__(self, X: NDArray, y: NDArray, sizes: NDArray, fit_intercept: bool) -> None:
        problems, m, d = X.shape
        pilot = np.empty((problems, d + 1, min(m, PILOT_ROWS)))
        if not pick_pilot(X, y, sizes, pilot):
            raise NotFiniteError
        pilot.sort()
        self.units, self.grain = np.zeros((problems, UNITS, d + 2)), np.empty(problems)
        measure_units(X, y, sizes, pilot, fit_intercept, self.units, self.grain)
        self.fit_intercept = fit_intercept
        self.gram, self.whitener = np.zeros((2, problems, d + 1, d + 1))
        self.totals = np.zeros((problems, SUMS + d + 1))
        self.fit = np.zeros((problems, FACTS))
        self.fit[:, CUTOFF], self.fit[:, KNEE] = 1.0, np.inf
        self.beta = np.zeros((problems, d + 2))
        self.beta[:, -1] = -1.0
        self.everyone = np.ones(problems, bool)

    def set_ridge(self, alpha: float | NDArray) -> None:
        """Penalise the squared coefficients, in the user's units."""
        root = np.sqrt(np.reshape(alpha, (-1, 1)))
        self.units[:, PENALTY, 1:-1] = (root * self.units[:, INVERSE_SPREAD, 1:-1]).clip(
            max=1e30
        ) ** 2

    def pin_intercept(self) -> None:
        """A search always fits an intercept. Call this after it."""
        if not self.fit_intercept:
            self.units[:, PENALTY, 0], self.beta[:, 0] = PINNED, 0.0

    def refit(
        self,
        block: Block,
        active: NDArray,
        cutoff: float = np.inf,
        fences: NDArray = NO_FENCES,
    ) -> None:
        """Judge the rows of a block that holds whole problems, and refit the active ones."""
        rule = Rule(active, self.units, self.beta, self.whitener, self.fit, cutoff, fences)
        totals = _sweep_block(rule, block, self.gram)
        np.copyto(self.totals, totals, where=active[:, None])
        self._solve(active)

    def refit_source(
        self,
        source: Source,
        cutoff: float,
        fences: NDArray = NO_FENCES,
        afresh: bool = False,
    ) -> None:
        """The same for one problem in many blocks. `afresh` forgets the rows seen before."""
        state = (self.everyone, self.units, self.beta, self.whitener, self.fit)
        # Copies, because a lazy source may evaluate this pass again later.
        rule = Rule(*(array.copy() for array in state), cutoff, fences)  # type: ignore[call-arg]
        job: Callable = partial(_sweep_part, rule, afresh)
        change, totals = source.sweep(job, _add)
        if totals[0, INVALID]:
            raise NotFiniteError
        before = self.gram[0].diagonal()
        gram = change if afresh else self.gram + change
        if not afresh and (gram[0].diagonal() < CANCELLATION * before).any():
            return self.refit_source(source, cutoff, fences, afresh=True)
        self.gram, self.totals = gram, totals.copy()
        self._solve(self.everyone)

    def _solve(self, active: NDArray) -> None:
        state = (self.units, self.grain, self.whitener, self.beta, self.fit)
        moments.solve(active, self.gram, self.totals, *state)

    def unsettled(self) -> NDArray:
        return self.fit[:, STEP] > SETTLED

    def coefficients(self, which: slice = slice(None)) -> tuple[NDArray, NDArray]:
        """Slopes and intercepts in the user's units."""
        centre, inverse = self.units[which, CENTRE], self.units[which, INVERSE_SPREAD]
        raw = self.beta[which] * (inverse / inverse[:, -1:])
        intercept = raw[:, 0] - (raw * centre).sum(1)
        return raw[:, 1:-1], intercept * self.fit_intercept
