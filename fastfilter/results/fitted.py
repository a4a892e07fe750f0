"""A fit beside the rows it was made on, and the passes that inference and diagnostics share."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.auto import CUTOFF
from ..sources.memory import dense, row_blocks
from ..support.threads import parallel_map

# No method drops a row for a residual below this many scales.
LEAST_CUTOFF = 2.0


class Fitted(NamedTuple):
    """The m rows that reached the fit. X and y may be the user's own arrays."""

    X: Any
    y: NDArray
    weight: NDArray  # the user's, in rows
    used: NDArray  # weight times trust, in rows
    inliers: NDArray
    coef: NDArray
    intercept: float
    scale: float
    alpha: float  # for weights in rows

    def map_blocks(self, function: Callable[[slice, NDArray], Any]) -> Iterator[Any]:
        """Call `function` with each slice of rows, and those rows of X as a dense array."""

        def call(rows: slice) -> Any:
            with np.errstate(all="ignore"):  # flagged rows can hold any magnitude
                return function(rows, dense(self.X[rows]))

        return parallel_map(call, row_blocks(*self.X.shape))

    def sum_blocks(self, function: Callable[[slice, NDArray], tuple]) -> tuple:
        return reduce(lambda a, b: tuple(map(np.add, a, b)), self.map_blocks(function))

    def predict(self, X: NDArray) -> NDArray:
        return X @ self.coef + self.intercept

    def values(self) -> NDArray:
        return np.concatenate(list(self.map_blocks(lambda _, X: self.predict(X))))


def find_cutoff(fitted: Fitted, residual: NDArray) -> tuple[float, float]:
    """The size of residual, in scales, that best parts kept rows from flagged, and the trust there.

    It is read off the weights, because each method and each kind of table has its own.
    """
    rows = ((np.abs(residual) > LEAST_CUTOFF) & (fitted.weight > 0)).nonzero()[0]
    rows = rows[np.abs(residual[rows]).argsort()]
    below = int(np.append(0, np.where(fitted.used[rows] > 0, 1, -1).cumsum()).argmax())
    sizes = np.concatenate([[LEAST_CUTOFF], np.abs(residual[rows]), [np.inf]])
    trust = fitted.used[rows[below - 1]] / fitted.weight[rows[below - 1]] if below else 1.0
    return float(np.clip(CUTOFF, sizes[below], sizes[below + 1])), float(trust)


def centre_and_spread(fitted: Fitted, centred: bool = True) -> tuple[NDArray, NDArray]:
    """Each column's weighted mean and mean distance from it, over the rows in use.

    A constant column gets exactly its value, and the spread 1.
    """
    share = fitted.used / fitted.used.sum()
    first = int(share.argmax())

    def mean_of(function: Callable[[NDArray], NDArray]) -> NDArray:
        def part(rows: slice, X: NDArray) -> tuple[NDArray]:
            use = share[rows] > 0
            return (share[rows][use] @ function(X[use]),)

        return fitted.sum_blocks(part)[0]

    origin = dense(fitted.X[first : first + 1])[0]
    centre = origin + mean_of(lambda X: X - origin) if centred else np.zeros_like(origin)
    spread = mean_of(lambda X: np.abs(X - centre))
    return centre, np.where(spread > 0, spread, 1.0)
