"""The statistics of one reading, in numbers that no change of units moves."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .directions import CLIP, clip
from .jit import subkernel
from .products import add_dots
from .summaries import ONE, ZERO, correlation, log_ratio, moments_of, quantile, ranked, total
from .units import spaced_row

# Sizes are held between these, so that their logs and fourth powers are finite.
LEAST, MOST = 1e-3, np.float32(1e6)
# Dropped rows around which the others are counted.
PROBES = 8
# Rows that are paired with their nearest in x.
PAIRS = 128


class Lines(NamedTuple):
    """One reading's view of each row, in float32."""

    kept: NDArray
    out: NDArray
    r: NDArray  # in scales
    clipped: NDArray
    size: NDArray  # of the clipped residual
    y: NDArray  # like `fitted`
    fitted: NDArray  # from the middle of the kept rows', in their spread
    soft: NDArray  # that, squashed like a rank
    ends: NDArray  # its square
    leverage: NDArray  # over the kept rows' median
    spare: NDArray


@subkernel
def log_size(size: float) -> float:
    return math.log(size + LEAST)


@subkernel
def view_reading(y: NDArray, residual: NDArray, leverage: NDArray, facts: Any, v: Lines) -> float:
    """Fill the lines, and return the spread of the kept rows' fitted values, in scales."""
    n, inverse, centre, spread = len(v.kept), np.float32(1.0 / facts.scale), ZERO, 0.0
    for i in range(n):
        v.out[i], v.r[i] = ONE - v.kept[i], clip(residual[i] * inverse, MOST)
        v.clipped[i] = clip(v.r[i], CLIP)
        v.size[i], v.fitted[i] = abs(v.clipped[i]), y[i] - residual[i]
    move = np.float32(total(v.fitted, v.kept) / facts.rows)
    for _ in range(2):  # from the mean towards the median
        centre += move
        for i in range(n):
            v.fitted[i] -= move
        spread = quantile(v.fitted, v.kept, 0.7, v.spare) + LEAST * facts.scale
        for i in range(n):
            v.soft[i] = clip(v.fitted[i], np.float32(0.5 * spread))
        move = np.float32(2.0 * total(v.soft, v.kept) / facts.rows)
    usual = np.float32(1.0 / (quantile(leverage, v.kept, 0.5, v.spare) + 1e-12))
    inverse = np.float32(1.0 / spread)
    for i in range(n):
        v.y[i] = clip((np.float32(y[i]) - centre) * inverse, MOST)
        v.fitted[i] = clip(v.fitted[i] * inverse, MOST)
        v.soft[i] = v.fitted[i] / (ONE + abs(v.fitted[i]))
        v.ends[i], v.leverage[i] = v.soft[i] * v.soft[i], clip(leverage[i] * usual, MOST)
    return spread / facts.scale


@subkernel
def of_all_rows(v: Lines, scale: float, y_ranks: NDArray, e: Any) -> None:
    """How well the fit does on every row, kept or not."""
    n, near, past, wide = len(v.kept), ZERO, ZERO, CLIP + CLIP
    for i in range(n):
        v.spare[i] = size = abs(v.r[i])
        near += ONE if (size > CLIP) & (size < wide) else ZERO
        past += ONE if size > wide else ZERO
    e.upper_miss = math.log(scale) + log_size(ranked(v.spare, 0.8 * n))
    e.near_cutoff, e.past_cutoff = near / n, past / n
    for i in range(n):
        v.spare[i] = ONE
    e.trend_in_all = correlation(v.soft, y_ranks, v.spare)


@subkernel
def of_kept(v: Lines, rows: float, signal: float, y_ranks: NDArray, e: Any) -> None:
    """Do the kept rows look like one population with a trend?"""
    kept = v.kept
    _, noise, skew, tails = moments_of(v.r, kept, rows)
    _, fitted, fitted_skew, fitted_tails = moments_of(v.fitted, kept, rows)
    _, y_sd, y_skew, y_tails = moments_of(v.y, kept, rows)
    leverage, leverage_sd, _, _ = moments_of(v.leverage, kept, rows)
    e.trend, e.signal = correlation(v.soft, y_ranks, kept), math.log(signal)
    e.explained = log_size(fitted * signal) - log_size(noise)
    e.noise = log_size(noise)
    e.noise_skew, e.noise_tails = math.asinh(skew), math.log(tails)
    e.bend = correlation(v.ends, v.clipped, kept)
    e.fan, e.noise_at_ends = correlation(v.soft, v.size, kept), correlation(v.ends, v.size, kept)
    e.fitted_sd, e.fitted_skew = log_size(fitted), math.asinh(fitted_skew)
    e.fitted_tails, e.y_tails = math.log(fitted_tails), math.log(y_tails)
    e.y_sd, e.y_skew = log_size(y_sd), math.asinh(y_skew)
    e.leverage_tails = log_ratio(leverage_sd, leverage)


