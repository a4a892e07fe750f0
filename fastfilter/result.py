"""What a fit returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rounds import Frozen, Round
from .sources.memory import dense, row_blocks
from .threads import parallel_map
from .validation import as_matrix, check_finite


@dataclass(frozen=True, eq=False, repr=False)
class Result(Frozen):
    """A fitted linear model.

    Attributes:
        coef: Shape (d,).
        intercept: 0 if none was fitted.
        scale: The standard deviation of the noise in the kept rows.
        inliers: Shape (n,). False for the rows that were flagged.
        weights: Shape (n,). Weighted least squares with these gives `coef`.
        rounds: The tests that fired, in order.
        aliased: The columns that earlier ones determine.
    """

    coef: NDArray
    intercept: float
    scale: float
    inliers: NDArray
    weights: NDArray
    rounds: tuple[Round, ...]
    aliased: tuple[Any, ...]

    def predict(self, X: Any) -> NDArray:
        """The fitted value of each row of X."""
        X = as_matrix(X)
        n, d = X.shape
        if d != len(self.coef):
            raise ValueError(f"X has {d} columns but the fit has {len(self.coef)}")
        with np.errstate(invalid="ignore", over="ignore"):
            if X.dtype == np.float64 or n == 0:
                fitted = X @ self.coef
            else:  # matmul would convert all of X at once
                parts = parallel_map(lambda rows: dense(X[rows]) @ self.coef, row_blocks(n, d))
                fitted = np.concatenate(list(parts))
        fitted += self.intercept
        if not np.isfinite(fitted).all():
            check_finite(X, "X")
        return fitted

    def __repr__(self) -> str:
        n = len(self.inliers)
        coef = np.array2string(self.coef, precision=4, threshold=12, separator=", ", prefix=" " * 9)
        aliased = f"    aliased={self.aliased},\n" if self.aliased else ""
        return (
            f"Result(\n    coef={coef},\n    intercept={self.intercept:.6g},\n"
            f"    scale={self.scale:.6g},\n{aliased}"
            f"    flagged={n - int(self.inliers.sum())} of {n} rows,\n)"
        )
