"""A fit's `Law`, from one pass: a sandwich for a loss that caps and skips residuals."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from ..algorithms.fit import Absorbed, Basis, Fit, Reduced
from ..algorithms.least_squares import ALIASED, triangle
from ..data.layouts import in_place
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import Piece, add
from ..filter.model import scratch, sparse_tile, symmetric, tile
from ..kernels.moments import ROUNDING
from ..kernels.scores import TOTALS, Frame, Sums, sum_scores
from ..kernels.sparse import Compressed
from ..kernels.state import Block, repeated
from . import dependence
from .law import Law, count_parts

# Capping and skipping may take at most this share of the curvature in any direction. More is an
# accident of a few rows.
MAX_FLATTENING = 0.5
# Past this variance inflation, the jitter of a Gram matrix would show in the sixth digit.
NEEDS_QR = 1e5


def _spectrum(R: NDArray, fit_intercept: bool) -> tuple[NDArray, NDArray]:
    """The singular values of R with columns of one size, and their directions."""
    R[:, 0] *= fit_intercept
    size = np.hypot.reduce(R, axis=0)
    size[size == 0] = 1.0
    _, singular, right = np.linalg.svd(R / size, full_matrices=False)
    return singular, right / size


def _near_singular(
    fit: Fit, basis: Basis, g: int, fit_intercept: bool
) -> tuple[NDArray, NDArray, bool]:
    """One problem's whitener, the null space of its Gram matrix, and whether only QR finds them."""
    units, W = basis.units[g], basis.whitener[g]
    rank, by_qr = len(W) - (not fit_intercept) - len(fit.aliased.get(g, ())), True
    if g in fit.aliased:  # which may be all that is wrong
        singular, right = _spectrum(lapack.dtrtri(W.T)[0], fit_intercept)
        by_qr = not (rank and singular[rank] < 1 / NEEDS_QR < singular[rank - 1] ** 2)
    if by_qr:
        R = triangle(fit.rows.problems(slice(g, g + 1)), units)[:, :-1]
        penalty = np.diag(np.sqrt(units["penalty"][:-1]))
        singular, right = _spectrum(np.vstack([R, penalty]), fit_intercept)
        rank = min(int((singular > ALIASED).sum()), rank)
    return right[:rank] / singular[:rank, None], np.linalg.qr(right[rank:].T)[0], by_qr


def _whiteners(fit: Fit, basis: Basis, fit_intercept: bool) -> tuple[NDArray, NDArray, NDArray]:
    """`_near_singular`'s answers for every problem."""
    hard = (basis.inflation > NEEDS_QR).nonzero()[0].tolist()
    solved = [_near_singular(fit, basis, g, fit_intercept) for g in hard]
    nullity = max((null.shape[1] for _, null, _ in solved), default=0)
    W, nulls = basis.whitener.copy(), np.zeros((*basis.whitener.shape[:2], max(nullity, 1)))
    nulls[:, 0, 0], by_qr = not fit_intercept, np.zeros(len(W), bool)
    for g, (own, null, by_qr[g]) in zip(hard, solved, strict=True):
        W[g, : len(own)], W[g, len(own) :], nulls[g, :, : null.shape[1]] = own, 0.0, null
    return W, nulls, by_qr


def _readers(W: NDArray, lift: NDArray, units: NDArray) -> tuple[NDArray, NDArray]:
    """Those of a `Frame` whose z this `lift` whitens, and their sizes."""
    readers = np.zeros((*units.shape, units.shape[1]))
    readers[:, :-1, :-1] = inverse = W.mT @ lift
    offsets = (units["centre"] * units["inverse_spread"])[:, 1:-1]
    readers[:, -1, :-1] = inverse[:, 0] - np.vecmat(offsets, inverse[:, 1:])
    sizes = np.abs(readers).max(2, initial=1e-300)
    return readers / sizes[..., None], sizes


def _sum_piece(frame: Frame, lags: int | None, piece: Piece) -> tuple[tuple, list]:
    (problems, p, _), X = frame.whitener.shape, piece.X
    squares, gradient = np.zeros((2, problems, p, p)), np.zeros((problems, p))
    powers = np.zeros((problems, 3, p))
    sums = Sums(squares[0], squares[1], gradient, powers, np.zeros(problems, TOTALS))
    slots, room, parts = dependence.make_room(piece, p, lags, frame.counts)
    Z = sparse_tile(X, frame.units[0]) if isinstance(X, Compressed) else tile(p - 1)[0]
    block = Block(in_place(X) if isinstance(X, np.ndarray) else X, *piece[1:4])
    sum_scores(block, frame, sums, (slots, room), (Z, tile(p - 1)[0]), scratch(p - 1))
    return (squares, gradient, powers, sums.totals.view(np.float64)), parts


