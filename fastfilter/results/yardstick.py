"""What honest rows look like under a fit, and how far out any row is."""

from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy import special

from ..algorithms.fit import Fit
from ..data.memory import row_blocks
from ..data.rows import Piece, add
from ..data.schema import Schema
from ..filter.model import gram_of, symmetric
from ..kernels.ranges import find_ranges, standardise_rows
from ..kernels.state import UNIT
from ..runtime.threads import parallel_map

# Honest Gaussian rows pass the limit on distance this often: about as often as the cutoff.
FAR_SHARE = 5e-4
# Standardised cells are clipped here, so that their squares are finite.
LARGEST = 1e12
# Variances below this, in standard units, are rounding: the columns are aliased.
LEAST_VARIANCE = 1e-10
# A sum of trusts can round to just below the weight.
FULL_TRUST = 1 - 1e-9
# With fewer rows a column than this, a covariance is too noisy to invert without shrinking it.
ROWS_PER_COLUMN = 3


class Headcount(NamedTuple):
    """Of the rows that have weight."""

    kept: int
    flagged: int
    down_weighted: int  # of the kept


class Measures(NamedTuple):
    """One entry for each row."""

    fitted: NDArray
    residual: NDArray  # in the units of y
    distance: NDArray


class Yardstick(NamedTuple):
    """Each array has a leading axis of models. Factors only condition: a rare level is not far."""

    coef: NDArray
    intercept: NDArray
    centre: NDArray  # (d,), the mean of the kept rows
    spread: NDArray  # (d,), their sd
    precision: NDArray  # (d, d) of the standard cells, or (d,) if the table is too wide for that
    levels: NDArray  # (2, d): the standard values of a two-valued column, or NaN
    unit: NDArray  # of the residuals
    cutoff: NDArray  # in that unit
    limit: NDArray  # on the distance of Gaussian rows
    reach: NDArray  # of the kept rows, and no less than the limit
    power: NDArray  # these two are as in `kernels.state.OUTCOME`
    typical: NDArray
    weight_unit: NDArray  # `Rows.unit`

    def of(self, models: NDArray | slice) -> Self:
        return type(self)(*(each[models] for each in self))

    def standard(self, X: NDArray, largest: float = LARGEST) -> NDArray:
        z = np.array(X, order="C")
        standardise_rows(z, self.centre.copy(), 1 / self.spread, largest)
        return z

    def pull(self, z: NDArray) -> NDArray:
        """Half the gradient of the squared distance."""
        return z @ self.precision if self.precision.ndim == 3 else z * self.precision[:, None]

    def per_sd(self, weight: NDArray) -> NDArray:
        """What takes the residuals of rows with these weights to sd of their own noise."""
        sharpness = (weight / self.typical[:, None]) ** (self.power[:, None] / 2)
        return sharpness / self.unit[:, None]

    def fitted(self, X: NDArray) -> NDArray:
        return np.matvec(X, self.coef) + self.intercept[:, None]

    def measure(self, X: NDArray, y: NDArray) -> Measures:
        z, fitted = self.standard(X), self.fitted(X)
        if self.precision.ndim == 3:
            squares = np.vecdot(z, self.pull(z))
        else:
            squares = np.matvec(np.square(z, out=z), self.precision)
        return Measures(fitted, y - fitted, np.sqrt(squares.clip(0)))


def distance_limit(dimensions: NDArray | int) -> NDArray:
    return np.sqrt(special.chdtri(np.maximum(dimensions, 1), FAR_SHARE))


def _moments(units: NDArray, diagonal: bool, piece: Piece) -> tuple:
    """The `Headcount`, then the sums of the kept rows' standardised cells and of their products."""
    kept = piece.used > 0
    masks = kept, piece.flagged, kept & (piece.used < FULL_TRUST * piece.weight)
    counts = np.array([each.sum(1) for each in masks])
    if diagonal:
        own = units[:, None, 1:-1]
        z = np.where(kept[..., None], (piece.X - own["centre"]) * own["inverse_spread"], 0.0)
        return counts, z.sum(1), np.einsum("gnd,gnd->gd", z, z)
    gram = gram_of(piece.X, piece.y, units, kept.astype(np.float64))
    return counts, gram[:, 1:, 0], gram[:, 1:, 1:]


