"""The moves of a filter on a batch of samples: refit, propose, test, cut."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import cuts, directions, lump, scores, shape, tails, whiten
from ..kernels.moments import WEIGHT
from ..kernels.units import INVERSE_SPREAD
from ..sources.base import frozen
from ..support.rounds import Round
from .model import Model, NotFiniteError
from .nulls import tail_laws

# Steps of power iteration. The starts are informed and the steps are Newton's, so few are needed.
POWER_STEPS = 3


class Proposal(NamedTuple):
    """A way to rank rows. `kernels.scores` explains the fields."""

    name: str
    direction: int
    x_score: int
    uses_residual: bool
    tuned: bool


class Search:
    """The kept rows of each sample, their fit, and the cuts made so far."""

    def __init__(
        self, model: Model, X: NDArray, y: NDArray, sizes: NDArray, proposals: NDArray, rounds: int
    ) -> None:
        problems, m, d = X.shape
        self.model, self.proposals = model, proposals
        # One allocation, which the allocator keeps for the next fit. It returns several smaller
        # ones to the system, and their page faults cost as much as the arithmetic.
        heights = (2 * (d + 2), d + 2, 1, directions.DIRECTIONS, len(proposals))
        slab, parts = np.empty((problems * sum(heights), m), np.float32), []
        for height in heights:
            parts.append(slab[: problems * height].reshape(problems, height, m))
            slab = slab[problems * height :]
        columns, self.Z, leverage, self.T, keys = parts
        self.columns = columns.reshape(problems, d + 2, -1).view(np.float64)
        self.leverage, self.keys = leverage.reshape(problems, m), keys.view(np.uint32)
        self.centres = np.empty((problems, len(proposals), scores.SCORE_FACTS))
        self.root, self.work = (
            np.empty((d + 1, d + 1), np.float32),
            np.empty((2, max(d + 2, tails.VERDICT))),
        )
        self.V = np.empty((problems, directions.DIRECTIONS, d + 2), np.float32)
        self.kept, self.used, self.residual = np.zeros((3, problems, m))
        self.gaussian = model.everyone.copy()
        self.cut_in = np.full((problems, m), -1, np.int8)
        self.fences = np.zeros((problems, rounds, 4, d + 2))
        self.verdicts = np.zeros((rounds, problems, tails.VERDICT))
        if whiten.prepare(X, y, sizes, model.units, self.columns, self.residual, self.kept):
            raise NotFiniteError
        self.weight = frozen(self.kept)

    def refit(self, active: NDArray, noise_skew: float = shape.NOISE_SKEW_AFTER_CUT) -> None:
        """Fit the kept rows, take their residuals, and see whether they look Gaussian."""
        model = self.model
        model.refit(self.columns, self.weight, self.used, active)
        sample, fit = (self.columns, self.kept), (model.beta, model.fit, model.grain)
        shape.look_gaussian(active, *sample, *fit, noise_skew, self.residual, self.Z, self.gaussian)

    def test(self, active: NDArray, least: NDArray, number: int) -> NDArray:
        """Each problem's best cut that leaves `least` rows. Its rank is 0 if no test fires."""
        model, Z, leverage, V, T = self.model, self.Z, self.leverage, self.V, self.T
        whiten.whiten(
            active, self.columns, self.kept, model.totals, model.whitener, self.root, Z, leverage
        )
        fit = (model.gram, model.whitener, model.beta, model.units)
        directions.find_directions(active, Z, leverage, *fit, POWER_STEPS, self.work, V, T)
        scores.score_rows(active, self.proposals, Z, leverage, T, self.centres, self.keys)
        for g in active.nonzero()[0].tolist():
            self.keys[g].sort()
        sorted_tails, best = (self.keys, self.centres, V, T, Z), self.verdicts[number]
        limits = (model.fit, least, self.gaussian, self.work[0])
        tails.search_tails(active, self.proposals, tail_laws(), *sorted_tails, *limits, best)
        return best

    def cut(self, active: NDArray, number: int) -> None:
        """Drop the tail that this round's test has chosen, and put up its fence."""
        tested = (self.proposals, self.verdicts[number], self.keys, self.centres, self.V)
        fit = (self.model.whitener, self.model.beta, self.model.fit)
        cuts.cut(active, *tested, *fit, number, self.kept, self.cut_in, self.fences)

    def proposal(self, number: int) -> NDArray:
        return self.verdicts[number, :, tails.PROPOSAL].astype(np.intp)

    def set_aside(self, active: NDArray, proposal: int, share: float) -> NDArray:
        """Drop the top rows of one of this round's rankings, untested, and return their mask."""
        aside, (_, q, m) = np.zeros(self.kept.shape, bool), self.Z.shape
        for g in active.nonzero()[0]:
            count = int(share * max(self.model.totals[g, WEIGHT] - q + 1, 0))
            aside[g, self.keys[g, proposal, m - count :] & scores.ROW_BITS] = True
        aside &= self.kept > 0
        self.kept[aside] = 0.0
        return aside

    def set_lumps_aside(self, sizes: NDArray) -> NDArray | None:
        """Drop each sample's tight lump, untested, and return their mask if there is any."""
        aside = np.zeros(self.kept.shape, bool)
        scratch = np.empty((lump.TRIALS + 1, lump.PROBES), np.float32)
        if not lump.find_lumps(self.columns, self.kept, sizes, self.model.units, scratch, aside):
            return None
        self.kept[aside] = 0.0
        return aside

    def take_back(self, active: NDArray, aside: NDArray, cutoff: float) -> None:
        """Refit, and keep again the rows set aside that are within `cutoff` scales."""
        if not np.count_nonzero(active):
            return
        self.refit(active)
        self.kept[aside & (np.abs(self.residual) < cutoff)] = 1.0

    def undo(self, active: NDArray, number: int) -> None:
        """Take back the cut of this round."""
        back = active[:, None] & (self.cut_in == number)
        self.kept[back], self.cut_in[back] = 1.0, -1
        self.fences[active, number], self.verdicts[number, active] = 0.0, 0.0
        if np.count_nonzero(active):
            self.refit(active)

    def review_fences(self) -> None:
        rows = (self.columns, self.residual, self.leverage, self.kept, self.cut_in)
        scratch = np.empty(self.kept.shape[1])
        cuts.review_fences(self.gaussian, *rows, self.model.fit, self.fences, scratch)

    def rounds(self, g: int, rows: NDArray, names: list[str]) -> list[Round]:
        """The cuts made in sample g, whose rows have these numbers in the input."""
        found = []
        for number, best in enumerate(self.verdicts[:, g].tolist()):
            if not best[tails.RANK]:
                continue
            direction = self.fences[g, number, 3, 1:-1] * self.model.units[g, INVERSE_SPREAD, 1:-1]
            dropped = rows[self.cut_in[g, : len(rows)] == number]
            test = (
                names[int(best[tails.PROPOSAL])],
                best[tails.PULL],
                best[tails.LIMIT],
            )
            found.append(Round(*test, best[tails.THRESHOLD], direction, dropped))
        return found
