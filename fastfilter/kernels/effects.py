"""Passes over rows that have a level in each of several factors, in the order of the first.

The levels of all factors share one numbering. A row's deviation is its cells less the effects of
its levels. A level of the first factor is a run of rows, so it is solved for on the way.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .addresses import address_of, prefetch
from .jit import kernel, subkernel

# Whole levels are taken until they have this many rows, so that loops over rows are long.
STRETCH = 512
# Rows between the one being gathered and the one being fetched.
AHEAD = 48


class Layout(NamedTuple):
    starts: NDArray  # of each level of the first factor, and the end of the last
    others: NDArray  # (factors - 1, rows): each row's other levels


class LevelPass(NamedTuple):
    """What a pass reads. Any array but `weight` and `effects` may be empty, for none."""

    cells: NDArray  # (columns, rows), the last of them y. None means all 0.
    weight: NDArray
    effects: NDArray  # (columns, levels). Those of the first factor are rewritten.
    reach: NDArray  # a row's weight is over 1 plus the squares of its deviations times these
    totals: NDArray  # each level's weight, to measure a row from the other rows of its levels


@kernel
def order_rows(codes: NDArray, places: NDArray, order: NDArray) -> None:
    """A counting sort, which uses up `places`, each code's first. Negative codes are left out."""
    for i in range(len(codes)):
        if codes[i] >= 0:
            order[places[codes[i]]] = i
            places[codes[i]] += 1


@kernel
def gather(X: NDArray, y: NDArray, order: NDArray, first: int, cells: NDArray) -> None:
    d, last = X.shape[1], len(order) - 1
    for k in range(last + 1):
        row, later, place = np.uintp(order[k]), order[min(k + AHEAD, last)], np.uintp(first + k)
        prefetch(address_of(X) + 8 * d * later)
        prefetch(address_of(X) + 8 * d * later + 8 * d - 8)
        prefetch(address_of(y) + 8 * later)
        for j in range(d):
            cells[j, place] = X[row, j]
        cells[d, place] = y[row]


@subkernel
def less_others(job: LevelPass, layout: Layout, start: int, m: int, room: NDArray) -> None:
    for j in range(len(job.effects)):
        line, effects = room[j], job.effects[j]
        for i in range(m):
            line[i] = job.cells[j, np.uintp(start + i)] if len(job.cells) else 0.0
        for f in range(len(layout.others)):
            levels = layout.others[f, start:]
            for i in range(m):
                line[i] -= effects[levels[i]]


@subkernel
def centre_level(job: LevelPass, level: int, first: int, stop: int, room: NDArray) -> float:
    """Take the weighted mean out of these rows of `room`, and return their weight."""
    rows, weight, total = range(np.uintp(first), np.uintp(stop)), room[-1], 0.0
    if len(job.reach):
        for i in rows:
            squares = 1.0
            for j in range(len(job.reach)):
                size = (room[j, i] - job.effects[j, level]) * job.reach[j]
                squares += size * size
            weight[i] = weight[i] / squares if squares < np.inf else 0.0
    for i in rows:
        total += weight[i]
    for j in range(len(job.effects)):
        mean = 0.0
        for i in rows:
            mean += weight[i] * room[j, i]
        job.effects[j, level] = mean = mean / total if total > 0.0 else job.effects[j, level]
        for i in rows:
            room[j, i] -= mean
    return total


@subkernel
def write_rows(
    job: LevelPass, layout: Layout, start: int, m: int, room: NDArray, out: tuple[NDArray, NDArray]
) -> None:
    """With `totals`, X has one more column: what the other rows predict of y, or NaN if none do."""
    (X, y), d, factor, weight = out, len(job.effects) - 1, room[-2], job.weight[start:]
    for f in range(len(layout.others) if len(job.totals) else 0):
        levels = layout.others[f, start:]
        for i in range(m):
            factor[i] *= 1.0 - weight[i] / job.totals[levels[i]]
    for i in range(m):
        row, own = np.uintp(start + i), 1.0 / factor[i] if factor[i] > 1e-9 else np.nan
        for j in range(d):
            X[row, j] = room[j, i] * own
        y[row] = room[d, i] * own
        if len(job.totals):
            X[row, d] = job.cells[d, row] - y[row]


@kernel
def sweep_levels(
    job: LevelPass,
    layout: Layout,
    span: tuple[int, int],
    sums: NDArray,
    out: tuple[NDArray, NDArray],
    room: NDArray,
) -> None:
    """Centre a span of the first factor's levels, and add the deviations to the `sums` of the rest.

    A last line of `sums`, if there is one, gets the weights. `out`, unless it is empty, gets the
    deviations. `room` has two more lines than there are columns.
    """
    (_, y), starts, columns, level = out, layout.starts, len(job.effects), span[0]
    while level < span[1]:
        start, stop = starts[level], level + 1
        while stop < span[1] and starts[stop] - start < STRETCH:
            stop += 1
        m, weight, given = starts[stop] - start, room[-1], job.weight[start:]
        less_others(job, layout, start, m, room)
        for i in range(m):
            weight[i], room[-2, i] = given[i], 1.0
        for own in range(level, stop):
            first, end = starts[own] - start, starts[own + 1] - start
            total = centre_level(job, own, first, end, room)
            if len(sums) > columns:
                sums[columns, own] = total
            for i in range(first, end if len(job.totals) else 0):
                room[-2, i] -= weight[i] / total
        for f in range(len(layout.others)):
            levels = layout.others[f, start:]
            for j in range(len(sums)):
                line, totals = room[j], sums[j]
                for i in range(m):
                    totals[levels[i]] += weight[i] * line[i]
        if len(y):
            write_rows(job, layout, start, m, room, out)
        level = stop
