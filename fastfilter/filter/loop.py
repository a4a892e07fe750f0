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

    def __init__(self, model: Model, progress: Progress) -> None:
        self.model, self.progress, self.cuts = model, progress, 0

    @abstractmethod
    def refit(self) -> None:
        """Downdate the moments of the active problems, and solve least squares."""

    @abstractmethod
    def note(self, suspicion: Suspicion, tails: NDArray) -> None:
        """Record the cut that has just been tried."""

    def as_lines(self, suspicion: Suspicion) -> NDArray:
        """A proposal's scores as float32, with the axes (problems, lines, rows)."""
        return suspicion.scores

    def every_row(self, lines: NDArray) -> NDArray:
        """The same with a place for each row, kept or not."""
        return lines


# A proposal returns None if its spectral test passes.
type Proposal[State: Kept] = Callable[[State], Suspicion | None]


def _test(kept: Kept, lines: NDArray, laws: NDArray) -> NDArray | None:
    """Each problem's best `TAIL`, unless none has one."""
    active = kept.progress.active
    ordered = lines.copy() if len(active) == 1 else lines[active]
    ordered.sort()
    tails = np.empty(len(active), TAIL)
    return tails if search_tails.direct(active, ordered, kept.model.facts, laws, tails) else None


def run_filter[State: Kept](kept: State, proposals: Sequence[Proposal[State]], rounds: int) -> None:
    """Cut by the first proposal that finds a heavy tail, refit, and start again until none does.

    A problem has then `passed`. It has not if it runs out of room, or of rounds.
    """
    progress = kept.progress
    for _ in range(rounds):
        for propose in proposals:
            if suspicion := propose(kept):
                lines = kept.as_lines(suspicion)
                if (tails := _test(kept, lines, suspicion.laws)) is not None:
                    break
        else:
            np.logical_or(progress.passed, progress.active, out=progress.passed)
            return
        cut_tails.direct(kept.every_row(lines), tails, kept.cuts, progress)
        kept.note(suspicion._replace(scores=lines), tails)
        kept.cuts += 1
        if not np.count_nonzero(progress.active):
            return
        kept.refit()
