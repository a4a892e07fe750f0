"""What one fitted model and many have in common. Many have a leading axis on every array."""

import os
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.labels import named_columns
from ..data.reading import in_memory, origin
from ..data.schema import Schema
from ..data.validation import check_level
from ..filter.rounds import Frozen
from ..runtime.extras import PACKAGE
from . import law as inference
from .evidence import Evidence
from .prediction import as_rows, check_rows
from .tables import to_table
lazy from . import blame, constraints, saving, screening


class Models(Frozen, ABC):
    coef: NDArray
    intercept: Any
    scale: Any
    _schema: Schema
    _evidence: Evidence

    def _own(self, values: NDArray) -> Any:
        """Without the leading axis, for a lone model."""
        return values if self.coef.ndim == 2 else values[0] if values.ndim > 1 else values.item()

    def _about(self, models: NDArray) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """The columns that go before a table's own, and after a table of terms."""
        return {}, {}

    @abstractmethod
    def _screen(self, examiner: Any, new: Any, y: Any, weight: Any, keys: Any, unseen: str) -> Any:
        """The `Flagged` among new rows. `keys` holds their `groups` and `absorb`."""

    @property
    def _estimates(self) -> NDArray:
        return np.column_stack([self.intercept, np.atleast_2d(self.coef)])

    @property
    def _law(self) -> inference.Law:
        return self._evidence.get("law")

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient: "x0", "x1" and so on if the columns had none."""
        return self._schema.column_names(self.coef.shape[-1])

    @property
    def stderr(self) -> NDArray:
        """Like `coef`. NaN for a coefficient that the kept rows do not determine."""
        return self._own(inference.slope_errors(self._law))

    @property
    def intercept_stderr(self) -> Any:
        """NaN if no intercept was fitted."""
        return self._own(inference.standard_errors(self._law)[:, 0])

    @property
    def coef_covariance(self) -> NDArray:
        """Shape (d, d): that of `coef`, whose diagonal is the square of `stderr`."""
        return self._own(inference.covariance(self._law))

    @property
    def p_values(self) -> NDArray:
        """Like `coef`: two-sided, against a coefficient of 0."""
        return inference.p_values(self.coef, self.stderr, self._own(self._law.freedom[:, 1:]))

    @property
    def r_squared(self) -> Any:
        """The share of the variance of y that the fit explains in the kept rows."""
        return self._own(self._law.r_squared)

    @property
    def fitted(self) -> NDArray:
        """Like `inliers`: the fitted value of each input row, and NaN for the dropped ones."""
        return self._evidence.get("measures").fitted.copy()

    @property
    def residuals(self) -> NDArray:
        """y less `fitted`."""
        return self._evidence.get("measures").residual.copy()

    def conf_int(self, level: float = 0.95) -> NDArray:
        """Shape (d, 2): the bounds on each entry of `coef`."""
        check_level(level)
        half = inference.half_width(self.stderr, self._own(self._law.freedom[:, 1:]), level)
        return np.stack([self.coef - half, self.coef + half], axis=-1)

    def _tabulate(self, terms: Any, columns: dict[str, NDArray]) -> Any:
        count = len(columns["estimate"])
        before, after = self._about(np.arange(count).repeat(len(terms)))
        own = {name: values.ravel() for name, values in columns.items()}
        return to_table(
            before | {"term": np.tile(terms, count)} | own | after, self._schema.library
        )

    def tidy(self, level: float = 0.95) -> Any:
        """One row for each term, as a frame of the input's kind or a structured array.

        Its columns are `term`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and
        `conf_high`. Many models also have `group`, `target` or `window`, and `scale`, `rows`,
        `flagged` and `status`.
        """
        check_level(level)
        estimates, shown = self._estimates, slice(not self._schema.fit_intercept, None)
        error = freedom = np.full(estimates.shape, np.nan)
        if self._schema.method != "yx":  # a mean has no standard errors
            error, freedom = inference.standard_errors(self._law), self._law.freedom
        columns = inference.tidy(estimates[:, shown], error[:, shown], freedom[:, shown], level)
        return self._tabulate(("intercept", *self.names)[shown], columns)

    def contrast(self, expressions: Any, level: float = 0.95) -> Any:
        """Linear combinations of the coefficients, such as "a - b", in the columns of `tidy`."""
        check_level(level)
        law, d = self._law, self.coef.shape[-1]
        names, lines, values = constraints.read_constraints(expressions, self._schema, d, False)
        estimate = self._estimates @ lines.T - values
        columns = inference.tidy(
            estimate, inference.errors_of(law, lines), inference.freedom_of(law, lines), level
        )
        return self._tabulate(names, columns)

    def outliers(
        self,
        new: Any = None,
        y: Any = None,
        *,
        groups: Any = None,
        absorb: Any = None,
        sample_weight: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """The flagged rows, worst first, as a frame of the input's kind or a structured array.

        Its columns are `row` (the position), `residual` (in sd), `distance` (in X), `fault` ("y",
        "X" or "group") and `column` (the cell to blame, or "" if no one cell explains the row).
        pandas input keeps its index. Many models also have `group`, `target` or `window`.

        Args:
            new: Rows to judge in place of the fit's own, as for `predict`.
            y: Their targets, unless `new` has the target's column.
            groups, absorb, unseen: As for `predict`. With "nan", such rows are not judged.
            sample_weight: Their weights, if those of the fit told the size of each row's noise.
        """
        schema, get = self._schema, self._evidence.get
        if new is None:
            found, library, labels = get("flagged"), schema.library, get("labels")
        else:
            new, y = new if isinstance(new, tuple) and len(new) == 2 and y is None else (new, y)
            new, y = as_rows(new, schema), in_memory(y)
            library, index = origin(new=new, y=y)
            weight = schema.weights if sample_weight is None else sample_weight
            if isinstance(weight, str):
                weight = (named_columns(new) or {}).get(weight, sample_weight)
            examiner = blame.Examiner(get("yardstick"), schema, get("patterns"))
            with np.errstate(all="ignore"):
                found = self._screen(
                    examiner, new, y, weight, (groups, absorb), unseen
                ).worst_first()
            labels = None if index is None else index[found.row]
        before = self._about(found.model)[0]
        variables = [each.name for each in schema.user_columns(self.coef.shape[-1])]
        column = np.array([*variables, "", schema.target])[found.blamed]
        if "target" in before:
            column = np.where(found.blamed == blame.TARGET, self._targets()[found.model], column)
        own = {"row": found.row, "residual": found.residual, "distance": found.distance}
        own |= {"fault": np.array(blame.FAULTS)[found.fault], "column": column}
        return to_table(before | own, library, labels)

    def _targets(self) -> NDArray:
        return np.array([self._schema.target])

    def _read_new(self, X: Any, new: Any, y: Any, weight: Any, stick: Any) -> tuple[NDArray, Any]:
        check_rows(X, self._schema)
        y = screening.read_answers(
            new, y, X.shape[0], self._schema, tuple(self._targets().tolist())
        )
        return y, screening.read_precision(weight, len(y), stick)

    def save(self, path: str | os.PathLike) -> None:
        """Write a file for `fastfilter.load`. It holds no pickle, and replaces `path` at once."""
        saving.write(path, self._to_save("saving"))

    @abstractmethod
    def _to_save(self, doing: str) -> dict[str, Any]:
        """The parts that `layout` puts in a file."""

    def _findings(self, doing: str) -> dict[str, Any]:
        findings = self._evidence.findings()
        if isinstance(reason := findings["least_squares"], str):
            warnings.warn(f"{doing} without a summary: {reason}", skip_file_prefixes=(PACKAGE,))
        return {"schema": self._schema, "findings": findings}
