"""Ours: what the Gaussian filters do with columns that are not Gaussian.

To a Gaussian null, the 1s of a dummy and the tail of a price are bad rows. So its cuts stand only
if no column shows that they were honest. Otherwise they are taken back. Gross rows then go by
Chebyshev's inequality, which any law passes, and the Gaussian filter sees only Gaussian columns.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..filter import laws
from ..filter.complete import run_method, warn_of
from ..filter.loop import Proposal, Suspicion
from ..filter.margins import Margin, chance_misfit, gaussian_misfit
from ..filter.streamed import Streamed
from ..kernels.tails import HONEST_PART
from . import mean

# Cuts may cost a column that is not Gaussian this share of its variance, a twentieth of its sd.
HARMLESS = 0.1
# Cuts refute eps once they take this many times eps n rows more than their nulls expect.
# Measured: attacks that replace eps n rows reach 1.0, and 1.13 at eps = 0.3.
SURPLUS_MARGIN = 1.25
# A given variance is wrong if a column has this many times more: heavy tails reach 2 by chance.
WRONG_VARIANCE = 4.0

type Filter = Callable[[Streamed], None]


def run_gaussian(kept: Streamed, method: Filter, also: Sequence[Proposal[Streamed]] = ()) -> None:
    """Run a Gaussian `method` as far as the columns allow. `also` are tests that suit any X."""
    method(kept)
    if _fails_at_any_eps(kept, method) if kept.trouble else _cut_honest_rows(kept):
        _fall_back(kept, method, also)
    finish(kept)


def finish(kept: Streamed) -> None:
    """Tell the user of a result that cannot be trusted."""
    _refuse_lost_level(kept)
    if kept.trouble:
        warn_of(kept)


def _fails_at_any_eps(kept: Streamed, method: Filter) -> bool:
    """Let a filter that ran out of room go on, and then put it back. It may only need more eps."""
    budget, trouble, sound = kept.budget, kept.trouble, len(kept.rounds)
    kept.budget, kept.trouble = kept.source.shape[0] // 2, ""
    kept.set_aside(None)
    kept.refit()
    method(kept)
    fails = bool(kept.trouble) or _cut_honest_rows(kept)
    kept.budget = budget
    kept.take_back(sound)
    kept.trouble = trouble
    return fails


def _cut_honest_rows(kept: Streamed) -> bool:
    if not kept.rounds:
        return False
    # Columns that are each within eps of a Gaussian may need more bad rows than that together.
    # Only tests with no direction count: the nulls of the others suffer from a dragged fit.
    pruned = (cut for cut in kept.rounds if cut.test in ("extreme cell", "distance"))
    surplus = sum(len(cut.rows) - cut.limit for cut in pruned)
    allowed = kept.eps if surplus <= SURPLUS_MARGIN * kept.eps * kept.source.shape[0] else 0.0
    return any(_narrowed(kept, margin, allowed) for margin in kept.margins)


def _variance(cells: NDArray, chosen: NDArray) -> float:
    """NaN if none is chosen."""
    own, count = cells * chosen, np.count_nonzero(chosen) or np.nan
    return float(own @ own / count - (own.sum() / count) ** 2)


def _narrowed(kept: Streamed, margin: Margin, allowed: float) -> bool:
    """Whether the cuts narrowed a column that is not Gaussian, with the cut rows or without."""
    stays = margin.in_body & kept.has(margin.rows)
    if _variance(margin.cells, stays) >= (1 - HARMLESS) * _variance(margin.cells, margin.in_body):
        return False
    left = margin.cells[stays]
    return margin.exceeds(allowed) and gaussian_misfit(left) > chance_misfit(len(left))


def _fall_back(kept: Streamed, method: Filter, also: Sequence[Proposal[Streamed]]) -> None:
    plain = any(margin.exceeds(margin.doubt) for margin in kept.margins)
    unexplained = "" if plain else kept.trouble
    kept.take_back(0)
    kept.use_column_units(np.array([margin.body_variance for margin in kept.margins]))
    passed = run_method(kept, (*mean.BOUNDED_COVARIANCE, _widest_column, *also))
    others = np.array([margin.misfit > margin.doubt for margin in kept.margins])
    if passed and plain and not others.all():
        sound = len(kept.rounds)
        kept.set_aside(others)
        method(kept)
        if _cut_honest_rows(kept):
            kept.take_back(sound)
    kept.set_aside(None)
    kept.trouble = unexplained or kept.trouble or _wrong_covariance(kept)


def _widest_column(kept: Streamed) -> Suspicion | None:
    """A body ends where a code begins, so this finds one in more than eps of the rows too."""
    ratios = kept.scatter.diagonal() * kept.whitener.diagonal() ** 2
    j = int(ratios.argmax())
    if ratios[j] <= 1 / HONEST_PART:
        return None
    v = (np.arange(kept.rank) == j) + 0.0
    spectrum = float(ratios[j]), 1 / HONEST_PART
    return Suspicion(
        "variance of x", kept.project(v), laws.chebyshev(), kept.user_direction(v), spectrum
    )


def _wrong_covariance(kept: Streamed) -> str:
    if kept.given is None:
        return ""
    given = (np.linalg.inv(kept.given) ** 2).sum(0)
    # With a handful of cells off its median, a column's variance is mostly chance.
    known = np.array([len(margin.sizes) > laws.EVIDENCE for margin in kept.margins])
    ratios = known * kept.scatter.diagonal() / given
    if ratios.max() <= WRONG_VARIANCE:
        return ""
    return f"column {ratios.argmax()} has {ratios.max():.3g} times the variance that was given"


def _refuse_lost_level(kept: Streamed) -> None:
    """A dummy that marks the outliers of other columns may be a real group, or a flag of faults."""
    cut = 1 - len(kept) / kept.source.shape[0]
    for j, margin in enumerate(kept.margins if kept.rounds else ()):
        if not margin.two_valued:
            continue
        level = margin.rows[margin.within() & (margin.cells != margin.centre)]
        if kept.has(level).mean() >= HONEST_PART:
            continue
        lost = level[~kept.has(level)]
        share = len(lost) / len(level)
        evidence = len(lost) * (math.log(share) - math.log(cut))
        evidence += (len(level) - len(lost)) * math.log((1 - share) / (1 - cut) or 1.0)
        # Copies of one record are a code that has overwritten a constant column too.
        if evidence > laws.EVIDENCE + math.log(len(kept.margins)) and kept.differ(lost):
            raise ValueError(
                f"column {j} of X has two values, and the rows with the rarer one lie so far from "
                "the rest that the filter would drop them. If they are a real group, estimate "
                "each group apart or, for regression, use method='auto'; if not, drop the column"
            )
