"""From each start to a reading: fit the other rows, and let in all that agree."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cuts import WIDE_CUTOFF
from .directions import clip
from .jit import kernel, subkernel
from .moments import CANCELLATION, factor, take_step, whiten_gradient
from .products import add_sums, apply_form
from .starts import NAMED, NOBODY
from .state import Fits, Scratch, one_fit, record
from .summaries import GAUSSIAN_MAD, INFINITY, ONE, ZERO, ranked
from .sweep import add_rows, clear_sums, judge, measure_leverage

# Huber's knee, in scales: 95% efficient on Gaussian noise.
KNEE = 1.345
# Steps on the unsuspected rows alone, and one fewer as rows return. Later ones move little.
STEPS = 3
# Two fits within this many scales are one. So are two sets of rows that differ by this share.
SAME = 0.1
# Gaussian rows make Huber's loss look more precise by exp(LUCK / spare rows) once in 100 tables.
LUCK = 10.0
# Sums of squares of this are finite in float32.
LARGEST = np.float32(1e15)

# With a cutoff, in scales, a plan caps the pull of large residuals and drops rows past the cutoff.
# With 0, it is least squares on the rows that its start does not suspect.
PLAN = record(start=np.intp, cutoff=float)
READING = record(
    plan=np.intp,
    plans=np.int64,  # a bit for each plan that led to it
    rows=float,
    terms=float,
    scale=float,
    limit=float,
    knee=float,
    knee_matters=float,  # how far the fit would move with the other loss, in sd
    barred=bool,  # by `kernels.outcomes`
)


class Readings(NamedTuple):
    """The distinct readings of each problem. The first is least squares on all rows."""

    counts: Any
    facts: NDArray  # (plans,) READING
    beta: NDArray  # (plans, q)
    kept: NDArray  # (plans, m), float32, 1 or 0
    residuals: NDArray  # (plans, m), float32
    leverages: NDArray  # (plans, m), float32


class Work(NamedTuple):
    """Room for one reading at a time."""

    fits: Fits  # a batch of one
    all_rows: NDArray  # their Gram matrix, which each start downdates
    scratch: Scratch
    used: NDArray
    sizes: NDArray  # float32


@subkernel
def measure_scale(fit: Fits, residual: NDArray, used: NDArray, sizes: NDArray) -> float:
    """From the median residual of the rows in use, past those that the fit passes through."""
    count = ZERO
    for i in range(len(used)):
        sizes[i] = abs(residual[i]) if used[i] > 0.0 else INFINITY
        count += ONE if used[i] > 0.0 else ZERO
    rank = min(0.5 * (count + fit.facts.terms - 0.99), count - 1.0)
    return max(ranked(sizes[: len(used)], rank) / GAUSSIAN_MAD, fit.facts.floor)


@subkernel
def refit(fit: Fits, columns: NDArray, reweigh: bool, used: NDArray, scratch: Scratch) -> None:
    """One step on the rows in `scratch.trust`, and its residuals."""
    p, before, changed = len(fit.gram), 0.0, False
    for j in range(p):
        before += fit.gram[j, j]
    for _ in range(2):
        clear_sums(fit)
        changed, after = add_rows(fit, columns, np.intp(0), reweigh, used, scratch), 0.0
        for j in range(p):
            after += fit.gram[j, j]
        if after >= CANCELLATION * before:
            break
        before = 0.0
        for j in range(p):
            for k in range(p):
                fit.gram[j, k] = 0.0
        for i in range(len(used)):
            used[i] = 0.0
    if changed or fit.facts.terms < 0.0:
        factor(fit)
    take_step(fit)
    apply_form(fit.beta, columns, np.intp(0), -1.0, scratch.residual[: len(used)])


@subkernel
def find_twin(readings: Readings, plans: NDArray, cutoff: float, n: int) -> int:
    """An earlier reading that is the same as the newest, or -1.

    To drop rows that agree with the fit, and not to move it, is the same as to keep them.
    """
    new = readings.counts
    r, kept, facts = readings.residuals[new], readings.kept[new], readings.facts[new]
    limit, twin = np.float32(WIDE_CUTOFF * facts.scale), -1
    for old in range(new):
        if twin >= 0 or (plans[readings.facts[old].plan].cutoff > 0.0) != (cutoff > 0.0):
            continue
        apart = differ = far = ZERO
        for i in range(n):
            apart += kept[i] * abs(r[i] - readings.residuals[old, i])
            other = abs(kept[i] - readings.kept[old, i])
            differ, far = differ + other, far + (other if abs(r[i]) > limit else ZERO)
        alike = differ <= SAME * (n - facts.rows + SAME * n) or (old == 0 and not cutoff)
        if alike and (cutoff or not far) and apart < SAME * facts.scale * facts.rows:
            twin = old
    return twin


@subkernel
def find_near(readings: Readings, plans: NDArray, cutoff: float, residual: NDArray) -> int:
    """An earlier reading with no fence and this cutoff, which a start's fit is bound for, or -1."""
    for old in range(readings.counts):
        facts, apart = readings.facts[old], ZERO
        if plans[facts.plan].cutoff != cutoff or plans[facts.plan].start < NAMED:
            continue
        kept, theirs = readings.kept[old], readings.residuals[old]
        for i in range(len(residual)):
            apart += kept[i] * abs(np.float32(residual[i]) - theirs[i])
        if apart < STEPS * SAME * facts.scale * facts.rows:  # each later step closes about SAME
            return old
    return -1


