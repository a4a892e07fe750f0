"""What many fits return."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data import grouping, records
from ...data.memory import dense, row_blocks
from ...data.reading import in_memory, origin
from ...data.schema import listing
from ...data.validation import check_finite
from ...filter.rounds import Frozen
from ...results import prediction
from ...results.result import Result
from ...results.tables import to_table
from .problems import Problems

# A fit in a batch and the same fit alone agree to about 1e-13, and to this if ill-conditioned.
SAME_FIT = 1e-6
# A large intercept hides a change from that test, so the scales must also agree: to this share,
# past the rounding of the estimates.
SAME_SCALE, ROUNDING = 1e-4, 1e-11


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult(Frozen):
    """One linear model for each of k groups, or for each of k columns of y.

    `result[label]` is the full `Result` of one of them. It is fitted again on demand, so this
    object refers to X and y, and its pickle holds them.

    Attributes:
        groups: Shape (k,). The labels, sorted; or the names or positions of the targets, in order.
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
    _problems: Problems
    _keys: list[str] | None = None  # the columns of X that held the labels

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column of `coef`."""
        return self._problems.schema.column_names(self.coef.shape[1])

    @property
    def _kind(self) -> str:
        return "target" if self._problems.members is None else "group"

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: g for g, label in enumerate(grouping.as_keys(self.groups))}

    def _find(self, label: Any) -> int:
        return self._positions.get(grouping.key_of(label, self.groups), grouping.NO_GROUP)

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __contains__(self, label: Any) -> bool:
        return self._find(label) != grouping.NO_GROUP

    def __getitem__(self, label: Any) -> Result:
        if label not in self:
            raise KeyError(f"no {self._kind} is {label!r}; there are {listing(list(self))}")
        g = self._find(label)
        result = self._problems.fit(g)
        now = np.r_[result.coef, result.intercept, result.scale]
        then = np.r_[self.coef[g], self.intercept[g], self.scale[g]]
        gap, size = np.abs(now - then), np.abs(then).max()
        if gap.max() > SAME_FIT * size or gap[-1] > SAME_SCALE * then[-1] + ROUNDING * size:
            raise ValueError(
                f"X or y was changed in place after the fit, and a {self._kind}'s full result is "
                "worked out from them on demand: fit again, or fit a copy"
            )
        return result

    def predict(self, X: Any, groups: Any = None) -> NDArray:
        """Each row's fitted value under its group's model, or shape (rows, k) for targets.

        `groups` is as in the fit, or one label for all rows. It may be left out if it named columns
        of X in the fit.
        """
        schema = self._problems.schema
        if (groups is None and not self._keys) != (self._kind == "target"):
            raise TypeError("predict takes each row's group after fit_groups, and only then")
        X = records.unpack_row(in_memory(X), [*(schema.names or ()), *(self._keys or ())])
        groups = in_memory(groups)
        single = isinstance(groups, str | bytes | tuple) or not hasattr(groups, "__len__")
        single = single and groups in self and not grouping.has_column(X, groups)
        keys = self._keys if groups is None else grouping.key_columns(X, groups)
        if keys and not single:
            groups = grouping.split_off(X, keys)[0]
        origin(X=X, groups=groups)
        X = prediction.read_rows(X, schema, self.coef.shape[1])
        check_finite(X, "X", schema.names, allow_missing=schema.missing == "drop")
        if groups is None:
            fitted = np.empty((X.shape[0], len(self)))
            for rows in row_blocks(*X.shape):
                fitted[rows] = dense(X[rows]) @ self.coef.T + self.intercept
            return fitted
        n = X.shape[0]
        which = self._locate(grouping.read_labels([groups] * n if single else groups, n))
        fitted = np.where(which == grouping.NO_GROUP, np.nan, self.intercept[which])
        for rows in row_blocks(*X.shape):
            fitted[rows] += np.einsum("ij,ij->i", dense(X[rows]), self.coef[which[rows]])
        return fitted

    def _locate(self, labels: NDArray) -> NDArray:
        distinct, codes = grouping.encode(labels, self._problems.schema.missing == "drop")
        keys = grouping.as_keys(distinct)
        # The last entry serves the code NO_GROUP.
        which = np.array([*map(self._find, keys), grouping.NO_GROUP])[codes]
        unseen = (which == grouping.NO_GROUP) & (codes != grouping.NO_GROUP)
        if unseen.any():
            row = int(unseen.argmax())
            raise ValueError(f"row {row} is in group {keys[codes[row]]!r}, which was not fitted")
        return which

    def tidy(self) -> Any:
        """One row for each group and term, as a frame of the input's kind or a structured array.

        Its columns are `group` (or `target`), `term`, `estimate`, `scale`, `rows`, `flagged` and
        `status`.
        """
        schema = self._problems.schema
        first = 0 if schema.fit_intercept else 1
        terms = ("intercept", *self.names)[first:]
        columns = {
            self._kind: self.groups.repeat(len(terms)),
            "term": np.tile(terms, len(self)),
            "estimate": np.column_stack([self.intercept, self.coef])[:, first:].ravel(),
        }
        for name in ("scale", "rows", "flagged", "status"):
            columns[name] = getattr(self, name).repeat(len(terms))
        return to_table(columns, schema.library)

    def __repr__(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return (
            f"GroupResult({len(self)} {self._kind}s: "
            + ", ".join(f"{count} {status}" for status, count in counts)
            + f"; flagged {self.flagged.sum()} of {self.rows.sum()} rows"
            + (f"; {doubted} with a rival)" if (doubted := self.rival.sum()) else ")")
        )