@subkernel
def pair_rows(ranks: NDArray, n: int, squares: NDArray, pairs: NDArray) -> None:
    """Pair a few rows each with its nearest in the ranks of x."""
    low_bits, bits, y = np.int32(0), squares.view(np.int32), len(ranks) // 3 - 1
    while low_bits < n:
        low_bits = np.int32(2 * low_bits + 1)
    for k in range(min(n, PAIRS)):
        row = spaced_row(k, PAIRS, n)
        for i in range(n):
            squares[i] = ONE
        for j in range(1, y, 3):
            j1, j2 = (j + 1) * (j + 1 < y), (j + 2) * (j + 2 < y)  # line 0 has no ranks
            a, b, c = ranks[j], ranks[j1], ranks[j2]
            x0, x1, x2 = a[row], b[row], c[row]
            for i in range(n):
                u, v, w = a[i] - x0, b[i] - x1, c[i] - x2
                squares[i] += u * u + v * v + w * w
        squares[row] = MOST
        # A minimum vectorises where an argmin does not. The salt keeps row order out of ties.
        salt, least = np.int32(row * 40503 + 12345 >> 3 & low_bits), np.int32(0x7FFFFFFF)
        for i in range(n):
            least = min(least, np.int32(bits[i] & ~low_bits | np.int32(i) ^ salt))
        pairs[0, k], pairs[1, k] = row, least & low_bits ^ salt


@subkernel
def of_pairs(v: Lines, pairs: NDArray, e: Any) -> None:
    """Rows of one cluster or one stretch of a series are alike in x, and share their error."""
    m, shared, squares, out, both_out = min(len(v.kept), PAIRS), ZERO, ONE, ZERO, ZERO
    for k in range(m):
        one, other = np.uintp(pairs[0, k]), np.uintp(pairs[1, k])
        a, b, both = v.clipped[one], v.clipped[other], v.kept[one] * v.kept[other]
        shared, squares = shared + both * a * b, squares + both * (a * a + b * b)
        out, both_out = out + v.out[one], both_out + v.out[one] * v.out[other]
    e.shared_noise = 2.0 * shared / squares
    e.dropped_together = (both_out - out * e.dropped_share) / (out + 1.0)


@subkernel
def count_neighbours(v: Lines, out: float, e: Any) -> None:
    """How many kept and dropped rows lie near a few dropped ones, in the plane of fit and y."""
    n, stride, zoom = len(v.kept), min(PROBES / out, 1.0), np.float32(4.0 * math.exp(-e.y_sd))
    due, probes, among_kept, among_dropped = 0.5, 0, 0.0, 0.0
    for row in range(n):
        due += stride * v.out[row]
        if due < 1.0:
            continue
        due, kept, dropped, fitted, y = due - 1.0, ZERO, ZERO, v.fitted[row], v.y[row]
        for i in range(n):
            across, up = (v.fitted[i] - fitted) * zoom, (v.y[i] - y) * zoom
            near = ONE / (ONE + across * across + up * up)
            kept, dropped = kept + near * near * v.kept[i], dropped + near * near * v.out[i]
        among_kept += log_size(kept / (n - out) / LEAST)
        among_dropped, probes = among_dropped + log_size((dropped - ONE) / out + LEAST), probes + 1
    e.among_kept, e.among_dropped = among_kept / probes, among_dropped / probes


