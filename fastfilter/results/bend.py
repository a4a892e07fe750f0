"""Whether the kept residuals bend against a column or against the fitted values.

Each is given a broken line. What that explains of the residuals, beyond what the columns already
do, must be both large and more than chance.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import fdtrc

from ..data.rows import Piece
from ..kernels.scores import FULL_LEVERAGE
from ..runtime.threads import parallel_map

# Where the line may break, as quantiles. Unlike powers, the pieces give far rows no extra pull.
KNOTS = np.array([0.2, 0.5, 0.8])
# The chance of a false alarm on a linear table, shared among all that is tested.
FALSE_ALARMS = 0.005
# The share of the residual variance that a bend must explain.
MATERIAL = 0.05
# Cutting the long tail of skewed noise moves its mean by up to about this many mean deviations.
TRIMMING_BIAS = 2.0
# A column is more use to the reader than the fitted values, if it explains this much of theirs.
NEARLY = 0.8
# A sum of squares below this share of the one it came from is rounding.
NEGLIGIBLE = 1e-10
# Columns that are tested at once, which bounds the memory.
BATCH = 32


class Bend(NamedTuple):
    column: int | None  # of X, or None for the fitted values
    share: float  # of the variance of the kept residuals


def _standard(values: NDArray) -> NDArray:
    """Each line centred and brought within 1, so that squares neither overflow nor underflow."""
    values = values - values[:, :1]  # a constant becomes exactly 0
    values -= values.mean(1, keepdims=True)
    size = np.abs(values).max(1, keepdims=True)
    return values / np.where(size > 0, size, 1.0)


def _orthonormal(lines: NDArray, floor: NDArray | float) -> NDArray:
    """A basis of each stack of lines, with zeros for directions whose squares are below `floor`."""
    squares, axes = np.linalg.eigh(lines @ lines.mT)
    return (axes / np.sqrt(np.where(squares > floor, squares, np.inf))[..., None, :]).mT @ lines


def _hinges(values: NDArray) -> NDArray:
    """Shape (lines, knots, rows). Knots skip the ties at either end, such as a mass of zeros."""
    ordered = np.sort(values)
    first = (ordered == ordered[:, :1]).sum(1, keepdims=True)
    last = (ordered < ordered[:, -1:]).sum(1, keepdims=True)
    at = (first + KNOTS * (last - first)).astype(np.intp).clip(max=values.shape[1] - 1)
    hinges = values[:, None] - np.take_along_axis(ordered, at, 1)[..., None]
    return np.maximum(hinges, 0, out=hinges)


def _curves(values: NDArray, root_weight: NDArray, straight: NDArray) -> NDArray:
    """For each line of `values`, a basis of what its hinges add to the basis `straight`."""
    hinges = _hinges(values)
    hinges *= root_weight
    floor = NEGLIGIBLE * np.einsum("jkn,jkn->j", hinges, hinges)[:, None]
    flat = hinges.reshape(-1, len(root_weight))
    flat -= (flat @ straight.T) @ straight
    return _orthonormal(flat.reshape(hinges.shape), floor)


def _beyond_spread(curves: NDArray, bend: NDArray, noise: NDArray) -> NDArray:
    """The bend, less what trimming could have made of noise whose spread itself bends."""
    spread = curves @ np.abs(noise)
    along = bend @ spread / (spread @ spread or 1.0)
    return bend - np.clip(along, -TRIMMING_BIAS, TRIMMING_BIAS) * spread


def _chance(curves: NDArray, bend: NDArray, noise: NDArray, leverage: NDArray) -> float:
    """The p-value of a Wald test. Each row has its own variance, but no less than the mean."""
    own = np.einsum("kn,kn->n", curves, curves)
    free, count = (1 - leverage - own).clip(min=NEGLIGIBLE), round(own.sum())
    mean = max(noise @ noise / free.sum(), NEGLIGIBLE * (bend @ bend))
    variance = np.maximum((noise / free) ** 2 * (free > 1 - FULL_LEVERAGE), mean)
    statistic = bend @ np.linalg.lstsq((curves * variance) @ curves.T, bend, NEGLIGIBLE)[0]
    return float(fdtrc(count, free.sum(), statistic / count))


def find_bend(kept: Piece, fitted: NDArray, scale: float) -> Bend | None:
    """The largest bend in a sample of the kept rows, if there is one to speak of."""
    n, d = kept.X.shape
    if not scale or n < 2 * (d + 1 + len(KNOTS)):
        return None
    values = _standard(np.vstack([kept.X.T, fitted]))
    if not np.isfinite(values).all():
        return None
    # A line is taken out again, because a ridge penalty or a sample leaves one in the residuals.
    root_weight = np.sqrt(kept.used / kept.used.max())
    straight = _orthonormal(np.vstack([np.ones(n), values[:d]]) * root_weight, NEGLIGIBLE)
    whole = (kept.net - fitted) / scale * root_weight
    residual = whole - (straight @ whole) @ straight
    squares = residual @ residual
    if not squares > NEGLIGIBLE * (whole @ whole):
        return None
    leverage = np.einsum("jn,jn->n", straight, straight)

    @np.errstate(all="ignore")
    def bends_from(start: int) -> list[Bend]:
        bends = []
        curves = _curves(values[start : start + BATCH], root_weight, straight)
        sizes = curves @ residual
        shares = (sizes**2).sum(1) / squares
        for k in (shares > MATERIAL).nonzero()[0].tolist():
            noise = residual - sizes[k] @ curves[k]
            bend = _beyond_spread(curves[k], sizes[k], noise)
            material = bend @ bend > MATERIAL * squares
            if material and _chance(curves[k], bend, noise, leverage) < FALSE_ALARMS / (d + 1):
                bends.append(Bend(start + k if start + k < d else None, float(shares[k])))
        return bends

    bends = chain(*parallel_map(bends_from, range(0, d + 1, BATCH)))
    return max(bends, key=lambda b: b.share * (NEARLY if b.column is None else 1), default=None)
