"""Scores and weighted moments of standardised rows [1, x, y], a tile at a time.

Centring and whitening go into the coefficients of a form, so whitened rows are never stored.
`scratch` has shape (2, tile, d + 2), and `wild` has one cell for each row of a tile.
"""

from numpy.typing import NDArray

from .blas import LEFT, PLAIN, TRANSPOSED, UPPER, dgemv, dtrmm
from .jit import kernel
from .moments import update_gram
from .units import standardise


@kernel
def linear_scores(
    X: NDArray,
    y: NDArray,
    units: NDArray,
    scratch: NDArray,
    wild: NDArray,
    form: NDArray,
    out: NDArray,
) -> None:
    """out[i] = form . row"""
    rows, tile, q = scratch[0], len(wild), X.shape[1] + 2
    for start in range(0, len(X), tile):
        m = min(tile, len(X) - start)
        standardise(X[start : start + m], y[start : start + m], units, rows, wild)
        dgemv(TRANSPOSED, q, m, 1.0, rows, q, form, 1, 0.0, out[start:], 1)


@kernel
def quadratic_scores(
    X: NDArray,
    y: NDArray,
    units: NDArray,
    scratch: NDArray,
    wild: NDArray,
    lower: NDArray,
    out: NDArray,
) -> None:
    """out[i] = row' lower row. A triangle costs half of what a symmetric matrix would."""
    rows, image, tile, q = scratch[0], scratch[1], len(wild), X.shape[1] + 2
    for start in range(0, len(X), tile):
        m = min(tile, len(X) - start)
        standardise(X[start : start + m], y[start : start + m], units, rows, wild)
        for i in range(m):
            for j in range(q):
                image[i, j] = rows[i, j]
        dtrmm(LEFT, UPPER, TRANSPOSED, PLAIN, q, m, 1.0, lower, q, image, q)
        for i in range(m):
            total = 0.0
            for j in range(q):
                total += rows[i, j] * image[i, j]
            out[start + i] = total


@kernel
def largest_cells(
    X: NDArray, y: NDArray, units: NDArray, scratch: NDArray, wild: NDArray, out: NDArray
) -> None:
    """out[i] = the largest magnitude among the cells of x."""
    rows, tile = scratch[0], len(wild)
    for start in range(0, len(X), tile):
        m = min(tile, len(X) - start)
        standardise(X[start : start + m], y[start : start + m], units, rows, wild)
        for i in range(m):
            largest = 0.0
            for j in range(X.shape[1]):
                largest = max(largest, abs(rows[i, j + 1]))
            out[start + i] = largest


@kernel
def weighted_gram(
    X: NDArray,
    y: NDArray,
    units: NDArray,
    scratch: NDArray,
    wild: NDArray,
    weight: NDArray,
    gram: NDArray,
) -> None:
    """Add the outer products of [1, x] to the lower triangle. Weights may be negative."""
    rows, tile = scratch[0], len(wild)
    for start in range(0, len(X), tile):
        m = min(tile, len(X) - start)
        standardise(X[start : start + m], y[start : start + m], units, rows, wild)
        update_gram(rows, weight[start : start + m], gram, scratch[1])
