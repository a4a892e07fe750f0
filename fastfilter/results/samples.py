"""Counts and bounded samples of the kept and the flagged rows, wherever the rows are."""

import zlib
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fitted import Fold, Piece

# A cause or a bend that is worth a line of the summary is plain in this many rows.
SAMPLE_ROWS = 4096
# Wide tables get fewer rows, so that a sample stays within 32 MB.
SAMPLE_CELLS = 1 << 22
# A sum of trusts can round to just below the weight.
FULL_TRUST = 1 - 1e-9


class Headcount(NamedTuple):
    """Of the rows that have weight."""

    kept: int
    flagged: int
    down_weighted: int  # of the kept


def is_flagged(weight: NDArray, used: NDArray) -> NDArray:
    return (used <= 0) & (weight > 0)


def count_rows(weight: NDArray, used: NDArray) -> Headcount:
    kept = used > 0
    masks = kept, is_flagged(weight, used), kept & (used < FULL_TRUST * weight)
    return Headcount(*(int(np.count_nonzero(mask)) for mask in masks))


def _draw(kept_share: float, flagged_share: float, piece: Piece) -> list[tuple[Piece, Piece]]:
    # Random, because tables have periods. Seeded by the rows, so that a summary is repeatable.
    luck = np.random.default_rng(zlib.crc32(piece.y.tobytes())).random(len(piece.y))
    kept = ((piece.used > 0) & (luck < kept_share)).nonzero()[0]
    flagged = (is_flagged(piece.weight, piece.used) & (luck < flagged_share)).nonzero()[0]
    return [(Piece(*(each[kept] for each in piece)), Piece(*(each[flagged] for each in piece)))]


def draw_samples(fold: Fold, count: Headcount, d: int) -> tuple[Piece, Piece]:
    """Some kept rows and some flagged rows: all of either kind, if they are few."""
    size = min(SAMPLE_ROWS, SAMPLE_CELLS // d)
    draw = partial(_draw, size / max(count.kept, 1), size / max(count.flagged, 1))
    kept, flagged = (
        Piece(*map(np.concatenate, zip(*pieces, strict=True)))
        for pieces in zip(*fold(draw, list.__add__), strict=True)
    )
    return kept, flagged
