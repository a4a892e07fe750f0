"""Taking the effects of factors out of a table, exactly or robustly, with no dummies."""

from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.rows import frozen
from ..data.sampling import SMALLEST_SAMPLE, positions
from ..kernels.effects import STRETCH, Layout, LevelPass, gather, order_rows, sweep_levels
from ..kernels.summaries import GAUSSIAN_MAD
from ..runtime.threads import parallel_map

# Threads share a pass in parts of about this many rows, and in no more parts than this.
PART_ROWS, MOST_PARTS = 1 << 18, 8
# Each sweep squares what is left of a bad row's pull, so this many serve any level with a majority.
MAX_SWEEPS = 12
# Robust centres have settled when no more than this share of the levels still moves.
MOVING = 3e-3
# A row counts half towards a robust centre at this many scales in each column.
HALF_WEIGHT = 2.0
# At first only rows this many scales from all others count less, so that each majority wins.
WILD = 1e6
# The effects are found more exactly once the noise turns out this many times smaller than thought.
NOISE_STEP = 4.0
# A residual below this share of the cells that make it is the rounding of the effects.
ROUNDING = 1e-11
# Levels that are linked through few rows take up to about as many steps as there are levels.
MAX_STEPS = 20_000

_NONE, _NO_CELLS = np.empty(0), np.empty((0, 0))


def _parts(n: int) -> NDArray:
    count = min(2 * round(n / PART_ROWS / 2), MOST_PARTS) or 1 + (4 * n > PART_ROWS)
    return np.arange(count + 1) * n // count


