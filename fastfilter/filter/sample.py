"""The default's state: a batch of samples, held standardised in memory."""

import copy
from functools import lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.rows import frozen
from ..kernels import cuts, directions, shape, strays, verdict, whiten
from ..kernels.directions import DISTANCE, LINES, PROJECTED, RESIDUAL, RESIDUAL_TIMES_X, View
from ..kernels.fences import FENCE, Fences
from ..kernels.state import Drawn, Progress
from ..runtime.threads import halves, parallel_map
from . import laws
from .loop import Kept, Suspicion
from .model import Model, NotFiniteError

# Each round takes the worst group, so a few suffice; the bound makes the time linear in the rows.
MAX_ROUNDS = 6
# A fence for each round, one for a reading, and one for strays.
FENCES = MAX_ROUNDS + 2
# From this many columns, the first Gram matrix and each whitening are worth two threads.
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
        view, first: What the filter's latest round saw, and its first.
        tails: What each round of the filter found.
    """

    first: View

    def __init__(self, model: Model, drawn: Drawn, share: float) -> None:
        """The filter may drop this `share` of the rows."""
        (problems, q), m = model.units.shape, len(drawn.numbers)
        cells, self.sizes = problems * q * m, drawn.sizes.astype(np.intp)
        # One allocation, which the allocator keeps for the next fit. It returns several smaller
        # ones to the system, and their page faults cost as much as the arithmetic.
        slab = np.empty(3 * cells, np.float32)
        self.columns = np.ndarray((problems, q, m), np.float64, slab)
        kept, self.used = np.empty((problems, m)), np.zeros((problems, m))
        self.plausible, active, passed = (np.empty(problems, bool) for _ in range(3))
        cut_in, room = np.empty((problems, m), np.int8), np.empty(problems, np.intp)
        super().__init__(model, Progress(kept, cut_in, room, active, passed))
        out = self.columns, self.plausible
        if whiten.load_samples(drawn, model.units, share, out, self.progress):
            raise NotFiniteError
        self._weight, self.lines = frozen(kept), np.empty((3, m))
        self.tails: list[NDArray] = []
        facts = np.zeros((problems, FENCES), FENCE)
        model.fences = Fences(facts, np.zeros((problems, FENCES, 2, q)))
        self._shared = problems == 1 and q - 2 >= SHARED_COLUMNS
        if self._shared:
            model.refit_shared(self.columns, self._weight, self.used)
        else:
            self.refit()
        self._Z = np.ndarray((problems, q, m), np.float32, slab, 8 * cells)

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

    def _whiten(self, squares: NDArray, span: slice) -> None:
        q, rows = self.columns.shape[1], (self.columns, self.progress.kept)
        out = self._Z, squares, np.empty((q - 1, q - 1), np.float32), self.lines[0]
        active, fits = self.progress.active, self.model.fits
        whiten.whiten_rows.direct(active, fits, rows, (span.start, span.stop), out)

    def suspect(self) -> Suspicion:
        """The proposal: every line of `kernels.directions` at once."""
        problems, q, m = self.columns.shape
        squares, scores = (
            np.empty((problems, m), np.float32),
            np.empty((problems, LINES, m), np.float32),
        )
        if self._shared:
            list(parallel_map(partial(self._whiten, squares), halves(m)))
        else:
            self._whiten(squares, slice(0, m))
        forms, V = np.empty((problems, RESIDUAL + 1, q)), np.empty((RESIDUAL + 1, q), np.float32)
        self.view = View(forms, scores, self._Z, squares, V)
        self.first = self.first if self.cuts else self.view
        directions.score_rows.direct(self.progress.active, self.model.fits, self.view)
        return Suspicion("", self.view.scores, _laws(q - 2))

    def note(self, suspicion: Suspicion, tails: NDArray) -> None:
        flags, fences = (self.progress.active, self.plausible), self.model.fences
        cuts.write_fences.direct(*flags, tails, self.view.forms, self.cuts, fences)
        self.tails.append(tails)

    def review_fences(self) -> None:
        if self.cuts:
            fits, fences = self.model.fits, self.model.fences
            cuts.review_fences.direct(
                self.cuts, fits, self.columns, self.progress, fences, self.lines
            )

    def readmit(self, active: NDArray, settled: float, most: int) -> None:
        """Refit on the rows that agree with the fit, until they stop changing."""
        self.model.readmit(self.columns, self.used, active, (most, settled))

    def fence_strays(self, active: NDArray) -> bool:
        """Whether any problem has a new fence. `active` is left true where one has."""
        model, room = self.model, (self.lines, np.empty((3, strays.SHELLS)))
        return (
            strays.fence_strays.direct(
                active, model.fits, self.columns, self.used, model.fences, room
            )
            > 0
        )

    def look_gaussian(self, active: NDArray) -> None:
        """Clear `active` where the rows in use do not."""
        fits, rows = self.model.fits, (self.columns, self.used, self.lines)
        shape.look_gaussian.direct(active, fits, *rows)
        if self.cuts:
            verdict.trust_fences.direct(active, fits, self.model.fences, *rows)