@subkernel
def choose_loss(fit: Fits, columns: NDArray, n: int, plan: Any, facts: Any, work: Work) -> None:
    """Set the reading's limit, and its knee.

    Where a knee does not change the fit, the more precise loss is taken. A y with ties has no bulk
    for a knee to aim at, so least squares stays.
    """
    residual, excess = work.scratch.residual, work.scratch.first
    knee, sd = KNEE * facts.scale, max(fit.facts.noise, fit.facts.floor)
    largest = squares = capped = inside = apart = 1e-300
    for i in range(n):
        r = residual[i]
        r = r if work.used[i] > 0.0 else 0.0
        pull = knee if r > knee else -knee if r < -knee else r
        excess[i] = r - pull
        squares, capped, apart = (
            squares + r * r,
            capped + pull * pull,
            apart + (r - pull) * (r - pull),
        )
        inside += 1.0 if (work.used[i] > 0.0) & (r == pull) else 0.0
    for j in range(len(fit.gradient)):
        fit.gradient[j] = fit.units[j].penalty * fit.beta[j]
    add_sums(columns, np.intp(0), excess[:n], fit.gradient)
    moved = whiten_gradient(fit) / facts.rows
    facts.knee_matters, caps = math.sqrt(moved) / sd, plan.cutoff > 0.0
    if moved < SAME * sd * SAME * sd + 2.0 * facts.terms * apart / facts.rows**2:
        margin = (1.0 - SAME) * math.exp(-LUCK / max(facts.rows - facts.terms, 1.0))
        precise = capped * facts.rows**2 < margin * squares * inside**2
        caps = precise and (caps or not fit.units[-1].discrete)
    facts.knee, facts.limit = knee if caps else np.inf, plan.cutoff * facts.scale
    if not plan.cutoff:  # other rows may pass the largest residual here, more so in a heavy tail
        for i in range(n):
            largest = max(largest, abs(residual[i]) * (work.used[i] > 0.0))
        reach = 1.0 if fit.units[-1].discrete else 0.5  # ties leave few rows to show the tail
        facts.limit = max(WIDE_CUTOFF * sd, reach * largest * largest / sd)


