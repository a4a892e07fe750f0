"""Which rows a search looks at, and what weights mean for that."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..data.rows import frozen

# With 2,048 rows, the tests began to miss subtle groups.
SMALLEST_SAMPLE = 2560
# Whole-number weights with a mean up to this count repeated rows. Larger ones are survey weights,
# and reading those as repeats would overstate the evidence against every row.
LARGEST_MEAN_COUNT = 8.0
# Other weights leave every row one vote in the search, except rows this far below the mean.
NEGLIGIBLE_WEIGHT = 0.1


def sample_size(d: int) -> int:
    """Eighty rows a column find subtle groups. Past 66 columns, fewer keep the search cheap."""
    return max(SMALLEST_SAMPLE, min(80 * (d + 1), 5000 + 6 * d))


def are_counts(weight: NDArray) -> bool:
    whole = (weight == np.rint(weight)).all()
    return bool(whole and weight.sum() <= LARGEST_MEAN_COUNT * np.count_nonzero(weight))


def weight_unit(weight: NDArray) -> float:
    """The weight that is worth one row."""
    if are_counts(weight):
        return 1.0
    largest = weight.max()
    return float(largest * ((weight / largest).sum() / np.count_nonzero(weight)))


def votes(weight: NDArray) -> NDArray:
    """How often each row may appear in the sample, given weights in rows."""
    return weight if are_counts(weight) else np.minimum(weight / NEGLIGIBLE_WEIGHT, 1.0)


def positions(total: float, size: int, random_state: object) -> NDArray:
    """One random position in each of `size` equal parts of range(total), or all if it is short."""
    if total <= size:
        return np.arange(max(round(total), 1))
    edges = np.arange(size + 1) * int(total) // size
    draws = np.random.default_rng(random_state).random(size)  # type: ignore[arg-type]
    return edges[:-1] + (draws * (edges[1:] - edges[:-1])).astype(np.intp)


@lru_cache(maxsize=8)
def _seeded_positions(n: int, size: int, seed: int) -> NDArray:
    """Fits in a loop often share a shape, and drawing is 4% of a fit of 5,000 x 10."""
    return frozen(positions(n, size, seed))


def sample_rows(n: int, weight: NDArray | None, size: int, random_state: object) -> NDArray:
    """Sorted row numbers. Counts give the rows that repeating them would have given."""
    if weight is None and isinstance(random_state, int):
        return _seeded_positions(n, size, random_state)
    if weight is None:
        return positions(n, size, random_state)
    ends = votes(weight).cumsum()
    return np.searchsorted(ends, positions(ends[-1], size, random_state) + 0.5).clip(max=n - 1)
