"""The result of a fit on Dask input, whose per-row outputs stay where the chunks are."""

import os
from dataclasses import fields, replace
from typing import NamedTuple, cast

import dask
import numpy as np
from numpy.typing import NDArray

from ...algorithms.regression import Fit
from ...data.chunked import ChunkedRows, task
from ...data.reading import spread_out
from ...data.schema import Schema
from ...filter.rounds import Round
from ...results.evidence import Evidence
from ...results.result import NO_ROWS, Result
from ..single import build_result
from .parts import Census, Tally, joined


class DaskResult(Result):
    """`inliers`, `weights`, `dropped` and the rows of the final check are Dask arrays."""

    def compute(self) -> Result:
        """The same result with its arrays and summary in memory, to outlive the cluster."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["inliers"], values["weights"], values["dropped"], rows = dask.compute(
            self.inliers, self.weights, self.dropped, [cut.rows for cut in self.rounds]
        )
        pairs = zip(self.rounds, rows, strict=True)
        values["rounds"] = tuple(replace(cut, rows=own) for cut, own in pairs)
        values["_evidence"] = Evidence(self._evidence.findings())
        values["rival"] = self.rival and cast(DaskResult, self.rival).compute()
        return Result(**values)

    def save(self, path: str | os.PathLike) -> None:
        self.compute().save(path)


class _Verdicts(NamedTuple):
    """Of one part. Rows have their numbers in the input."""

    inliers: NDArray
    weights: NDArray
    dropped: NDArray
    rest: NDArray  # flagged, and by no cut in the sample
    summary: tuple[int, NDArray, NDArray]  # len(rest); the rows cut in the sample; their inliers


def _verdicts(
    unit: float, used: NDArray, tally: Tally, cut: NDArray, start: int, length: int
) -> _Verdicts:
    complete = np.ones(length, bool) if tally.complete is None else tally.complete
    inliers = used > 0 if tally.weight is None else (used > 0) | (tally.weight == 0)
    numbers, unexplained = start + complete.nonzero()[0], ~inliers
    unexplained[cut] = False
    return _Verdicts(
        spread_out(inliers, complete, False),
        spread_out(used * unit, complete, 0.0),
        start + (~complete).nonzero()[0],
        numbers[unexplained],
        (int(unexplained.sum()), numbers[cut], inliers[cut]),
    )


def build_lazy_result(
    solution: Fit,
    source: ChunkedRows,
    census: Census,
    unit: float,
    schema: Schema,
    evidence: Evidence,
) -> DaskResult:
    """Only the verdicts on the sampled rows that were cut come to the client."""
    sampled = np.unique(np.concatenate([NO_ROWS, *(cut.rows for cut in solution.rounds)]))
    in_source = zip(source.used, source.split(sampled), strict=True)
    judge, parts, start = task(_verdicts, unit), [], 0
    for length, size, tally in zip(*census, strict=True):
        used, cut = next(in_source) if size else (np.empty(0), NO_ROWS)
        parts.append(judge(used, tally, cut, start, length))
        start += length
    counts, numbers, kept = zip(*dask.compute(*(part.summary for part in parts)), strict=True)

    cuts = [replace(cut, rows=np.searchsorted(sampled, cut.rows)) for cut in solution.rounds]
    brief = build_result(solution._replace(rounds=cuts), np.concatenate(kept), NO_ROWS, schema)
    rounds = [replace(cut, rows=np.concatenate(numbers)[cut.rows]) for cut in brief.rounds]
    if sum(counts):
        rest, direction = joined(parts, "rest", counts, np.intp), np.zeros(len(brief.coef))
        rounds.append(Round("final check", sum(counts), 0, solution.cutoff, direction, rest))
    values = {field.name: getattr(brief, field.name) for field in fields(brief)}
    values["inliers"] = joined(parts, "inliers", census.lengths, bool)
    values["weights"] = joined(parts, "weights", census.lengths, np.float64)
    values["dropped"] = joined(parts, "dropped", census.lengths - census.sizes, np.intp)
    values["rounds"], values["_evidence"] = tuple(rounds), evidence
    return DaskResult(**values)
