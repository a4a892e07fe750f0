"""Relative weights. They buy a row no votes, but they may say how large its noise is.

Survey weights say nothing of the noise, and precision weights are the inverse of its variance. So
fit with one vote a row, and see which power of the weights evens out the residuals. Unless it is
0, judge the rows again, each in units of its own noise. Then weigh the rows that are left.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows, dense
from ..data.options import Options
from ..data.rows import Rows
from ..data.sampling import sample_size
from ..kernels.state import Block
from .fit import Fit, Method
from .regression import fit_least_squares

POWERS = np.array([0.0, 0.5, 1.0])
# A power of 0 stands unless another gains this much log likelihood, which chance seldom gives.
EVIDENCE = 3.0
# No residual costs more than one of about 3.5 sd, so that bad rows favour no power.
WORST_COST = 5.0
# This share of the rows is judged as if no more precise than the next, so that none can outvote
# the others. Afterwards each must agree with the fit as closely as those rows together fix it.
CAPPED = 0.1


class Judged(NamedTuple):
    """A fit with one vote a row, and what its `used` mean."""

    fit: Fit
    residuals: NDArray  # of the sample, in the units of y
    trust: Rows  # whose `used` are the trust in each row


class Scaling(NamedTuple):
    """Takes rows to units of their own noise. Each array has shape (problems, 1, ...)."""

    power: NDArray
    cap: NDArray
    x: NDArray  # the centre
    y: NDArray

    def factors(self, weight: NDArray) -> NDArray:
        return (weight > 0) * np.minimum(weight, self.cap) ** (self.power / 2)

    def columns(self, X: NDArray, factors: NDArray) -> NDArray:
        """The intercept's column comes first."""
        return np.concatenate([factors[..., None], (X - self.x) * factors[..., None]], axis=-1)


class _Scaled:
    """The columns of a `Scaling`, made on demand."""

    def __init__(self, X: Any, factors: NDArray, scaling: Scaling) -> None:
        self.X, self.factors, self.scaling = X, factors, scaling
        self.shape = X.shape[0], X.shape[1] + 1

    def __getitem__(self, rows: NDArray | slice) -> NDArray:
        with np.errstate(all="ignore"):
            return self.scaling.columns(dense(self.X[rows])[None], self.factors[:, rows])[0]


