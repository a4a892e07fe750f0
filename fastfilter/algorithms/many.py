"""Running many fits on every core. Small ones advance together, a batch to a kernel call."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.dummies import LEAST_DUMMIES
from ..data.options import Options
from ..data.problems import Problems
from ..data.sampling import sample_size
from ..data.windows import Windows
from ..filter.sharing import SharedGram
from ..runtime.progress import reporting, stage
from ..runtime.threads import parallel_map
from . import rolling
from .choice import has_too_few, solve
from .fit import Fit

# Cells in a batch. Python's share of its time is then a few percent, and it still fits in cache.
BATCH_CELLS = 1 << 16
# A batch is padded to its largest problem, which is at most this many times its smallest.
PADDING = 1.25
# A problem with this share of all rows would keep one thread busy long after the rest had ended,
# so it runs by itself and spreads its passes over the cores.
LARGE_SHARE = 0.3
# Summing the Gram matrix once takes one more pass, which so many targets and columns repay.
SHARING_TARGETS, SHARING_COLUMNS = 4, 30


class Job(NamedTuple):
    which: NDArray  # problems
    batched: bool
    carried: bool = False  # windows that share searches


def _batches(which: NDArray, sizes: NDArray, d: int) -> Iterator[Job]:
    """Problems of about the same size, as many as fill a batch."""
    which = which[np.argsort(sizes[which], kind="stable")]
    sizes, start = sizes[which], 0
    while start < len(which):
        room = max(BATCH_CELLS // ((sizes[start] + d) * (d + 2)), 1)
        similar = int(np.searchsorted(sizes, int(sizes[start] * PADDING), "right"))
        stop = min(start + room, similar)
        yield Job(which[start:stop], True)
        start = stop


def solve_job(
    problems: Problems, options: Options, job: Job, shared: SharedGram | None = None
) -> Fit:
    if isinstance(problems, Windows) and job.carried:
        with reporting(False):
            return rolling.solve_run(problems, options, job.which)
    rows = problems.rows(job.which, job.batched)
    if has_too_few(rows.present[0], rows.shape[1], options) and not options.by_paper:
        options = options._replace(
            eps=0
        )  # the same fit less the warning, for which a status stands
    with reporting(False):
        return solve(rows, options, shared if rows.total[0] == len(problems.table.y) else None)


def solve_all(problems: Problems, options: Options) -> Iterator[tuple[Job, Fit | ValueError]]:
    """What `fit` would give each problem that has any rows, or why it would not."""
    sizes, d = problems.sizes, problems.table.X.shape[1]
    worthwhile = len(sizes) >= SHARING_TARGETS and d >= SHARING_COLUMNS
    counts = problems.table.schema.weighting == "counts"
    shares = worthwhile and problems.kind == "target" and (problems.table.weight is None or counts)
    shared = SharedGram() if shares else None
    # These are the problems for which `fit` searches every row and needs no further pass.
    batched = (sizes > 0) & (sizes <= sample_size(d)) & ~has_too_few(sizes, d, options)
    batched &= not (options.by_paper or counts or options.l1 or options.alpha == "auto")
    batched &= d < LEAST_DUMMIES  # wider ones may be fitted in another way
    alone, runs = (sizes > 0) & ~batched, []
    if isinstance(problems, Windows) and (stride := rolling.stride(problems, options)) > 1:
        carried = ~has_too_few(sizes, d, options)
        runs = [
            Job(run, True, True)
            for run in rolling.runs(problems, carried.nonzero()[0], stride)
            if len(run)
        ]
        batched, alone = batched & ~carried, alone & ~carried
    large = alone & (sizes > LARGE_SHARE * sizes.sum())
    pooled = [Job(g, False) for g in np.argwhere(alone & ~large)]
    pooled += _batches(batched.nonzero()[0], sizes, d)
    pooled += runs

    def run(job: Job) -> tuple[Job, Fit | ValueError]:
        try:
            return job, solve_job(problems, options, job, shared)
        except ValueError as error:
            return job, error

    meter = stage(int(np.count_nonzero(sizes)), "fit")
    in_turn = (run(Job(g, False)) for g in np.argwhere(large))
    for job, fit in chain(in_turn, parallel_map(run, pooled)):
        if meter is not None:
            meter.update(len(job.which))
        # Cells are repaired a problem at a time, and one error must not stop the rest of a batch.
        apart = fit.facts["speckled"] if isinstance(fit, Fit) else np.ones(len(job.which), bool)
        if not (job.batched and apart.any()):
            yield job, fit
            continue
        yield from (run(Job(g[None], False)) for g in job.which[apart])
        if not apart.all():
            yield run(job._replace(which=job.which[~apart]))
