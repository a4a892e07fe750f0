"""One pass over a block of rows: judge each against the fit, and update the moments."""

import numpy as np
from numpy.typing import NDArray

from .columns import TILE_ROWS, collect, load, mark_present
from .fences import LEVERAGE, Fences, apply_fence
from .jit import inlined, kernel, subkernel
from .moments import JITTER, factor, follow_noise, take_step, update_gram
from .products import add_sums, apply_form
from .state import Block, Fits, Scratch, one_fit
from .triangles import times_lines

# Leverage past 1 counts by this factor. A group of far rows shares one error of the fit, and with
# more room it would walk a weak coefficient to 0.
FAR_DOUBT = 0.3
# With this leverage, only the jitter of the Gram matrix says anything of a row.
UNSEEN = 1e-3 / JITTER


@subkernel
def measure_leverage(whitener: NDArray, held: int, buffer: NDArray) -> None:
    """Of the first rows in `buffer`, into its last line but one."""
    p, leverage = len(whitener), buffer[-2]
    times_lines(whitener, buffer, np.intp(0), held)
    for k in range(held):
        leverage[k] = 0.0
    for j in range(p):
        for k in range(held):
            leverage[k] += buffer[j, k] * buffer[j, k]


@subkernel
def measure_suspects(
    fit: Fits, columns: NDArray, start: int, suspect: NDArray, buffer: NDArray
) -> int:
    """Count them, and put their leverages and places in the last two lines of `buffer`."""
    held = collect(columns, start, suspect, buffer)
    measure_leverage(fit.whitener, held, buffer)
    return held


@subkernel
def judge(
    fit: Fits, columns: NDArray, start: int, reach: float, used: NDArray, scratch: Scratch
) -> int:
    """Take the trust from rows past the limit, and from unused rows past the leverage `reach`.

    The exception is a row whose miss the fit's own uncertainty there explains: a rare level, or
    an honest far row. It keeps a weight that falls with its residual, so that a direction which
    only such rows inform goes to their majority. Returns the number of rows that were in question.
    """
    residual, trust, buffer = scratch.residual, scratch.trust, scratch.buffer
    suspect, limit, count = scratch.first[: len(used)], fit.facts.limit, 0.0
    for i in range(len(used)):
        outside = (abs(residual[i]) > limit) | ((reach < np.inf) & (used[i] <= 0.0))
        suspect[i] = 1.0 if outside & (trust[i] > 0.0) else 0.0
        count += suspect[i]
    held = measure_suspects(fit, columns, start, suspect, buffer) if count else 0
    for k in range(held):
        place, own = np.uintp(buffer[-1, k]), buffer[-2, k]
        excess = residual[place] / limit * (residual[place] / limit)
        far = 0.0 if fit.facts.partial and own < UNSEEN else FAR_DOUBT
        doubt = min(own, 1.0 + far * (own - 1.0))
        trust[place] *= ((excess < 1.0 + doubt) & (own < reach)) / max(excess, 1.0)
    return held


@subkernel
def note_dissent(dissent: NDArray, j: int, cell: float, residual: float) -> None:
    if abs(abs(cell) - 1.0) < 1e-9:
        dissent[0, j] += 1.0
        dissent[1, j] += cell * residual


@subkernel
def count_dissent(fit: Fits, columns: NDArray, start: int, held: int, scratch: Scratch) -> None:
    """Sum the rows that `judge` has just dropped, by each rare dummy that they have."""
    for j in range(1, len(fit.gram)):
        for k in range(held if fit.units[j].rare else 0):
            place = np.uintp(scratch.buffer[-1, k])
            if scratch.trust[place] == 0.0:
                cell = columns[j, np.uintp(start) + place]
                note_dissent(fit.dissent, j, cell, scratch.residual[place])


