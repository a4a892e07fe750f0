"""Finding the factors that a wide X holds as one-hot columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from .layouts import DENSEST, dense, dense_rows
from .memory import row_blocks
from .sampling import positions

# With fewer dummies than this, to treat them as any other columns costs little.
LEAST_DUMMIES = 100
# The other columns are copied, and each factor has a code in every row.
MOST_OTHERS, MOST_FACTORS = 32, 32
# A level with fewer rows may have no honest majority, so its dummy stays a column.
LEAST_ROWS = 10
# Rows of a dense X that show whether it is mostly 0.
PROBED_ROWS = 16


class Factors(NamedTuple):
    codes: tuple[NDArray, ...]  # of each row's level; 0 if it has none of the factor's dummies
    others: NDArray  # the numbers of the other columns


def compressed(X: Any) -> Any:
    """X as a CSR matrix if it is wide and mostly 0, or else None."""
    n, d = X.shape
    if d < LEAST_DUMMIES:
        return None
    if hasattr(X, "indptr"):
        return X
    probed = dense_rows(X, positions(n, PROBED_ROWS, 0))
    if np.count_nonzero(np.abs(probed) > 0) >= DENSEST * probed.size:
        return None
    return sparse.vstack([sparse.csr_array(dense(X[rows])) for rows in row_blocks(n, d)])


def find_factors(X: Any) -> Factors | None:
    """A factor is a run of columns of 0 and 1, of which no row has two."""
    n, d = X.shape
    stored, is_binary = np.bincount(X.indices, minlength=d), np.ones(d, bool)
    is_binary[X.indices[X.data != 1]] = False
    others = np.flatnonzero(~(is_dummy := is_binary & (stored >= LEAST_ROWS)))
    # Another column that is mostly 0 may be a dummy with wrong cells, which split its factor.
    if len(others) > MOST_OTHERS or (~is_binary & (2 * stored < n)).any():
        return None
    X = X[:, is_dummy] if len(others) else X
    before = np.append(np.int32(-1), X.indices)
    before[X.indptr] = -1
    last_met = np.full(X.shape[1], -1, before.dtype)  # the last earlier dummy that shares a row
    np.maximum.at(last_met, X.indices, before[:-1])
    starts = [0]
    for j, met in enumerate(last_met.tolist()):
        starts += [j] * (met >= starts[-1])
    if len(starts) > MOST_FACTORS:
        return None
    columns = np.arange(X.shape[1])
    factor = np.searchsorted(starts, columns, "right") - 1
    levels = np.zeros((len(columns), len(starts)), np.int32)
    levels[columns, factor] = columns - np.take(starts, factor) + 1
    return Factors(tuple((X @ levels).T.astype(np.intp, order="C")), others)
