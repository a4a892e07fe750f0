"""Taking the effects of factors out of a table, exactly or robustly, with no dummies."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.rows import frozen
from ..data.sampling import SMALLEST_SAMPLE, positions
from ..kernels.effects import STRETCH, Cells, sum_levels, write_deviations
from ..runtime.threads import parallel_map
from .laws import GAUSSIAN_MAD

# From this many rows, each of two threads takes half.
SHARED_ROWS = 1 << 16
# Each sweep squares what is left of a bad row's pull, so this many serve any level with a majority.
MAX_SWEEPS = 12
# Robust centres have settled when no more than this share of the levels still moves by a scale.
MOVING = 1e-3
# A row counts half towards a robust centre at this many scales in each column.
HALF_WEIGHT = 2.0
# At first only rows this many scales from all others count less, so that each majority wins.
WILD = 1e6
# Levels that are linked through few rows take up to about as many steps as there are levels.
MAX_STEPS = 20_000

_NOTHING = frozen(np.empty(0))


class Panel:
    """Rows with a level in each factor. The first factor should have the most levels.

    Attributes:
        levels: Shape (factors, rows), in one numbering for all factors.
        ends: Where each factor's numbers start, and where the last one's end.
        effects: Shape (d + 1, levels): what has been taken out of each column so far.
    """

    def __init__(self, X: NDArray, y: NDArray, levels: NDArray, ends: list[int]) -> None:
        self.X, self.y, self.levels, self.ends = frozen(X), frozen(y), levels, ends
        self.effects = np.zeros((X.shape[1] + 1, ends[-1]))
        n = len(y)
        self._halves = [slice(0, n // 2), slice(n // 2, n)] if n >= SHARED_ROWS else [slice(0, n)]
        self._levels = [np.ascontiguousarray(levels[:, half]) for half in self._halves]

    def _pass(
        self, function: Callable[[Cells, slice, NDArray], Any], weight: NDArray, zeros: bool = False
    ) -> list[Any]:
        def visit(k: int) -> Any:
            half = self._halves[k]
            y = _NOTHING if zeros else self.y[half]
            cells = Cells(self.X[half], y, self._levels[k], frozen(weight[half]))
            return function(cells, half, np.empty((len(self.effects) + 1, STRETCH + 8)))

        return list(parallel_map(visit, range(len(self._halves))))

    def _sums(
        self, weight: NDArray, factors: tuple[int, int], effects: NDArray, reach: NDArray = _NOTHING
    ) -> NDArray:
        """Of the deviations from `effects`. Unless those are the panel's own, of the effects alone."""

        def add_up(cells: Cells, _: slice, room: NDArray) -> NDArray:
            out = np.zeros((len(effects) + bool(len(reach)), self.ends[-1]))
            sum_levels(cells, effects, factors, frozen(reach), out, room)
            return out

        return reduce(np.add, self._pass(add_up, weight, effects is not self.effects))

    def totals(self, weight: NDArray) -> NDArray:
        return reduce(np.add, (np.bincount(each, weight, self.ends[-1]) for each in self.levels))

    def deviations(self, weight: NDArray, totals: NDArray = _NOTHING) -> tuple[NDArray, NDArray]:
        """X and y, as `write_deviations` has them."""
        X, y = np.empty((len(self.y), len(self.effects) - (not len(totals)))), np.empty(len(self.y))

        def write(cells: Cells, half: slice, room: NDArray) -> None:
            write_deviations(cells, self.effects, frozen(totals), X[half], y[half], room)

        self._pass(write, weight)
        return X, y

    def sampled(self, rows: NDArray) -> NDArray:
        """Shape (d + 1, rows): their deviations."""
        cells = np.vstack([self.X[rows].T, self.y[rows]])
        return cells - self.effects[:, self.levels[:, rows]].sum(1)

    def spread(self, rows: NDArray) -> NDArray:
        """A robust sd of each column's deviations. Those that are 0 only show that it has ties."""
        sizes = np.abs(self.sampled(rows))
        sizes[sizes <= 1e-12 * np.abs(self.effects[:, self.levels[:, rows]]).sum(1)] = 0.0
        sizes.sort()
        zeros = (sizes == 0).sum(1, keepdims=True)
        middle = np.take_along_axis(sizes, ((zeros + len(rows)) // 2).clip(max=len(rows) - 1), 1)[
            :, 0
        ]
        return np.where(middle > 0, middle / GAUSSIAN_MAD, np.inf)

    def centre_robustly(self, weight: NDArray, rows: NDArray) -> NDArray:
        """Move each level's effects to the bulk of its rows, and return the `spread` of these."""
        self.effects[:] = 0.0
        self.effects[:, : self.ends[1]] = np.median(self.sampled(rows), axis=1, keepdims=True)
        spread = self.spread(rows)
        for sweep in range(MAX_SWEEPS):
            reach, moved = 1 / spread / (HALF_WEIGHT * len(spread) ** 0.5 if sweep else WILD), []
            for f in range(len(self.levels)):
                own = slice(self.ends[f], self.ends[f + 1])
                sums = self._sums(weight, (f, f + 1), self.effects, reach)[:, own]
                moved.append(
                    np.divide(sums[:-1], sums[-1], np.zeros_like(sums[1:]), where=sums[-1] > 0)
                )
                self.effects[:, own] += moved[-1]
            spread = self.spread(rows)
            if sweep and all(
                (np.abs(each) > spread[:, None] / 2).any(0).mean() <= MOVING for each in moved
            ):
                break
        return spread

    def centre(self, weight: NDArray, totals: NDArray, rows: NDArray, tolerance: float) -> None:
        """Make the effects those of weighted least squares, to this share of the deviations' size.

        The first factor is solved for exactly at every step, and the others by conjugate gradients.
        """
        first, rest, count = slice(self.ends[1]), slice(self.ends[1], None), len(self.levels)
        inverse = np.divide(1.0, totals, np.zeros_like(totals), where=totals > 0)

        def residual(effects: NDArray) -> NDArray:
            effects[:, first] += self._sums(weight, (0, 1), effects)[:, first] * inverse[first]
            return (
                self._sums(weight, (1, count), effects)[:, rest] if count > 1 else effects[:, rest]
            )

        r = residual(self.effects)
        # In these units squares neither overflow nor underflow.
        unit = np.abs(self.sampled(rows)).mean(1, keepdims=True).clip(min=1e-300)
        r, direction, before = r / unit, np.zeros_like(self.effects), np.full(len(r), np.inf)
        floor = 1e-15 * np.abs(self.effects[:, self.levels[:, rows]]).mean((1, 2))
        for _ in range(MAX_STEPS):
            size = np.maximum(tolerance * np.abs(self.sampled(rows)).mean(1), floor) / unit[:, 0]
            squares = np.vecdot(r, r * inverse[rest])
            live = squares > size**2 * totals[first].sum()
            if not live.any():
                return
            direction[:, rest] *= np.where(live, squares / before, 0.0)[:, None]
            direction[:, rest] += r * inverse[rest] * live[:, None]
            direction[:, first] = 0.0
            image = -residual(direction)
            curvature = np.vecdot(direction[:, rest], image)
            step = np.where(curvature > 0, squares / curvature, 0.0)[:, None]
            self.effects += step * unit * direction
            r, before = np.where(step > 0, r - step * image, 0.0), np.where(live, squares, np.inf)
        raise ValueError("the absorbed factors are linked through too few rows to be told apart")


def draw_rows(mask: NDArray) -> NDArray:
    """Enough of these rows to measure a spread, or any rows if there are none."""
    tried = positions(len(mask), SMALLEST_SAMPLE, 0)
    rows = tried[mask[tried]]
    rows = np.flatnonzero(mask)[:SMALLEST_SAMPLE] if len(rows) < len(tried) / 8 else rows
    return rows if len(rows) else tried
