"""Relative weights. They buy a row no votes, but they may say how large its noise is.

Survey weights say nothing of the noise, and precision weights are the inverse of its variance. So
fit with one vote a row, and see which power of the weights evens out the residuals. Unless it is
0, judge the table again with its residuals made even. Then weigh the rows that are left.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import Piece, Rows, join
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


class Evening(NamedTuple):
    """What gives every row the same noise. Each array has shape (problems, 1)."""

    power: NDArray
    cap: NDArray
    typical: NDArray

    def factors(self, weight: NDArray) -> NDArray:
        return (np.minimum(weight, self.cap) / self.typical) ** (self.power / 2)


type Estimates = tuple[NDArray, NDArray]


def _residuals(line: Estimates, rows: Block | Piece) -> NDArray:
    return rows.y - np.matvec(rows.X, line[0]) - line[1][:, None]


def _one_vote(rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    return rows.X, rows.y, (rows.weight > 0).astype(np.float64)


def _trusted(cap: Any, rows: MemoryRows, trust: NDArray) -> tuple[Any, NDArray, NDArray]:
    return rows.X, rows.y, np.minimum(rows.weight, cap) * trust


def _evened(evening: Evening, line: Estimates, rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    """The table as it would be if its residuals had one size."""
    residuals = np.hstack(rows.fold(lambda piece: [_residuals(line, piece)], join))
    y = rows.y + residuals * (evening.factors(rows.weight) - 1)
    return rows.X, np.nan_to_num(y), _one_vote(rows)[2]


def _ranked(values: NDArray, present: NDArray, share: float) -> NDArray:
    """Shape (problems, 1)."""
    ordered = np.sort(np.where(present, values, np.inf))
    rank = share * (np.count_nonzero(present, axis=1, keepdims=True) - 1)
    return np.take_along_axis(ordered, (rank + 0.5).astype(np.intp), 1)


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


def _hold_to_fit(
    evening: Evening, line: Estimates, limits: tuple[NDArray, NDArray], block: Block
) -> int:
    """Take the trust from a capped row that misses by more than its own noise and the fit's."""
    (power, cap, _), (bound, floor) = evening, limits
    with np.errstate(all="ignore"):
        miss = np.abs(_residuals(line, block)) * evening.factors(block.weight)
        noise = np.sqrt((cap / block.weight) ** power + floor)
        block.used[(block.weight > cap) & (miss > bound * noise)] = 0.0
    return 0


def _weigh(rows: Rows, options: Options, trusting: Fit, cap: Any = np.inf) -> Fit:
    """Least squares on the rows that another fit trusts, with its account of them."""
    fit = fit_least_squares(rows.derive(partial(_trusted, cap), trusting.rows), options)
    _, _, scale, _, facts, rounds, *_ = trusting
    return fit._replace(scale=scale, rows=rows.using(fit.rows), facts=facts, rounds=rounds)


def _judge_again(rows: Rows, options: Options, method: Method, even: Fit, sample: Block) -> Fit:
    """With each row's residual in units of its own noise, if a power of the weights tells that."""
    present = sample.weight > 0
    cap = _ranked(sample.weight, present, 1 - CAPPED)
    line = _weigh(rows, options, even, cap)[:2]
    power = _choose_power(_residuals(line, sample), sample.weight)
    if not power.any():
        return even
    typical = np.minimum(sample.weight, cap).mean(1, where=present, keepdims=True)
    evening = Evening(power[:, None], cap, typical)
    floor = rows.shape[1] / (CAPPED * rows.present[:, None])

    def held(fit: Fit) -> Fit:
        fit.facts["power"], fit.facts["typical"] = power, np.where(power > 0, typical[:, 0], 1.0)
        bound = np.where(fit.scale * power > 0, fit.facts["cutoff"] * fit.scale, np.inf)[:, None]
        trust, line = rows.using(fit.rows), _weigh(rows, options, fit, cap)[:2]
        trust.sweep(partial(_hold_to_fit, evening, line, (bound, floor)), max)
        return fit._replace(rows=trust, rival=fit.rival and held(fit.rival))

    return held(method(rows.derive(partial(_evened, evening, line)), options))


def regress_weighted(rows: Rows, options: Options, method: Method) -> Fit:
    if options.eps == 0:
        return fit_least_squares(rows, options, wild_too=True)
    fit = method(rows.derive(_one_vote), options)
    sample = rows.take(rows.draw(sample_size(rows.shape[1]), options.random_state))
    # That fit's own error hides how precise the heavy rows are, so it only says where to look.
    uneven = np.flatnonzero(_choose_power(_residuals(fit[:2], sample), sample.weight))
    if len(uneven) and not rows.is_batch:
        fit = _judge_again(rows, options, method, fit, sample)
    elif len(uneven):
        even = fit._replace(
            scale=fit.scale[uneven], rows=fit.rows.problems(uneven), facts=fit.facts[uneven]
        )
        own = Block(*(each[uneven] for each in sample))
        again = _judge_again(rows.problems(uneven), options, method, even, own)
        fit.scale[uneven], fit.facts[uneven] = again.scale, again.facts
        fit.rows.used[uneven] = again.rows.used
    return _weigh(rows, options, fit)._replace(rival=fit.rival and _weigh(rows, options, fit.rival))
