"""The default from start to finish: sample, filter, confirm on all rows, solve exactly."""

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import Rows
from ..data.sampling import sample_size
from ..filter import history
from ..filter.model import Model, NotFiniteError
from ..filter.rounds import Round
from ..filter.sharing import SharedGram
from ..filter.speckles import are_speckled
from ..kernels.triangles import BLAS_SIZE
from ..kernels.units import report
from ..runtime.threads import interruptibly, serial_blas
from . import auto, least_squares
from .fit import Basis, Fit, new_facts

# BLAS threads speed up a search from this many columns. Below it they cost more than they save,
# because they spin on after it. From here, too, one kernel call can outlast a user's patience.
LONG_STEP_COLUMNS = 1000


def regress(rows: Rows, options: Options, shared: SharedGram | None = None) -> Fit:
    """`shared` is for rows in memory that other targets fit too."""

    def run() -> Fit:
        if options.eps == 0:
            return fit_least_squares(rows, options, wild_too=True)
        return _filter(rows, options, shared)

    if rows.shape[1] >= LONG_STEP_COLUMNS:
        return interruptibly(run)
    if rows.shape[1] + 1 < BLAS_SIZE and not rows.is_batch:  # passes over many rows hold it anyway
        return run()
    with serial_blas():
        return run()


def _draw(rows: Rows, options: Options) -> NDArray:
    return rows.draw(sample_size(rows.shape[1]), options.random_state)


def fit_least_squares(rows: Rows, options: Options, wild_too: bool = False) -> Fit:
    model = Model(rows.lend(_draw(rows, options)), options.fit_intercept)
    if wild_too:
        model.trust_wild_cells()
    model.set_ridge(options.alpha)
    model.pin_intercept()
    least_squares.fit_all_rows(model, rows)
    return _finish_whole(model, rows) if wild_too else finish(model, rows, [])


def trust_every_row(model: Model, rows: MemoryRows) -> Fit:
    """What `eps=0` gives, from a fit of these rows: only those that it doubted are summed."""
    model, rows = model.copy(), rows.using(rows)
    rows.used = rows.used.copy()
    model.trust_all()
    model.trust_wild_cells()
    model.refit_source(rows)
    least_squares.refine(model, rows)
    return _finish_whole(model, rows)


def _finish_whole(model: Model, rows: Rows) -> Fit:
    if (model.facts["rows"] < (1 - 1e-9) * rows.total).any():
        raise NotFiniteError  # a row was left out, because its square would overflow
    return finish(model, rows, [])


def _filter(rows: Rows, options: Options, shared: SharedGram | None) -> Fit:
    numbers = _draw(rows, options)
    total, alpha = max(rows.total.tolist()), options.alpha
    whole = len(numbers) == total  # each row is in the sample as often as its weight
    settings = auto.Settings(options.eps, options.fit_intercept, alpha * len(numbers) / total)
    search = auto.Search(rows.lend(numbers), settings, final=whole)
    doubted, samples = search.decide(), {"winner": search.sample}
    if not rows.is_batch and doubted[0]:
        samples["rival"] = search.sample.copy()
    fits = [
        (
            search.settle(sample, choice).model,
            sample.used,
            [] if rows.is_batch else history.rounds(sample, search.study, choice, numbers),
        )
        for choice, sample in samples.items()
    ]
    speckled = are_speckled(search.sample, search.studied) if search.study else False
    del search, samples  # their arrays are large beside one block

    def confirmed(model: Model, used: NDArray, rounds: list[Round], rows: Rows) -> Fit:
        # Where the rows can resume from the sample, its Gram matrix is not summed again.
        counted = not whole and shared and shared.start(model, rows, numbers[used[0] > 0])
        resumed = counted or rows.resume(numbers, used, whole)
        if not whole:
            auto.confirm(model, rows, total, alpha, afresh=not resumed)
        return finish(model, rows, rounds)

    fit = confirmed(*fits[0], rows)
    fit.facts["doubted"], fit.facts["speckled"] = doubted, speckled
    return fit if len(fits) == 1 else fit._replace(rival=confirmed(*fits[1], rows.using(None)))


def finish(model: Model, rows: Rows, rounds: list[Round]) -> Fit:
    """The fits in the user's units."""
    inflation, facts = model.facts["inflation"], new_facts(len(model.facts))
    aliased: dict[int, tuple[int, ...]] = {}
    for g, own in enumerate(inflation.tolist()):
        if own < least_squares.ILL_CONDITIONED:
            continue
        with serial_blas():
            columns = least_squares.solve_aliased(model, g, rows.problems(slice(g, g + 1)))
        aliased |= {g: columns} if columns else {}
    problems, q = model.beta.shape
    coef, intercept, scale = np.empty((problems, q - 2)), np.empty(problems), np.empty(problems)
    if not report.direct(model.fits, model.fit_intercept, (coef, intercept, scale), facts):
        raise NotFiniteError
    basis = Basis(model.units, model.beta, model.whitener, inflation)
    return Fit(coef, intercept, scale, rows, facts, rounds, aliased, basis, None, model)
