"""The arithmetic of a pass on a tile that holds only the standardised cells that are not 0.

Most columns of a sparse X have a centre of 0, so their zeros stay 0. Which rows to trust is
still decided in `kernels.sweep`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import columns, fences, moments, products, scores, sweep
from .jit import variant
from .state import Fits, Scratch


class Compressed(NamedTuple):
    """CSR rows of one problem, each with its columns in order."""

    starts: NDArray
    columns: NDArray
    cells: NDArray


class SparseTile(NamedTuple):
    """Standardised rows [1, x, y] in the same form. Every row has its first cell and its last."""

    starts: NDArray
    columns: NDArray
    cells: NDArray
    centred: NDArray  # the columns whose centre is not 0, in order, and then that of y
    transposed: NDArray  # the fit's whitener, so that a cell's image is one line
    image: NDArray  # (p,), scratch


@variant(columns.load, SparseTile)
def load(X: Compressed, g: int, start: int, y: NDArray, units: NDArray, tile: SparseTile) -> bool:
    held, last, poison = 0, len(units) - 1, 0.0
    for i in range(len(y)):
        at, stop, k, j, excess = X.starts[start + i], X.starts[start + i + 1], 0, 0, 0.0
        tile.starts[i], tile.columns[held], tile.cells[held] = held, 0, 1.0
        held += 1
        while j < last:  # merges the stored columns with the centred ones
            stored = X.columns[at] + 1 if at < stop else last + 1
            j = min(stored, tile.centred[k])
            given = X.cells[at] if j == stored else y[i] if j == last else 0.0
            at, k = at + (j == stored), k + (j == tile.centred[k])
            cell = (given - units[j].centre) * units[j].inverse_spread
            tile.columns[held], tile.cells[held], held = j, cell, held + 1
            excess, poison = excess + abs(cell) * units[j].inverse_wild, poison + 0.0 * given
        for at in range(held if excess <= 1.0 else tile.starts[i], held):
            tile.cells[at] = 0.0
    tile.starts[len(y)] = held
    return math.isnan(poison)


@variant(columns.mark_present, SparseTile)
def mark_present(tile: SparseTile, start: int, out: NDArray) -> None:
    for i in range(len(out)):
        out[i] = tile.cells[tile.starts[i]]


@variant(products.apply_form, SparseTile)
def apply_form(form: NDArray, tile: SparseTile, start: int, factor: float, out: NDArray) -> None:
    for i in range(len(out)):
        total = 0.0
        for at in range(tile.starts[i], tile.starts[i + 1]):
            total += form[tile.columns[at]] * tile.cells[at]
        out[i] = factor * total


@variant(fences.square_distances, SparseTile)
def square_distances(tile: SparseTile, start: int, forms: NDArray, out: NDArray) -> None:
    of_zeros = 0.0
    for j in range(1, forms.shape[1]):
        of_zeros += forms[1, j] * forms[0, j] * forms[0, j]
    for i in range(len(out)):
        total = of_zeros
        for at in range(tile.starts[i] + 1, tile.starts[i + 1]):
            j, cell = tile.columns[at], tile.cells[at]
            total += forms[1, j] * cell * (cell - 2.0 * forms[0, j])
        out[i] = max(total, 0.0)


@variant(products.add_sums, SparseTile)
def add_sums(tile: SparseTile, start: int, weight: NDArray, out: NDArray) -> None:
    for i in range(len(weight)):
        for at in range(tile.starts[i], tile.starts[i + 1] - 1):
            out[tile.columns[at]] += weight[i] * tile.cells[at]


@variant(moments.update_gram, SparseTile)
def update_gram(
    tile: SparseTile, start: int, change: NDArray, gram: NDArray, buffer: NDArray
) -> None:
    for i in range(len(change)):
        first = tile.starts[i]
        for at in range(first, tile.starts[i + 1] - 1 if change[i] else first):
            line, own = gram[tile.columns[at]], change[i] * tile.cells[at]
            for other in range(first, at + 1):
                line[tile.columns[other]] += own * tile.cells[other]


@variant(sweep.measure_suspects, SparseTile)
def measure_suspects(
    fit: Fits, tile: SparseTile, start: int, suspect: NDArray, buffer: NDArray
) -> int:
    held, image = 0, tile.image
    for i in range(len(suspect)):
        if not suspect[i]:
            continue
        for k in range(len(image)):
            image[k] = tile.transposed[0, k]
        for at in range(tile.starts[i] + 1, tile.starts[i + 1] - 1):
            j, cell = tile.columns[at], tile.cells[at]
            line, rest = tile.transposed[j, j:], image[j:]
            for k in range(len(rest)):
                rest[k] += cell * line[k]
        leverage = 0.0
        for k in range(len(image)):
            leverage += image[k] * image[k]
        buffer[-2, held], buffer[-1, held], held = leverage, i, held + 1
    return held


@variant(scores.place_rows, SparseTile)
def place_rows(frame: Any, g: int, tile: SparseTile, U: NDArray, leverage: NDArray) -> None:
    """The rows cannot be whitened."""
    for j in range(len(U)):
        products.apply_form(frame.readers[g, j], tile, np.intp(0), 1.0, U[j, : len(leverage)])
    for i in range(len(leverage)):
        leverage[i] = 0.0
        for at in range(tile.starts[i], tile.starts[i + 1] - 1):
            j = tile.columns[at]
            leverage[i] += frame.sizes[g, j] * tile.cells[at] * U[j, i]


@variant(scores.add_row, SparseTile)
def add_row(tile: SparseTile, i: int, factor: float, out: NDArray) -> None:
    for at in range(tile.starts[i], tile.starts[i + 1] - 1):
        out[tile.columns[at]] += factor * tile.cells[at]


@variant(sweep.count_dissent, SparseTile)
def count_dissent(fit: Fits, tile: SparseTile, start: int, held: int, scratch: Scratch) -> None:
    for k in range(held):
        i = np.intp(scratch.buffer[-1, k])
        for at in range(tile.starts[i] + 1, tile.starts[i + 1] - 1):
            j = np.intp(tile.columns[at])
            if fit.units[j].rare and scratch.trust[i] == 0.0:
                sweep.note_dissent(fit.dissent, j, tile.cells[at], scratch.residual[i])
