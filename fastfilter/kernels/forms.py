"""Scores and weighted moments of standardised rows [1, x, y], a tile at a time.

Centring and whitening go into the coefficients of a form, so whitened rows are never stored.
`columns` and `buffer` are scratch for one tile, and `scores` start at 0.
"""

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, dtrmm
from .columns import TILE_ROWS, load
from .jit import kernel
from .moments import update_gram
from .products import apply_form
from .state import Dense

# What `score_forms` makes of each row.
LINEAR, QUADRATIC, LARGEST_CELL = range(3)


@kernel
def score_forms(
    X: Dense,
    y: NDArray,
    units: NDArray,
    columns: NDArray,
    buffer: NDArray,
    kind: int,
    form: NDArray,
    scores: NDArray,
) -> None:
    """form[0] . row, or row' form row for a lower triangle, or the largest cell of x in MADs."""
    q, stride = columns.shape
    for start in range(0, len(y), TILE_ROWS):
        part = slice(start, start + TILE_ROWS)
        load(X, np.intp(0), start, y[part], units, columns)
        out = scores[part]
        m = len(out)
        if kind == LINEAR:
            apply_form(form[0], columns, np.intp(0), 1.0, out)
        elif kind == QUADRATIC:
            for j in range(q):
                for i in range(m):
                    buffer[j, i] = columns[j, i]
            dtrmm(RIGHT, UPPER, PLAIN, PLAIN, m, q, 1.0, form, q, buffer, stride)
            for j in range(q):
                for i in range(m):
                    out[i] += columns[j, i] * buffer[j, i]
        else:
            for j in range(1, q - 1):
                for i in range(m):
                    cell = abs(columns[j, i])
                    out[i] = cell if cell > out[i] else out[i]


@kernel
def weighted_gram(
    X: Dense,
    y: NDArray,
    units: NDArray,
    columns: NDArray,
    buffer: NDArray,
    weight: NDArray,
    gram: NDArray,
) -> None:
    """Add the outer products of [1, x] to the lower triangle. Weights may be negative."""
    for start in range(0, len(y), TILE_ROWS):
        part = slice(start, start + TILE_ROWS)
        load(X, np.intp(0), start, y[part], units, columns)
        update_gram(columns, np.intp(0), weight[part], gram, buffer)
