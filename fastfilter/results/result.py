"""What a fit returns. The work is done in the modules that its methods call."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import dask

from ..algorithms.fit import Fit
from ..data.labels import as_keys
from ..data.options import Options
from ..data.schema import Schema, listing
from ..data.validation import check_choice, check_level, is_dask
from ..filter.rounds import Round
from . import prediction
from .doubt import Disputed, Doubt, find_disputed
from .effects import Effects, label_effects, offsets
from .evidence import Evidence, LiveEvidence
from .law import WaldTest, wald_test
from .models import Models
from .noise import gaussian
from .tables import label_list, to_table
lazy from . import blame, constraints, examination, plots, screening, summary, wording

PLOTS = ("residuals", "map", "rounds")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Models):
    """A fitted linear model.

    Standard errors and explanations are worked out from X and y on first use. A pickle or a saved
    file holds them in place of the data. After a fit of Dask data, the per-row arrays are lazy.

    Attributes:
        coef: Shape (d,).
        intercept: 0 if none was fitted.
        scale: The standard deviation of the noise in the kept rows.
        inliers: Shape (n,). False for the rows that were flagged or dropped.
        weights: Shape (n,). Weighted least squares with these gives `coef`, under the same
            penalties and with any wrong cells replaced. `method="yx"` is a mean instead.
        rounds: The tests that fired, in order.
        aliased: The columns that earlier ones determine: names if they have any, else positions.
        dropped: The numbers of the rows that `missing="drop"` left out.
        rival: None, or the fit of a materially different reading of the table that came close.
    """

    coef: NDArray
    intercept: float
    scale: float
    inliers: NDArray
    weights: NDArray
    rounds: tuple[Round, ...]
    aliased: tuple[Any, ...]
    dropped: NDArray
    _schema: Schema
    _evidence: Evidence
    rival: Result | None = None
    _effects: tuple[Effects, ...] = ()

    @property
    def alpha(self) -> float:
        """The ridge penalty, as it was given or chosen."""
        return float(self._schema.alpha)

    @property
    def l1(self) -> float:
        """The lasso's penalty, as it was given or chosen."""
        return float(self._schema.l1)

    @property
    def repaired(self) -> bool:
        """Whether the fit has expected values in place of the wrong `cells()`."""
        return self._schema.repaired

    @property
    def effects(self) -> dict[str, dict[Any, float]]:
        """Of each absorbed factor, by level. All factors but the first have a mean of 0."""
        return {
            name: dict(zip(as_keys(labels), values.tolist(), strict=True))
            for name, labels, values in self._effects
        }

    def predict(self, X: Any, *, absorb: Any = None, unseen: str = "raise") -> Any:
        """The fitted value of each row. The columns of a frame are matched by name.

        After a fit with `missing="drop"`, a row with a missing value gets NaN. So does one with a
        level that the fit never saw, if `unseen` is "nan". For Dask input the values are lazy.
        `absorb` is as in the fit. It may be left out if it named columns there.
        """
        own = partial(
            _predict, self.coef, self.intercept, self._schema, unseen, self._effects, absorb
        )
        lazily = is_dask(X) and absorb is None
        return prediction.predict_lazily(X, own, self._schema.target) if lazily else own(X)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, mean: bool = False, unseen: str = "raise"
    ) -> NDArray:
        """Shape (rows, 2): bounds on y in new honest rows, or with `mean` on the line itself."""
        check_level(level)
        if self._effects:
            raise ValueError(
                "predict_interval cannot be combined with absorb, whose effects have no errors"
            )
        self._refuse_selected("prediction intervals")
        X = prediction.read_rows(X, self._schema, len(self.coef), unseen)
        fitted = prediction.predict(X, self.coef, self.intercept, self._schema)
        law, noise = self._law, None
        if not mean:
            noise = self._evidence.get("noise") or gaussian(self.scale)
        return prediction.predict_interval(X, fitted, noise, law, self._schema.fit_intercept, level)

    def _refuse_selected(self, what: str) -> None:
        if self._schema.l1:
            raise ValueError(f"l1 picks its columns from the data, which would make {what} false")

    def wald_test(self, terms: Any) -> WaldTest:
        """Test that these are all 0: names, positions, terms, or expressions like "a - b"."""
        self._refuse_selected("tests")
        _, lines, values = constraints.read_constraints(terms, self._schema, len(self.coef), True)
        return wald_test(self._law, lines, lines @ self._estimates[0] - values)

    def cells(self) -> Any:
        """The suspect cells of X, with their `row`, `column`, `value` and `expected` value."""
        found, labels = self._evidence.get("cells")
        named = found._asdict() | {"column": np.array(self.names, object)[found.column]}
        return to_table(named, self._schema.library, labels)

    def summary(self, level: float = 0.95) -> summary.Summary:
        """Coefficients with their intervals, beside least squares, and what became of the rows."""
        check_level(level)
        plain, law = self._evidence.get("least_squares")[0], self._law
        schema, account, told = self._schema, self._evidence.find("account"), []
        if isinstance(account, str):
            faults = blame.count_faults(self._evidence.find("flagged"))
        else:
            faults = account.faults
            told = wording.tell_account(
                account, self.aliased, schema, len(self.coef), not self.scale
            )
        told += [
            f"Absorbed: `{name}`, with {len(levels):,} levels." for name, levels, _ in self._effects
        ]
        if self.repaired:
            told.append(
                "Wrong cells were scattered over the rows. The fit has what their rows predict in "
                "their place; `cells()` lists them."
            )
        counts = summary.Counts(
            len(self.inliers), int(self.inliers.sum()), len(self.dropped), faults
        )
        doubt = None if self.rival is None else self._doubt(self.rival)
        estimate = self._estimates[0]
        return summary.summarise(
            schema, estimate, self.scale, counts, law, plain, level, told, doubt
        )

    def _doubt(self, rival: Result) -> Doubt:
        disputes = self._flags_against(rival), rival._flags_against(self)
        return Doubt(rival._estimates[0], rival.scale, *disputes)

    def _flags_against(self, other: Result) -> Disputed:
        """The rows that this fit flags and the other keeps."""
        disputed, flagged = find_disputed(self.inliers, other.inliers), self.dropped
        if not disputed.rows:
            return disputed
        if not is_dask(self.inliers):
            flagged = np.setdiff1d(np.flatnonzero(~self.inliers), self.dropped)
        labels = self._evidence.labels_of(np.array(disputed.first), flagged)
        return disputed if labels is None else Disputed(disputed.rows, label_list(labels), True)

    def _screen(self, examiner: Any, new: Any, y: Any, weight: Any, keys: Any, unseen: str) -> Any:
        groups, absorb = keys
        if groups is not None:
            raise TypeError("outliers takes each row's group after a fit by groups, and only then")
        X = prediction.read_rows(new, self._schema, len(self.coef), unseen)
        y, weight = self._read_new(X, new, y, weight, examiner.stick)
        offset = offsets(self._effects, new, absorb, len(y), self._schema, unseen)
        return screening.screen(examiner, X, y[:, 0] - offset, weight)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw "residuals", "map" and "rounds", or one of them or "cells". Return the figure."""
        if kind is not None:
            check_choice(kind, "kind", (*PLOTS, "cells"))
        get = self._evidence.get
        if kind == "cells":
            return plots.cell_map(ax, get("cells")[0], len(self.inliers), self.names)
        if isinstance(measures := self._evidence.find("measures"), str):
            found = get("scatter")
        else:
            weight = self.weights / self._schema.weight_unit(get("yardstick").weight_unit)
            found = examination.scatter_of(get("yardstick"), measures, weight, get("flagged"))
        return plots.draw(
            PLOTS if kind is None else (kind,), ax, found, self.rounds, self._schema.target
        )

    def compute(self) -> Result:
        """After a fit of Dask data: the result with all its findings, to outlive the cluster."""
        if not is_dask(self.inliers):
            return self
        lazy = self.inliers, self.weights, self.dropped, [cut.rows for cut in self.rounds]
        inliers, weights, dropped, rows = dask.compute(*lazy)
        return replace(
            self,
            inliers=inliers,
            weights=weights,
            dropped=dropped,
            rounds=tuple(
                replace(cut, rows=own) for cut, own in zip(self.rounds, rows, strict=True)
            ),
            _evidence=Evidence(self._evidence.findings()),
            rival=self.rival and self.rival.compute(),
        )

    def _to_save(self, doing: str) -> dict[str, Any]:
        own = self.compute()
        public = {name: value for name, value in vars(own).items() if name[0] != "_"}
        rival = own.rival and own.rival._to_save("saving the rival")
        return (
            {"kind": "model", "effects": self._effects}
            | public
            | own._findings(doing)
            | {"rival": rival}
        )

    def __repr__(self) -> str:
        n, dropped = len(self.inliers), len(self.dropped)
        coef = np.array2string(self.coef, precision=4, threshold=12, separator=", ", prefix=" " * 9)
        lines = [
            f"names=({listing(self.names)})" if self._schema.names else "",
            f"coef={coef}",
            f"intercept={self.intercept:.6g}",
            f"scale={self.scale:.6g}",
            f"aliased={self.aliased}" if self.aliased else "",
            f"flagged={n - dropped - int(self.inliers.sum())} of {n} rows",
            f"dropped={dropped} rows with missing values" if dropped else "",
            "repaired=wrong cells were replaced; see cells()" if self.repaired else "",
            "" if self.rival is None else "rival=a second reading of the data; see summary()",
        ]
        return "Result(\n" + "".join(f"    {line},\n" for line in lines if line) + ")"


def _predict(
    coef: NDArray, intercept: float, schema: Schema, unseen: str, effects: Any, absorb: Any, X: Any
) -> NDArray:
    X = prediction.as_rows(X, schema)
    fitted = prediction.predict(
        prediction.read_rows(X, schema, len(coef), unseen), coef, intercept, schema
    )
    return (
        fitted + offsets(effects, X, absorb, len(fitted), schema, unseen)
        if effects or absorb is not None
        else fitted
    )


def credit(cuts: list[Round], flagged: Any, cutoff: float, d: int) -> tuple[Round, ...]:
    """Give each flagged row to the first round that dropped it, or to the final check."""
    rounds = []
    for cut in cuts:
        rows = cut.rows[np.asarray(flagged[cut.rows])]
        if len(rows):
            flagged[rows] = False
            repeats = rows[1:] == rows[:-1]  # as counts make
            rows = rows[np.append(True, ~repeats)] if np.count_nonzero(repeats) else rows
            rounds.append(cut if len(rows) == len(cut.rows) else replace(cut, rows=rows))
    rest = flagged.nonzero()[0]
    if len(rest := rest.compute_chunk_sizes() if is_dask(rest) else rest):
        rounds.append(Round("final check", len(rest), 0, cutoff, np.zeros(d), rest))
    return tuple(rounds)


def result_of(table: Any, fit: Fit, options: Options) -> Result:
    """Of a lone fit of a `Table` or a `ChunkedTable`."""
    schema, (inliers, weights, dropped) = table.schema, table.verdicts(fit.rows)
    if fit.penalties:
        chosen: dict[str, Any] = dict(zip(("l1", "alpha"), fit.penalties, strict=True))
        schema, options = schema._replace(**chosen), options._replace(**chosen)
        table = table._replace(schema=schema)
    if fit.repair:
        schema = schema._replace(repaired=True)
    flagged = ~inliers if table.complete is None else ~inliers & table.complete
    rounds = credit(fit.rounds, flagged, fit.facts["cutoff"].item(), fit.coef.shape[1])
    aliased = fit.aliased.get(0, ())
    return Result(
        fit.coef[0],
        fit.intercept.item(),
        fit.scale.item(),
        inliers,
        weights,
        rounds,
        tuple(schema.names[j] for j in aliased) if schema.names else aliased,
        dropped,
        schema,
        LiveEvidence(table, fit, options, rounds),
        fit.rival and result_of(table, fit.rival, options),
        label_effects(table.factors, fit.rows.effects) if fit.rows.effects else (),
    )