def _flattened_root(meat: NDArray, flat: NDArray) -> NDArray:
    """A root of the sandwich, from both whitened matrices."""
    values, vectors = np.linalg.eigh(meat if np.isfinite(meat).all() else np.nan_to_num(meat))
    root = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
    if not flat.any():
        return root
    lost, axes = np.linalg.eigh(flat)
    return (axes / (1 - np.clip(lost, 0, MAX_FLATTENING))[:, None]) @ (axes.mT @ root)


def _combine(left: tuple[tuple, list], right: tuple[tuple, list]) -> tuple[tuple, list]:
    return add(left[0], right[0]), dependence.combine(left[1], right[1])


def _r_squared(totals: Any, to_scales: NDArray, centred: bool) -> NDArray:
    spread = totals["squares"] - centred * totals["y"] * (totals["y"] / totals["weight"])
    share = totals["unexplained"] / to_scales / to_scales / spread
    return np.where(spread > 1e-12 * totals["squares"], 1 - share, np.nan)


def _squares_of(coef: NDArray, intercept: float, piece: Piece) -> NDArray:
    """The weight of the kept rows, and their sums of y, its square and the residual's."""
    X, y, weight = (each[piece.used > 0] for each in piece[:3])
    residuals, y = y - X @ coef - intercept, y - intercept
    return np.array([weight.sum(), weight @ y, weight @ y**2, weight @ residuals**2])


def _undetermined(fit: Fit, fit_intercept: bool) -> Law:
    sums = fit.rows.fold(partial(_squares_of, fit.coef[0], fit.intercept[0]), np.add)[:, None]
    totals = dict(zip(("weight", "y", "squares", "unexplained"), sums, strict=True))
    (problems, d), ones = fit.coef.shape, np.ones(len(fit.coef))
    root, null = np.full((problems, d + 1, 1), np.nan), np.zeros((problems, d + 1, 1))
    freedom = np.ones((problems, d + 1))
    return Law(
        np.zeros((problems, d)),
        freedom[:, 1:],
        ones,
        root,
        null,
        freedom,
        ones,
        _r_squared(totals, ones, fit_intercept),
    )


def _restored(law: Law, reduced: Reduced) -> Law:
    slopes = law.root[:, 1:] / law.spread[..., None]
    level = law.root[:, 0] - np.vecmat(law.centre, slopes)
    root = np.concatenate([level[:, None], reduced.back(slopes.mT).mT], axis=1)
    null, freedom = np.zeros((*root.shape[:2], 1)), np.empty(root.shape[:2])
    null[:, 0], freedom[:] = law.null[:, 0, :1], np.median(law.freedom, axis=1, keepdims=True)
    freedom[:, 0], centre = law.freedom[:, 0], np.tile(reduced.centre, (len(root), 1))
    return law._replace(
        centre=centre, spread=np.ones_like(centre), root=root, null=null, freedom=freedom
    )


def _absorbed_law(fit: Fit, basis: Absorbed, options: Options) -> tuple[Law, float]:
    """The effects use up degrees of freedom, except that clusters already allow for their own."""
    rows, inner = fit.rows, basis.fit.rows
    assert isinstance(rows, MemoryRows) and isinstance(inner, MemoryRows)
    kept, ways = rows.used > 0, () if rows.clusters is None else rows.clusters
    nested = [any(dependence.is_nested(codes, way, kept) for way in ways) for codes in rows.factors]
    law, step = find_law(basis.fit, options, 1 + int((basis.counts - 1) @ np.logical_not(nested)))
    if rows.relative and not len(ways):
        law = law._replace(
            freedom=1 / (1 / law.freedom + _hidden_share(fit) / dependence.BIAS_PER_FREEDOM)
        )
    within, whole = _squares(inner, law.unit[0], False), _squares(rows, law.unit[0], True)
    return law._replace(r_squared=1 - np.nan_to_num(1 - law.r_squared) * within / whole), step


