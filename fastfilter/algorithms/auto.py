"""The default: the paper's filter, and a judge for the tables that are not the paper's.

Filter a sample. If the rows that are left look Gaussian, that fit stands. If not, read the sample
in several ways, and take the reading that the judge expects to cost least. Then readmit every row
that agrees with the fit.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Rows
from ..filter import judge
from ..filter.loop import run_filter
from ..filter.model import Model
from ..filter.readings import Study
from ..filter.sample import MAX_ROUNDS, Sample
from ..kernels.state import Drawn

# Gaussian noise passes this many sd once in 2,000 rows, which costs 0.7% of the efficiency.
CUTOFF = 3.5
# Enough for a rare level to lose all its rows, fall to its majority and settle.
MAX_PASSES = 8
# Readmission has settled when a step moves the fit by this many standard errors in all.
SETTLED = 0.3


class Settings(NamedTuple):
    eps: float | None
    fit_intercept: bool
    alpha: float  # for weights in rows


def _confirmed(d: int) -> float:
    """What settles passes over all rows. They are dear, and the next step would be a fifth."""
    return float(SETTLED * (5 + d**0.5))


class Search:
    """A batch of read-only samples, each padded past its size, and their filter.

    Attributes:
        sample: The fits are in its `model`, and each row's trust in its `used`.
        studied: Whether each problem's filtered rows failed to look Gaussian.
        study: The readings of those problems, if there are any.
    """

    def __init__(self, drawn: Drawn, settings: Settings, final: bool = True) -> None:
        """The fits are `final` unless more rows are to confirm them."""
        eps, fit_intercept, alpha = settings
        self._final, self._alpha = final, alpha * final
        self._settled = SETTLED if final else _confirmed(drawn.X.shape[2])
        model = Model(drawn, fit_intercept)
        if alpha:
            model.set_judging_ridge(alpha, drawn.sizes)
        # Cuts take honest rows too, up to one for each bad one.
        share = 1.0 if eps is None else 2.0 * eps
        self.sample = Sample(model, drawn, share)
        run_filter(self.sample, (Sample.suspect,), MAX_ROUNDS)
        self.studied = ~self._stands()
        self.study = None
        if np.count_nonzero(self.studied):
            self.study = Study(self.sample, self.studied, share, final)

    def _stands(self) -> NDArray:
        sample, model = self.sample, self.sample.model
        stands = sample.progress.passed & sample.plausible
        if hopeful := np.count_nonzero(stands):
            sample.review_fences()
        model.pin_intercept()
        if hopeful:
            if not model.fit_intercept:
                sample.refit(stands)
            model.set_cutoff(CUTOFF)
            sample.readmit(stands, self._settled, MAX_PASSES)
            sample.look_gaussian(stands)
        return stands

    def decide(self) -> NDArray:
        """Let the judge choose where it must, and return whether each fit has a rival."""
        doubted = np.zeros(len(self.studied), bool)
        if self.study:
            fitted = judge.fitted()
            self.study.decide(judge.weigh(fitted, self.study.evidence).scores)
            doubted[self.studied] = self.study.verdicts["doubt"] > fitted.doubt
        return doubted

    def settle(self, sample: Sample, choice: str = "winner") -> Sample:
        """Fit the "winner", or on a copy of the sample the "rival"."""
        if self.study:
            self.study.impose(self.study.verdicts[choice].copy(), sample, self.studied)
            if self._final and np.count_nonzero(partial := sample.model.facts["partial"]):
                sample.readmit(partial & self.studied, 0.0, 1)
                partial[:] = False
            sample.readmit(self.studied, self._settled, MAX_PASSES)
            if np.count_nonzero(moved := sample.model.follow_majorities()):
                sample.readmit(moved & self.studied, self._settled, MAX_PASSES)
            if sample.fence_strays(fenced := self.studied.copy()):
                sample.readmit(fenced, self._settled, MAX_PASSES)
            # A fence on the rounding error of an exact fit can stop every row. Then all stay.
            rows, chosen = sample.model.facts["rows"], self.study.verdicts[choice]
            if min(rows.tolist()) < 1 and chosen[void := rows[self.studied] < 1].any():
                chosen[void] = 0
                return self.settle(sample, choice)
        if self._alpha:
            sample.model.shrink(self._alpha)
        return sample


def confirm(model: Model, source: Rows, total: float, alpha: float, afresh: bool) -> None:
    """Check every row against the sample's fit, then against the fit of all that agreed."""
    if alpha:
        model.set_judging_ridge(alpha, total)
    passes = model.refit_source(source, afresh)
    model.follow_majorities()
    model.facts["partial"] = False
    while passes < MAX_PASSES:
        passes += model.refit_source(source)
        if not model.unsettled(_confirmed(source.shape[1]))[0]:
            break
    if alpha:
        model.shrink(alpha)
