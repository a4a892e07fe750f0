"""Standardised rows [1, x, y], stored by column so that every loop is long however few the columns.

`columns[j, i]` is cell j of row i, less the column's centre and over its spread.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .addresses import address_of, cell_at, prefetch
from .jit import subkernel
from .state import Dense

# Rows loaded at a time: they stay in cache between the residuals and the Gram update.
TILE_ROWS = 256
# Bytes between the cell being read and the one being fetched: enough to hide the wait for memory.
AHEAD = 8192
COLUMNS_AHEAD = 2


@subkernel
def copy_rows(X: NDArray, columns: NDArray) -> None:
    """Read X in the order in which it lies in memory."""
    m, d = X.shape
    for i in range(0, m - m % 4, 4):
        for j in range(d):
            prefetch(address_of(X) + 8 * (d * i + 4 * j) + AHEAD)
            for k in range(4):
                columns[j + 1, i + k] = X[i + k, j]
    for i in range(m - m % 4, m):
        for j in range(d):
            columns[j + 1, i] = X[i, j]


@subkernel
def standardise(y: NDArray, units: NDArray, columns: NDArray) -> bool:
    """Finish the first cells of `columns`, which hold x. Returns whether one is not finite.

    Such rows, and those with a wild cell, become 0 in every line, the first included.
    """
    m, q, excess, poison = len(y), len(units), 0.0, 0.0
    for i in range(m):
        columns[0, i], columns[q - 1, i] = 1.0, y[i]
    for j in range(1, q):
        line, centre, inverse, size = columns[j], units[j].centre, units[j].inverse_spread, 0.0
        for i in range(m):
            poison += 0.0 * line[i]
            line[i] = cell = (line[i] - centre) * inverse
            size += abs(cell)
        excess += size * units[j].inverse_wild
    for i in range(0 if excess <= 1.0 else m):
        excess = 0.0
        for j in range(1, q):
            excess += abs(columns[j, i]) * units[j].inverse_wild
        for j in range(0 if excess <= 1.0 else q):
            columns[j, i] = 0.0
    return math.isnan(poison)


@subkernel
def load(X: Dense, g: int, start: int, y: NDArray, units: NDArray, columns: NDArray) -> bool:
    """Standardise problem g's rows from `start`, whose targets are y."""
    m, d = len(y), len(X.columns)
    if not d:
        copy_rows(X.rows[g, start : start + m], columns)
    for j in range(d):
        line, address = columns[j + 1], X.columns[j] + 8 * start
        later = X.columns[(j + COLUMNS_AHEAD) % d] + 8 * (start + (j + COLUMNS_AHEAD) // d * m)
        for i in range(0, m, 8):
            prefetch(later + 8 * i)
        for i in range(m):
            line[i] = cell_at(address, i)
    return standardise(y, units, columns)


@subkernel
def mark_present(columns: NDArray, start: int, out: NDArray) -> None:
    """1 for each row from `start`, or 0 if it is wild or padding."""
    present = columns[0, start:]
    for i in range(len(out)):
        out[i] = present[i]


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
