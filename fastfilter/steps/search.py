"""The moves of a filter on a batch of samples: refit, propose, test, cut."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import cuts, directions, scores, shape, tails, whiten
from ..kernels.moments import SCALE, WEIGHT
from ..kernels.units import INVERSE_SPREAD
from ..sources.base import Block, frozen
from ..support.rounds import Round
from .model import Model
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
        self.model, self.sizes, self.proposals = model, sizes, proposals
        # One allocation, which the allocator keeps for the next fit. It returns several smaller
        # ones to the system, and their page faults cost as much as the arithmetic.
        heights = (
            2 * (d + 2),
            d + 1,
            d + 1,
            whiten.LINES,
            directions.DIRECTIONS + 1,
            len(proposals),
        )
        slab, parts = np.empty((problems * sum(heights), m), np.float32), []
        for height in heights:
            parts.append(slab[: problems * height].reshape(problems, height, m))
            slab = slab[problems * height :]
        rows, self.columns, self.Z, self.lines, self.T, keys = parts
        self.rows = rows.reshape(problems, m, -1).view(np.float64)
        self.keys = keys.view(np.uint32)
        self.centres = np.empty((problems, len(proposals), scores.SCORE_FACTS))
        self.root = np.empty((problems, d + 1, d + 1), np.float32)
        self.V = np.empty((problems, directions.DIRECTIONS, d + 1), np.float32)
        self.kept, self.used = np.zeros((2, problems, m))
        self.gaussian = model.everyone.copy()
        self.cut_in = np.full((problems, m), -1, np.int8)
        self.fences = np.zeros((problems, rounds, 4, d + 2))
        self.verdicts = np.zeros((rounds, problems, tails.VERDICT))
        whiten.prepare(X, y, sizes, model.units, self.rows, self.columns, self.lines, self.kept)
        self.block = Block(X, y, frozen(self.kept), self.used)

    def refit(self, active: NDArray, noise_skew: float = shape.NOISE_SKEW_AFTER_CUT) -> None:
        """Fit the kept rows, take their residuals, and see whether they look Gaussian."""
        model = self.model
        model.refit(self.block, active)
        sample, fit = (self.rows, self.columns, self.kept), (model.beta, model.fit, model.grain)
        scratch = np.empty(self.kept.shape[1])
        shape.look_gaussian(active, *sample, *fit, noise_skew, self.lines, scratch, self.gaussian)

    def test(self, active: NDArray, least: NDArray, number: int) -> NDArray:
        """Each problem's best cut that leaves `least` rows. Its excess is 0 if no test fires."""
        model, Z, lines, T = self.model, self.Z, self.lines, self.T
        whiten.whiten(
            active, self.columns, self.kept, model.totals, model.whitener, self.root, Z, lines
        )
        directions.start_directions(
            active, Z, lines, self.columns, self.rows, POWER_STEPS, self.V, T
        )
        directions.power_iterate(active, Z, lines, POWER_STEPS, self.V, T)
        scores.score_rows(active, self.proposals, Z, lines, T, self.centres, self.keys)
        for g in active.nonzero()[0].tolist():
            self.keys[g].sort()
        sorted_tails, best = (self.keys, self.centres, T, lines), self.verdicts[number]
        limits = (model.fit, least, self.gaussian, np.empty(tails.VERDICT))
        tails.search_tails(active, self.proposals, tail_laws(), *sorted_tails, *limits, best)
        return best

    def cut(self, active: NDArray, number: int) -> None:
        """Drop the tail that this round's test has chosen, and put up its fence."""
        tested = (self.proposals, self.verdicts[number], self.keys, self.centres, self.V, self.root)
        fit = (self.model.beta, self.model.fit)
        cuts.cut(active, *tested, *fit, number, self.kept, self.cut_in, self.fences)

    def proposal(self, number: int) -> NDArray:
        return self.verdicts[number, :, tails.PROPOSAL].astype(np.intp)

    def set_aside(self, active: NDArray, proposal: int, share: float) -> NDArray:
        """Drop the top rows of one of this round's rankings, untested, and return their mask."""
        aside, (_, p, m) = np.zeros(self.kept.shape, bool), self.Z.shape
        for g in active.nonzero()[0]:
            count = int(share * max(self.model.totals[g, WEIGHT] - p, 0))
            aside[g, self.keys[g, proposal, m - count :] & scores.ROW_BITS] = True
        aside &= self.kept > 0
        self.kept[aside] = 0.0
        return aside

    def take_back(self, active: NDArray, aside: NDArray, cutoff: float) -> None:
        """Refit, and keep again the rows set aside that are within `cutoff` scales."""
        if not np.count_nonzero(active):
            return
        model = self.model
        model.refit(self.block, active)
        residual = np.matmul(self.rows, model.beta[:, :, None])[:, :, 0]
        self.kept[aside & (np.abs(residual) < cutoff * model.fit[:, SCALE, None])] = 1.0

    def undo(self, active: NDArray, number: int) -> None:
        """Take back the cut of this round."""
        back = active[:, None] & (self.cut_in == number)
        self.kept[back], self.cut_in[back] = 1.0, -1
        self.fences[active, number], self.verdicts[number, active] = 0.0, 0.0
        if np.count_nonzero(active):
            self.refit(active)

    def review_fences(self) -> None:
        model = self.model
        fit = (model.beta, model.fit)
        cuts.review_fences(
            self.gaussian, self.rows, self.lines, self.kept, self.cut_in, *fit, self.fences
        )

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