class Panel:
    """Rows with a level in each factor, in the order of the first, which should have the most.

    Attributes:
        cells: Shape (d + 1, rows): X, then y.
        ends: Where each factor's levels start in their shared numbering, and the last one's end.
        effects: Shape (d + 1, levels): what has been taken out of each column so far.
    """

    def __init__(self, cells: NDArray, layout: Layout, ends: list[int]) -> None:
        self.cells, self.layout, self.ends = cells, layout, ends
        self.effects, self.sizes = np.zeros((len(cells), ends[-1])), np.diff(layout.starts)
        cuts = np.searchsorted(layout.starts, _parts(cells.shape[1])[:-1]).tolist()
        self._spans, self._room = list(pairwise([*cuts, ends[1]])), STRETCH + self.sizes.max() + 8

    @classmethod
    def of(
        cls, X: NDArray, y: NDArray, factors: list[NDArray], counts: list[NDArray]
    ) -> tuple[Self, NDArray]:
        """Also each row's number in the input. One whose first code is negative is left out.

        `counts` has the number of rows in each level.
        """
        ends, starts = np.cumsum([0, *map(len, counts)]).tolist(), np.append(0, counts[0].cumsum())
        order, cells = np.empty(starts[-1], np.intp), np.empty((X.shape[1] + 1, starts[-1]))
        others = np.empty((len(factors) - 1, len(order)), np.uint32)
        order_rows(frozen(factors[0]), starts.copy(), order)

        # In fewer bytes, they stay in the cache while they are read at random.
        pairs = zip(factors[1:], counts[1:], strict=True)
        small = [codes.astype(np.min_scalar_type(len(own))) for codes, own in pairs]

        def fill(part: tuple[int, int]) -> None:
            rows = order[slice(*part)]
            gather(frozen(X), frozen(y), rows, part[0], cells)
            for line, codes, first in zip(others, small, ends[1:], strict=False):
                np.add(
                    codes.take(rows), first, line[slice(*part)], dtype=np.uint32, casting="unsafe"
                )

        list(parallel_map(fill, list(pairwise(_parts(len(order)).tolist()))))
        return cls(cells, Layout(starts, others), ends), order

    def _sweep(
        self, job: LevelPass, lines: int, out: tuple[NDArray, NDArray] = (_NO_CELLS, _NONE)
    ) -> NDArray:
        """So many lines of sums."""

        def visit(span: tuple[int, int]) -> NDArray:
            sums, room = (
                np.zeros((lines, self.ends[-1])),
                np.empty((len(job.effects) + 2, self._room)),
            )
            sweep_levels(job, self.layout, span, sums, out, room)
            return sums if lines > len(job.effects) else sums[:, self.ends[1] :]

        return reduce(np.add, parallel_map(visit, self._spans))

    def totals(self, weight: NDArray) -> NDArray:
        return self._sweep(LevelPass(_NO_CELLS, weight, self.effects[:0], _NONE, _NONE), 1)[0]

    def levels_of(self, rows: NDArray) -> NDArray:
        """Shape (factors, rows)."""
        return np.vstack(
            [np.searchsorted(self.layout.starts, rows, "right") - 1, self.layout.others[:, rows]]
        )

    def rows_in(self, levels: NDArray) -> NDArray:
        """Which rows have one of the levels that this mask marks."""
        found = levels[: self.ends[1]].repeat(self.sizes)
        return found | levels[self.layout.others].any(0) if levels[self.ends[1] :].any() else found

    def deviations(
        self, weight: NDArray, totals: NDArray = _NONE, reach: NDArray = _NONE
    ) -> tuple[NDArray, NDArray]:
        """X and y, as `write_rows` has them."""
        out = np.empty((len(weight), len(self.cells) - (not len(totals)))), np.empty(len(weight))
        self._sweep(LevelPass(self.cells, weight, self.effects, reach, totals), 0, out)
        return out

    def _fitted(self, rows: NDArray) -> NDArray:
        return self.effects[:, self.levels_of(rows)].sum(1)

    def sampled(self, rows: NDArray) -> NDArray:
        """Shape (d + 1, rows): their deviations."""
        return self.cells[:, rows] - self._fitted(rows)

    def _spread(self, rows: NDArray) -> NDArray:
        """A robust sd of each column's deviations. Those that are 0 only show that it has ties."""
        fitted = self._fitted(rows)
        sizes = np.abs(self.cells[:, rows] - fitted)
        sizes[sizes <= 1e-12 * np.abs(fitted)] = 0.0
        sizes.sort()
        place = (((sizes == 0).sum(1) + len(rows)) // 2).clip(max=len(rows) - 1)
        middle = sizes[np.arange(len(sizes)), place]
        return np.where(middle > 0, middle / GAUSSIAN_MAD, np.inf)

    def steps(self, weight: NDArray) -> NDArray:
        """The usual step from a column's commonest value if most cells have that, or else 0."""
        cells = self.cells[:, draw_rows(weight)]
        sizes = np.sort(np.abs(cells - np.median(cells, axis=1, keepdims=True)))
        zeros, m = (sizes == 0).sum(1), sizes.shape[1]
        steps = (2 * zeros > m) * sizes[np.arange(len(sizes)), ((zeros + m) // 2).clip(max=m - 1)]
        for j in np.flatnonzero(zeros == m).tolist():  # the sample missed its other values
            others = np.abs(self.cells[j] - cells[j, 0])
            steps[j] = np.median(others[others > 0]) if others.any() else 0.0
        return steps

    def near_bulk(self, weight: NDArray, cutoff: float, least: NDArray) -> NDArray:
        """Move the effects to the bulk of each level's rows, and mark those within so many scales.

        `least` is the smallest scale that each column may have.
        """
        rows, first, rest = draw_rows(weight), slice(self.ends[1]), slice(self.ends[1], None)
        self.effects[:, rest] = 0.0
        self.effects[:, first] = np.median(self.cells[:, rows], axis=1, keepdims=True)
        least = np.maximum(least, np.sqrt(ROUNDING) * (spread := self._spread(rows)))
        least, reach = np.nan_to_num(least, posinf=0.0), 1 / spread / WILD
        for sweep in range(MAX_SWEEPS):
            before = self.effects.copy()
            sums = self._sweep(
                LevelPass(self.cells, weight, self.effects, reach, _NONE), len(reach) + 1
            )
            self.effects[:, rest] += sums[:-1, rest] / (
                sums[-1, rest] * len(self.layout.others) + 1e-300
            )
            spread = np.maximum(self._spread(rows), least)
            reach = 1 / (spread * HALF_WEIGHT * len(spread) ** 0.5)
            moving = (np.abs(self.effects - before) > spread[:, None]).any(0)
            if sweep and all(
                moving[start:end].mean() <= MOVING for start, end in pairwise(self.ends)
            ):
                break
        X, y = self.deviations(weight, reach=reach)
        near = np.abs(y, out=y) <= cutoff * spread[-1]
        return near & (np.abs(X, out=X) <= cutoff * spread[:-1]).all(1) if X.size else near

    def centre(self, weight: NDArray, totals: NDArray, tolerance: float) -> None:
        """Make the effects those of weighted least squares, to this share of the noise.

        Those of the later factors come from conjugate gradients.
        """
        rest, rows, columns = slice(self.ends[1], None), draw_rows(weight), len(self.cells)
        inverse = np.divide(1.0, totals, np.zeros_like(totals), where=totals > 0)[rest]
        r = self._sweep(LevelPass(self.cells, weight, self.effects, _NONE, _NONE), columns)
        # In these units squares neither overflow nor underflow.
        unit = np.abs(self.sampled(rows)).mean(1, keepdims=True).clip(min=1e-300)
        r, direction, before = r / unit, np.zeros_like(self.effects), np.full(columns, np.inf)
        floor, total = 1e-15 * np.abs(self.cells[:, rows]).mean(1), totals[: self.ends[1]].sum()
        noise = 1.0  # as a share of the deviations of y
        for _ in range(MAX_STEPS):
            sampled, squares = self.sampled(rows), np.vecdot(r, r * inverse)
            size = np.maximum(tolerance * noise * np.abs(sampled).mean(1), floor) / unit[:, 0]
            if not (live := squares > size**2 * total).any():
                left = np.abs(_line_through(sampled) @ sampled).mean() / np.abs(sampled[-1]).mean()
                if not left < noise / NOISE_STEP:
                    return
                noise, before = left, np.full(columns, np.inf)
                continue
            direction[:, rest] *= np.where(live, squares / before, 0.0)[:, None]
            direction[:, rest] += r * inverse * live[:, None]
            image = -self._sweep(LevelPass(_NO_CELLS, weight, direction, _NONE, _NONE), columns)
            curvature = np.vecdot(direction[:, rest], image)
            step = np.where(curvature > 0, squares / curvature, 0.0)[:, None]
            self.effects += step * unit * direction
            r, before = np.where(step > 0, r - step * image, 0.0), np.where(live, squares, np.inf)
        raise ValueError("the absorbed factors are linked through too few rows to be told apart")

    def exact_line(self, weight: NDArray) -> tuple[NDArray, float] | None:
        """If the rows lie on a line: the form of its residuals, and the size of their rounding."""
        sampled = self.sampled(rows := draw_rows(weight))
        form = _line_through(sampled)
        rounding = ROUNDING * float((np.abs(form) @ np.abs(self.cells[:, rows])).mean())
        return (form, rounding) if np.median(np.abs(form @ sampled)) < rounding / 100 else None

    def determines(self, weight: NDArray, share: float) -> NDArray:
        """The columns of X of which the effects leave no more than this share."""

        def leaves_little(rows: NDArray, columns: NDArray | slice) -> NDArray:
            cells = self.cells[columns][:, rows]
            if not (span := np.ptp(cells, axis=1)).any():
                return span == 0
            left = np.abs(cells - self.effects[columns][:, self.levels_of(rows)].sum(1)).max(1)
            return (span == 0) | (left <= share * span + 1e-14 * np.abs(cells).max(1))

        # The sample may have missed the few rows in which a column varies.
        likely = np.flatnonzero(leaves_little(draw_rows(weight), slice(-1)))
        return likely[leaves_little(np.flatnonzero(weight), likely)] if len(likely) else likely


def _line_through(cells: NDArray) -> NDArray:
    """The form that gives a row's residual from least squares on these, whose last line is y."""
    size = np.abs(cells).max(1, keepdims=True).clip(min=1e-300)
    slopes = np.linalg.lstsq((cells[:-1] / size[:-1]).T, cells[-1] / size[-1])[0]
    return np.append(-slopes / size[:-1, 0] * size[-1], 1.0)


def draw_rows(weight: NDArray) -> NDArray:
    """Enough rows with weight to measure a spread, or any rows if there are none."""
    tried = positions(len(weight), SMALLEST_SAMPLE, 0)
    rows = tried[weight[tried] > 0]
    rows = np.flatnonzero(weight)[:SMALLEST_SAMPLE] if len(rows) < len(tried) / 8 else rows
    return rows if len(rows) else tried