def _one_vote(rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    return rows.X, rows.y, (rows.weight > 0).astype(np.float64)


def _in_own_noise(scaling: Scaling, rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    factors = scaling.factors(rows.weight)
    X = scaling.columns(rows.X, factors) if rows.is_batch else _Scaled(rows.X, factors, scaling)
    return X, (rows.y - scaling.y) * factors, _one_vote(rows)[2]


def _trusted(rows: MemoryRows, trust: NDArray) -> tuple[Any, NDArray, NDArray]:
    return rows.X, rows.y, rows.weight * trust


def _ranked(values: NDArray, present: NDArray, share: float) -> NDArray:
    """Shape (problems, 1)."""
    ordered = np.sort(np.where(present, values, np.inf))
    rank = share * (np.count_nonzero(present, axis=1, keepdims=True) - 1)
    return np.take_along_axis(ordered, (rank + 0.5).astype(np.intp), 1)


def _residuals(line: tuple[NDArray, NDArray], X: NDArray, y: NDArray) -> NDArray:
    coef, intercept = line
    return y - np.matvec(X, coef) - intercept[:, None]


def _choose_power(residuals: NDArray, weight: NDArray) -> NDArray:
    """The likeliest, by the density that the log of a Gaussian residual has."""
    present = (weight > 0) & (residuals != 0)
    logs, of_weight = np.log(np.abs(residuals), dtype=np.float32), np.log(weight, dtype=np.float32)
    costs = []
    for power in POWERS.tolist():
        even = logs + power / 2 * of_weight
        even -= _ranked(even, present, 0.5) + 0.39  # the median of |N(0, 1)| is exp(-0.39)
        cost = np.fmin(np.exp(2 * even) / 2 - even, WORST_COST)
        costs.append(cost.sum(1, where=present) + EVIDENCE * (power > 0))
    return POWERS[np.argmin(costs, axis=0)]


def _hold_to_fit(scaling: Scaling, line: Any, bound: NDArray, floor: NDArray, block: Block) -> int:
    """Take the trust from a capped row that misses by more than its own noise and the fit's."""
    X, y, weight, trust = block
    with np.errstate(all="ignore"):
        factors = scaling.factors(weight)
        miss = np.abs(_residuals(line, scaling.columns(X, factors), (y - scaling.y) * factors))
        noise = np.sqrt((scaling.cap / weight) ** scaling.power + floor)
        trust[(weight > scaling.cap) & (miss > bound * noise)] = 0.0
    return 0


def _judge_again(
    rows: Rows, options: Options, method: Method, sample: Block, power: NDArray
) -> tuple[Judged, Judged | None]:
    """The fit in units of each row's noise, and its rival."""
    X, y, weight, kept = sample
    cap = _ranked(weight, weight > 0, 1 - CAPPED)
    shares = np.minimum(weight, cap) * (kept > 0) * options.fit_intercept
    shares /= shares.sum(1, keepdims=True).clip(min=1e-300)
    x = np.vecmat(shares, np.where(shares[..., None] > 0, X, 0.0))[:, None]
    scaling = Scaling(power[:, None], cap, x, np.vecdot(shares, y)[:, None])
    scaled = rows.derive(partial(_in_own_noise, scaling), columns=1)
    fit = method(scaled, options._replace(fit_intercept=True))
    factors, floor = scaling.factors(weight), rows.shape[1] / (CAPPED * rows.present[:, None])
    typical = np.minimum(weight, cap).mean(1, where=weight > 0)

    def judged(fit: Fit) -> Judged:
        line, trust = (fit.coef, fit.intercept), rows.using(fit.rows)
        bound = np.where(fit.scale > 0, fit.facts["cutoff"] * fit.scale, np.inf)[:, None]
        trust.sweep(partial(_hold_to_fit, scaling, line, bound, floor), max)
        residuals = _residuals(line, scaling.columns(X, factors), (y - scaling.y) * factors)
        fit.facts["power"], fit.facts["typical"] = power, typical
        scale = fit.scale / typical ** (power / 2)
        rounds = [replace(cut, direction=cut.direction[1:]) for cut in fit.rounds]
        return Judged(fit._replace(scale=scale, rounds=rounds), residuals / factors, trust)

    return judged(fit), fit.rival and judged(fit.rival)


def _weigh(rows: Rows, options: Options, judged: Judged) -> Fit:
    final = fit_least_squares(rows.derive(_trusted, judged.trust), options)
    _, _, scale, _, facts, rounds, *_ = judged.fit
    return final._replace(scale=scale, rows=rows.using(final.rows), facts=facts, rounds=rounds)


def regress_weighted(rows: Rows, options: Options, method: Method) -> Fit:
    if options.eps == 0:
        return fit_least_squares(rows, options, wild_too=True)
    even = method(rows.derive(_one_vote), options)
    numbers = rows.draw(sample_size(rows.shape[1]), options.random_state)
    sample = rows.using(even.rows).take(numbers)
    residuals = _residuals((even.coef, even.intercept), sample.X, sample.y)
    first = (
        Judged(even, residuals, even.rows),
        even.rival and Judged(even.rival, residuals, even.rival.rows),
    )
    # That fit's own error hides how precise the heavy rows are, so a power is tried from the top.
    power, (winner, rival) = np.ceil(_choose_power(residuals, sample.weight)), first
    for level in () if options.by_paper else POWERS[:0:-1]:
        if not len(which := np.flatnonzero(power == level)):
            continue
        own = Block(*(each[which] for each in sample))
        again = _judge_again(rows.problems(which), options, method, own, power[which])
        if level == POWERS[-1]:
            power[which] = _choose_power(again[0].residuals, own.weight)
        stands = power[which] == level
        if rows.is_batch:
            even.facts[which[stands]] = again[0].fit.facts[stands]
            even.scale[which[stands]] = again[0].fit.scale[stands]
            even.rows.used[which[stands]] = again[0].trust.used[stands]
        elif stands[0]:
            winner, rival = again
    fit = _weigh(rows, options, winner)
    return fit._replace(rival=rival and _weigh(rows, options, rival))
