"""A tight lump of rows, which no tail shows: beside it, the honest rows are the tails.

Distance is in robust units, not whitened, because a lump bends the whitening to fit itself.
Dummies are left out, since honest rows tie in them.
"""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel
from .units import DUMMY

# So many rows are tried as the centre, against so many others. A lump of a fifth escapes once in
# 200 times.
TRIALS, PROBES = 24, 256
# With fewer rows or columns than these, honest rows look like a lump by chance.
LEAST_ROWS, LEAST_COLUMNS = 100, 3
# A lump lies within this part of the mean squared distance between rows.
RADIUS = 0.25
# Each row in the shell out to twice that counts this much against it, and it must still hold
# the first of these shares of the rows. Past the second, it may be the honest ones.
SHELL_COST, LEAST_SHARE, MOST_SHARE = 6.0, 0.1, 0.45


@kernel
def find_lumps(
    columns: NDArray,
    kept: NDArray,
    sizes: NDArray,
    units: NDArray,
    distance: NDArray,
    lump: NDArray,
) -> int:
    """Mark each sample's lump, and count the samples with one. `distance` is scratch.

    A column adds at most 1 to a squared distance, so that no heavy tail decides.
    """
    found, one, probe = 0, np.float32(1.0), distance[TRIALS]
    for g in range(len(columns)):
        n, m, width = sizes[g], min(sizes[g], PROBES), 0
        for trial in range(TRIALS):
            for k in range(PROBES):
                distance[trial, k] = 0.0
        for j in range(1, columns.shape[1] if n >= LEAST_ROWS else 0):
            if units[g, DUMMY, j]:
                continue
            width += 1
            for k in range(m):
                probe[k] = columns[g, j, np.uintp(k * (n / m))]
            for trial in range(TRIALS):
                centre = probe[trial * m // TRIALS]
                for k in range(m):
                    square = (probe[k] - centre) * (probe[k] - centre)
                    distance[trial, k] += square if square < one else one
        if width < LEAST_COLUMNS:
            continue
        total = np.float32(0.0)
        for trial in range(TRIALS):
            for k in range(PROBES):
                total += distance[trial, k]
        radius, most, row = np.float32(RADIUS * total / (TRIALS * m)), LEAST_SHARE * m, -1
        for trial in range(TRIALS):
            inner = outer = 0
            for k in range(m):
                inner += distance[trial, k] < radius
                outer += distance[trial, k] < radius + radius
            if inner - SHELL_COST * (outer - inner) > most and inner < MOST_SHARE * m:
                most, row = inner - SHELL_COST * (outer - inner), int(trial * m // TRIALS * (n / m))
        for i in range(n if row >= 0 else 0):
            apart = 0.0
            for j in range(1, columns.shape[1]):
                step = columns[g, j, i] - columns[g, j, row]
                apart += min(step * step, 1.0) * (1.0 - units[g, DUMMY, j])
            lump[g, i] = (apart < 1.5 * radius) & (kept[g, i] > 0.0)  # to the middle of the shell
        found += row >= 0
    return found
