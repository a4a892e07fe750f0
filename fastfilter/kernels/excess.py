"""The search of sorted scores for a tail that is too heavy to be honest."""

import math

from numpy.typing import NDArray

from .jit import kernel

# The paper's invariant: honest rows fill at most half of a tail that is cut.
HONEST_PART = 0.5


@kernel
def heaviest_tail(
    scores: NDArray, grid: NDArray, log_survival: NDArray, evidence: float
) -> tuple[int, float]:
    """The size of the tail whose bad rows most outnumber its honest ones, and that honest count.

    `scores` and `grid` ascend, and the null is interpolated between the points of the grid. A
    tail counts if it holds at most half of the rows, splits no tie, and has a Poisson log
    likelihood ratio above `evidence`. The size is 0 if none does.
    """
    n, cell = len(scores), len(grid) - 2
    room = n // 2
    best, best_honest, lead = 0, 0.0, 0.0
    for count in range(1, room + 1):
        score = scores[n - count]
        if score <= 0.0:
            break
        if score == scores[n - count - 1]:
            continue
        while cell > 0 and grid[cell] > score:
            cell -= 1
        along = min((score - grid[cell]) / (grid[cell + 1] - grid[cell]), 1.0)
        log_share = log_survival[cell] + along * (log_survival[cell + 1] - log_survival[cell])
        honest = n * math.exp(log_share)
        if honest > HONEST_PART * room:
            break
        gain = count - honest / HONEST_PART
        if gain > lead and count * (math.log(count / n) - log_share - 1.0) + honest > evidence:
            best, best_honest, lead = count, honest, gain
    return best, best_honest
