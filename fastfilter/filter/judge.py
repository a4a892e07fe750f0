"""The judge: a score for each reading, from numbers that `make calibrate` fits.

Each statistic is held within the range that the calibration saw, and standardised. The score is a
sum of ramps, each of which rises along its own mix of the statistics.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..kernels.evidence import STATISTICS

FILE = Path(__file__).with_name("judge.json")
_ZERO = np.zeros((), np.float32)


class Judge(NamedTuple):
    low: NDArray  # (statistics,), like the next three
    high: NDArray
    centre: NDArray
    inverse_sd: NDArray
    mixes: NDArray  # (statistics, ramps)
    offsets: NDArray  # (ramps,)
    heights: NDArray  # (ramps,)
    doubt: NDArray  # one number: past this chance of a materially wrong fit, there is a rival

    def standardise(self, evidence: NDArray) -> NDArray:
        standard = np.fmax(evidence, self.low)
        np.fmin(standard, self.high, out=standard)
        standard -= self.centre
        standard *= self.inverse_sd
        return standard

    def ramps(self, standard: NDArray) -> NDArray:
        ramps = standard.dot(self.mixes)
        ramps += self.offsets
        return np.maximum(ramps, _ZERO, out=ramps)

    def scores(self, evidence: NDArray) -> NDArray:
        """The log odds of each reading, up to a constant for each problem."""
        return self.ramps(self.standardise(evidence)).dot(self.heights)

    def write(self, path: Path = FILE) -> None:
        parts = {"statistics": STATISTICS} | {
            name: np.round(values.astype(float), 4).tolist()
            for name, values in self._asdict().items()
        }
        text = json.dumps(parts, separators=(",", ":"))
        path.write_text(text.replace("],", "],\n") + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path = FILE) -> Self:
        parts = json.loads(path.read_bytes())
        if tuple(parts.pop("statistics")) != STATISTICS:
            raise RuntimeError("the judge was fitted to other statistics; run `make calibrate`")
        return cls(**{name: np.array(values, np.float32) for name, values in parts.items()})


fitted = cache(Judge.read)
