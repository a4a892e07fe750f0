"""The loop that every method shares: fit, propose scores, test, cut."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.state import Progress
from ..kernels.tails import TAIL, cut_tails, search_tails
from .model import Model


class Suspicion(NamedTuple):
    """Lines of scores whose tails may be too heavy, and the law that each has on honest rows."""

    test: str
    scores: NDArray  # (problems, lines, rows), or (rows,). Rows that are gone are absent or inf.
    laws: NDArray  # (lines,)
    direction: NDArray | None = None
    spectrum: tuple[float, float] | None = None  # the eigenvalue that was too large, and its limit


class Kept(ABC):
    """A batch of problems under a filter: the rows that each has kept so far, and their fit."""

    def __init__(self, model: Model, weight: NDArray, room: NDArray) -> None:
        """`weight` is 1 or 0, and each problem may lose `room` more rows."""
        cut_in, passed = np.empty(weight.shape, np.int8), np.zeros(len(room), bool)
        cut_in.fill(-1)
        self.model, self.progress = model, Progress(weight, cut_in, room, ~passed, passed)
        self.cuts = 0

    @abstractmethod
    def refit(self) -> None:
        """Downdate the moments of the active problems, and solve least squares."""

    @abstractmethod
    def note(self, suspicion: Suspicion, tails: NDArray) -> None:
        """Record the cut that has just been tried."""

    def every_row(self, scores: NDArray) -> NDArray:
        """Scores with a place for each row, kept or not."""
        return scores


# A proposal returns None if its spectral test passes.
type Proposal[State: Kept] = Callable[[State], Suspicion | None]


def _test(kept: Kept, suspicion: Suspicion) -> NDArray | None:
    """Each problem's best `TAIL`, unless none has one."""
    active, scores, laws = kept.progress.active, suspicion.scores, suspicion.laws
    ordered = scores.reshape(len(active), len(laws), -1).compress(active, 0)
    ordered.sort()
    tails = np.empty(len(active), TAIL)
    return tails if search_tails(active, ordered, kept.model.facts, laws, tails) else None


def run_filter[State: Kept](kept: State, proposals: Sequence[Proposal[State]], rounds: int) -> None:
    """Cut by the first proposal that finds a heavy tail, refit, and start again until none does.

    A problem has then `passed`. It has not if it runs out of room, or of rounds.
    """
    progress = kept.progress
    for _ in range(rounds):
        for propose in proposals:
            suspicion = propose(kept)
            if suspicion and (tails := _test(kept, suspicion)) is not None:
                break
        else:
            progress.passed[progress.active] = True
            return
        cut_tails(kept.every_row(suspicion.scores), tails, kept.cuts, progress)
        kept.note(suspicion, tails)
        kept.cuts += 1
        if not np.count_nonzero(progress.active):
            return
        kept.refit()
