"""Wrong cells in many rows: put in what each row's other cells predict, and filter the rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..data.layouts import dense
from ..data.memory import MemoryRows, row_blocks
from ..data.options import Options
from ..data.rows import Piece, Rows, join
from ..data.sampling import sample_size
from ..filter.cells import OUTER, CellLaw, Cells, Line, join_cells
from ..kernels.speckles import HIT_SHARE
from ..runtime.threads import serial_blas
from .auto import CUTOFF
from .fit import Fit, Method, Repair

# A cell tells whether y follows it if it would move y by this many sd.
TELLING = 2.0
# y may follow the replaced cells by this many sd, beyond chance. If more, the truth is a curve.
FOLLOWED = 0.2
# So it is if the outer cells that remain have lost this share of their slopes.
LOST = 0.25


def _line(fit: Fit) -> Line:
    return Line(fit.coef[0], fit.intercept.item(), fit.scale.item())


def _sample(rows: Rows, seed: int) -> tuple[NDArray, NDArray]:
    X, y, _, _ = rows.take(numbers := rows.draw(sample_size(rows.shape[1]), seed), weights=False)
    return X[0], (y - rows.offset_at(numbers))[0]


def _levels_off(X: NDArray, misses: NDArray, coef: NDArray) -> bool:
    """Whether the outer cells that were left in place carry plainly less than their slopes."""
    lift = (X - X.clip(*np.quantile(X, [OUTER, 1 - OUTER], axis=0))) @ coef
    straight = np.column_stack([np.ones(len(X)), X])
    lift -= straight @ np.linalg.lstsq(straight, lift)[0]
    size = np.linalg.norm(lift)
    return bool(-lift @ misses > max(LOST * size**2, size * misses.std()))


def _are_accidents(cells: Cells, repaired: NDArray, y: NDArray, line: Line) -> bool:
    """Whether y plainly ignores these cells, and follows the others. A curve fails that."""
    misses = y - repaired @ line.coef - line.intercept
    near = np.abs(misses) < CUTOFF * line.scale
    lifts = line.coef[cells.column] * (cells.value - cells.expected)
    telling = np.abs(lifts) > TELLING * line.scale
    followed = np.sign(lifts) * misses[cells.row].clip(-CUTOFF * line.scale, CUTOFF * line.scale)
    return bool(
        len(np.unique(cells.row[telling & near[cells.row]])) > HIT_SHARE * len(y) / 2
        and followed[telling].mean() < (FOLLOWED + 2 / np.sqrt(telling.sum())) * line.scale
        and not _levels_off(repaired[near], misses[near], line.coef)
    )


def _differ(line: Line, other: Line, X: NDArray) -> bool:
    """By more than chance would part two sound fits of these rows."""
    gap, size = X @ (line.coef - other.coef) + line.intercept - other.intercept, X.shape[1] + 1
    return bool(gap @ gap > line.scale**2 * (size + 2 * np.sqrt(2 * size)))


def _sharpened(line: Line, cells: Cells, X: NDArray, y: NDArray) -> Line:
    """With the noise of the rows that had no cell replaced, if there are enough of them."""
    misses = np.delete(y - X @ line.coef - line.intercept, cells.row)
    if len(misses := misses[np.abs(misses) < CUTOFF * line.scale]) < 2 * X.shape[1]:
        return line
    return line._replace(scale=float(np.sqrt(np.mean(misses**2))))


def _find(columns: CellLaw, line: Line | None, piece: Piece) -> list[Cells]:
    rows = np.flatnonzero(piece.weight[0])
    cells = columns.find(piece.X[0, rows], piece.net[0, rows], line)
    return [cells._replace(row=rows[cells.row] + piece.start)]


def _put_in(columns: CellLaw, line: Line | None, rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    cells = join_cells(rows.fold(partial(_find, columns, line), join))
    if sparse.issparse(rows.X):
        X = sparse.lil_array(rows.X, dtype=np.float64)
        X[cells.row, cells.column] = cells.expected
        return X.tocsr(), rows.y, rows.weight
    X = np.empty(rows.shape)
    for block in row_blocks(*rows.shape):
        X[block] = dense(rows.X[block])
    X[cells.row, cells.column] = cells.expected
    return X, rows.y, rows.weight


def _repaired(rows: Rows, columns: CellLaw, line: Line | None) -> Rows:
    repaired = rows.derive(partial(_put_in, columns, line))
    repaired.relative, repaired.factors = rows.relative, rows.factors
    return repaired


def repair(fit: Fit, options: Options, method: Method) -> Fit:
    """The fit of the repaired rows, if accidents in their cells have misled `fit`."""
    X, y = _sample(rows := fit.rows, options.random_state)
    plain = options._replace(alpha=0.0, l1=0.0)
    with serial_blas():
        columns = CellLaw.learn(X)
        cells = columns.find(X)
        if rows.factors:  # the effects of a misled fit hold the errors of their rows' cells
            rows = rows.using(None)
            rows.effects = method(_repaired(rows, columns, None), options).rows.effects
            y = _sample(rows, options.random_state)[1]
        for _ in range(2):  # by their places, and then with y
            line = _line(method(MemoryRows(cells.put_in(X), y), plain))
            sharp = _sharpened(line, cells, X, y)
            columns = columns.corrected(X, y, sharp)
            cells = columns.find(X, y, sharp)
        mended = cells.put_in(X)
        if not (_differ(line, _line(fit), mended) and _are_accidents(cells, mended, y, line)):
            return fit
        made = Repair(columns, sharp, rows, columns.undecided(X, mended, y, line))
    fit = method(_repaired(rows, columns, sharp), options)
    return fit._replace(repair=made, rival=fit.rival and fit.rival._replace(repair=made))


def find_cells(fit: Fit, seed: int) -> Cells:
    """Those that the fit replaced, or else those that it would suspect."""
    if fit.repair:
        columns, line, rows, _ = fit.repair
    else:
        line, rows = _line(fit), fit.rows
        X, y = _sample(rows, seed)
        columns = CellLaw.learn(X).corrected(X, y, line)
    return join_cells(rows.fold(partial(_find, columns, line), join))
