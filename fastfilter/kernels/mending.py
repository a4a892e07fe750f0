"""For each flagged row, the one change that would best bring it back, and the company it keeps.

Costs are twice a negative log-probability, so that they add and compare across cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .state import record

# In place of the number of a variable.
TARGET, NO_CELL = -1, -2
# A cell is far from what its row predicts past this many sd.
FAR = 3.5
# A wrong number could have been any size: its log is taken as uniform over this many e-folds.
ERROR_RANGE = 8.0
# The cost of changing a value that no kept row has.
CERTAIN = -1e3

# A change to one variable. Moving it takes `off` from the squared distance and adds `moved` to r.
CHANGE = record(
    variable=np.intp,
    off=float,
    moved=float,
    give=float,  # the variance that the new value's own then adds to r
    cells=float,  # how many numbers it sets; or 0, to go to another level at this cost:
    cost=float,
)
BLAME = record(
    blamed=np.intp,  # a variable
    cost=float,
    least=float,  # the least squares, of x and r, that any change leaves
)


class Placed(NamedTuple):
    """Rows in standard coordinates. Each array has the axes (models, rows, ...)."""

    z: NDArray
    pull: NDArray
    squares: NDArray  # the squared distance
    r: NDArray
    per_sd: NDArray  # of y


class Honest(NamedTuple):
    """What a mended row must look like. Each array has a leading axis of models."""

    slopes: NDArray  # (d,), of y on z
    precisions: NDArray  # (d,), of each cell given the others
    levels: NDArray  # (2, d): the standard values of a two-valued column, or NaN
    limits: NDArray  # (2,): on r, and on the squared distance


@subkernel
def price(gain: float, cells: float) -> float:
    size = min(gain if gain > FAR * FAR else FAR * FAR, 1e300)
    return cells * math.log(size * (ERROR_RANGE * ERROR_RANGE / (2 * math.pi)))


@subkernel
def try_change(change: Any, squares: float, r: float, limits: NDArray, verdict: Any) -> None:
    new_r = (r + change.moved) / (1.0 + change.give)
    new_squares = squares * (1.0 - 1e-13) - change.off + new_r * new_r * change.give
    left = new_squares + new_r * new_r
    verdict.least = left if left < verdict.least else verdict.least
    if abs(new_r) <= limits[0] and new_squares <= limits[1]:
        cost = price(squares + r * r - left, change.cells) if change.cells else change.cost
        if left + cost < verdict.cost:
            verdict.blamed, verdict.cost = change.variable, left + cost


@subkernel
def switch_level(z: float, r: float, slope: float, levels: NDArray, change: Any) -> float:
    """How far the cell is from the other value of its column, or else from the likelier."""
    low, high = levels[0], levels[1]
    at_low, at_high = abs(z - low) < 1e-6, abs(z - high) < 1e-6
    fits_low = abs(r + slope * (z - low)) < abs(r + slope * (z - high))
    away = z - (low if at_high or (fits_low and not at_low) else high)
    # A level's share of the rows goes as one over its standard value.
    change.cost = 2.0 * math.log(abs(1.0 - away / z)) if at_low or at_high else CERTAIN
    return away


@kernel
def blame_rows(
    rows: Placed, honest: Honest, variables: NDArray, changes: NDArray, verdicts: NDArray
) -> None:
    """`variables` has the one that each column is by itself, or -1.

    Each row's `changes` are those to the other variables, and then one that is scratch.
    """
    for g in range(len(verdicts)):
        limits = honest.limits[g]
        for i in range(verdicts.shape[1]):
            verdict, change, matters = verdicts[g, i], changes[g, i, -1], False
            squares, r = rows.squares[g, i], rows.r[g, i]
            verdict.blamed, verdict.cost, verdict.least = NO_CELL, np.inf, squares
            for j in range(len(variables)):
                pull, own = rows.pull[g, i, j], honest.precisions[g, j]
                slope, away = honest.slopes[g, j] * rows.per_sd[g, i], pull / own
                if math.isnan(honest.levels[g, 0, j]):
                    matters |= pull * away > FAR * FAR and abs(slope * away) > limits[0]
                    change.give, change.cells = slope * slope / own, 1.0
                else:
                    away = switch_level(rows.z[g, i, j], r, slope, honest.levels[g, :, j], change)
                    change.give = change.cells = 0.0
                change.variable, change.moved = variables[j], slope * away
                change.off = away * (2.0 * pull - away * own)
                if change.variable >= 0:
                    try_change(change, squares, r, limits, verdict)
            for k in range(changes.shape[2] - 1):
                try_change(changes[g, i, k], squares, r, limits, verdict)
            # y can be to blame in a far row too, unless a far cell bears on the fit.
            y_explains = (squares <= limits[1] or not matters) and 2.0 * abs(r) > limits[0]
            if y_explains and not squares + price(r * r, 1.0) > verdict.cost:
                verdict.blamed = TARGET


@kernel
def keep_company(rows: Placed, anchors: Placed, needed: NDArray, together: NDArray) -> None:
    """Clear `together` unless a row is as close to so many anchors as honest rows are to others."""
    d = rows.z.shape[2]
    bound = (math.sqrt(2 * d + 2) + 1.0) ** 2  # their distance has about this mean, and an sd of 1
    for g in range(len(together)):
        for i in range(together.shape[1]):
            near, k = 0, 0
            while together[g, i] and near < needed[g] and k < anchors.r.shape[1]:
                step, overlap = rows.r[g, i] - anchors.r[g, k], 0.0
                for j in range(d if step * step < bound else 0):
                    overlap += rows.pull[g, i, j] * anchors.z[g, k, j]
                gap = rows.squares[g, i] - 2.0 * overlap + anchors.squares[g, k]
                near, k = near + (step * step < bound and gap + step * step < bound), k + 1
            together[g, i] = near >= needed[g]
