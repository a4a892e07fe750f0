"""The moves of a filter on a batch of samples: refit, propose, test, cut."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import cuts, directions, tails, whiten
from ..kernels.moments import SCALE, WEIGHT
from ..kernels.units import INVERSE_SPREAD
from ..rounds import Round
from ..sources.base import Block, frozen
from .model import Model
from .nulls import tail_laws

# Steps of power iteration. The starts are informed and the steps are Newton's, so few are needed.
POWER_STEPS = 4


class Proposal(NamedTuple):
    """A way to rank rows. `kernels.tails` explains the fields."""

    name: str
    direction: int
    x_score: int
    uses_residual: bool
    tuned: bool


class Search:
    """The kept rows of each sample, their fit, and the cuts made so far."""

    def __init__(self, model: Model, X: NDArray, y: NDArray, sizes: NDArray, rounds: int) -> None:
        problems, m, d = X.shape
        self.model, self.sizes = model, sizes
        self.rows = np.empty((problems, m, d + 2))
        self.columns, self.Z = np.empty((2, problems, d + 1, m), np.float32)
        self.lines = np.empty((problems, whiten.LINES, m), np.float32)
        self.root = np.empty((problems, d + 1, d + 1), np.float32)
        self.V = np.empty((problems, directions.DIRECTIONS, d + 1), np.float32)
        self.T = np.empty((problems, directions.DIRECTIONS, m), np.float32)
        self.kept, self.used = np.zeros((2, problems, m))
        self.gaussian = np.ones(problems, bool)
        self.cut_in = np.full((problems, m), -1, np.int8)
        self.fences = np.zeros((problems, rounds, 4, d + 2))
        self.verdicts = np.zeros((rounds, problems, tails.VERDICT))
        whiten.prepare(X, y, sizes, model.units, self.rows, self.columns, self.lines, self.kept)
        self.block = Block(X, y, frozen(self.kept), self.used)

    def refit(self, active: NDArray) -> None:
        self.model.refit(self.block, active)

    def test(self, active: NDArray, proposals: NDArray, least: NDArray, number: int) -> NDArray:
        """Each problem's best cut that leaves `least` rows. Its excess is 0 if no test fires."""
        model, Z, lines, T = self.model, self.Z, self.lines, self.T
        problems, p, m = Z.shape
        fit = (model.totals, model.whitener, model.beta, model.fit)
        whiten.whiten(
            active,
            self.rows,
            self.columns,
            self.kept,
            *fit,
            self.root,
            Z,
            lines,
            np.empty(m),
        )
        directions.find_directions(
            active, Z, lines, self.columns, self.rows, POWER_STEPS, self.V, T
        )
        self.keys = np.empty((problems, len(proposals), m), np.uint32)
        self.centres = np.empty((problems, len(proposals), 3))
        tails.score_rows(active, proposals, Z, lines, T, self.centres, self.keys)
        for g in active.nonzero()[0]:
            self.keys[g].sort()
        room = (model.totals[:, WEIGHT] - least).astype(np.intp)
        sorted_tails = (self.keys, self.centres, T, lines)
        best = self.verdicts[number]
        tails.search_tails(
            active,
            proposals,
            tail_laws(),
            *sorted_tails,
            model.totals,
            model.fit,
            room,
            self.gaussian,
            p,
            best,
        )
        return best

    def cut(self, active: NDArray, proposals: NDArray, number: int) -> None:
        tested = (self.verdicts[number], self.keys, self.centres, self.V, self.root)
        fit = (self.model.beta, self.model.fit)
        cuts.cut(
            active,
            proposals,
            *tested,
            *fit,
            number,
            self.kept,
            self.cut_in,
            self.fences,
        )

    def proposal(self, number: int) -> NDArray:
        return self.verdicts[number, :, tails.PROPOSAL].astype(np.intp)

    def retry_tail(self, active: NDArray, proposal: int, share: float, cutoff: float) -> None:
        """Refit without the top rows of a ranking, and keep only those that then agree."""
        model, m = self.model, self.kept.shape[1]
        tails_aside = {}
        for g in active.nonzero()[0]:
            count = int(share * (model.totals[g, WEIGHT] - self.Z.shape[1]))
            rows = self.keys[g, proposal, m - count :] & tails.ROW_BITS
            tails_aside[g] = rows = rows[self.kept[g, rows] > 0]
            self.kept[g, rows] = 0.0
        self.refit(active)
        for g, rows in tails_aside.items():
            residual = self.rows[g, rows] @ model.beta[g]
            self.kept[g, rows] = np.abs(residual) < cutoff * model.fit[g, SCALE]

    def undo(self, active: NDArray, number: int) -> None:
        """Take back the cut of this round."""
        back = active[:, None] & (self.cut_in == number)
        self.kept[back], self.cut_in[back] = 1.0, -1
        self.fences[active, number], self.verdicts[number, active] = 0.0, 0.0

    def look_gaussian(self, active: NDArray) -> None:
        cuts.look_gaussian(active, self.columns, self.kept, self.gaussian)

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
                break
            direction = self.fences[g, number, 3, 1:-1] * self.model.units[g, INVERSE_SPREAD, 1:-1]
            dropped = rows[self.cut_in[g, : len(rows)] == number]
            test = (
                names[int(best[tails.PROPOSAL])],
                best[tails.PULL],
                best[tails.LIMIT],
            )
            found.append(Round(*test, best[tails.THRESHOLD], direction, dropped))
        return found
