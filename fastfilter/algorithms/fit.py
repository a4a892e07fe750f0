"""What every algorithm returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.options import Options
from ..data.rows import Rows
from ..filter.cells import CellLaw, Line
from ..filter.model import Model
from ..filter.rounds import Round
from ..kernels.state import OUTCOME, repeated
from .auto import CUTOFF

_PLAIN = np.array([(CUTOFF, np.inf, 0.0, 1.0, False, False)], OUTCOME)


class Basis(NamedTuple):
    """A fit in its own standard units, which spares inference a pass."""

    units: NDArray
    beta: NDArray
    whitener: NDArray
    inflation: NDArray


class Reduced(NamedTuple):
    """The same fit in other columns, which are 0 where X is at the `centre`."""

    fit: Fit
    back: Callable[[NDArray], NDArray]  # from their coefficients, along the last axis, to X's
    centre: NDArray


class Absorbed(NamedTuple):
    """A fit of what the effects of some factors leave."""

    fit: Fit
    counts: NDArray  # of each factor's levels in it


class Repair(NamedTuple):
    """What found the wrong cells of some rows."""

    columns: CellLaw
    line: Line
    rows: Rows
    undecided: NDArray  # the share of the information on each slope that it could not recover


class Fit(NamedTuple):
    """Arrays have a leading axis of problems. Only a lone problem has rounds, or a rival."""

    coef: NDArray
    intercept: NDArray
    scale: NDArray
    rows: Rows  # whose `used` are the weights of the fit
    facts: Any  # OUTCOME
    rounds: list[Round]  # the cuts made in the sample
    aliased: dict[int, tuple[int, ...]]  # the columns, of each problem that has any
    basis: Basis | Reduced | Absorbed | None = None  # None if the fit has no standard errors
    rival: Fit | None = None
    model: Model | None = None  # the default's, for other rows to be judged by
    penalties: tuple[float, float] | None = None  # `l1` and `alpha`, if they may have been chosen
    repair: Repair | None = None  # if `rows` has expected values in place of wrong cells

    @property
    def given(self) -> Any:
        """The rows with the user's own cells."""
        return self.repair.rows.using(self.rows) if self.repair else self.rows


type Method = Callable[[Any, Options], Fit]


def new_facts(problems: int) -> NDArray:
    return repeated(_PLAIN, problems)


def restore(fit: Fit, rows: Rows, back: Callable[[NDArray], NDArray], centre: NDArray) -> Fit:
    """A fit of other columns, as one of these rows."""
    coef = back(fit.coef)
    return fit._replace(
        coef=coef,
        intercept=fit.intercept - coef @ centre,
        rows=rows.using(fit.rows),
        rounds=[replace(cut, direction=back(cut.direction)) for cut in fit.rounds],
        aliased={},
        basis=Reduced(fit._replace(rival=None), back, centre),
        rival=fit.rival and restore(fit.rival, rows, back, centre),
    )
