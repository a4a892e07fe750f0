"""Choosing the filter's fit or one of the readings, and making the choice the sample's fit."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cuts import CHANCE
from .fences import BALL, LINE, PRODUCT, Fences, square_distances
from .jit import kernel, subkernel
from .settle import SAME, Readings
from .shape import SLACK
from .starts import FILTERED, LUMP, NAMED, TIED_Y, TWO_TIES_IN_Y
from .state import Fits, one_fit, record
from .summaries import TINY, ZERO
from .survey import PROJECTIONS, Survey, one_survey
from .whiten import residuals

# A fit is materially wrong if its error on the honest rows is this many times that of their own.
MATERIAL = 1.25
# Readings with less chance than this are not weighed.
NEGLIGIBLE = 0.01
# The chance of a blunder counts this many times against a reading's chance of being right.
CARE = 1.5
# Residuals are counted in so many bins for each sd, out to this many sd on each side.
BINS_PER_SD, REACH = 8, 4
# What is left of an attack makes waves below this in the density of the residuals.
RIPPLE = 0.4 * SLACK
LOW_FREQUENCIES, HIGH_FREQUENCY = (2.0, 3.0, 4.0, 5.0), 10.0
# With fewer rows, chance alone strains the tests of shape past their slack.
TELLING_ROWS = 500

VERDICT = record(
    winner=np.intp,
    rival=np.intp,  # the likeliest reading by which the winner is materially wrong, or -1
    doubt=float,  # the chance of all such readings
)


@subkernel
def ripple(bins: NDArray, rows: float, frequency: float) -> float:
    """How far the residuals' characteristic function is from the Gaussian's."""
    even, odd = -rows * math.exp(-0.5 * frequency * frequency), 0.0
    for k in range(2 * REACH * BINS_PER_SD):
        angle = frequency * ((k + 0.5) / BINS_PER_SD - REACH)
        even, odd = even + bins[k] * math.cos(angle), odd + bins[k] * math.sin(angle)
    return math.sqrt(even * even + odd * odd) / rows


@subkernel
def is_lumpy(r: NDArray, used: NDArray, bins: NDArray) -> bool:
    """A spike of planted rows ripples at every frequency. Clusters do only at low ones."""
    count, rows, most = 2 * REACH * BINS_PER_SD, TINY, 0.0
    for k in range(count):
        bins[k] = 0.0
    for i in range(len(used)):
        if used[i] > 0.0 and abs(r[i]) < REACH:
            bins[min(int((r[i] + REACH) * BINS_PER_SD), count - 1)] += 1.0
            rows += 1.0
    for frequency in LOW_FREQUENCIES:
        most = max(most, ripple(bins, rows, frequency))
    return most > max(RIPPLE + ripple(bins, rows, HIGH_FREQUENCY), CHANCE / math.sqrt(rows))


@kernel
def trust_fences(
    active: NDArray, fits: Fits, fences: Fences, columns: NDArray, used: NDArray, lines: NDArray
) -> None:
    """Clear `active` where a fence is up, and the other rows do not show that it is right.

    A fence stops rows that only the Gaussian law condemns. Cut a cluster from a panel, and the rest
    may pass for Gaussian too, but its residuals come in lumps, or are too few to tell.
    """
    for g in range(len(active)):
        fit, fenced = one_fit(fits, g), False
        for number in range(fences.facts.shape[1]):
            fenced |= fences.facts[g, number].up
        if active[g] and fenced:
            residuals(fit, columns[g], lines[0])
            active[g] = fit.facts.rows >= TELLING_ROWS and not is_lumpy(lines[0], used[g], lines[1])


@subkernel
def log_error(readings: Readings, a: int, fitted: int, honest: int, n: int) -> float:
    """The log of one reading's error on the rows that another keeps, over the other's own."""
    kept, theirs, own = readings.kept[a, honest], ZERO, ZERO
    for i in range(n):
        r, least = readings.residuals[a, fitted, i], readings.residuals[a, honest, i]
        theirs, own = theirs + kept[i] * r * r, own + kept[i] * least * least
    floor = readings.facts[a, honest].scale ** 2 + TINY
    return max(0.5 * math.log((theirs + floor) / (own + floor)), 0.0)


@kernel
def choose(scores: NDArray, sizes: NDArray, readings: Readings, verdicts: NDArray) -> None:
    """Turn the judge's scores into chances, in place, and take the least expected loss."""
    first = 0
    for a in range(len(sizes)):
        count, verdict, n = readings.counts[a], verdicts[a], sizes[a]
        chances, best, odds, least = scores[first : first + count], -np.inf, 0.0, np.inf
        for k in range(count):
            chances[k] = -np.inf if readings.facts[a, k].barred else chances[k]
            best = max(best, chances[k])
        for k in range(count):
            chances[k] = math.exp(chances[k] - best)
            odds += chances[k]
        for k in range(count):
            chances[k] /= odds
        verdict.winner, verdict.rival, verdict.doubt = 0, -1, 0.0
        for k in range(count):
            if not chances[k] > NEGLIGIBLE:
                continue
            # Readings with one fit pool their chances. Among them, the likeliest names the rows.
            loss, doubt, rival = -math.log(MATERIAL) * chances[k], 0.0, -1
            for other in range(count):
                if not chances[other] > NEGLIGIBLE:
                    continue
                error = log_error(readings, a, k, other, n)
                if max(error, log_error(readings, a, other, k, n)) < math.log(1.0 + SAME):
                    loss -= chances[other]
                # The judge has weighed lesser errors. A blunder is worth a little more care.
                loss += CARE * chances[other] * min(max(error - 2 * math.log(MATERIAL), 0.0), 1.0)
                if error > math.log(MATERIAL):
                    doubt += chances[other]
                    rival = other if rival < 0 or chances[other] > chances[rival] else rival
            if loss < least:
                least, verdict.winner, verdict.rival, verdict.doubt = loss, k, rival, doubt
        first += count


