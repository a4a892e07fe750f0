"""Weighted least-squares fits in robust units, kept current as rows are dropped and readmitted."""

import copy
import operator
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..data.layouts import NO_X, in_place
from ..data.rows import PADDING, Rows, add, frozen
from ..kernels import forms, moments
from ..kernels.columns import TILE_ROWS
from ..kernels.fences import FENCE, Fences
from ..kernels.sparse import Compressed, SparseTile
from ..kernels.state import FIT, UNIT, Block, Drawn, Fits, Scratch, Sums, repeated
from ..kernels.sweep import sweep
from ..kernels.units import WILD_MAGNITUDE, measure_units, pick_pilot
from ..runtime.threads import halves, parallel_map, stop_if_abandoned

# Rows that fix the units. Their medians are within a tenth of a spread, and they sort quickly.
PILOT_ROWS = 256
# Rows are judged under a penalty of at most this times d^2 / (n - d), in robust units. With none,
# a group could be fitted through columns that few other rows inform.
JUDGING_RIDGE = 0.25

NO_FENCES = Fences(np.zeros((1, 0), FENCE), np.zeros((1, 0, 2, 1)))
# What a sweep gets for y when the rows are already standardised.
_EVERY_ROW = frozen(np.empty((0, 0)))
_ONCE, _SUMS_ONLY = (1, 0.0), (0, 0.0)
_NONE, NO_FORM = np.empty(0), np.empty((0, 0))
_TRUSTING = np.zeros(1, FIT)
_TRUSTING["limit"] = _TRUSTING["knee"] = np.inf


class NotFiniteError(ValueError):
    """A pass met NaN or infinity. The caller knows the names, and says where."""


def scratch(d: int, rows: int = TILE_ROWS) -> Scratch:
    slab = np.empty((d + 8, rows + PADDING))
    return Scratch(slab[4:], slab[0], slab[1], slab[2], slab[3])


def tile(d: int) -> NDArray:
    return np.empty((1, d + 2, TILE_ROWS + PADDING))


def symmetric(lower: NDArray) -> NDArray:
    """The whole of matrices that are 0 above their diagonals."""
    return np.where(lower, lower, lower.mT)


def gram_of(
    X: NDArray, y: NDArray, units: NDArray, weight: NDArray, form: NDArray = NO_FORM
) -> NDArray:
    """`weighted_gram`, for each problem of a block."""
    problems, _, d = X.shape
    gram, room = np.zeros((problems, d + 1, d + 1)), (tile(d)[0], scratch(d))
    forms.weighted_gram(in_place(X), y, units, room, frozen(weight), form, gram)
    return gram


def sparse_tile(X: Compressed, units: NDArray, transposed: NDArray = NO_FORM) -> SparseTile:
    """`transposed` is the whitener's transpose, if any leverage is to be measured by it."""
    centred = np.append(np.flatnonzero(units["centre"][:-1]), len(units) - 1)
    stored = np.diff(X.starts[::TILE_ROWS], append=X.starts[-1]).max()
    room, starts = stored + TILE_ROWS * (1 + len(centred)), np.empty(TILE_ROWS + 1, np.uint32)
    cells = np.empty(room, np.uint32), np.empty(room)
    return SparseTile(starts, *cells, centred, transposed, np.empty(len(transposed)))


def new_fits(problems: int, q: int) -> Fits:
    """Fits of no rows yet."""
    gram, whitener = np.zeros((problems, q - 1, q - 1)), np.zeros((problems, q - 1, q - 1))
    beta, sums = np.zeros((problems, q)), np.zeros((problems, q - 1))
    beta[:, -1] = -1.0
    units, dissent = np.zeros((problems, q), UNIT), np.zeros((problems, 2, q - 1))
    return Fits(units, gram, whitener, beta, sums, dissent, repeated(_TRUSTING, problems))


