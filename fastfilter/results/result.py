"""What a fit returns. The work is done in the modules that its methods call."""

import os
import warnings
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.reading import spread_out
from ..data.schema import NO_NAMES, Labels, Schema, listing
from ..data.validation import check_choice, check_level, is_dask
from ..filter.rounds import Frozen, Round
from . import inference, outliers, prediction
from .doubt import Disputed, Doubt, find_disputed
from .evidence import NO_EVIDENCE, Evidence
from .inference import WaldTest
from .summary import Counts, Summary, summarise
from .tables import plain_labels, to_table
from .wording import tell_account

NO_ROWS = np.empty(0, np.intp)
PLOTS = ("residuals", "map", "rounds")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Frozen):
    """A fitted linear model.

    Standard errors and explanations are worked out from X and y on first use. A pickle or a saved
    file holds them in place of the data.

    Attributes:
        coef: Shape (d,).
        intercept: 0 if none was fitted.
        scale: The standard deviation of the noise in the kept rows.
        inliers: Shape (n,). False for the rows that were flagged or dropped.
        weights: Shape (n,). Weighted least squares with these gives `coef`, except for
            `method="yx"`, which is a mean.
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
    dropped: NDArray = field(default_factory=lambda: NO_ROWS)
    _schema: Schema = NO_NAMES
    _evidence: Evidence = NO_EVIDENCE
    rival: Result | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient: "x0", "x1" and so on if the columns had none."""
        return self._schema.column_names(len(self.coef))

    def predict(self, X: Any) -> Any:
        """The fitted value of each row. The columns of a frame are matched by name.

        After a fit with `missing="drop"`, a row with a missing value gets NaN. For Dask input
        the values are lazy.
        """
        if is_dask(X):
            return prediction.predict_lazily(X, self.coef, self.intercept, self._schema)
        X = prediction.read_rows(X, self._schema, len(self.coef))
        return prediction.predict(X, self.coef, self.intercept, self._schema)

    def predict_interval(self, X: Any, level: float = 0.95, *, mean: bool = False) -> NDArray:
        """Shape (rows, 2): bounds on y in new honest rows, or with `mean` on the line itself."""
        check_level(level)
        X = prediction.read_rows(X, self._schema, len(self.coef))
        fitted = prediction.predict(X, self.coef, self.intercept, self._schema)
        law, noise = self._evidence.get("inference"), 0.0 if mean else self.scale
        return prediction.predict_interval(X, fitted, noise, law, self._schema.fit_intercept, level)

    @property
    def stderr(self) -> NDArray:
        """Shape (d,). NaN for a coefficient that the kept rows do not determine."""
        return inference.standard_errors(self._evidence.get("inference"))[1:]

    @property
    def intercept_stderr(self) -> float:
        """NaN if no intercept was fitted."""
        return float(inference.standard_errors(self._evidence.get("inference"))[0])

    @property
    def p_values(self) -> NDArray:
        """Shape (d,): two-sided, against a coefficient of 0."""
        freedom = self._evidence.get("inference").freedom[1:]
        return inference.p_values(self.coef, self.stderr, freedom)

    @property
    def r_squared(self) -> float:
        """The share of the variance of y that the fit explains in the kept rows."""
        return self._evidence.get("inference").r_squared

    def conf_int(self, level: float = 0.95) -> NDArray:
        """Shape (d, 2): the bounds on each entry of `coef`."""
        check_level(level)
        freedom = self._evidence.get("inference").freedom[1:]
        return inference.interval(self.coef, self.stderr, freedom, level)

    def wald_test(self, terms: Any) -> WaldTest:
        """Test that these coefficients are all 0. Give names, positions or terms of a formula."""
        columns = self._schema.positions(terms, len(self.coef))
        return inference.wald_test(self._evidence.get("inference"), self.coef, columns)

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients with their intervals, beside least squares, and what became of the rows."""
        check_level(level)
        plain, law = map(self._evidence.get, ("least_squares", "inference"))
        found = self._evidence.find("diagnostics")
        faults = None if isinstance(found, str) else found.fault
        counts = Counts(len(self.inliers), int(self.inliers.sum()), len(self.dropped), faults)
        estimate = np.append(self.intercept, self.coef)
        schema, account, told = self._schema, self._evidence.find("account"), []
        if not isinstance(account, str):
            told = tell_account(account, self.aliased, schema, len(self.coef), not self.scale)
        doubt = None if self.rival is None else self._doubt(self.rival)
        return summarise(schema, estimate, self.scale, counts, law, plain, level, told, doubt)

    def _doubt(self, rival: Result) -> Doubt:
        estimate = np.append(rival.intercept, rival.coef)
        return Doubt(estimate, rival.scale, self._flags_against(rival), rival._flags_against(self))

    def _flags_against(self, other: Result) -> Disputed:
        """The rows that this fit flags and the other keeps."""
        disputed = find_disputed(self.inliers, other.inliers)
        if not disputed.rows or is_dask(self.inliers):
            return disputed
        rows = disputed.first - np.searchsorted(self.dropped, disputed.first)
        labels = self._evidence.labels_of(rows, self.inliers[self._complete])
        return disputed if labels is None else Disputed(disputed.rows, labels, labelled=True)

    @property
    def _complete(self) -> NDArray:
        complete = np.ones(len(self.inliers), bool)
        complete[self.dropped] = False
        return complete

    @property
    def fitted(self) -> NDArray:
        """Shape (n,): the fitted value of each input row, and NaN for the dropped ones."""
        return spread_out(self._evidence.get("diagnostics").fitted, self._complete, np.nan)

    @property
    def residuals(self) -> NDArray:
        """Shape (n,): y less `fitted`."""
        found = self._evidence.get("diagnostics")
        return spread_out(found.residual * found.unit, self._complete, np.nan)

    def outliers(self) -> Any:
        """The flagged rows, worst first, as a frame of the input's kind or a structured array.

        Its columns are `row` (the position), `residual` (in sd), `distance` (in X), `fault` ("y",
        "X" or "group") and `column` (the one most to blame). pandas input keeps its index.
        """
        schema, found = self._schema, self._evidence.get("diagnostics")
        names = [each.name for each in schema.user_columns(len(self.coef))]
        columns = outliers.table(found, self._complete.nonzero()[0], names, schema.target)
        return to_table(columns, schema.library, self._evidence.get("labels"))

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw "residuals", "map" or "rounds", or by default all three, and return the figure."""
        from . import plots

        if kind is not None:
            check_choice(kind, "kind", PLOTS)
        found = self._evidence.get("diagnostics")
        kinds = PLOTS if kind is None else (kind,)
        return plots.draw(kinds, ax, found, self.rounds, self._schema.target)

    def save(self, path: str | os.PathLike) -> None:
        """Write a file for `fastfilter.load`. It holds no pickle, and replaces `path` at once."""
        from . import saving

        saving.write(path, self._to_save("saving"))

    def _to_save(self, doing: str) -> dict[str, Any]:
        findings = self._evidence.findings()
        if isinstance(findings.least_squares, str):
            warning = f"{doing} without a summary: {findings.least_squares}"
            warnings.warn(warning, skip_file_prefixes=(os.path.dirname(__file__),))
        if not isinstance(findings.labels, Labels | None):
            findings = findings._replace(labels=plain_labels(findings.labels))
        public = {f.name: getattr(self, f.name) for f in fields(Result) if f.name[0] != "_"}
        if (rival := public["rival"]) is not None:
            rival = rival.compute() if is_dask(rival.inliers) else rival
            public["rival"] = rival._to_save("saving the rival")
        return public | {"schema": self._schema, "findings": findings}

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
            "" if self.rival is None else "rival=a second reading of the data; see summary()",
        ]
        return "Result(\n" + "".join(f"    {line},\n" for line in lines if line) + ")"
