"""Several readings of each sample that is not Gaussian, and the evidence on each."""

import numpy as np
from numpy.typing import NDArray

from ..kernels import evidence, outcomes, settle, starts, survey, verdict
from ..kernels.cuts import WIDE_CUTOFF
from ..kernels.statistics import PAIRS
from .model import new_fits, scratch
from .sample import Sample

# A group that lies just past the wide cutoff leaks in row by row. This one holds it off.
TIGHT_CUTOFF = 3.0
# Rows that are read, and the least for each column. More cost time, and judged little better.
READ_ROWS, READ_ROWS_PER_COLUMN = 400, 8

PLANS = np.array(
    [
        (starts.NOBODY, 0.0),
        *((start, 0.0) for start in range(starts.LUMP)),
        *((start, WIDE_CUTOFF) for start in (starts.NOBODY, starts.FAR_Y, starts.FAR_CELL)),
        *(
            (start, WIDE_CUTOFF)
            for start in (starts.FAR_ROW, starts.FAR_FITTED, starts.FAR_RESIDUAL)
        ),
        *((start, WIDE_CUTOFF) for start in (starts.LUMP, starts.FILTERED)),
        *((start, TIGHT_CUTOFF) for start in (starts.AGAINST_TREND, starts.ENDS_OF_Y)),
        (starts.ONE_COLUMN, TIGHT_CUTOFF),
    ],
    settle.PLAN,
)


def _survey(sample: Sample, problems: NDArray) -> survey.Survey:
    count, (_, q, rows) = len(problems), sample.columns.shape
    m, lines = min(rows, max(READ_ROWS, READ_ROWS_PER_COLUMN * q)), q + len(survey.PROJECTIONS)
    found = survey.Survey(
        problems,
        sizes=np.empty(count, np.intp),
        rows=np.empty((count, m), np.intp),
        lines=np.empty((count, lines, m)),
        ranks=np.zeros((count, 3 * q, m), np.float32),
        profiles=np.zeros((count, lines), survey.PROFILE),
        groups=np.zeros((count, lines, survey.GROUPS), survey.GROUP),
    )
    keys = np.empty((count, lines - 1, m), np.int64)
    survey.pick_rows.direct(sample.columns, sample.sizes, sample.first.forms, found, keys)
    keys.sort()
    survey.survey_lines.direct(keys, found, sample.lines)
    return found


def _starts(sample: Sample, surveyed: survey.Survey) -> starts.Starts:
    (count, m), q = surveyed.rows.shape, sample.columns.shape[1]
    found = starts.Starts(
        facts=np.zeros((count, starts.STARTS), starts.START),
        suspects=np.empty((count, starts.STARTS, m), np.float32),
        lump=np.zeros((count, 2, q)),
    )
    room = sample.lines[0], np.empty((q, starts.PROBES), np.float32)
    starts.make_starts.direct(surveyed, sample.first.scores, sample.progress.kept, found, room)
    return found


class Study:
    """The readings of some of a sample's problems.

    Attributes:
        evidence: Shape (readings, statistics), for each problem in turn.
        chances, verdicts: Of each reading, and of each problem, once they are decided.
    """

    def __init__(self, sample: Sample, active: NDArray, share: float, whole: bool = True) -> None:
        """A fence may stop this `share` of a problem's rows. The sample may not be its `whole`."""
        self.survey = _survey(sample, active.nonzero()[0])
        self.starts = _starts(sample, self.survey)
        (count, m), q, units = self.survey.rows.shape, sample.columns.shape[1], sample.model.units
        lines = np.empty((3, count, len(PLANS), m), np.float32)
        facts, beta = (
            np.empty((count, len(PLANS)), settle.READING),
            np.empty((count, len(PLANS), q)),
        )
        self.readings = settle.Readings(
            np.empty(count, np.intp), facts, beta, lines[0], lines[1], lines[2]
        )
        small = np.empty((evidence.SCRATCH_LINES, m), np.float32)
        fits, found = new_fits(1, q), (self.survey, self.starts)
        work = settle.Work(
            fits, np.empty((q - 1, q - 1)), scratch(q - 2, m), sample.lines[0], small[0]
        )
        settle.make_readings.direct(PLANS, share, units, found, self.readings, work)

        shape = sum(self.readings.counts.tolist()), len(evidence.STATISTICS)
        self.evidence = np.zeros(shape, np.float32)
        views = np.frombuffer(self.evidence, evidence.EVIDENCE), self.evidence
        room = small, np.empty((3, 3 * q), np.float32), np.empty((2, PAIRS), np.int32)
        evidence.weigh_readings.direct(PLANS, units, found, self.readings, views, room)
        self._spare_outcomes(sample, whole)

    def _spare_outcomes(self, sample: Sample, whole: bool) -> None:
        mostly, found = np.empty(len(self.survey.sizes), bool), (self.survey, self.readings)
        if outcomes.spare_steps.direct(PLANS, *found, mostly):
            problems, y = self.survey.problems, sample.columns.shape[1] - 1
            modes = self.survey.profiles["mode"][:, y, None]
            gaps = (sample.columns[problems, y] - modes) * sample.columns[problems, 0]
            gaps.sort()
            outcomes.spare_outcomes(mostly, (sample.model.units, gaps, whole), *found, sample.lines)

    def decide(self, scores: NDArray) -> None:
        self.chances, self.verdicts = scores, np.empty(len(self.survey.sizes), verdict.VERDICT)
        verdict.choose.direct(self.chances, self.survey.sizes, self.readings, self.verdicts)

    def impose(self, chosen: NDArray, sample: Sample, active: NDArray) -> None:
        """Make one reading of each problem the sample's fit. `active` marks the problems."""
        model, study = sample.model, (self.survey, self.starts, self.readings)
        rows = (
            sample.sizes,
            sample.progress.kept,
            sample.progress.cut_in,
            sample.used,
            sample.first.forms,
        )
        verdict.adopt.direct(chosen, PLANS, study, rows, model.fits, model.fences)
        sample.refit(active)
        verdict.set_limits.direct(chosen, self.survey.problems, self.readings.facts, model.facts)