def _sweep_part(
    fits: Fits, fences: Fences, afresh: bool, block: Block, held: tuple[NDArray, int] | None = None
) -> Sums:
    """`held` has standardised rows in place of X and y, and the number of the block's first."""
    if afresh:
        block.used[:] = 0.0
    problems, d, facts = len(fits.units), fits.units.shape[1] - 2, repeated(fits.facts)
    gram, gradient = np.zeros((problems, d + 1, d + 1)), np.empty((problems, d + 1))
    dissent = np.empty((problems, 2, d + 1))
    own = Fits(fits.units, gram, fits.whitener, fits.beta, gradient, dissent, facts)
    if isinstance(block.X, Compressed):
        judges = fences.facts.size or facts[0].cutoff or facts[0].limit < np.inf
        transposed = fits.whitener[0].T.copy() if judges else NO_FORM
        tiles: Any = (sparse_tile(block.X, fits.units[0], transposed),), 0
    else:
        tiles = held or (tile(d), 0)
    sweep(block, np.ones(problems, bool), own, fences, (*tiles, scratch(d)), _SUMS_ONLY)
    return Sums(
        gram, gradient, dissent, np.array([facts["rows"], facts["squares"], facts["invalid"]])
    )


def _squares_part(fits: Fits, block: Block) -> float:
    """With `used` for weights, a pass changes no row, and so sums no Gram matrix."""
    sums = _sweep_part(fits, NO_FENCES, False, block._replace(weight=frozen(block.used)))
    return sums.totals.item(1)


