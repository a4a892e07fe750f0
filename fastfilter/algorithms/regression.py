"""One regression from start to finish: sample, filter, confirm on all rows, solve exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Rows, frozen
from ..filter import history
from ..filter.model import Model
from ..filter.rounds import Round
from ..filter.sharing import SharedGram
from ..runtime.threads import interruptibly, serial_blas
from . import auto, least_squares
from .auto import Settings

# BLAS threads speed up a search from this many columns. Below it they cost more than they save,
# because they spin on after it. From here, too, one kernel call can outlast a user's patience.
LONG_STEP_COLUMNS = 1000


class Fit(NamedTuple):
    coef: NDArray
    intercept: float
    scale: float
    aliased: tuple[int, ...]
    rounds: list[Round]  # the cuts made in the sample
    cutoff: float = auto.CUTOFF  # of the final check, in scales
    rival: tuple[Fit, Rows] | None = None  # the source holds its weights


def regress(
    source: Rows,
    rows: NDArray,
    total: float,
    whole: bool,
    settings: Settings,
    shared: SharedGram | None = None,
) -> Fit:
    """Fit a source whose weights sum to `total`, searching the sample `rows`.

    `whole` says that the sample is the source itself, with each row as often as its weight, so
    that nothing is left to confirm. `shared` is for rows in memory that other targets fit too.
    """

    def run() -> Fit:
        if settings.eps == 0:
            return _least_squares(source, rows, settings)
        return _filter(source, rows, total, whole, settings, shared)

    if source.shape[1] >= LONG_STEP_COLUMNS:
        return interruptibly(run)
    with serial_blas():
        return run()


def _take(source: Rows, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    X, y = source.take(rows)
    return frozen(X[None]), frozen(y[None]), np.array([len(rows)])


def _least_squares(source: Rows, rows: NDArray, settings: Settings) -> Fit:
    model = Model(*_take(source, rows), settings.fit_intercept)
    model.trust_wild_cells()
    model.set_ridge(settings.alpha)
    model.pin_intercept()
    least_squares.fit_all_rows(model, source)
    return finish(model, 0, source, [])


def _filter(
    source: Rows,
    rows: NDArray,
    total: float,
    whole: bool,
    settings: Settings,
    shared: SharedGram | None,
) -> Fit:
    scaled = settings._replace(alpha=settings.alpha * len(rows) / total)
    search = auto.Search(*_take(source, rows), scaled, final=whole)
    samples = {"winner": search.sample}
    if search.decide()[0]:
        samples["rival"] = search.sample.copy()
    fits = [
        (
            search.settle(sample, choice).model,
            sample.used[0],
            history.rounds(sample, search.study, choice, rows),
        )
        for choice, sample in samples.items()
    ]
    del search, samples  # their arrays are large beside one block

    def confirmed(model: Model, used: NDArray, rounds: list[Round], source: Rows) -> Fit:
        if whole:
            source.used = np.bincount(rows, used, source.shape[0])
        else:
            # Where the source can resume from the sample, its Gram matrix is not summed again.
            counted = shared is not None and shared.start(model, source, rows[used > 0])
            resumed = counted or source.resume(rows, used)
            auto.confirm(model, source, total, settings.alpha, afresh=not resumed)
        return finish(model, 0, source, rounds)

    solution = confirmed(*fits[0], source)
    if len(fits) == 1:
        return solution
    other = source.unused()
    return solution._replace(rival=(confirmed(*fits[1], other), other))


def finish(model: Model, g: int, source: Rows, rounds: list[Round]) -> Fit:
    """Fit g of a batch in the user's units. `source` holds its rows."""
    aliased = least_squares.solve_aliased(model, g, source)
    coef, intercept = model.coefficients(slice(g, g + 1))
    noise, limit = float(model.facts["noise"][g]), float(model.facts["limit"][g])
    cutoff = limit / noise if noise and limit < np.inf else auto.CUTOFF
    return Fit(coef[0], float(intercept[0]), float(model.scales()[g]), aliased, rounds, cutoff)
