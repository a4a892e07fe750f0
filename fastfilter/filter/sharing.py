"""The Gram matrix of X, summed once for all the targets that are fitted on it."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .model import Model


class SharedGram:
    """Each target starts from the sum over all rows, and takes out those that it flags."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._units: NDArray | None = None
        self._gram = np.empty(0)

    def start(self, model: Model, source: Any, admitted: NDArray) -> bool:
        """Count every row, and trust only these so far. False if this target cannot share."""
        units = np.array(
            [model.units[name][0] for name in ("centre", "inverse_spread", "inverse_wild")]
        )
        centre, inverse, inverse_wild = units[:, -1]
        # A row with a wild y is blank in a pass, and so could not be taken out.
        if not np.abs(source.y - centre).max() * inverse * inverse_wild < 1e-3:
            return False
        with self._lock:
            if self._units is None:
                total = model.copy()
                total.trust_all()
                total.refit_source(source, afresh=True)
                self._units, self._gram = units[:, :-1], total.gram
        if not np.array_equal(self._units, units[:, :-1]):  # it drew another sample
            return False
        model.gram[:] = self._gram
        np.negative(source.weight, out=source.used)
        source.used[admitted] = source.weight[admitted]
        return True
