"""Scores and weighted moments of standardised rows [1, x, y], a tile at a time.

Centring and whitening go into the coefficients of a form, so whitened rows are never stored.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import TILE_ROWS, load
from .jit import kernel, subkernel
from .moments import update_gram
from .products import apply_form
from .state import Dense, Scratch
from .triangles import times_lines

# What `score_forms` makes of each row.
LINEAR, QUADRATIC, LARGEST_CELL = range(3)

type Room = tuple[NDArray, Scratch]


@subkernel
def apply_quadratic(form: NDArray, columns: NDArray, buffer: NDArray, out: NDArray) -> None:
    """out = row' form row, for a lower triangle."""
    for j in range(len(form)):
        for i in range(len(out)):
            buffer[j, i] = columns[j, i]
    times_lines(form, buffer, np.intp(0), len(out))
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(form)):
        for i in range(len(out)):
            out[i] += columns[j, i] * buffer[j, i]


@kernel
def score_forms(
    X: Dense, y: NDArray, units: NDArray, room: Room, kind: int, forms: Any, lines: Any
) -> None:
    """form[0] . row, or the quadratic form, or the largest cell of x in MADs, from scores of 0.

    A second, linear form fills the second line, unless that is empty.
    """
    (columns, scratch), (form, second), (scores, others) = room, forms, lines
    for start in range(0, len(y), TILE_ROWS):
        part = slice(start, start + TILE_ROWS)
        load(X, np.intp(0), start, y[part], units, columns)
        out = scores[part]
        apply_form(second, columns, np.intp(0), 1.0, others[part])
        if kind == LINEAR:
            apply_form(form[0], columns, np.intp(0), 1.0, out)
        elif kind == QUADRATIC:
            apply_quadratic(form, columns, scratch.buffer, out)
        else:
            for j in range(1, len(columns) - 1):
                for i in range(len(out)):
                    cell = abs(columns[j, i])
                    out[i] = cell if cell > out[i] else out[i]


@kernel
def weighted_gram(
    X: Dense, y: NDArray, units: NDArray, room: Room, weight: NDArray, form: NDArray, gram: NDArray
) -> None:
    """Add the outer products of [1, x] to each problem's lower triangle. Weights may be negative.

    Unless the quadratic `form` is empty, it multiplies each weight that is not 0.
    """
    columns, scratch = room
    for g in range(len(gram)):
        for start in range(0, y.shape[1], TILE_ROWS):
            given = weight[g, start : start + TILE_ROWS]
            load(X, g, start, y[g, start : start + TILE_ROWS], units[g], columns)
            own = scratch.first[: len(given)]
            if form.size:
                apply_quadratic(form, columns, scratch.buffer, own)
            for i in range(len(own)):
                own[i] = given[i] * own[i] if form.size and given[i] else given[i]
            update_gram(columns, np.intp(0), own, gram[g], scratch.buffer)
