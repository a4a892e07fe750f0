"""Whether far cells are scattered over a sample as accidents would be."""

from numpy.typing import NDArray

from .jit import kernel

# In median distances from the centre, which is over 4 sd of a Gaussian column.
FAR = 6.0
# Fewer columns than this cannot spoil most rows, and dropping rows serves.
LEAST_COLUMNS = 4
# It takes this many rows for each column to learn the columns' tails and correlations.
ROWS_PER_COLUMN = 10
# With a far cell in fewer of the rows than this, dropping them costs little.
HIT_SHARE = 0.1
# Accidents strike cells one by one, so they hit at least this share of the rows that chance would.
SCATTER = 0.8


@kernel
def find_scattered(active: NDArray, columns: NDArray, sizes: NDArray, lines: NDArray) -> int:
    """Clear `active` where they are not, and count the problems that are left."""
    hit, shares, d, left = lines[0], lines[1], columns.shape[1] - 2, 0
    for g in range(len(active)):
        n = sizes[g]
        active[g] &= d >= LEAST_COLUMNS and n >= ROWS_PER_COLUMN * d
        if not active[g]:
            continue
        for i in range(n):
            hit[i] = 0.0
        spared, most, rows, struck = 1.0, 0.0, 0.0, 0
        for j in range(d):
            line, count = columns[g, j + 1], 0.0
            for i in range(n):
                far = 1.0 if abs(line[i]) > FAR else 0.0
                hit[i], count = hit[i] + far, count + far
            shares[j] = count / n
            spared, most = spared * (1.0 - shares[j]), max(most, shares[j])
        for i in range(n):
            rows += 1.0 if hit[i] > 0.0 else 0.0
        for j in range(d):
            struck += shares[j] > most / 10
        active[g] = struck >= LEAST_COLUMNS and rows >= n * max(HIT_SHARE, SCATTER * (1.0 - spared))
        left += active[g]
    return left
