"""Errors that rows share: within clusters, or with their neighbours in time."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from ..data.rows import Piece
from .law import count_parts

# Codes stay below this, so two of them, or one and a problem's number, make one key.
CODES = 1 << 31
# So many rows mostly show at once that one factor is not nested in another.
FIRST_ROWS = 4096
# A variance that is a share b too low is made up for by b over this more in 1 / freedom. That is
# twice the slope of the log of Student's 97.5% point.
BIAS_PER_FREEDOM = 2.42


class Part(NamedTuple):
    """The sums of some clusters in one way. A key may come more than once."""

    way: int
    problems: NDArray
    keys: NDArray
    lines: NDArray  # see `kernels.scores.add_to_clusters`


def _number(keys: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct keys, or a few more, and each one's place among them."""
    low, high = keys.min(), keys.max()
    if high - low < 2 * len(keys):  # a table spares the sort
        return np.arange(low, high + 1), keys - low
    return np.unique(keys, return_inverse=True)


def make_room(
    piece: Piece, p: int, lags: int | None, counts: bool
) -> tuple[NDArray, NDArray, list[Part]]:
    """Each row's slot in each way, the lines of all slots, and those lines by way."""
    (problems, m), owners = piece.y.shape, np.arange(len(piece.y))
    if lags is not None:
        slots, room = np.arange(problems * m).reshape(1, problems, m), np.zeros((problems * m, p))
        copies = (piece.weight if counts else piece.weight > 0).astype(np.intp)
        return slots, room, [Part(0, owners, copies, room)]
    if piece.clusters is None:
        return np.empty((0, 0, 0), np.intp), np.empty((0, 0)), []
    ways = list(piece.clusters.clip(0))
    ways += [ways[0] * CODES + ways[1]] if len(ways) == 2 else []
    slots, found, first = np.empty((len(ways), problems, m), np.intp), [], 0
    for way, codes in enumerate(ways):
        keys, places = _number(codes.ravel())
        pairs, places = (
            _number(places + owners.repeat(m) * len(keys))
            if problems > 1
            else (np.arange(len(keys)), places)
        )
        slots[way] = (first + places).reshape(problems, m)
        found.append(
            (pairs // len(keys), keys[pairs % len(keys)], slice(first, first + len(pairs)))
        )
        first += len(pairs)
    room = np.zeros((first, 3 * p + 4))
    return slots, room, [Part(way, *each[:2], room[each[2]]) for way, each in enumerate(found)]


def _merged(parts: list[Part]) -> Part:
    """The parts of a lone problem in one way."""
    if len(parts) == 1:
        return parts[0]
    keys, places = _number(np.concatenate([part.keys for part in parts]))
    adding = sparse.csc_array(
        (np.ones(len(places)), places, np.arange(len(places) + 1)), (len(keys), len(places))
    )
    lines = adding @ np.concatenate([part.lines for part in parts])
    return Part(parts[0].way, np.zeros(len(keys), np.intp), keys, lines)


def combine(left: list[Part], right: list[Part]) -> list[Part]:
    """Parts that overlap are merged once the later outweigh the first, so the work stays linear."""
    parts, found = left + right, []
    for way in sorted({part.way for part in parts}):
        first, *later = own = [part for part in parts if part.way == way]
        apart = (
            all(one.keys[-1] <= other.keys[0] < other.keys[-1] for one, other in pairwise(own))
            if first.keys.ndim == 1
            else True
        )
        if apart or sum(len(part.keys) for part in later) < len(first.keys):
            found += own
        elif all(np.array_equal(part.keys, first.keys) for part in later):
            found.append(first._replace(lines=sum((part.lines for part in later), first.lines)))
        else:
            found.append(_merged(own))
    return found


def is_nested(levels: NDArray, clusters: NDArray, rows: NDArray) -> bool:
    """Whether each level has the marked rows in one cluster."""
    if np.array_equal(levels, clusters):
        return True
    home = np.empty(levels.max() + 1, np.intp)
    for part in (slice(FIRST_ROWS), slice(None)):
        own, theirs = levels[part][rows[part]], clusters[part][rows[part]]
        home[own] = theirs
        if not np.array_equal(home[own], theirs):
            return False
    return True


def _by_problem(part: Part, problems: int) -> NDArray:
    """Shape (problems, clusters, line), padded with zeros."""
    if problems == 1:
        return part.lines[None]
    places = np.arange(len(part.keys)) - np.searchsorted(part.problems, part.problems)
    lines = np.zeros((problems, places.max() + 1, part.lines.shape[1]))
    lines[part.problems, places] = part.lines
    return lines


def _cluster_freedom(lines: NDArray, count: NDArray) -> NDArray:
    """From how evenly the clusters inform each coefficient, if their rows share one error.

    Uneven clusters make the variance both noisier and too low. Fewer degrees of freedom allow for
    both, and leave the standard error the usual one.
    """
    p = lines.shape[2] // 3 - 1
    pull, weight, (squares, own) = lines[..., -4], lines[..., -3], lines[..., -2:].sum(1).T
    shared = (np.vecdot(pull, pull) / squares - 1) / (np.vecdot(weight, weight) / own - 1)
    shared = np.nan_to_num(shared).clip(0, 1)[:, None, None]
    parts = shared * lines[..., p : 2 * p] ** 2 + (1 - shared) * lines[..., 2 * p : 3 * p]
    squares = parts * parts
    crowding = 1 / count_parts(
        parts.sum(1), squares.sum(1), np.einsum("gkp,gkp->gp", squares, parts)
    )
    bias = 2 * (crowding - 1 / count[:, None])
    return np.minimum(1 / (crowding + bias / BIAS_PER_FREEDOM).clip(min=1e-300), count[:, None] - 1)


def _clustered(parts: list[Part], lift: NDArray, totals: Any) -> tuple[NDArray, NDArray]:
    meat, freedom, p = np.zeros(lift.shape), np.full(lift.shape[:2], np.inf), lift.shape[1]
    for way in sorted({part.way for part in parts}):
        lines = _by_problem(_merged([part for part in parts if part.way == way]), len(totals))
        # Whitened first, so that the rank of a few clusters is not lost in rounding.
        scores, count = lines[..., :p] @ lift.mT, np.count_nonzero(lines[..., -1], axis=1)
        factor = np.where(count > 1, count / (count - 1), np.nan) * (-1 if way == 2 else 1)
        meat += scores.mT @ scores * factor[:, None, None]
        if way < 2:
            freedom = np.minimum(freedom, _cluster_freedom(lines, count))
    return meat * ((totals["rows"] - 1) / totals["spare"])[:, None, None], freedom


def _newey_west(
    parts: list[Part], readers: NDArray, totals: Any, lags: int
) -> tuple[NDArray, NDArray]:
    """Bartlett's weights give the squares of the sums of every run of lags + 1 rows."""
    problems, p, _ = readers.shape
    scores = np.concatenate([part.lines.reshape(problems, -1, p) for part in parts], axis=1)
    present = np.hstack([part.keys for part in parts])
    if problems == 1:  # the rows that were left out take no time, and copies take theirs
        scores = (scores / present.clip(1)[..., None]).repeat(present[0], axis=1)
    n, width = scores.shape[1], min(lags, scores.shape[1]) + 1
    runs = np.zeros((problems, n + width - 1, p))
    np.cumsum(scores, axis=1, out=runs[:, :n])
    runs[:, n:] = runs[:, n - 1 : n]
    runs[:, width:] -= runs[:, :-width].copy()
    meat = runs.mT @ runs * (totals["rows"] / totals["spare"] / (lags + 1))[:, None, None]
    # What those weights miss, if each coefficient's scores fade at the rate of their first lag.
    own = scores @ readers.mT
    rate = np.einsum("gtp,gtp->gp", own[:, 1:], own[:, :-1]) / np.einsum("gtp,gtp->gp", own, own)
    kept = np.count_nonzero(scores.any(2), axis=1) / present.sum(1)  # a gap breaks a pair
    rate = np.nan_to_num(rate / kept[:, None]).clip(0, 0.99)
    missed = 2 * rate * (1 - rate ** (lags + 1)) / (1 - rate**2) / (lags + 1)
    bias = missed / (1 - missed) + lags / totals["rows"][:, None]
    return meat, 1 / ((2 * lags / 3 + 1) / totals["spare"][:, None] + bias / BIAS_PER_FREEDOM)


def meat_and_freedom(
    parts: list[Part], lift: NDArray, readers: NDArray, totals: Any, lags: int | None
) -> tuple[NDArray, NDArray]:
    """`lift` whitens the scores, and `readers` take them to each coefficient's own."""
    if lags is None:
        return _clustered(parts, lift, totals)
    meat, freedom = _newey_west(parts, readers, totals, lags)
    return lift @ meat @ lift.mT, freedom
