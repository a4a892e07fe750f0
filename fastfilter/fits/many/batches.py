"""Running many fits on every core. Small ones advance together, a batch to a kernel call."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...algorithms import auto
from ...algorithms.least_squares import ILL_CONDITIONED
from ...algorithms.regression import finish
from ...data.memory import MemoryRows, dense_rows
from ...data.rows import frozen
from ...filter.sampling import sample_size
from ...filter.sharing import SharedGram
from ...runtime.progress import reporting, stage
from ...runtime.threads import parallel_map
from .problems import Problems

STATUSES = np.array(["ok", "aliased", "too few rows", "no rows", "failed"])
OK, ALIASED, TOO_FEW, NO_ROWS, FAILED = range(5)

# Cells in a batch. Python's share of its time is then a few percent, and it still fits in cache.
BATCH_CELLS = 1 << 16
# A batch is padded to its largest problem, which is at most this many times its smallest.
PADDING = 1.25
# A problem with this share of all rows would keep one thread busy long after the rest had ended,
# so it runs by itself and spreads its passes over the cores.
LARGE_SHARE = 0.3
# Summing the Gram matrix once takes one more pass, which so many targets and columns repay.
SHARING_TARGETS, SHARING_COLUMNS = 4, 30


class Fits:
    """The outcome of each problem. Threads write to different problems, so they need no lock."""

    def __init__(self, problems: Problems) -> None:
        count = len(problems)
        self.sizes = np.array([problems.size(g) for g in range(count)], np.intp)
        self.coef = np.full((count, problems.X.shape[1]), np.nan)
        self.intercept, self.scale = np.full((2, count), np.nan)
        self.status = np.where(self.sizes > 0, FAILED, NO_ROWS)
        self.flagged = np.zeros(count, np.intp)
        self.rival = np.zeros(count, bool)
        self.inliers = np.zeros(problems.Y.shape, bool)
        self.errors: dict[int, ValueError] = {}
        worthwhile = count >= SHARING_TARGETS and problems.X.shape[1] >= SHARING_COLUMNS
        self.shared = SharedGram() if worthwhile and problems.members is None else None


class _Job(NamedTuple):
    which: NDArray
    batched: bool


def _too_few(problems: Problems, sizes: NDArray) -> NDArray:
    terms = problems.X.shape[1] + problems.schema.fit_intercept
    return (sizes <= terms) & (problems.schema.alpha == 0)


def _fit_alone(problems: Problems, fits: Fits, g: int) -> None:
    too_few = _too_few(problems, fits.sizes[g])
    try:
        # With too few rows, eps=0 is the same fit less the warning, for which the status stands.
        with reporting(False):
            result = problems.fit(g, eps=0) if too_few else problems.fit(g, fits.shared)
    except ValueError as error:
        fits.errors[g] = error
        return
    fits.coef[g], fits.intercept[g], fits.scale[g] = result.coef, result.intercept, result.scale
    fits.status[g] = TOO_FEW if too_few else ALIASED if result.aliased else OK
    fits.rival[g] = result.rival is not None
    kept = np.delete(result.inliers, result.dropped)
    fits.inliers[problems.rows(g), problems.target(g)] = kept
    fits.flagged[g] = len(kept) - np.count_nonzero(kept)


def _fit_batch(problems: Problems, fits: Fits, which: NDArray) -> None:
    sizes, schema = fits.sizes[which], problems.schema
    rows = np.concatenate([problems.rows(g) for g in which])
    targets = np.repeat([problems.target(g) for g in which], sizes)
    present = np.arange(sizes.max()) < sizes[:, None]
    padded, y = np.zeros(present.shape, np.intp), np.zeros(present.shape)
    padded[present], y[present] = rows, problems.Y[rows, targets]
    X = dense_rows(problems.X, padded.ravel()).reshape(*present.shape, -1)
    X[~present] = 0.0
    settings = auto.Settings(problems.options.eps, schema.fit_intercept, schema.alpha)
    search = auto.Search(frozen(X), frozen(y), sizes, settings)
    fits.rival[which] = search.decide()
    state = search.settle(search.sample)

    model, status = state.model, np.full(len(which), OK)
    for k in (model.facts["inflation"] >= ILL_CONDITIONED).nonzero()[0].tolist():
        source = MemoryRows(X[k, : sizes[k]], y[k, : sizes[k]], np.ones(sizes[k]))
        source.used = state.used[k, : sizes[k]]
        try:
            with reporting(False):
                status[k] = ALIASED if finish(model, k, source, []).aliased else OK
        except np.linalg.LinAlgError:
            status[k] = FAILED
    coef, intercept = model.coefficients()
    scale = model.scales()
    good = np.isfinite(coef.sum(1) + intercept + scale) & (status != FAILED)
    done, kept = which[good], (state.used > 0) & good[:, None]
    fits.coef[done], fits.intercept[done] = coef[good], intercept[good]
    fits.scale[done], fits.status[done] = scale[good], status[good]
    fits.inliers[rows, targets], fits.flagged[done] = kept[present], (sizes - kept.sum(1))[good]


def _run(problems: Problems, fits: Fits, job: _Job) -> int:
    with np.errstate(all="ignore"):  # overflow in one problem becomes its status
        if job.batched:
            _fit_batch(problems, fits, job.which)
        else:
            _fit_alone(problems, fits, int(job.which[0]))
    return len(job.which)


def _batches(which: NDArray, sizes: NDArray, d: int) -> Iterator[_Job]:
    """Problems of about the same size, as many as fill a batch."""
    which = which[np.argsort(sizes[which], kind="stable")]
    sizes, start = sizes[which], 0
    while start < len(which):
        room = max(BATCH_CELLS // ((sizes[start] + d) * (d + 2)), 1)
        similar = int(np.searchsorted(sizes, int(sizes[start] * PADDING), "right"))
        stop = min(start + room, similar)
        yield _Job(which[start:stop], True)
        start = stop


def fit_all(problems: Problems) -> Fits:
    """Give each problem what `fit` would, or a status that says why not."""
    fits, options, d = Fits(problems), problems.options, problems.X.shape[1]
    sizes = fits.sizes
    # These are the problems for which `fit` searches every row and needs no further pass.
    default = not options.by_paper and options.eps != 0
    batched = (sizes > 0) & (sizes <= sample_size(d)) & ~_too_few(problems, sizes)
    batched &= default and problems.weight is None
    alone = (sizes > 0) & ~batched
    large = alone & (sizes > LARGE_SHARE * sizes.sum())
    pooled = [_Job(g, False) for g in np.argwhere(alone & ~large)]
    pooled += _batches(batched.nonzero()[0], sizes, d)

    run, meter = partial(_run, problems, fits), stage(int(np.count_nonzero(sizes)), "fit")
    in_turn = (run(_Job(g, False)) for g in np.argwhere(large))
    for count in chain(in_turn, parallel_map(run, pooled)):
        if meter is not None:
            meter.update(count)
    if fits.errors and not (fits.status <= ALIASED).any():  # the request is at fault, not a group
        raise fits.errors[min(fits.errors)]
    return fits
