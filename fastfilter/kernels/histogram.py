"""Histograms of many projections of one sample, and the way back from cells to rows."""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel

# Equal bins cover this many sd on each side of 0, and the two outer ones take the rest.
BINS, REACH = 64, 4.0


@kernel
def count_cells(scores: NDArray, offsets: NDArray, cells: NDArray, counts: NDArray) -> None:
    """For each row of `scores`, find each value's bin plus its offset, and add it to `counts`."""
    width, middle, last = np.float32(BINS / 2 / REACH), np.float32(BINS / 2), np.float32(BINS - 1)
    for k in range(len(scores)):
        for i in range(len(offsets)):
            place = scores[k, i] * width + middle
            place = place if place > 0 else np.float32(0)  # NaN too stays inside `counts`
            cells[k, i] = offsets[i] + np.int32(place if place < last else last)
        for i in range(len(offsets)):
            counts[k, cells[k, i]] += 1


@kernel
def look_up(tables: NDArray, cells: NDArray, values: NDArray) -> None:
    """values[k, i] = tables[k, cells[k, i]]"""
    for k in range(len(cells)):
        for i in range(cells.shape[1]):
            values[k, i] = tables[k, cells[k, i]]
