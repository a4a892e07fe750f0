"""The default: the paper's loop, with a null that rough tables can pass.

Search a sample: fit, rank the rows in several ways, cut the heavy tail that pulls the fit most,
and repeat until no test fires. Then readmit every row that agrees with the fit.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels import directions as along
from ..kernels import moments
from ..kernels.scores import DISTANCE, NOTHING, PROJECTION, SLANT
from ..kernels.shape import NOISE_SKEW, TAME_CUTOFF
from ..kernels.tails import GROSS, NO_CUT, RANK
from ..sources.base import Source, frozen
from ..steps.model import Model
from ..steps.search import Proposal, Search
from ..support.rounds import Round

PROPOSALS = (
    Proposal("residual", along.RESIDUAL_PULL, NOTHING, True, True),
    Proposal("residual times x", along.GRADIENT, PROJECTION, True, True),
    Proposal("residual times x", along.RESIDUAL_PULL, PROJECTION, True, True),
    Proposal("distance", along.FAR_PULL, DISTANCE, False, True),
    Proposal("x where residuals are large", along.GRADIENT, PROJECTION, False, True),
    Proposal("heavy tail in x", along.TAILS_PULL, PROJECTION, False, True),
    Proposal("heavy tail in x", along.TAILS_AXIS, PROJECTION, False, False),
    Proposal("principal axis", along.AXIS, PROJECTION, False, False),
    Proposal("skew in x", along.SKEW_FIT, PROJECTION, False, False),
    Proposal("fitted value", along.FIT, PROJECTION, False, False),
    Proposal("cluster in x and residual", along.SLANT_FAR, SLANT, False, True),
    Proposal("cluster in x and residual", along.SLANT_TAILS, SLANT, False, True),
    Proposal("cluster in x and residual", along.SLANT_SPLIT, SLANT, False, True),
)
_PROPOSALS = np.array([proposal[1:] for proposal in PROPOSALS], np.intp)
_USES_RESIDUAL = np.array(
    [proposal.uses_residual or proposal.x_score == SLANT for proposal in PROPOSALS]
)

# Each round takes the worst group, so a few suffice; the bound makes the time linear in the rows.
MAX_ROUNDS = 10
CUTOFF = TAME_CUTOFF
# On this few rows, readmission starts at this part of the cutoff: a few bad rows that are still
# in inflate the scale enough to hide themselves.
FEW_ROWS, FIRST_CUTOFF = 120, 0.8
# After a cut by x on a rough table, this share of the largest residuals sits out one refit, and
# returns if within this many of that trimmed fit's scales.
ASIDE_SHARE, ASIDE_CUTOFF = 0.2, 4.0
# Enough for a rare level to lose all its rows, fall to its majority and settle.
MAX_READMISSIONS, MAX_PASSES = 9, 8
# Readmission has settled when a step moves the fit by this many standard errors in all.
SETTLED = 0.3
# A pass over all rows is dear, and the next step is a fifth of the last at most. So confirming
# ends at a step that no single row's change of sides explains, plus this for each coefficient.
CONFIRMED, CONFIRMED_EACH = 1.5, 0.2


def search(model: Model, X: NDArray, y: NDArray, sizes: NDArray, eps: float | None) -> Search:
    """Filter the samples. Afterwards `model` is the fit of the rows that passed."""
    state = Search(model, X, y, sizes, _PROPOSALS, MAX_ROUNDS)
    active = model.everyone
    # A lump that agrees with the other rows' fit comes back, to be tested like any rows.
    if (aside := state.set_lumps_aside(sizes)) is not None:
        state.take_back(np.count_nonzero(aside, axis=1) > 0, aside, ASIDE_CUTOFF)
    state.refit(active, NOISE_SKEW)
    # Half of the spare rows must stay. Cuts take honest rows too, up to one for each bad one.
    least = 0.5 * (sizes + model.fit[:, moments.TERMS] - 0.01)
    if eps is not None:
        least = np.maximum(least, sizes * (1 - 2 * eps) - 1)
    for number in range(MAX_ROUNDS):
        rank = state.test(active, least, number)[:, RANK]
        active = rank > NO_CUT
        if not np.count_nonzero(active):
            break
        state.cut(active, number)
        rough = active & ~state.gaussian
        # On a rough table, a cut by x alone can leave a cluster of large residuals in charge.
        if np.count_nonzero(rough):
            blind = (rank == GROSS) & ~(state.gaussian | _USES_RESIDUAL[state.proposal(number)])
            state.take_back(blind, state.set_aside(blind, 0, ASIDE_SHARE), ASIDE_CUTOFF)
        state.refit(active)
        # A subtle pull is evidence only if the rows look Gaussian before or after. Elsewhere the
        # search ends, and only a cut by residual stays, as a start for readmission.
        ended = rough & ~state.gaussian & (rank < GROSS)
        if np.count_nonzero(ended):
            by_x = ~_USES_RESIDUAL[state.proposal(number)]
            if number == 0:  # a first cut by residual may only have begun to unmask a gross group
                ended &= by_x
            state.undo(ended & by_x, number)
            state.gaussian &= ~ended  # whatever the refit made of them
            active = active & ~ended
            if not np.count_nonzero(active):
                break
    if np.count_nonzero(state.verdicts):
        state.review_fences()
    return state


def _confirmed(d: int) -> float:
    return float(CONFIRMED + CONFIRMED_EACH * d**0.5)


def readmit(state: Search, sizes: NDArray, settled: float) -> None:
    """Refit on the rows that agree with the fit, until they stop changing."""
    model, fences, few_rows = state.model, state.fences, sizes <= FEW_ROWS
    present = (np.arange(state.used.shape[1]) < sizes[:, None]).astype(np.float64)
    rows = state.columns, frozen(present), state.used
    if np.count_nonzero(few_rows):
        model.refit(*rows, few_rows, FIRST_CUTOFF, fences)
    active = model.everyone
    for _ in range(MAX_READMISSIONS):
        model.refit(*rows, active, 1.0, fences)
        active = active & model.unsettled(settled)
        if not np.count_nonzero(active):
            break


def confirm(
    model: Model, source: Source, total: float, alpha: float, fences: NDArray, afresh: bool
) -> None:
    """Check every row against the sample's fit, then against the fit of all that agreed."""
    if alpha:
        model.set_judging_ridge(alpha, total)
    passes = model.refit_source(source, 1.0, fences, afresh)
    while passes < MAX_PASSES:
        passes += model.refit_source(source, 1.0, fences)
        if not model.unsettled(_confirmed(source.shape[1]))[0]:
            break
    if alpha:
        model.shrink(alpha)


def fit_samples(
    X: NDArray,
    y: NDArray,
    sizes: NDArray,
    eps: float | None,
    fit_intercept: bool,
    alpha: float,
    final: bool = True,
) -> Search:
    """Fit a batch of read-only samples, each padded with zeros past its size.

    The fits are in `.model`, and each row's trust in `.used`. They are `final` unless more rows
    are to confirm them.
    """
    model = Model(X, y, sizes, fit_intercept)
    if alpha:
        model.set_judging_ridge(alpha, sizes)
    state = search(model, X, y, sizes, eps)
    if not fit_intercept:
        model.pin_intercept()
        model.refit(state.columns, state.weight, state.used, model.everyone)
    settled = SETTLED if final else _confirmed(X.shape[2])
    readmit(state, sizes, settled)
    if alpha and final:
        model.shrink(alpha)
    return state


def rounds(state: Search, g: int, rows: NDArray) -> list[Round]:
    """The cuts made in sample g, whose rows have these numbers in the input."""
    return state.rounds(g, rows, [proposal.name for proposal in PROPOSALS])