def _hidden_share(fit: Fit) -> float:
    """Of the variance, that heavy rows hide in their own levels' effects, beyond the usual."""
    used, hidden = fit.rows.used, 0.0
    parts = used[kept := used > 0] ** (2 - fit.facts["power"][0])
    for codes in fit.rows.factors:
        leverage = used[kept] / np.bincount(codes[kept], used[kept])[codes[kept]]
        hidden += np.average(leverage, weights=parts) - leverage.mean()
    return max(hidden, 0.0)


def _squares(rows: MemoryRows, unit: float, centred: bool) -> float:
    """Of y in the kept rows."""
    weight = rows.weight * (rows.used > 0)
    y = (rows.y - (weight @ rows.y / weight.sum() if centred else 0.0)) / unit
    return float((weight * y) @ y)


def find_law(fit: Fit, options: Options, absorbed: int = 0) -> tuple[Law, float]:
    """Also how far the fit is from least squares with its weights, in standard errors."""
    if fit.repair:
        law, step = find_law(fit._replace(repair=None), options, absorbed)
        law.root[:, 1:] /= 1 - fit.repair.undecided[:, None]
        return law, step
    basis, fit_intercept = fit.basis, options.fit_intercept
    if basis is None:
        return _undetermined(fit, fit_intercept), 0.0
    if isinstance(basis, Absorbed):
        return _absorbed_law(fit, basis, options)
    if isinstance(basis, Reduced):
        law, step = find_law(basis.fit, options)
        return _restored(law, basis), step
    units, (W, null, by_qr) = basis.units, _whiteners(fit, basis, fit_intercept)
    centre, inverse = units["centre"][:, 1:-1], units["inverse_spread"][:, 1:-1]
    unit = np.where(noisy := fit.scale > 0, fit.scale, 1.0)
    to_scales, any_by_qr = 1 / (unit * units["inverse_spread"][:, -1]), np.count_nonzero(by_qr)
    lift = np.where(by_qr[:, None, None], np.eye(W.shape[1]), W) if any_by_qr else W
    readers, sizes = _readers(W, lift, units)
    outcomes, beta = repeated(fit.facts), basis.beta * to_scales[:, None]
    if options.eps == 0:
        outcomes["cutoff"] = np.inf
    rules = outcomes, not fit.rows.relative, not absorbed
    job = partial(_sum_piece, Frame(units, beta, W, by_qr, readers, sizes, *rules), options.lags)
    (squares, gradient, powers, totals), parts = fit.rows.fold(job, _combine, raw=not any_by_qr)
    meat, flat = lift @ symmetric(squares) @ lift.mT
    totals = totals.view(TOTALS)
    spare = totals["spare"]
    if absorbed:  # their leverages are not known, so all rows share one correction
        spare -= absorbed
        meat *= (totals["rows"] / spare)[:, None, None]
    # A rare level has few rows to inform it, and the fit ties the residuals of any rows together.
    freedom = 1 / (
        1 / count_parts(*powers.swapaxes(0, 1)) + (1 / spare - 1 / totals["rows"])[:, None]
    )
    if parts:
        readers[:, 0] = readers[:, -1]
        meat, freedom = dependence.meat_and_freedom(
            parts, lift, readers[:, :-1, :-1], totals, options.lags
        )
    root = W.mT @ _flattened_root(meat, flat)
    root, spare = root * noisy[:, None, None], np.maximum(spare, 1.0)
    root[(totals["spare"] < 0.5) | np.isnan(meat[:, 0, 0])] = np.nan

    gradient = np.matvec(lift, gradient) - np.matvec(W[..., 1:], (units["penalty"] * beta)[:, 1:-1])
    terms = np.vecdot(np.abs(beta), 1 + np.abs(units["centre"] * units["inverse_spread"]))
    steps = np.sqrt(np.vecdot(gradient, gradient)) - ROUNDING * terms * np.sqrt(totals["weight"])
    step = np.inf if totals["lost"].any() else float(steps.max(where=noisy, initial=0.0))
    r_squared = _r_squared(totals, to_scales, fit_intercept)
    r_squared[~noisy & ~np.isnan(r_squared)] = 1.0
    freedom = np.minimum(np.fmax(freedom, 1.0), spare[:, None])
    return Law(centre.copy(), 1 / inverse, unit, root, null, freedom, spare, r_squared), step