@subkernel
def fence_group(start: int, groups: NDArray, sources: Any, fence: Any, forms: NDArray) -> None:
    """`sources` holds the forms of the lump, and of the filter's first projections."""
    (lump, projections), q, group = sources, forms.shape[1], groups[start]
    fence.up, fence.stops_inside, fence.kind = True, True, BALL if start == LUMP else LINE
    fence.low, fence.high = group.low, group.high
    for j in range(q):
        forms[0, j], forms[1, j] = lump[0, j] if start == LUMP else j == group.line, lump[1, j]
        if group.line >= q:
            forms[0, j] = projections[PROJECTIONS[group.line - q], j]
    if start == TWO_TIES_IN_Y:  # (y - one) (y - other) is 0
        fence.kind, fence.low, fence.high = PRODUCT, 0.0, 0.0
        for j in range(q):
            forms[1, j] = forms[0, j]
        forms[0, 0], forms[1, 0] = -groups[TIED_Y].low, -group.low


@subkernel
def fence_far_cells(
    survey: Survey, kept: NDArray, partial: bool, fence: Any, forms: NDArray, line: NDArray
) -> None:
    """Where a reading drops rows that lie far past all that it keeps, let no others like them in.

    Far rows whose residuals are small by chance would walk a weak coefficient to 0. In a
    `partial` survey, though, one such row may be the only one read of an honest tail.
    """
    n, q, reach, beyond = survey.sizes, forms.shape[1], 0.0, 0
    for j in range(1, q):
        profile = survey.profiles[j]
        forms[0, j], forms[1, j] = profile.median, (j < q - 1) / profile.step / profile.step
    square_distances(survey.lines[:q], np.intp(0), forms, line[:n])
    for i in range(n):
        reach = max(reach, 4.0 * kept[i] * line[i])  # twice the distance
    for i in range(n):
        beyond += line[i] > reach
    fence.kind, fence.low, fence.high, fence.stops_inside = BALL, 0.0, reach, False
    fence.up = beyond > partial


@kernel
def adopt(
    chosen: NDArray, plans: NDArray, study: Any, sample: Any, fits: Fits, fences: Fences
) -> None:
    """Give each studied problem the fit, rows and fences of its chosen reading, but no sums."""
    (survey, starts, readings), (rows, kept, cut_in, used, projections) = study, sample
    last = fences.facts.shape[1] - 2
    for a in range(len(chosen)):
        g, k, facts = survey.problems[a], chosen[a], readings.facts[a, chosen[a]]
        start, fit = plans[facts.plan].start, fits.facts[g]
        fit.partial = survey.rows.shape[1] < rows[g]
        for number in range(last + 2):
            fence = fences.facts[g, number]
            fence.up = start == FILTERED and number < last and fence.low < fence.high
        fence, forms = fences.facts[g, last], fences.forms[g, last]
        if start < NAMED and start != FILTERED:
            fence_group(start, starts.facts[a], (starts.lump[a], projections[g]), fence, forms)
        elif plans[facts.plan].cutoff:
            own = one_survey(survey, a)
            fence_far_cells(own, readings.kept[a, k], fit.partial, fence, forms, used[g])
        for i in range(kept.shape[1]):
            kept[g, i] = used[g, i] = 0.0
            cut_in[g, i] = cut_in[g, i] if start == FILTERED else -1
        for i in range(survey.sizes[a]):
            row = survey.rows[a, i]
            kept[g, row] = readings.kept[a, k, i]
            cut_in[g, row] = last if cut_in[g, row] < 0 and not kept[g, row] else cut_in[g, row]
        for j in range(fits.gram.shape[1]):
            fits.beta[g, j] = readings.beta[a, k, j]
            for i in range(j + 1):
                fits.gram[g, j, i] = 0.0
        fit.cutoff, fit.limit, fit.knee = 0.0, np.inf, facts.knee


@kernel
def set_limits(chosen: NDArray, problems: NDArray, readings: NDArray, facts: NDArray) -> None:
    """Once the adopted rows are summed, let each reading's limit judge the others."""
    for a in range(len(chosen)):
        facts[problems[a]].limit = readings[a, chosen[a]].limit