class Model:
    """A batch of fits of y on [1, x], in the units of a sample of each problem.

    Until `facts` or `fences` say otherwise, a pass trusts every row that is not wild.
    """

    def __init__(self, drawn: Drawn, fit_intercept: bool) -> None:
        problems, _, d = drawn.X.shape
        pilot = np.empty((problems, d + 1, min(len(drawn.numbers), PILOT_ROWS)))
        pick_pilot(drawn, pilot)
        pilot.sort()
        self._hold(new_fits(problems, d + 2))
        measure_units(drawn, pilot, fit_intercept, self.units)
        self.fit_intercept, self.fences = fit_intercept, NO_FENCES
        self._scratch = scratch(d)

    def _hold(self, fits: Fits) -> None:
        self.fits = fits
        self.units, self.gram, self.whitener, self.beta, _, _, self.facts = fits

    def copy(self) -> Self:
        return self.of(np.arange(len(self.facts)))

    def of(self, problems: NDArray) -> Self:
        """A batch of copies of these problems' fits and fences."""
        twin = copy.copy(self)
        twin._hold(Fits(*(each.take(problems, 0) for each in self.fits)))
        twin.fences = Fences(*(each.take(problems, 0, mode="clip") for each in self.fences))
        return twin

    def follow(self, rows: Rows, steps: tuple[int, float]) -> None:
        """Fit another batch of rows, judging them first by these fits, as `readmit` does."""
        block, d = rows.take(np.arange(rows.shape[0])), rows.shape[1]
        self.gram[:], self.facts["partial"], active = 0.0, False, np.ones(len(self.facts), bool)
        block = block._replace(X=in_place(block.X))
        sweep(block, active, self.fits, self.fences, (tile(d), 0, self._scratch), steps)

    def trust_all(self) -> None:
        self.facts[:], self.fences = _TRUSTING, NO_FENCES

    def trust_wild_cells(self) -> None:
        self.units["inverse_wild"][:, 1:] = 1 / WILD_MAGNITUDE

    def set_ridge(self, alpha: float) -> None:
        """Penalise the squared coefficients, in the user's units."""
        root = np.sqrt(alpha) * self.units["inverse_spread"][:, 1:-1]
        self.units["penalty"][:, 1:-1] = root.clip(max=1e30) ** 2

    def set_judging_ridge(self, alpha: float, rows: float | NDArray) -> None:
        """No more of the penalty than a fit of so many rows needs in order to judge them.

        Shrinkage leaves signal in the residuals, which makes honest far rows look wrong.
        """
        self.set_ridge(alpha)
        penalty = self.units["penalty"][:, 1:-1]
        d = penalty.shape[1]
        needed = JUDGING_RIDGE * d * d / np.maximum(np.reshape(rows, (-1, 1)) - d, 1e-60)
        np.minimum(penalty, needed, out=penalty)

    def shrink(self, alpha: float) -> None:
        """Solve again with this penalty, on the same rows and weights."""
        facts = self.facts
        # The sums of a pass at the last solution follow from its normal equations.
        self.fits.gradient[:] = (self.units["penalty"] * self.beta)[:, :-1]
        facts["squares"] = facts["noise"] ** 2 * (facts["rows"] - facts["terms"]).clip(min=1)
        self.set_ridge(alpha)
        self._solve()

    def set_cutoff(self, cutoff: float) -> None:
        """Drop the rows that are this many sd of the noise from each fit, as that is updated."""
        self.facts["cutoff"] = cutoff

    def pin_intercept(self) -> None:
        """The paper's filter needs an intercept. Call this after it."""
        if not self.fit_intercept:
            self.units["penalty"][:, 0], self.beta[:, 0] = moments.PINNED, 0.0

    def refit(self, columns: NDArray, weight: NDArray, used: NDArray, active: NDArray) -> None:
        """Refit the active problems on standardised rows that make up the whole of each."""
        stop_if_abandoned()
        block = Block(NO_X, _EVERY_ROW, weight, used)
        sweep.direct(block, active, self.fits, NO_FENCES, (columns, 0, self._scratch), _ONCE)

    def refit_shared(self, columns: NDArray, weight: NDArray, used: NDArray) -> None:
        """`refit` afresh for one problem, with its rows shared among the threads."""

        def visit(rows: slice) -> tuple:
            block = Block(NO_X, _EVERY_ROW, weight[:, rows], used[:, rows])
            return _sweep_part(self.fits, NO_FENCES, True, block, (columns, rows.start))

        sums = reduce(add, parallel_map(visit, halves(columns.shape[2])))
        moments.take_sums(self.fits, Sums(*sums), True)
        self._solve()

    def readmit(
        self, columns: NDArray, used: NDArray, active: NDArray, steps: tuple[int, float]
    ) -> None:
        """The same on those that agree with the fit and pass its fences, until they settle."""
        stop_if_abandoned()
        block = Block(NO_X, _EVERY_ROW, _EVERY_ROW, used)
        sweep.direct(block, active, self.fits, self.fences, (columns, 0, self._scratch), steps)

    def refit_source(self, source: Rows, afresh: bool = False) -> int:
        """The same for rows in the user's units, and the number of passes that it took.

        `afresh` forgets the rows seen before.
        """
        rule = self.fits
        if source.is_lazy:  # it may evaluate this pass again later
            units, _, whitener, beta, _, _, facts = rule
            rule = Fits(
                units.copy(), _NONE, whitener.copy(), beta.copy(), _NONE, _NONE, facts.copy()
            )
        sums = source.sweep(partial(_sweep_part, rule, self.fences, afresh), add, raw=True)
        trouble = moments.take_sums(self.fits, Sums(*sums), afresh)
        if trouble & moments.NOT_FINITE and not source.checked:
            raise NotFiniteError
        if trouble & moments.CANCELLED:
            return 1 + self.refit_source(source, afresh=True)
        self._solve()
        return 1

    def squares_along(self, g: int, form: NDArray, source: Rows) -> float:
        """The weighted sum of squares of a form of problem g's standardised rows."""
        own = slice(g, g + 1)
        rule = Fits(self.units[own], _NONE, self.whitener[own], form[None], _NONE, _NONE, _TRUSTING)
        return source.sweep(partial(_squares_part, rule), operator.add, raw=True)

    def follow_majorities(self) -> NDArray:
        """Move each rare level that has dropped most of its rows on to them. Returns who moved.

        A sample may hold only the bad rows of such a level, and its fit then drops all the others.
        """
        if not np.count_nonzero(self.fits.dissent):
            return np.zeros(len(self.facts), bool)
        dropped, pull = self.fits.dissent[:, 0], self.fits.dissent[:, 1]
        outvoted = dropped > self.gram.diagonal(axis1=1, axis2=2) + 0.5
        self.beta[:, :-1][outvoted] += pull[outvoted] / dropped[outvoted]
        return outvoted.any(1)

    def _solve(self) -> None:
        stop_if_abandoned()
        moments.solve.direct(self.fits)

    def unsettled(self, tolerance: float) -> NDArray:
        """Whether the last step moved each fit by more than this many standard errors in all."""
        return self.facts["step"] > tolerance
