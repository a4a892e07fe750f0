"""Standardised rows [1, x, y], stored by column so that every loop is long however few the columns.

`columns[j, i]` is cell j of row i, less the column's centre and over its spread.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import subkernel
from .prefetch import prefetch

# Rows loaded at a time: they stay in cache between the residuals and the Gram update.
TILE_ROWS = 256
# Bytes between the cell being read and the one being fetched: enough to hide the wait for memory.
AHEAD = 8192


@subkernel
def copy_by_column(X: NDArray, columns: NDArray) -> None:
    """Read X in the order in which it lies in memory."""
    m, d = X.shape
    blocked = m - m % 4 if X.strides[1] < X.strides[0] else 0
    for i in range(0, blocked, 4):
        for j in range(d):
            prefetch(X, 8 * (d * i + 4 * j) + AHEAD)
            for k in range(4):
                columns[j + 1, i + k] = X[i + k, j]
    for j in range(d):
        line, rest = columns[j + 1, blocked:], X[blocked:]
        for i in range(m - blocked):
            prefetch(X, X.strides[1] * (j + 2) + 8 * i)
            line[i] = rest[i, j]


@subkernel
def load(X: NDArray, y: NDArray, units: NDArray, columns: NDArray) -> int:
    """Fill the first cells of `columns`, and count the rows that are not finite.

    Those, and rows with a wild cell, become 0 in every line, the first included.
    """
    m, d = X.shape
    copy_by_column(X, columns)
    for i in range(m):
        columns[0, i], columns[d + 1, i] = 1.0, y[i]
    excess = 0.0
    for j in range(1, d + 2):
        line, centre, inverse, size = columns[j], units[j].centre, units[j].inverse_spread, 0.0
        for i in range(m):
            line[i] = cell = (line[i] - centre) * inverse
            size += abs(cell)
        excess += size * units[j].inverse_wild
    invalid = 0
    for i in range(0 if excess <= 1.0 else m):
        excess = poison = 0.0
        for j in range(1, d + 2):
            excess += abs(columns[j, i]) * units[j].inverse_wild
            poison += 0.0 * (X[i, j - 1] if j <= d else y[i])
        invalid += math.isnan(poison)
        for j in range(0 if excess <= 1.0 else d + 2):
            columns[j, i] = 0.0
    return invalid


@subkernel
def collect(columns: NDArray, start: int, factor: NDArray, buffer: NDArray) -> int:
    """Pack [1, x] of the rows from `start` whose factor is not 0, times it, and count them.

    The last line of `buffer` gets their places in `factor`.
    """
    held, places = 0, buffer[-1]
    for i in range(len(factor)):  # no branch: the rows come at random
        places[np.uintp(held)] = i
        held += factor[i] != 0.0
    for k in range(held):
        place = np.uintp(places[k])
        for j in range(len(columns) - 1):
            buffer[j, k] = factor[place] * columns[j, np.uintp(start) + place]
    return held
