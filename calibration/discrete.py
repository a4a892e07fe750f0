"""Tables of levels: in y, in many columns, or in a factor that was left out."""

import numpy as np
from numpy.random import Generator

from calibration.cases import TEST_ROWS, Case, clean_case, damaged_case
from calibration.chance import log_uniform, pick, sign, whole
from calibration.ingredients import dummies, gaussian, in_units, mixed, noise, respond, signal
from calibration.synthetic import KINDS
from fastfilter.kernels.outcomes import STRAYS

_OUTCOMES = "binary", "counts", "ratings", "one_usual_answer", "mostly_zero", "censored"


def outcomes(rng: Generator) -> Case:
    """y in any coding, or mostly at a cap. Most of its rows then lie on one flat line."""
    n = whole(rng, 40, 3000)
    if rng.random() < 0.3:
        X, y = respond(rng, mixed(rng, n + TEST_ROWS), noise(rng, n + TEST_ROWS))
        X, y = in_units(rng, X, np.minimum(y, np.quantile(y, rng.uniform(0.04, 0.6))))
    else:
        X, y = KINDS[pick(rng, _OUTCOMES)](rng, n + TEST_ROWS)
        y = pick(rng, (0, 0, 1, 1, -1, 10)) + pick(rng, (1, 1, 1, 2, -1)) * y
    return damaged_case("outcomes", X, y, n, rng.random() < 0.6, rng)


def rare_outcomes(rng: Generator) -> Case:
    """A few rows in a hundred are off the usual value: by steps of a scale, or by any amount."""
    n = whole(rng, 200, 5000)
    X = mixed(rng, n + TEST_ROWS, pick(rng, (1, 8)))
    odds = log_uniform(rng, max(0.01, 10 / n), 0.2) * (1 + rng.uniform(0, 0.6) * signal(rng, X))
    steps = rng.integers(1, pick(rng, (2, 3, 4, 5, 7)), len(X))
    sizes = pick(rng, (steps, rng.gamma(log_uniform(rng, 0.7, 6), whole(rng, 1, 200), len(X))))
    usual = pick(rng, (0, sign(rng) * sizes.max() + sign(rng), 8 * sizes.mean()))
    y = usual - (np.sign(usual) or -1) * (rng.random(len(X)) < odds) * sizes
    return damaged_case("rare_outcomes", X, 1.0 * y, n, rng.random() < 0.75, rng)


def strays_off_a_constant(rng: Generator) -> Case:
    """Too few to be outcomes, and each far off in its own way."""
    n, level = (
        whole(rng, 20, 600),
        pick(rng, (1, 5, whole(rng, 2, 100), log_uniform(rng, 0.1, 1e3))),
    )
    X = mixed(rng, 2 * n, 4) if rng.random() < 0.5 else (np.arange(2.0 * n) % n)[:, None]
    case = clean_case("constant", X, np.full(2 * n, float(level)), n)
    bad = rng.permutation(n) < rng.integers(1, STRAYS + 1)
    steps = sign(rng) * level * log_uniform(rng, 2, 200) * rng.uniform(1, 4, n)
    return case._replace(fault="strays", y=case.y + bad * steps, bad=bad)


def omitted_factor(rng: Generator) -> Case:
    """y has a mode for each level. Levels are too common to be accidents, or show in X too."""
    n, count = whole(rng, 60, 3000), pick(rng, (2, 2, 2, 3, 4))
    shows = rng.random() < 0.5
    odds = rng.uniform(0.3 if shows else 0.5, 1, count)
    level = rng.choice(count, n + TEST_ROWS, p=odds / odds.sum())
    X = mixed(rng, len(level), 12)
    for j in np.flatnonzero(shows & (np.ptp(X, axis=0) > 1)):
        X[:, j] += rng.normal(0, 0.6, count)[level]
    steps = sign(rng) * log_uniform(rng, 2.5, 14) * (level + rng.normal(0, 0.2, count)[level])
    spread = rng.lognormal(0, 0.3, count)[level]
    y = log_uniform(rng, 0.1, 6) * signal(rng, X) + steps + spread * noise(rng, len(level))
    return damaged_case("omitted_factor", *in_units(rng, X, y), n, rng.random() < 0.8, rng)


def many_levels(rng: Generator) -> Case:
    """A few measurements beside the dummies of long factors."""
    counts = [whole(rng, 25, 110) for _ in range(whole(rng, 1, 2))]
    n = sum(counts) * whole(rng, 8, 40)
    odds = (np.arange(1, count + 1) ** -rng.uniform(0, 1) for count in counts)
    levels = [rng.choice(len(each), n + TEST_ROWS, p=each / each.sum()) for each in odds]
    flags = np.hstack([*map(dummies, levels, counts, strict=True)])
    X, y = respond(rng, gaussian(rng, len(flags), whole(rng, 1, 5)), noise(rng, len(flags)))
    y += flags @ rng.normal(0, log_uniform(rng, 0.3, 5), flags.shape[1])
    X, y = in_units(rng, np.hstack([X, flags]), y)
    return damaged_case("many_levels", X, y, n, rng.random() < 0.25, rng)