@subkernel
def of_dropped(v: Lines, rows: float, y_ranks: NDArray, e: Any) -> None:
    """Are the dropped rows a thing apart, or only the far end of the kept ones?"""
    out, kept, count = v.out, v.kept, len(v.kept) - rows
    e.least_miss = log_size(quantile(v.r, out, 0.15, v.spare))
    e.most_miss = log_size(ranked(v.spare, 0.85 * count)) - e.least_miss
    for i in range(len(out)):
        v.spare[i] = out[i] * v.clipped[i] / np.float32(CLIP * count)
    e.side, e.with_trend = total(v.spare, out), total(v.spare, v.soft)
    e.place = total(v.soft, out) / count - total(v.soft, kept) / rows
    e.at_ends = total(v.ends, out) / count - total(v.ends, kept) / rows
    e.far_in_x = log_size(quantile(v.leverage, out, 0.5, v.spare))
    e.nearest_in_x = log_size(ranked(v.spare, 0.15 * count))
    e.trend_in_dropped = correlation(v.soft, y_ranks, out) * count / (count + PROBES)
    y_mean, y_sd, _, _ = moments_of(v.y, out, count)
    fitted_sd = moments_of(v.fitted, out, count)[1]
    e.dropped_y = math.asinh(y_mean * math.exp(-e.y_sd))
    e.dropped_y_sd = log_size(y_sd * math.exp(-e.y_sd))
    e.dropped_fit_sd = log_size(fitted_sd) - e.fitted_sd
    e.dropped_noise = log_size(moments_of(v.r, out, count)[1]) - e.noise
    count_neighbours(v, count, e)


@subkernel
def face_upwards(e: Any) -> None:
    """Sign each signed statistic as if y were, so that the dropped rows or the skew lie above."""
    sign = 1.0 if (e.side + 0.1 * e.noise_skew + LEAST * e.y_skew) > 0.0 else -1.0
    e.side, e.place, e.bend, e.fan = sign * e.side, sign * e.place, sign * e.bend, sign * e.fan
    e.noise_skew, e.y_skew = sign * e.noise_skew, sign * e.y_skew
    e.fitted_skew, e.dropped_y = sign * e.fitted_skew, sign * e.dropped_y


@subkernel
def of_columns(v: Lines, rows: float, survey: Any, scratch: Any, e: Any) -> None:
    """An accident hits rows at random, so their undamaged cells look like anyone's.

    An honest group differs in many columns at once, and a wrong column bends the residuals. A
    damaged cell seldom equals another, unless it is a code: its company is the log of its tie.
    """
    (weights, sums), n, q = scratch, len(v.kept), len(survey.ranks) // 3
    out, level = max(n - rows, 1.0), np.float32(total(v.clipped, v.kept) / rows)
    size = np.float32(total(v.size, v.kept) / rows)
    for i in range(n):
        weights[0, i], weights[1, i] = v.out[i], v.kept[i] * (v.clipped[i] - level)
        weights[2, i] = v.kept[i] * (v.size[i] - size)
    for k in range(3):
        for j in range(3 * q):
            sums[k, j] = 0.0
    add_dots(weights, survey.ranks, np.intp(0), n, np.float64(1.0), np.bool_(False), sums)
    chance, first, second, shifts, least, least_kept = (
        math.sqrt(n / rows / out),
        0.0,
        0.0,
        0.0,
        1.0,
        1.0,
    )
    for j in range(1, q):
        if survey.profiles[j].levels < 2:
            continue
        mean, square = sums[0, j] / out, sums[0, q + j] / out  # over all rows, 0 and 1
        kept_mean, kept_square = -sums[0, j] / rows, (n - sums[0, q + j]) / rows
        least_kept = min(least_kept, math.sqrt(max(kept_square - kept_mean * kept_mean, 0.0)))
        shift = max(abs(mean - kept_mean) - chance, 0.0)
        spread = math.sqrt((max(square - mean * mean, 0.0) * out + 2.0) / (out + 1.0))
        company = sums[0, 2 * q + j] * n / (out * rows)
        if j == q - 1:
            e.shift_in_y, e.spread_in_y, e.company_in_y = shift, spread, company
            continue
        e.least_company, e.most_company = (
            min(e.least_company, company),
            max(e.most_company, company),
        )
        e.company += company / (q - 2)
        e.column_slope = max(e.column_slope, abs(sums[1, j]) / rows)
        e.column_bend = max(e.column_bend, abs(sums[1, q + j]) / rows)
        e.column_fan = max(e.column_fan, abs(sums[2, j]) / rows)
        if survey.profiles[j].levels <= 3:  # a dummy, perhaps with a code
            e.shift_in_dummy = max(e.shift_in_dummy, shift)
        first, second = max(first, shift), max(second, min(first, shift))
        least, shifts = min(least, spread), shifts + math.sqrt(shift) / (q - 2)
        e.fan_to_dropped += sums[2, j] / rows * (mean - kept_mean) / math.sqrt(q - 2)
    e.shift_in_x, e.second_shift, e.typical_shift = first, second, shifts
    e.shift_by_chance = math.log1p(first / chance)
    e.least_spread, e.least_kept_spread = least, least_kept
