"""The findings of many fits: those of each job, put side by side."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.choice import solve
from ..algorithms.fit import Fit
from ..algorithms.many import Job, solve_job
from ..algorithms.regression import fit_least_squares
from ..algorithms.wide import is_wide
from ..data.layouts import dense_rows
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.problems import Problems
from ..data.sampling import positions
from ..runtime.threads import parallel_map
from .blame import find_patterns, join_flagged
from .evidence import CHANGED, PARTS, Evidence, Witness, checked_law, least_squares
from .examination import NOISE_ROWS, SAMPLE_CELLS, Examination
from .yardstick import Measures

# A fit in a batch and the same fit alone agree to about 1e-13, and to this if ill-conditioned.
SAME_FIT = 1e-6


class Done(NamedTuple):
    """A job's fit. A batch has given up its copy of X, and windows all but their slopes."""

    job: Job
    fit: Fit | NDArray
    witness: Witness | None


def set_aside(problems: Problems, job: Job, fit: Fit) -> Done:
    assert isinstance(fit.rows, MemoryRows)
    if problems.kind == "window":  # their rows overlap, and would fill the memory
        return Done(job, fit.coef, None)
    witness = Witness(fit.given)
    if job.batched:
        fit.rows.X = None
    return Done(job, fit._replace(rival=None, model=None), witness)


def stack(parts: Sequence[NDArray], jobs: list[Job], count: int) -> NDArray:
    """Arrays with a leading axis, each in its models' places. Others are NaN, and padding is 0."""
    shape = np.max([part.shape for part in parts], axis=0)[1:]
    whole = np.full((count, *shape), np.nan)
    for job, part in zip(jobs, parts, strict=True):
        whole[job.which] = 0.0
        corner: Any = job.which, *map(slice, part.shape[1:])
        whole[corner] = part
    return whole


class ManyEvidence(Evidence):
    """A pickle holds the table, as this does."""

    parts = (*PARTS, "weights")

    def __init__(self, problems: Problems, options: Options, done: list[Done]) -> None:
        super().__init__({})
        self.problems, self.options, self._done = problems, options, done

    def _with_rows(self, done: Done) -> Fit:
        if not isinstance(done.fit, Fit):
            fit = solve_job(self.problems, self.options, done.job)
            if not np.allclose(fit.coef, done.fit, SAME_FIT, 0):
                raise ValueError(CHANGED)
            return fit
        if not done.job.batched:
            return done.fit
        rows: Any = copy.copy(done.fit.rows)
        rows.X = self.problems.rows(*done.job[:2]).X
        return done.fit._replace(rows=rows)

    def lone_fit(self, g: int, rows: MemoryRows) -> Fit:
        """Problem g's, on its `whole` rows."""
        runs = (done for done in self._done if done.job.carried and g in done.job.which)
        if (done := next(runs, None)) is None:
            return solve(rows, self.options)
        run, k = self._with_rows(done), int(np.searchsorted(done.job.which, g))
        rows.used[rows.weighted()] = run.rows.used[k, : rows.present[0]]
        fit = fit_least_squares(rows.derive(lambda own: (own.X, own.y, rows.used)), self.options)
        return fit._replace(scale=run.scale[k : k + 1], facts=run.facts[k : k + 1], rows=rows)

    def _each(self, function: Any) -> list[Any]:
        def visit(done: Done) -> Any:
            with np.errstate(all="ignore"):
                return function(self._with_rows(done), done)

        return list(parallel_map(visit, self._done))

    def _stack(self, parts: list[Any]) -> Any:
        jobs = [done.job for done in self._done]
        if isinstance(parts[0], np.ndarray):
            return stack(parts, jobs, len(self.problems))
        return parts[0]._make(
            stack(each, jobs, len(self.problems)) for each in zip(*parts, strict=True)
        )

    def _work_out(self, part: str) -> None:
        laws = self._each(lambda fit, done: checked_law(fit, self.options, done.witness))
        reason = next((law for law, _ in laws if isinstance(law, str)), None)
        self._found.setdefault("law", reason or self._stack([law for law, _ in laws]))
        if part == "law":
            return
        if unsound := [law for law, sound in laws if not sound]:
            self._found = dict.fromkeys(self.parts, unsound[0]) | {"labels": None} | self._found
        else:
            self._examine()

    def _examine(self) -> None:
        problems, table = self.problems, self.problems.table
        (n, d), weights = table.X.shape, np.zeros(table.y.size)
        sample = positions(n, min(NOISE_ROWS, SAMPLE_CELLS // (d + 1)), 0)
        patterns = find_patterns(dense_rows(table.X, sample), table.schema)
        measures = Measures(*np.full((3, table.y.size), np.nan))

        def examine(fit: Fit, done: Done) -> tuple[Any, ...]:
            seen, places = (
                Examination(fit, table.schema, is_wide(n, d), patterns),
                problems.places(*done.job[:2]),
            )
            flagged, real = (
                seen.flagged(),
                np.reshape(
                    fit.rows.votes if fit.rows.votes is not None else places + 1, places.shape
                )
                > 0,
            )
            real &= problems.owns(done.job.which, places)
            flagged = flagged.of(real[flagged.model, flagged.row])
            for whole, own in zip(measures, seen.measures(), strict=True):
                whole[places[real]] = own[real]
            used = fit.rows.used * table.schema.weight_unit(fit.rows.unit)
            weights[places[real]] = used.reshape(places.shape)[real]
            rows = problems.row_of(places[flagged.model, flagged.row])
            flagged = flagged._replace(model=done.job.which[flagged.model], row=rows)
            return seen.yardstick, flagged, least_squares(fit, self.options)

        sticks, flagged, plain = map(list, zip(*self._each(examine), strict=True))
        found = join_flagged(flagged).worst_first()
        self._found |= {
            "yardstick": self._stack(sticks),
            "patterns": patterns,
            "flagged": found,
            "labels": table.labels_at(found.row),
            "least_squares": self._stack(plain),
            "measures": Measures(*(each.reshape(table.y.shape) for each in measures)),
            "weights": weights.reshape(table.y.shape),
        }
