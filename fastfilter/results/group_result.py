"""What many fits return."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.choice import has_too_few
from ..algorithms.many import solve_all
from ..data import labels
from ..data.options import Options
from ..data.problems import Problems
from ..data.sampling import positions
from ..data.schema import Schema, listing
from ..data.validation import check_choice, check_level
from ..filter.model import NotFiniteError
from . import law as inference
from . import prediction
from .blame import Flagged, join_flagged
from .evidence import Evidence
from .examination import NOISE_ROWS
from .many_evidence import SAME_FIT, ManyEvidence, set_aside
from .models import Models
from .noise import find_noise
from .result import Result, credit, result_of
from .tables import pandas_index
lazy from . import plots, screening, summary

STATUSES = np.array(["ok", "aliased", "too few rows", "no rows", "failed"])
OK, ALIASED, TOO_FEW, EMPTY, FAILED = range(5)
# A plot has room for this many coefficients beside the share of flagged rows.
PLOTTED_TERMS = 4
# A large intercept hides a change from `SAME_FIT`, so the scales must also agree: to this share,
# past the rounding of the estimates.
SAME_SCALE, ROUNDING = 1e-4, 1e-11


class Members(NamedTuple):
    """What it takes to single out one model without the table."""

    codes: NDArray | None  # each row's group, or None for targets
    complete: NDArray  # like `inliers`
    aliased: dict[int, tuple[int, ...]]  # the columns, of each model that has any
    penalties: dict[int, tuple[float, float]]  # `l1` and `alpha`, where either may have been chosen


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult(Models):
    """One linear model for each of k groups, columns of y, or windows of rows.

    It has the standard errors and tables of a `Result`, with a leading axis of k. `result[label]`
    is one model's own `Result`, fitted again on demand. So this object refers to X and y, and its
    pickle holds them. A saved file does not.

    Attributes:
        groups: Shape (k,). The labels, sorted; or the names or positions of the targets, in order;
            or the label of each window's last row.
        coef: Shape (k, d).
        intercept: Shape (k,).
        scale: Shape (k,).
        inliers: Shape (n,) for groups and (n, k) for targets. False if flagged or left out.
        status: Shape (k,). One of:

            - "ok".
            - "aliased": some columns determine others within the group, as a constant one does.
            - "too few rows": the minimum-norm fit through all the rows, which is not robust.
            - "no rows": all are missing or have zero weight. The estimates are NaN.
            - "failed": the estimates are NaN, and indexing raises the reason.
        rows: Shape (k,). How many rows reached each fit.
        flagged: Shape (k,). How many of those it flagged.
        rival: Shape (k,). Whether the data support a second reading: `result[label].rival`.
        repaired: Shape (k,). Whether wrong cells were replaced: `result[label].cells()`.
    """

    groups: NDArray
    coef: NDArray
    intercept: NDArray
    scale: NDArray
    inliers: NDArray
    status: NDArray
    rows: NDArray
    flagged: NDArray
    rival: NDArray
    repaired: NDArray
    _kind: str  # "group", "target" or "window"
    _members: Members
    _schema: Schema
    _evidence: Evidence

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: g for g, label in enumerate(labels.as_keys(self.groups))}

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __contains__(self, label: Any) -> bool:
        return labels.key_of(label, self.groups) in self._positions

    def __getitem__(self, label: Any) -> Result:
        if label not in self:
            raise KeyError(f"no {self._kind} is {label!r}; there are {listing(list(self))}")
        g, evidence = self._positions[labels.key_of(label, self.groups)], self._evidence
        if not self.rows[g]:
            raise ValueError("no rows are left to fit: each has a missing value or zero weight")
        if not isinstance(evidence, ManyEvidence):
            return self._from_record(g)
        table = evidence.problems.whole(g)
        try:
            result = result_of(table, evidence.lone_fit(g, table.rows()), evidence.options)
        except NotFiniteError:
            table.refuse_not_finite()
        now = np.r_[result.coef, result.intercept, result.scale]
        then = np.r_[self.coef[g], self.intercept[g], self.scale[g]]
        gap, size = np.abs(now - then), np.abs(then).max()
        if gap.max() > SAME_FIT * size or gap[-1] > SAME_SCALE * then[-1] + ROUNDING * size:
            raise ValueError(
                f"X or y was changed in place after the fit, and a {self._kind}'s full result is "
                "worked out from them on demand: fit again, or fit a copy"
            )
        return result

    def _from_record(self, g: int) -> Result:
        """One model of a loaded result. The file has neither its rounds nor its rival."""
        if self._kind == "window":
            raise ValueError("a file has no window's own rows; use `coef`, `tidy()` or `predict`")
        if self.status[g] == STATUSES[FAILED]:
            raise ValueError(f"the fit of this {self._kind} failed")
        (codes, complete, aliased, penalties), find, get = (
            self._members,
            self._evidence.find,
            self._evidence.get,
        )
        at: Any = np.s_[:, g] if codes is None else np.flatnonzero(codes == g)
        flagged, one, weights = get("flagged"), slice(g, g + 1), get("weights")[at]
        own = slice(*np.searchsorted(flagged.model, [g, g + 1]))
        flagged, stick = flagged.of(own), get("yardstick").of(one)
        rows = flagged.row if codes is None else np.searchsorted(at, flagged.row)
        found = {
            "law": law
            if isinstance(law := find("law"), str)
            else law._make(each[one] for each in law),
            "least_squares": get("least_squares")[one],
            "yardstick": stick,
            "patterns": get("patterns"),
            "flagged": flagged._replace(model=0 * rows, row=rows),
            "labels": None if find("labels") is None else pandas_index(find("labels"))[own],
            "measures": get("measures")._make(each[at] for each in get("measures")),
        }
        inliers, dropped = self.inliers[at], ~complete[at]
        fitted, residual, _ = found["measures"]
        sample = np.flatnonzero(~np.isnan(fitted))
        sample = sample[positions(len(sample), NOISE_ROWS, 0)]
        spare = 1.0 if isinstance(law, str) else law.spare[g] / np.count_nonzero(weights)
        found["noise"] = find_noise(
            fitted[sample], residual[sample], inliers[sample], min(spare, 1.0)
        )
        rounds = credit([], ~inliers & ~dropped, float(stick.cutoff[0]), len(self.names))
        names = self._schema.names or range(len(self.names))
        schema = self._schema.of_model(g)._replace(target=str(self._targets()[g * (codes is None)]))
        schema = schema._replace(repaired=bool(self.repaired[g]))
        if g in penalties:
            schema = schema._replace(l1=penalties[g][0], alpha=penalties[g][1])
        line = self.coef[g], float(self.intercept[g]), float(self.scale[g])
        columns = tuple(names[j] for j in aliased.get(g, ()))
        return Result(
            *line,
            inliers,
            weights,
            rounds,
            columns,
            np.flatnonzero(dropped),
            schema,
            Evidence(found),
        )

    def _about(self, models: NDArray) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        after = {
            name: getattr(self, name)[models] for name in ("scale", "rows", "flagged", "status")
        }
        return {self._kind: self.groups[models]}, after

    def _targets(self) -> NDArray:
        if self._kind != "target":
            return super()._targets()
        return self.groups if self.groups.dtype.kind == "U" else np.array([f"y{j}" for j in self])

    def _read(self, X: Any, groups: Any, unseen: str) -> tuple[Any, NDArray | None]:
        schema, d = self._schema, self.coef.shape[1]
        if (groups is None and not schema.groups) != (self._kind == "target"):
            raise TypeError("give each row's group or window after a fit by those, and only then")
        if self._kind == "target":
            return prediction.read_rows(X, schema, d, unseen), None
        return prediction.read_grouped(X, groups, self.groups, self.rows > 0, schema, d, unseen)

    def predict(self, X: Any, groups: Any = None, *, unseen: str = "raise") -> NDArray:
        """Each row's fitted value under its group's model, or shape (rows, k) for targets.

        `groups` is as in the fit, or one label for all rows. It may be left out if it named columns
        in the fit. With `unseen="nan"`, a group or a level that was not fitted gives NaN.
        """
        X, models = self._read(X, groups, unseen)
        if models is None:
            return prediction.predict(X, self.coef.T, self.intercept, self._schema)
        prediction.check_rows(X, self._schema)
        return prediction.predict_grouped(X, self.coef, self.intercept, models)

    def _screen(
        self, examiner: Any, new: Any, y: Any, weight: Any, keys: Any, unseen: str
    ) -> Flagged:
        if keys[1] is not None:
            raise TypeError("this fit absorbed no factors")
        X, models = self._read(new, keys[0], unseen)
        y, weight = self._read_new(X, new, y, weight, examiner.stick)
        if models is not None:
            return screening.screen_grouped(examiner, X, y[:, 0], weight, models)
        parts = []
        for g in np.flatnonzero(~np.isnan(self.scale)).tolist():
            own = examiner._replace(stick=examiner.stick.of(slice(g, g + 1)))
            found = screening.screen(own, X, y[:, g], weight)
            parts.append(found._replace(model=found.model + g))
        return join_flagged(parts)

    def summary(self, level: float = 0.95) -> summary.Summary:
        """An overview: the range that holds this share of each coefficient, and a line a model."""
        check_level(level)
        return summary.overview(self, self._schema, self._kind, level)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw each model's 95% intervals and share of flagged rows, or one term or "flagged"."""
        terms, estimates = ("intercept", *self.names), self._estimates
        half = np.zeros(estimates.shape)
        if self._schema.method != "yx":
            half = inference.half_width(
                inference.standard_errors(self._law), self._law.freedom, 0.95
            )
        shown = range(not self._schema.fit_intercept, len(terms))
        panels = {terms[j]: (estimates[:, j], half[:, j]) for j in shown}
        flagged = {"flagged": (self.flagged / self.rows.clip(min=1), np.zeros(len(self)))}
        if kind is None:
            panels = dict(list(panels.items())[:PLOTTED_TERMS]) | flagged
        else:
            check_choice(kind, "kind", list(flagged | panels))
            panels = {kind: (flagged | panels)[kind]}
        return plots.overview(ax, self._kind, self.groups, panels)

    def _to_save(self, doing: str) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return {"kind": self._kind, "members": self._members} | public | self._findings(doing)

    def __repr__(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return (
            f"GroupResult({len(self)} {self._kind}s: "
            + ", ".join(f"{count} {status}" for status, count in counts)
            + f"; flagged {self.flagged.sum()} of {self.rows.sum()} rows"
            + (f"; {doubted} with a rival)" if (doubted := self.rival.sum()) else ")")
        )


def fit_many(problems: Problems, options: Options) -> GroupResult:
    table, count, d = problems.table, len(problems), problems.table.X.shape[1]
    coef, (intercept, scale) = np.full((count, d), np.nan), np.full((2, count), np.nan)
    status, flagged = np.where(problems.sizes > 0, FAILED, EMPTY), np.zeros(count, np.intp)
    inliers, (rival, repaired) = np.zeros(table.y.shape, bool), np.zeros((2, count), bool)
    done, errors, penalties = [], [], {}
    aliased: dict[int, tuple[int, ...]] = {}
    for job, fit in solve_all(problems, options):
        if isinstance(fit, ValueError):
            errors.append(fit)
            continue
        which, places = job.which, problems.places(*job[:2])
        coef[which], intercept[which], scale[which] = fit.coef, fit.intercept, fit.scale
        rival[which], kept = fit.facts["doubted"], fit.rows.used.reshape(places.shape) > 0
        flagged[which] = problems.sizes[which] - np.count_nonzero(kept, axis=1)
        inliers.reshape(-1)[places[kept & problems.owns(which, places)]] = True
        status[which] = np.where(has_too_few(problems.sizes[which], d, options), TOO_FEW, OK)
        aliased |= {int(which[k]): columns for k, columns in fit.aliased.items()}
        repaired[which] = bool(fit.repair)
        if fit.penalties:
            penalties[which.item()] = fit.penalties
        done.append(set_aside(problems, job, fit))
    if errors and not (status == OK).any():  # the request is at fault, not a group
        raise errors[0]
    status[list(aliased)] = ALIASED
    complete = np.ones(table.y.shape, bool) if table.complete is None else table.complete
    codes = table.groups and table.groups.codes
    if problems.weight is not None:  # a row of weight 0 is not flagged
        fitted = ~np.isnan(scale) if problems.kind != "window" else np.ones(1, bool)
        inliers |= complete & (problems.weight == 0) & (fitted if codes is None else fitted[codes])
    return GroupResult(
        problems.labels,
        *(coef, intercept, scale, inliers, STATUSES[status], problems.sizes, flagged, rival),
        *(repaired, problems.kind, Members(codes, complete, aliased, penalties), table.schema),
        ManyEvidence(problems, options, done),
    )