@subkernel
def settle(plans: NDArray, number: int, rows: Any, readings: Readings, work: Work) -> int:
    """Make the next reading by this plan. Returns its twin as soon as it has one, or -1."""
    (columns, suspects), plan, scratch, new = rows, plans[number], work.scratch, readings.counts
    fit = one_fit(work.fits, 0)
    n, p, facts, residual = len(suspects), len(fit.gram), readings.facts[new], scratch.residual
    used, fenced, twin = work.used[:n], plan.start < NAMED, -1
    for j in range(p):
        fit.beta[j] = 0.0
        for k in range(j + 1):
            fit.gram[j, k] = work.all_rows[j, k] if new else 0.0
    for i in range(n):
        residual[i], used[i] = columns[p, i], new > 0
    fit.facts.knee, fit.facts.terms = np.inf, -1.0
    for step in range(2 * STEPS - 1 if plan.cutoff else 2):
        returning = step >= STEPS
        for i in range(n):
            scratch.trust[i] = 1.0 - suspects[i] * (fenced or not returning)
        # Only a direction that the start has lost, such as a level's, needs leverage and weights.
        lost, limit = (
            returning and fit.facts.terms < readings.facts[0].terms - 0.5,
            plan.cutoff * facts.scale,
        )
        if lost:
            fit.facts.limit = limit
            judge(fit, columns, np.intp(0), np.inf, used, scratch)
        for i in range(n if returning and not lost else 0):
            scratch.trust[i] = scratch.trust[i] if abs(residual[i]) <= limit else 0.0
        refit(fit, columns, lost, used, scratch)
        facts.scale = measure_scale(fit, residual, used, work.sizes)
        fit.facts.knee = KNEE * facts.scale if plan.cutoff else np.inf
        if plan.cutoff and not returning:
            if step == STEPS - 1 and not fenced:
                twin = find_near(readings, plans, plan.cutoff, residual[:n])
            if twin >= 0:
                break
            continue
        count = ZERO
        for i in range(n):
            readings.residuals[new, i] = clip(np.float32(residual[i]), LARGEST)
            readings.kept[new, i] = ONE if used[i] > 0.0 else ZERO
            count += readings.kept[new, i]
        facts.rows = count
        twin = find_twin(readings, plans, plan.cutoff, n)
        # Least squares needs a second step only if the first one's rounding shows.
        if twin >= 0 or (not plan.cutoff and fit.facts.floor < SAME * facts.scale):
            break
    facts.plan, facts.plans, facts.terms = number, 1 << number, fit.facts.terms
    return twin


@kernel
def make_readings(
    plans: NDArray, share: float, units: NDArray, found: Any, every: Readings, work: Work
) -> None:
    """A fence may stop this `share` of a problem's rows."""
    (survey, starts), q, buffer = found, units.shape[1], work.scratch.buffer
    fit = one_fit(work.fits, 0)
    for a in range(len(survey.problems)):
        g, n, columns, count = survey.problems[a], survey.sizes[a], survey.lines[a, :q], 0
        for j in range(q):
            fit.units[j] = units[g, j]
        for number in range(len(plans)):
            plan = plans[number]
            suspects, most = starts.facts[a, plan.start].rows, 0.5 * n
            most = min(most, share * n + 1.0) if plan.start < NAMED else most
            if plan.start != NOBODY and not 0 < suspects < most:
                continue
            lines = every.kept[a], every.residuals[a], every.leverages[a]
            readings = Readings(count, every.facts[a], every.beta[a], *lines)
            twin = settle(
                plans, number, (columns, starts.suspects[a, plan.start, :n]), readings, work
            )
            if twin >= 0:
                readings.facts[twin].plans |= 1 << number
                continue
            for j in range(q):
                readings.beta[count, j] = fit.beta[j]
            for j in range(0 if count else q - 1):
                for k in range(j + 1):
                    work.all_rows[j, k] = fit.gram[j, k]
            choose_loss(fit, columns, n, plan, readings.facts[count], work)
            for j in range(q - 1):
                for i in range(n):
                    buffer[j, i] = columns[j, i]
            measure_leverage(fit.whitener, n, buffer)
            for i in range(n):
                readings.leverages[count, i] = clip(np.float32(buffer[-2, i]), LARGEST)
            count += count == 0 or 2 * readings.facts[count].rows > n
        every.counts[a] = count
