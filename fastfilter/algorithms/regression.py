"""One regression from start to finish: sample, filter, confirm on all rows, solve exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.moments import CUTOFF
from ..kernels.units import INVERSE_WILD, WILD_MAGNITUDE
from ..sources.base import Source, frozen
from ..steps.model import Model
from ..steps.sharing import SharedGram
from ..support.rounds import Round
from ..support.threads import interruptibly, serial_blas
from . import auto, least_squares

# BLAS threads speed up a search from this many columns. Below it they cost more than they save,
# because they spin on after it. From here, too, one kernel call can outlast a user's patience.
LONG_STEP_COLUMNS = 1000


class Settings(NamedTuple):
    eps: float | None
    fit_intercept: bool
    alpha: float  # for weights in rows


class Solution(NamedTuple):
    coef: NDArray
    intercept: float
    scale: float
    aliased: tuple[int, ...]
    rounds: list[Round]  # the cuts made in the sample
    cutoff: float = auto.CUTOFF  # of the final check, in scales


def regress(
    source: Source,
    rows: NDArray,
    total: float,
    whole: bool,
    settings: Settings,
    shared: SharedGram | None = None,
) -> Solution:
    """Fit a source whose weights sum to `total`, searching the sample `rows`.

    `whole` says that the sample is the source itself, with each row as often as its weight, so
    that nothing is left to confirm. `shared` is for rows in memory that other targets fit too.
    """

    def run() -> Solution:
        model, rounds = _filter(source, rows, total, whole, settings, shared)
        return finish(model, 0, source, rounds)

    if source.shape[1] >= LONG_STEP_COLUMNS:
        return interruptibly(run)
    with serial_blas():
        return run()


def _filter(
    source: Source,
    rows: NDArray,
    total: float,
    whole: bool,
    settings: Settings,
    shared: SharedGram | None,
) -> tuple[Model, list[Round]]:
    eps, fit_intercept, alpha = settings
    X, y = source.take(rows)
    sample = frozen(X[None]), frozen(y[None]), np.array([len(rows)])
    if eps == 0:
        model, rounds = Model(*sample, fit_intercept), []
        model.units[:, INVERSE_WILD, 1:] = 1 / WILD_MAGNITUDE
        model.set_ridge(alpha)
        model.pin_intercept()
        least_squares.fit_all_rows(model, source)
    else:
        sample_alpha = alpha * len(rows) / total
        state = auto.fit_samples(*sample, eps, fit_intercept, sample_alpha, final=whole)
        model, rounds = state.model, auto.rounds(state, 0, rows)
        if whole:
            source.used = np.bincount(rows, state.used[0], source.shape[0])
        else:
            # Where the source can resume from the sample, its Gram matrix is not summed again.
            fences, used = state.fences, state.used[0]
            counted = shared is not None and shared.start(model, source, rows[used > 0])
            resumed = counted or source.resume(rows, used)
            del state, sample, X  # the sample's arrays are large beside one block
            auto.confirm(model, source, total, alpha, fences, afresh=not resumed)
    return model, rounds


def finish(model: Model, g: int, source: Source, rounds: list[Round]) -> Solution:
    """Fit g of a batch in the user's units. `source` holds its rows."""
    aliased = least_squares.solve_aliased(model, g, source)
    coef, intercept = model.coefficients(slice(g, g + 1))
    scale = model.scales()[g]
    return Solution(
        coef[0], float(intercept[0]), float(scale), aliased, rounds, float(model.fit[g, CUTOFF])
    )
