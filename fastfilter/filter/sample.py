"""The default's state: a batch of samples, held standardised in memory."""

import copy
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows
from ..data.rows import frozen
from ..kernels import cuts, directions, shape, strays, whiten
from ..kernels.directions import DISTANCE, LINES, PROJECTED, RESIDUAL, RESIDUAL_TIMES_X, View
from ..kernels.fences import FENCE, Fences
from ..kernels.state import Progress
from . import laws
from .loop import Kept, Suspicion
from .model import Model, NotFiniteError

# Each round takes the worst group, so a few suffice; the bound makes the time linear in the rows.
MAX_ROUNDS = 6
# A fence for each round, one for a reading, and one for strays.
FENCES = MAX_ROUNDS + 2
# Tests of shape have no power on fewer rows, so such tables always go to the judge.
LEAST_ROWS = 150
# From this many columns, the first Gram matrix is worth a pass on every core.
SHARED_COLUMNS = 100


@lru_cache(maxsize=64)
def _laws(d: int) -> NDArray:
    found = laws.gaussian().repeat(LINES)
    found["rescaled"][: RESIDUAL + 1] = True
    found[RESIDUAL_TIMES_X] = laws.shifted_product(0.0)[0]
    found["evidence"] += 2 * np.log(LINES)  # for trying many lines, and for their rough scales
    # Choosing a direction among d gains this much log likelihood from chance alone.
    found["evidence"][[*range(PROJECTED), RESIDUAL_TIMES_X]] += d / 2
    found["symmetric"][DISTANCE], found["log_survival"][DISTANCE, 1] = False, 0.0
    return found


class Sample(Kept):
    """Read-only samples, each padded past its size.

    Attributes:
        columns: Their standardised rows, by column. Padding and wild rows are 0 in line 0.
        used: Each row's weight in the model.
        plausible: Whether each could be Gaussian. If not, the filter makes one cut and ends.
        first_forms, first_distances: What the filter's first round saw.
        tails: What each round of the filter found.
    """

    def __init__(self, model: Model, X: NDArray, y: NDArray, sizes: NDArray, room: NDArray) -> None:
        problems, m, d = X.shape
        q, cells, shared = d + 2, problems * m, problems == 1 and d >= SHARED_COLUMNS
        # One allocation, which the allocator keeps for the next fit. It returns several smaller
        # ones to the system, and their page faults cost as much as the arithmetic.
        slab = np.empty((2 * q if shared else 3 * q + LINES) * cells, np.float32)
        self.columns = slab[: 2 * q * cells].view(np.float64).reshape(problems, q, m)
        kept, self.used = np.empty((problems, m)), np.zeros((problems, m))
        self.plausible = sizes >= LEAST_ROWS
        if whiten.load_samples(X, y, sizes, model.units, (self.columns, kept, self.plausible)):
            raise NotFiniteError
        super().__init__(model, kept, room)
        self.sizes, self._weight = sizes, frozen(kept)
        self.tails: list[NDArray] = []
        facts = np.zeros((problems, FENCES), FENCE)
        model.fences = Fences(facts, np.zeros((problems, FENCES, 2, q)))
        if shared:  # the pass has large sums, so the view's room comes after it
            rows = MemoryRows(X[0], y[0], kept[0])
            rows.used = self.used[0]
            model.refit_source(rows)
            self._lay_out_view(np.empty((q + LINES) * cells, np.float32))
        else:
            self.refit()
            self._lay_out_view(slab[2 * q * cells :])

    def _lay_out_view(self, room: NDArray) -> None:
        problems, q, m = self.columns.shape
        Z, scores = room[: self.columns.size].reshape(problems, q, m), room[self.columns.size :]
        V, root = np.empty((RESIDUAL + 1, q), np.float32), np.empty((q - 1, q - 1), np.float32)
        self.lines, scores = np.empty((3, m)), scores.reshape(problems, LINES, m)
        self.view = View(Z, np.empty((problems, *V.shape)), scores, V, root, self.lines[0])
        self.first_forms, self.first_distances = self.view.forms, scores[:, DISTANCE]

    def copy(self) -> Self:
        """With its own fit and verdicts on the rows."""
        twin = copy.copy(self)
        twin.model, twin.used = self.model.copy(), self.used.copy()
        twin.progress = Progress(*map(np.copy, self.progress))
        twin._weight = frozen(twin.progress.kept)
        return twin

    def refit(self, active: NDArray | None = None) -> None:
        active = self.progress.active if active is None else active
        self.model.refit(self.columns, self._weight, self.used, active)

    def suspect(self) -> Suspicion:
        """The proposal: every line of `kernels.directions` at once."""
        active, kept = self.progress.active, self.progress.kept
        directions.score_rows(active, self.model.fits, self.columns, kept, self.view)
        return Suspicion("", self.view.scores, _laws(self.columns.shape[1] - 2))

    def note(self, suspicion: Suspicion, tails: NDArray) -> None:
        cuts.write_fences(
            self.progress.active, tails, self.view.forms, self.cuts, self.model.fences
        )
        if not self.cuts:
            self.first_forms = self.first_forms.copy()
            self.first_distances = self.first_distances.copy()
            np.logical_and(self.progress.active, self.plausible, out=self.progress.active)
        self.tails.append(tails)

    def review_fences(self) -> None:
        if self.cuts:
            fits, fences = self.model.fits, self.model.fences
            cuts.review_fences(self.cuts, fits, self.columns, self.progress, fences, self.lines)

    def readmit(self, active: NDArray, settled: float, most: int) -> None:
        """Refit on the rows that agree with the fit, until they stop changing."""
        self.model.readmit(self.columns, self.used, active, (most, settled))

    def fence_strays(self, active: NDArray) -> bool:
        """Whether any problem has a new fence. `active` is left true where one has."""
        model, room = self.model, (self.lines, np.empty((3, strays.SHELLS)))
        return (
            strays.fence_strays(active, model.fits, self.columns, self.used, model.fences, room) > 0
        )

    def look_gaussian(self, active: NDArray) -> None:
        """Clear `active` where the rows in use do not."""
        shape.look_gaussian(active, self.model.fits, self.columns, self.used, self.lines)
