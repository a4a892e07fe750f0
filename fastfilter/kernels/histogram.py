"""Histograms of many projections of one sample, and the way back from cells to directions."""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel
from .products import STRETCH, add_dots, mix

# Equal bins cover this many sd on each side of 0, and the two outer ones take the rest.
BINS, REACH = 64, 4.0


@kernel
def count_cells(
    U: NDArray, Z: NDArray, first: int, offsets: NDArray, out: tuple[NDArray, NDArray, NDArray]
) -> None:
    """For each line of U Z from cell `first`, find each value's bin plus its offset, and count it.

    `out` has the cells, their counts, and room for a stretch of the lines.
    """
    width, middle, last = np.float32(BINS / 2 / REACH), np.float32(BINS / 2), np.float32(BINS - 1)
    cells, counts, scores = out
    for start in range(0, len(offsets), STRETCH):
        own = offsets[start : start + STRETCH]
        mix(U, Z, np.intp(0), first + start, len(own), scores)
        for k in range(len(cells)):
            line, tally = cells[k, start:], counts[k]
            for i in range(len(own)):
                place = scores[k, i] * width + middle
                place = place if place > 0 else np.float32(0)  # NaN too stays inside `counts`
                line[i] = own[i] + np.int32(place if place < last else last)
            for i in range(len(own)):
                tally[line[i]] += 1


@kernel
def pull_back(
    tables: NDArray, cells: NDArray, Z: NDArray, first: int, values: NDArray, sums: NDArray
) -> None:
    """Add to sums[k] the columns of Z from `first`, each times tables[k] at its cell."""
    for start in range(0, cells.shape[1], STRETCH):
        size = min(STRETCH, cells.shape[1] - start)
        for k in range(len(cells)):
            line = cells[k, start:]
            for i in range(size):
                values[k, i] = tables[k, line[i]]
        add_dots(values, Z, first + start, size, np.float64(1.0), np.bool_(False), sums)