def _precision(correlation: NDArray, discrete: NDArray, kept: NDArray) -> NDArray:
    """Of the continuous columns, given the discrete ones."""
    identity = np.eye(discrete.shape[1])
    given, free = discrete[:, :, None], ~discrete[:, None, :]
    within, to_free = correlation * free * free.mT, identity * free
    if discrete.any():
        among = correlation * given * given.mT + identity * np.where(given, LEAST_VARIANCE, 1.0)
        across = correlation * given * free
        effects = np.linalg.solve(among, across)
        within, to_free = within - across.mT @ effects, to_free - effects
    few = (kept < ROWS_PER_COLUMN * len(identity))[:, None, None] / 2
    values, vectors = np.linalg.eigh((1 - few) * within + identity * np.where(given, 1.0, few))
    whitener = to_free @ (vectors / np.sqrt(values.clip(min=LEAST_VARIANCE))[:, None])
    return whitener @ whitener.mT


def find_yardstick(
    fit: Fit, schema: Schema, sample: Piece, diagonal: bool
) -> tuple[Yardstick, Headcount]:
    """From the rows in use, each counted once."""
    kept, d = sample.used > 0, fit.coef.shape[1]
    ranges, two_valued = np.empty((len(kept), 2, d)), np.empty((len(kept), d), bool)
    find_ranges(sample.X, sample.used, ranges, two_valued)
    low, high = np.nan_to_num(ranges, posinf=0.0, neginf=0.0).swapaxes(0, 1)
    factors = [j for each in schema.variables if each.is_factor for j in each.columns]
    discrete = two_valued | np.isin(np.arange(d), factors) if factors else two_valued
    first = sample.X[np.arange(len(kept)), kept.argmax(1)]
    units, span = np.zeros((len(kept), d + 2), UNIT), np.where(high > low, high - low, 1.0)
    units["centre"][:, 1:-1], units["inverse_spread"][:, 1:-1] = first, 1 / span
    (count, *others), sums, squares = fit.rows.fold(partial(_moments, units, diagonal), add)
    mean = sums / count[:, None]
    variance = (squares if diagonal else squares.diagonal(0, 1, 2)) / count[:, None] - mean**2
    sd = np.sqrt(np.where(variance > 0, variance, 1.0))
    centre, spread, precision = first + mean * span, sd * span, 1.0 - discrete
    if not diagonal:
        covariance = symmetric(squares) / count[:, None, None] - mean[:, None] * mean[..., None]
        precision = _precision(covariance / sd[:, None] / sd[..., None], discrete, count)
    levels = (ranges - centre[:, None]) / spread[:, None]
    levels = np.where((two_valued & (high > low))[:, None], levels, np.nan)
    # An exact fit has no scale. Residuals are then in units just above the rounding of y.
    size = np.abs(sample.y).max(1, where=kept, initial=0.0)
    unit = np.where(fit.scale > 0, fit.scale, np.where(size > 0, size, 1.0) / LARGEST)
    limit, facts = distance_limit(d - discrete.sum(1)), fit.facts
    shape, rule = (centre, spread, precision, levels), (unit, facts["cutoff"].copy(), limit, limit)
    found = Yardstick(
        fit.coef,
        fit.intercept,
        *shape,
        *rule,
        facts["power"].copy(),
        facts["typical"].copy(),
        np.ones(len(unit)) * np.ravel(fit.rows.unit),
    )

    @np.errstate(all="ignore")
    def reach_in(rows: slice) -> NDArray:
        distance = found.measure(sample.X[:, rows], sample.y[:, rows]).distance
        return distance.max(1, where=kept[:, rows], initial=0.0)

    reach = reduce(np.maximum, parallel_map(reach_in, row_blocks(kept.shape[1], d)), limit)
    headcount = Headcount(*(int(each.sum()) for each in (count, *others)))
    return found._replace(reach=reach), headcount
