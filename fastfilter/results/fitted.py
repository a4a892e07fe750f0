"""A fit beside the rows it was made on, and the passes that inference and diagnostics share."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.auto import CUTOFF
from ..data.memory import dense, row_blocks
from ..filter.sampling import are_counts
from ..runtime.threads import parallel_map

# No method drops a row for a residual below this many scales.
LEAST_CUTOFF = 2.0


class Piece(NamedTuple):
    """Some rows, as in `Fitted`, with X dense."""

    X: NDArray
    y: NDArray
    weight: NDArray
    used: NDArray


# Calls a function on every piece, wherever the rows are, and combines the results in pairs.
Fold = Callable[[Callable[[Piece], Any], Callable[[Any, Any], Any]], Any]


class Line(NamedTuple):
    """A fit without its rows."""

    coef: NDArray
    intercept: float
    scale: float
    alpha: float  # for weights in rows

    def residuals(self, piece: Piece) -> NDArray:
        """In scales, or in the units of y if the fit is exact."""
        return (piece.y - (piece.X @ self.coef + self.intercept)) / (self.scale or 1.0)


class Survey(NamedTuple):
    """What inference must know of the rows before its own passes."""

    total: float  # of `used`
    origin: NDArray  # X in one row that is in use
    origin_y: float
    weighting: str  # "none", "counts" or "relative"
    cutoff: float
    jump: float  # the trust at the cutoff


def add(left: tuple, right: tuple) -> tuple:
    return tuple(map(np.add, left, right, strict=True))


def weighting_of(weight: Any) -> str:
    return "none" if (weight == 1).all() else "counts" if are_counts(weight) else "relative"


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

    def fold(self, function: Callable[[Piece], Any], combine: Callable[[Any, Any], Any]) -> Any:
        def call(rows: slice, X: NDArray) -> Any:
            return function(Piece(X, self.y[rows], self.weight[rows], self.used[rows]))

        return reduce(combine, self.map_blocks(call))

    def predict(self, X: NDArray) -> NDArray:
        return X @ self.coef + self.intercept

    @property
    def line(self) -> Line:
        return Line(self.coef, self.intercept, self.scale, self.alpha)

    def origin(self) -> NDArray:
        first = int(self.used.argmax())
        return dense(self.X[first : first + 1])[0]

    def survey(self) -> Survey:
        residual = np.concatenate(self.fold(lambda piece: [self.line.residuals(piece)], iadd))
        cutoff = find_cutoff(residual, self.weight, self.used)
        origin = self.origin(), float(self.y[self.used.argmax()])
        return Survey(float(self.used.sum()), *origin, weighting_of(self.weight), *cutoff)


def in_tail(residual: NDArray, weight: NDArray) -> NDArray:
    """The rows that bear on `find_cutoff`."""
    return ((np.abs(residual) > LEAST_CUTOFF) & (weight > 0)).nonzero()[0]


def find_cutoff(residual: NDArray, weight: NDArray, used: NDArray) -> tuple[float, float]:
    """The size of residual, in scales, that best parts kept rows from flagged, and the trust there.

    It is read off the weights, because each method and each kind of table has its own.
    """
    rows = in_tail(residual, weight)
    rows = rows[np.abs(residual[rows]).argsort()]
    below = int(np.append(0, np.where(used[rows] > 0, 1, -1).cumsum()).argmax())
    sizes = np.concatenate([[LEAST_CUTOFF], np.abs(residual[rows]), [np.inf]])
    trust = used[rows[below - 1]] / weight[rows[below - 1]] if below else 1.0
    return float(np.clip(CUTOFF, sizes[below], sizes[below + 1])), float(trust)


def centre_and_spread(
    fold: Fold, total: float, origin: NDArray, centred: bool = True
) -> tuple[NDArray, NDArray]:
    """Each column's weighted mean and mean distance from it, over the rows in use.

    A constant column gets exactly its value, and the spread 1.
    """

    def mean_of(function: Callable[[NDArray], NDArray]) -> NDArray:
        def part(piece: Piece) -> NDArray:
            use = piece.used > 0
            return (piece.used[use] / total) @ function(piece.X[use])

        return fold(part, np.add)

    centre = origin + mean_of(lambda X: X - origin) if centred else np.zeros_like(origin)
    spread = mean_of(lambda X: np.abs(X - centre))
    return centre, np.where(spread > 0, spread, 1.0)
