"""Each column on its own, with no law assumed: how wide its honest cells are, and how Gaussian."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ..data.layouts import dense_rows
from ..data.memory import MemoryRows, row_blocks
from ..data.sampling import positions
from . import laws

# Rows in the sample. They give a column's shares to about 0.01, a tenth of eps.
SAMPLE_ROWS = 8192
# A column with fewer cells off its median in the sample has too noisy a variance, or none.
RARE_CELLS = 256
# Cells this many times further from the median than the last on their side are gross.
JUMP = 10.0
# Quantiles at which a column is compared with Gaussians. More would add under 1% to a distance.
QUANTILES = 256
# The search for the nearest Gaussian: shifts of its mean and log sd, on ever finer grids.
SHIFTS, ZOOMS = np.linspace(-1.0, 1.0, 7), (1.0, 0.3, 0.1, 0.03)


class Margin:
    """The cells of one column, in some of its rows.

    Cells at the median are set aside before any is trimmed. Otherwise a rare dummy, or a column
    that is mostly 0, would have no width.
    """

    def __init__(self, rows: NDArray, cells: NDArray, eps: float) -> None:
        self.rows, self.cells, self.eps = rows, cells, eps
        # A small eps that is simply wrong must not make bad rows pass for another law.
        self.doubt = max(eps, laws.DEFAULT_EPS)
        ordered = np.sort(cells)
        self.centre = float(ordered[len(cells) // 2])
        below = self.centre - ordered[: ordered.searchsorted(self.centre)][::-1]
        above = ordered[ordered.searchsorted(self.centre, "right") :] - self.centre
        sizes = np.sort(np.concatenate([below, above]))
        self._step = _typical_size(sizes)
        near = [side[: _before_jump(side, self._step)] for side in (below, above)]
        self._low, self._high = (side[-1] if len(side) else 0.0 for side in near)
        # How far off centre the cells are that are not gross, in order.
        self.sizes = sizes if sum(map(len, near)) == len(sizes) else np.sort(np.concatenate(near))
        one_sided = (self._low > 0) != (self._high > 0)
        self.two_valued = one_sided and self.sizes[0] == self.sizes[-1]

    def within(self, reach: float = np.inf) -> NDArray:
        """Which cells are not gross, and at most this far off centre."""
        deviations = self.cells - self.centre
        return (deviations >= -min(self._low, reach)) & (deviations <= min(self._high, reach))

    @cached_property
    def core_variance(self) -> float:
        """A bound that a share eps of the rows cannot raise much. It is low for heavy tails."""
        share = len(self.sizes) / len(self.cells)
        return share and share * laws.robust_variance(self.sizes, self.eps)

    @cached_property
    def _reach(self) -> float:
        """An honest tail thins out as it goes, so the body ends at a jump or before a pile."""
        sizes, reach = self.sizes, self._step
        # Twice the share, or a sample with a few more bad rows would start among them.
        if (core := len(sizes) - int(2 * self.doubt * len(self.cells))) > 0:
            reach = max(reach, sizes[core - 1])
        while len(sizes) and reach < sizes[-1]:
            half, one, two = sizes.searchsorted([reach / 2, reach, 2 * reach], "right").tolist()
            inner, outer = one - half, two - one
            if outer - inner > math.sqrt(2 * laws.EVIDENCE * (inner + outer)):
                break
            reach *= 2
        return float(reach)

    @cached_property
    def in_body(self) -> NDArray:
        return self.within(self._reach)

    @cached_property
    def body_variance(self) -> float:
        """About the median. It follows a heavy tail, so bad rows that mimic one can raise it."""
        return float(np.mean((self.cells[self.in_body] - self.centre) ** 2))

    @cached_property
    def misfit(self) -> float:
        return gaussian_misfit(self.cells[self.in_body])

    def exceeds(self, share: float) -> bool:
        """Whether a Gaussian would need more than this share of bad rows to give such a body."""
        chance = chance_misfit(int(self.in_body.sum()))
        # Noise adds less to a large misfit, whose interval is fixed, than it makes on its own.
        return self.misfit > max(share + chance / 2, chance)


def read_margins(source: MemoryRows, usable: NDArray, units: NDArray, eps: float) -> list[Margin]:
    """From a sample of the usable rows. Rare cells outside it are added, so they weigh more."""
    # A seed of its own leaves the filter's draws as they would be without this step.
    sample = usable[positions(len(usable), SAMPLE_ROWS, 0)]
    columns = dense_rows(source.X, sample).T.copy()
    # If few cells are off a column's median, that of a few more than twice as many is the same.
    few = np.sort(columns[:, : 2 * RARE_CELLS + 1])
    centres = few[:, few.shape[1] // 2]
    rare = np.flatnonzero(np.count_nonzero(columns != centres[:, None], 1) < RARE_CELLS).tolist()
    found: dict[int, list[tuple[NDArray, NDArray]]] = {j: [] for j in rare}
    if len(rare) and len(sample) < len(usable):
        rest = np.setdiff1d(usable, sample, assume_unique=True)
        for block in row_blocks(len(rest), len(columns)):
            X = dense_rows(source.X, rest[block])
            for j in rare:
                off = X[:, j] != centres[j]
                found[j].append((rest[block][off], X[off, j]))
    margins = []
    for j, (cells, unit) in enumerate(zip(columns, units, strict=True)):
        rows = sample
        if found.get(j):
            more_rows, more_cells = map(np.concatenate, zip(*found[j], strict=True))
            some = positions(len(more_rows), RARE_CELLS, 0)
            rows, cells = np.append(rows, more_rows[some]), np.append(cells, more_cells[some])
        cells -= unit["centre"]  # in place, so that the sample is held once
        cells *= unit["inverse_spread"]
        margins.append(Margin(rows, cells, eps))
    return margins


def _typical_size(sizes: NDArray) -> float:
    """Of sorted sizes. A code may outnumber the 1s of a dummy, but it is one distinct value."""
    if not len(sizes):
        return 0.0
    ends = np.flatnonzero(sizes[1:] != sizes[:-1])  # of each value but the last
    return min(sizes[(len(sizes) - 1) // 2], sizes[ends[len(ends) // 2] if len(ends) else 0])


def _before_jump(sizes: NDArray, step: float) -> int:
    """How many of these sorted sizes can be reached from `step` with no jump."""
    first = int(sizes.searchsorted(step, "right"))
    ladder = np.concatenate([[step], sizes[first:], [np.inf]])
    return first + int((ladder[1:] > JUMP * ladder[:-1]).argmax())


def gaussian_misfit(cells: NDArray) -> float:
    """Kuiper's distance to the nearest Gaussian: the largest error in the share of any interval.

    Replacing a share eps of the rows raises it by at most eps.
    """
    ordered, n = np.sort(cells), len(cells)
    if not n or ordered[0] == ordered[-1]:
        return 1.0
    points = ordered[np.linspace(0, n - 1, min(n, QUANTILES)).astype(np.intp)]
    below, through = ordered.searchsorted(points) / n, ordered.searchsorted(points, "right") / n
    mean = ordered[n // 2]
    sd = laws.robust_scale(points - mean) or ordered.std()
    for zoom in ZOOMS:
        means, sds = mean + sd * zoom * SHIFTS, sd * np.exp(zoom * SHIFTS)
        shares = ndtr((points - means[:, None, None]) / sds[:, None])
        distances = (through - shares).max(2) + (shares - below).max(2)
        i, j = divmod(int(distances.argmin()), len(SHIFTS))
        mean, sd = means[i], sds[j]
    return float(distances.min())


def chance_misfit(n: int) -> float:
    """Measured: 1 in 100 samples of n Gaussian cells has more, from n = 30 to 8,000."""
    return 1.25 / math.sqrt(max(n, 1))
