"""Standardised rows [1, x, y], stored by column so that every loop is long however few the columns.

`columns[j, i]` is cell j of row i, less the column's centre and over its spread.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .addresses import address_of, cell_at, prefetch, transpose
from .jit import subkernel
from .state import Dense

# Rows loaded at a time: they stay in cache between the residuals and the Gram update.
TILE_ROWS = 256
# Bytes between the cell being read and the one being fetched: enough to hide the wait for memory.
AHEAD = 8192
COLUMNS_AHEAD = 2


@subkernel
def copy_rows(X: NDArray, numbers: NDArray, columns: NDArray) -> None:
    """These rows, or with no numbers all of them, in the order in which they lie in memory."""
    (m, d), listed = X.shape, len(numbers) > 0
    m = len(numbers) if listed else m
    if min(m, d) < 4:
        for i in range(m):
            for j in range(d):
                columns[j + 1, i] = X[np.uintp(numbers[i] if listed else i), j]
        return
    ahead = AHEAD // (8 * d) + 4
    for block in range(0, m, 4):
        i = min(block, m - 4)  # the last blocks overlap those before
        rows = i, i + 1, i + 2, i + 3
        if listed:
            rows = numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3]
        for k in range(i + ahead, i + ahead + 4):
            later = address_of(X) + 8 * d * (numbers[min(k, m - 1)] if listed else k)
            for j in range(0, d, 8):
                prefetch(later + 8 * j)
        for j in range(0, d, 4):
            transpose(X, rows, min(j, d - 4), columns, i)


@subkernel
def standardise(m: int, units: NDArray, columns: NDArray) -> bool:
    """Finish the first m cells of `columns`, which hold x and y. Returns whether one is not finite.

    Such rows, and those with a wild cell, become 0 in every line, the first included.
    """
    q, excess, poison = len(units), 0.0, 0.0
    for i in range(m):
        columns[0, i] = 1.0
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
        copy_rows(X.rows[g, start : start + m], X.columns, columns)
    for j in range(d):
        line, address = columns[j + 1], X.columns[j] + 8 * start
        later = X.columns[(j + COLUMNS_AHEAD) % d] + 8 * (start + (j + COLUMNS_AHEAD) // d * m)
        for i in range(0, m, 8):
            prefetch(later + 8 * i)
        for i in range(m):
            line[i] = cell_at(address, i)
    last = columns[len(units) - 1]
    for i in range(m):
        last[i] = y[i]
    return standardise(m, units, columns)


@subkernel
def mark_present(columns: NDArray, start: int, out: NDArray) -> None:
    """1 for each row from `start`, or 0 if it is wild or padding."""
    present = columns[0, start:]
    for i in range(len(out)):
        out[i] = present[i]


@subkernel
def collect(columns: NDArray, start: int, factor: NDArray, buffer: NDArray) -> int:
    """Pack [1, x] of the rows from `start` whose factor is not 0, times its root, and count them.

    The last line of `buffer` gets their places in `factor`.
    """
    held, places = 0, buffer[-1]
    for i in range(len(factor)):  # no branch: the rows come at random
        places[np.uintp(held)] = i
        held += factor[i] != 0.0
    for k in range(held):
        place = np.uintp(places[k])
        root = math.sqrt(factor[place])
        for j in range(len(columns) - 1):
            buffer[j, k] = root * columns[j, np.uintp(start) + place]
    return held
