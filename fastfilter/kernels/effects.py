"""Passes over rows that have a level in each of several factors.

The levels of all factors share one numbering, and `effects` has a line for each. A row's deviation
is its cells [x, y] less the effects of its levels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel

# Rows whose deviations are held at a time, by column, so that loops over them are long.
STRETCH = 512


class Cells(NamedTuple):
    X: NDArray  # (rows, d)
    y: NDArray  # (rows,). If it is empty, every cell is taken for 0.
    levels: NDArray  # (factors, rows)
    weight: NDArray


@subkernel
def deviate(cells: Cells, effects: NDArray, start: int, m: int, out: NDArray) -> None:
    """Of m rows from `start`. `effects` has a line for each column."""
    X, y, last = cells.X[start:], cells.y[start:], len(effects) - 1
    for j in range(last + 1):
        line = out[j]
        for i in range(m):
            line[i] = 0.0
        for i in range(m if len(y) and j < last else 0):
            line[i] = X[i, j]
        for i in range(m if len(y) and j == last else 0):
            line[i] = y[i]
        for f in range(len(cells.levels)):
            levels, own = cells.levels[f, start:], effects[j]
            for i in range(m):
                line[i] -= own[levels[i]]


@kernel
def sum_levels(
    cells: Cells,
    effects: NDArray,
    factors: tuple[int, int],
    reach: NDArray,
    out: NDArray,
    room: NDArray,
) -> None:
    """Add the weighted deviations to the levels of a range of factors.

    A row's weight is divided by 1 plus the squares of its deviations times `reach`, if that is not
    empty. The weights are then summed too, in a last line of `out`.
    """
    n, columns = len(cells.weight), len(effects)
    for start in range(0, n, STRETCH):
        m, weight, given = min(STRETCH, n - start), room[columns], cells.weight[start:]
        deviate(cells, effects, start, m, room)
        for i in range(m):
            weight[i] = 1.0
        for j in range(len(reach)):
            for i in range(m):
                weight[i] += (room[j, i] * reach[j]) * (room[j, i] * reach[j])
        for i in range(m):
            weight[i] = given[i] / weight[i] if given[i] > 0.0 else 0.0
        for j in range(columns):
            for i in range(m):
                room[j, i] = room[j, i] * weight[i] if weight[i] > 0.0 else 0.0
        for f in range(factors[0], factors[1]):
            levels = cells.levels[f, start:]
            for j in range(len(out)):
                line, own = room[j], out[j]
                for i in range(m):
                    own[levels[i]] += line[i]


@kernel
def write_deviations(
    cells: Cells, effects: NDArray, totals: NDArray, X: NDArray, y: NDArray, room: NDArray
) -> None:
    """With `totals`, each level's weight, a row is measured from the other rows of its levels.

    X then has one more column: what those rows predict of y. If there are none, y is NaN.
    """
    n, d = len(cells.weight), len(effects) - 1
    for start in range(0, n, STRETCH):
        m, factor, weight = min(STRETCH, n - start), room[d + 1], cells.weight[start:]
        deviate(cells, effects, start, m, room)
        for i in range(m):
            factor[i] = 1.0
        for f in range(len(cells.levels) if len(totals) else 0):
            levels = cells.levels[f, start:]
            for i in range(m):
                others = totals[levels[i]] - weight[i]
                factor[i] *= totals[levels[i]] / others if others > 1e-9 * weight[i] else np.nan
        for i in range(m):
            for j in range(d):
                X[start + i, j] = room[j, i] * factor[i]
            y[start + i] = room[d, i] * factor[i]
        for i in range(m if len(totals) else 0):
            X[start + i, d] = cells.y[start + i] - y[start + i]
