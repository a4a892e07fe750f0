"""The spread and the shape of the noise, along the fitted values, for prediction intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy import special

# Gaussian scores at which the shape is held. Past the last, the tail keeps its ratio.
SCORES = np.linspace(0.25, 3.5, 14)
# With this many rows beyond a quantile, it counts as much as the Gaussian's.
EVEN_ODDS = 2.0
# With this many rows, half of a departure from that shape carries on to the next score.
SHAPE_ROWS = 20
# The noise of n rows is measured at sqrt(n) over this many places, and at no more than 12.
ROOT_ROWS, MOST_KNOTS = 4, 12
# A tail is taken to keep at most this share of its rows from one quarter of the cutoff to the next.
SLOWEST_DECAY = 0.75


class Noise(NamedTuple):
    knots: NDArray  # fitted values
    sizes: NDArray  # the sd of the noise there
    shape: NDArray  # (2, scores): its quantiles below and above, over the Gaussian's

    def sd_at(self, fitted: NDArray) -> NDArray:
        """Past the ends it goes on rising, or falls by half at most."""
        sd = np.interp(fitted, self.knots, self.sizes)
        for end, inner in ((0, 1), (-1, -2)) if len(self.knots) > 1 else ():
            beyond = ((fitted - self.knots[end]) / (self.knots[end] - self.knots[inner])).clip(0)
            sd += np.maximum(beyond * (self.sizes[end] - self.sizes[inner]), -self.sizes[end] / 2)
        return sd

    def sides(self, fitted: NDArray, level: float) -> NDArray:
        """Shape (2, rows): the sd of the Gaussian that reaches as far below, and above."""
        score = special.ndtri((1 + level) / 2)
        return np.outer([np.interp(score, SCORES, side) for side in self.shape], self.sd_at(fitted))


def gaussian(scale: float) -> Noise:
    return Noise(np.zeros(1), np.array([scale]), np.ones((2, len(SCORES))))


def _spread(fitted: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The mean size in equal runs of sorted rows, drawn together as far as chance explains them."""
    runs = min(int(len(sizes) ** 0.5 / ROOT_ROWS) + 1, MOST_KNOTS)
    starts = np.arange(runs) * len(sizes) // runs
    starts = np.unique(np.searchsorted(fitted, fitted[starts]))  # a tie stays in one run
    counts = np.diff(starts, append=len(sizes))
    knots, means = (np.add.reduceat(each, starts) / counts for each in (fitted, sizes))
    ratios = (means / sizes.mean()).clip(min=1e-3)
    variation = np.mean((sizes / sizes.mean() / ratios.repeat(counts) - 1) ** 2)
    surprise = counts @ np.log(ratios) ** 2 / (variation + 1e-30) + 1e-30
    return knots, sizes.mean() * ratios ** max(1 - (len(knots) - 1) / surprise, 0.0)


def _tail_goes_on(z: NDArray, kept: NDArray) -> NDArray:
    """The nearest flagged rows on each side, as many as the fall of the kept tail foretells."""
    found = [z[kept]]
    for side in (z, -z):
        edge = side[kept].max()
        inner, outer = np.histogram(side[kept], np.array([0.5, 0.75, 1.0]) * max(edge, 0.0))[0]
        decay = min(float(outer - 1) / max(float(inner), 1.0), SLOWEST_DECAY)
        beyond = np.flatnonzero(~kept & (side > 0) & (side < 3 * edge))
        found.append(
            z[beyond[side[beyond].argsort()[: max(round(outer * decay / (1 - decay)), 0)]]]
        )
    return np.sort(np.concatenate(found))


def find_noise(fitted: NDArray, residual: NDArray, kept: NDArray, spare: float) -> Noise:
    """From a sample of the rows, whose residuals have the share `spare` of the noise's variance."""
    if not residual[kept].any():
        return gaussian(0.0)
    order = fitted.argsort()
    fitted, residual, kept = fitted[order], residual[order], kept[order]
    for _ in range(2):  # where the noise is largest, the fit has cut into it
        noise = Noise(*_spread(fitted[kept], np.abs(residual[kept])), np.ones((2, len(SCORES))))
        z = residual / noise.sd_at(fitted)
        inside = (fitted >= fitted[kept][0]) & (fitted <= fitted[kept][-1])
        kept = kept | (inside & (z >= z[kept].min()) & (z <= z[kept].max()))
    z = _tail_goes_on(z, kept)
    sd, beyond = np.sqrt(np.mean(z * z)), special.ndtr(-SCORES) * (len(z) + 1)
    seen = np.array([np.interp(beyond, np.arange(1, len(z) + 1), each) for each in (-z, z[::-1])])
    ratio, trust = seen / sd / SCORES, (beyond - 1).clip(0) / (beyond - 1 + EVEN_ODDS)
    trust *= len(z) / (len(z) + SHAPE_ROWS)
    for k in range(len(SCORES)):  # where rows run out, the tail keeps the shape that it had
        prior = 1 + (noise.shape[:, k - 1] - 1) * len(z) / (len(z) + SHAPE_ROWS)
        noise.shape[:, k] = prior + trust[k] * (ratio[:, k] - prior)
    return noise._replace(sizes=noise.sizes * sd / np.sqrt(spare))
