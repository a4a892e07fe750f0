"""The named state that kernels share. Each array has a leading axis of independent problems.

A standardised row is [1, x, y], each cell less its column's centre and over its spread. It has q
cells, of which the first p = q - 1 are the design.

Every type that a kernel takes is defined in this folder. The disk cache names types by their
module, and is renewed only when this folder changes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import inlined


def record(**fields: Any) -> np.dtype:
    """A type whose fields are attributes, in compiled code and outside it."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def repeated(records: NDArray, count: int = 1) -> NDArray:
    """Copies of some records. NumPy would make them field by field."""
    return np.ndarray(count * len(records), records.dtype, bytearray(records.tobytes()) * count)


UNIT = record(
    centre=float,
    inverse_spread=float,
    inverse_wild=float,  # a row is left out once its cells, times these, add up to 1
    penalty=float,  # on the squared coefficient
    discrete=bool,  # it varies, but most of its values repeat
    rare=bool,  # few of the pilot's rows are off its centre
)

FIT = record(
    # What a pass sums over the rows that it trusts.
    rows=float,
    squares=float,
    invalid=float,  # above 0 if a cell is not finite
    # What a step finds.
    terms=float,  # the effective number of coefficients
    inflation=float,  # the largest variance inflation
    noise=float,  # the sd of the residuals
    floor=float,  # residuals below this are rounding
    step=float,  # how far the fit moved, in standard errors in all
    # How the next pass judges rows.
    cutoff=float,  # unless 0, the limit follows the noise, at this many sd
    limit=float,  # a row with a larger residual is dropped
    partial=bool,  # more rows are about to sharpen the fit, so its doubt excuses no far row yet
    knee=float,  # past this residual, a row's pull stops growing
)

# How a finished fit treated its rows.
OUTCOME = record(
    cutoff=float,  # of the final check, in sd of a row's noise
    knee=float,  # past this many sd, a row's pull stops growing
    power=float,  # the variance of a row's noise goes as its weight to minus this
    typical=float,  # the weight of a row whose noise is the scale
    doubted=bool,  # a materially different reading came close
    speckled=bool,  # many rows seem to have a wrong cell
)


class Dense(NamedTuple):
    """X where it lies. It has no axis of problems if it lies by column."""

    rows: NDArray  # (rows, d), read-only; or else empty
    columns: NDArray  # the address of each, which the caller keeps alive; or else empty


class Drawn(NamedTuple):
    """A sample of each problem, in the user's units. It is read where it lies."""

    X: NDArray  # (rows, d), read-only
    y: NDArray  # (rows,), read-only
    numbers: NDArray  # of the sample's rows among those, read-only; the same for every problem
    sizes: NDArray  # how many of them are not padding


class Block(NamedTuple):
    """float64 rows in the user's units."""

    X: Any  # (rows, d), read-only; for a kernel, `Dense` or `Compressed`
    y: NDArray  # (rows,), read-only
    weight: NDArray  # (rows,), read-only: the user's, and 0 for padding
    used: NDArray  # (rows,): weight times trust; starts at 0, and a pass may rewrite it


class Fits(NamedTuple):
    """Weighted least-squares fits of standardised rows."""

    units: NDArray  # (q,) UNIT
    gram: NDArray  # (p, p), the lower triangle
    whitener: NDArray  # (p, p), lower triangular, with W gram W' = I
    beta: NDArray  # (q,), ending in -1, so that a row's residual is -beta.row
    gradient: NDArray  # (p,), the weighted sum of residual times design
    # (2, p): of the rows dropped by their residual, how many have each dummy, and their gradient
    dissent: NDArray
    facts: Any  # FIT


@inlined
def one_fit(fits: Fits, g: int) -> Fits:
    units, gram, whitener, beta = fits.units[g], fits.gram[g], fits.whitener[g], fits.beta[g]
    return Fits(units, gram, whitener, beta, fits.gradient[g], fits.dissent[g], fits.facts[g])


class Sums(NamedTuple):
    """What a pass over some rows adds to `Fits`."""

    gram: NDArray
    gradient: NDArray
    dissent: NDArray
    totals: NDArray  # (3, problems): the first fields of FIT


class Progress(NamedTuple):
    """How far a filter has got."""

    kept: NDArray  # (rows,), 1 or 0
    cut_in: NDArray  # (rows,), the round that cut each row, or -1
    room: NDArray  # how many more rows may go
    active: NDArray
    passed: NDArray  # it ended because no test fired


class Scratch(NamedTuple):
    """Room for a tile of rows. It has no axis of problems."""

    buffer: NDArray  # (p + 3, rows)
    residual: NDArray
    trust: NDArray
    first: NDArray
    second: NDArray
