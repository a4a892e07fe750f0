"""Which rows a search looks at."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# With 2,048 rows, the tests began to miss subtle groups.
SMALLEST_SAMPLE = 2560


def sample_size(d: int) -> int:
    """Eighty rows a column find subtle groups. Past 66 columns, fewer keep the search cheap."""
    return max(SMALLEST_SAMPLE, min(80 * (d + 1), 5000 + 6 * d))


def _positions(total: int, size: int, random_state: int | np.random.Generator) -> NDArray:
    if total <= size:
        return np.arange(total)
    edges = np.arange(size + 1) * total // size
    draws = np.random.default_rng(random_state).random(size)
    return edges[:-1] + (draws * (edges[1:] - edges[:-1])).astype(np.intp)


@lru_cache(maxsize=8)
def _seeded_positions(total: int, size: int, seed: int) -> NDArray:
    """Fits in a loop often share a shape, and drawing is 4% of a fit of 5,000 x 10."""
    found = _positions(total, size, seed)
    found.setflags(write=False)
    return found


def positions(total: int, size: int, random_state: int | np.random.Generator) -> NDArray:
    """One random position in each of `size` equal parts of range(total), or all if it is short."""
    draw = _seeded_positions if isinstance(random_state, int) else _positions
    return draw(total, size, random_state)