@subkernel
def add_rows(
    fit: Fits, columns: NDArray, start: int, reweigh: bool, used: NDArray, scratch: Scratch
) -> bool:
    """Add the trusted rows to the fit's sums. Returns whether its Gram matrix changed.

    The knee caps each row's pull. With `reweigh`, it lowers the row's weight to match.
    """
    residual, trust, facts = scratch.residual, scratch.trust, fit.facts
    pull, change = scratch.first[: len(used)], scratch.second[: len(used)]
    knee, rows, squares, changed = facts.knee, 0.0, 0.0, 0.0
    for i in range(len(used)):
        r = residual[i]
        rows, squares = rows + trust[i], squares + trust[i] * r * r
        pull[i] = trust[i] * (knee if r > knee else -knee if r < -knee else r)
    for i in range(len(used) if reweigh and knee < np.inf else 0):
        trust[i] *= knee / abs(residual[i]) if abs(residual[i]) > knee else 1.0
    for i in range(len(used)):
        change[i], used[i] = trust[i] - abs(used[i]), trust[i]
        changed += abs(change[i])
    facts.rows += rows
    facts.squares += squares
    add_sums(columns, start, pull, fit.gradient)
    if changed:
        update_gram(columns, start, change, fit.gram, scratch.buffer)
    return changed > 0.0


@subkernel
def clear_sums(fit: Fits) -> None:
    fit.facts.rows = fit.facts.squares = fit.facts.invalid = 0.0
    for j in range(len(fit.gradient)):
        fit.gradient[j] = fit.dissent[0, j] = fit.dissent[1, j] = 0.0


@inlined
def pass_over(
    block: Block, g: int, fit: Fits, fences: Fences, columns: NDArray, first: int, scratch: Scratch
) -> None:
    X, y, n = block.X, block.y, block.used.shape[1]
    # Leverage is fenced in multiples of its value at the centre, which is 1 / rows.
    reach, rows = np.inf, fit.facts.rows
    follow_noise(fit.facts)
    clear_sums(fit)
    for start in range(0, n, TILE_ROWS):
        m, at = min(TILE_ROWS, n - start), 0 if y.size else first + start
        part = slice(start, start + m)
        if y.size:
            fit.facts.invalid += load(X, g, start, y[g, part], fit.units, columns)
        used, trust = block.used[g, part], scratch.trust[:m]
        mark_present(columns, at, trust)
        if block.weight.size:
            given = block.weight[g, part]
            for i in range(m):
                trust[i] *= given[i]
        for k in range(fences.facts.shape[1]):
            fence = fences.facts[g, k]
            if fence.up and fence.kind == LEVERAGE:
                reach = min(reach, fence.high / rows)
            elif fence.up:
                apply_fence(fence, fences.forms[g, k], columns, at, scratch, trust)
        apply_form(fit.beta, columns, at, -1.0, scratch.residual[:m])
        count_dissent(fit, columns, at, judge(fit, columns, at, reach, used, scratch), scratch)
        add_rows(fit, columns, at, np.bool_(True), used, scratch)


@kernel
def sweep(
    block: Block,
    active: NDArray,
    fits: Fits,
    fences: Fences,
    room: tuple[NDArray, int, Scratch],
    steps: tuple[int, float],
) -> None:
    """Set the block's `used` to weight times trust, add that change to `gram`, and write the sums.

    A negative `used` marks a row that is not in use, but that `gram` already counts. X is loaded
    into `tiles` a tile at a time. If y is empty, they already hold the rows, from the `first`.
    Empty weights are 1.

    `steps` allows so many least-squares steps, each after a pass, until one moves the fit by so few
    standard errors. With none, there is one pass.
    """
    (tiles, first, scratch), (most, settled) = room, steps
    for g in range(len(active)):
        fit = one_fit(fits, g)
        for _ in range(max(most, 1) if active[g] else 0):
            pass_over(block, g, fit, fences, tiles[0 if block.y.size else g], first, scratch)
            if not most:
                break
            factor(fit)
            take_step(fit)
            if not fit.facts.step > settled:
                break
