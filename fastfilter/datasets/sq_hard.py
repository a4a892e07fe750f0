"""The hard instance of the paper's statistical query lower bound.

Honest rows have y ~ N(0, 1), and along a hidden unit vector v, v.x given y is N(c y, 2/3). Added
rows make v.x given y match the first three moments of N(0, 1), which every other direction has.
So no statistic of degree below four in x says anything about v.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .problem import Problem

# The variance of v.x given y in honest rows, as in the paper.
HONEST_VARIANCE = 2 / 3
# The odds of an added row at y are a floor plus this times (c y)^2. Above 3, their variance is
# over 2/3 for every y.
ODDS_GROWTH = 4.0
# The floor's share of the overall odds. A small one leaves room for a large c.
FLOOR_SHARE = 0.2
# Added rows come from two Gaussians of this variance. It must be below 2/3.
ADDED_VARIANCE = 1 / 4


def added_mixture(mu: NDArray, odds: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The two centres, and the chance of the upper one, that offset honest rows of mean `mu`."""
    first = -mu / odds
    second = (1 + odds - mu**2 - HONEST_VARIANCE) / odds
    third = -(mu**3 + 3 * HONEST_VARIANCE * mu) / odds
    sd = np.sqrt(second - first**2 - ADDED_VARIANCE)
    skew = (third - 3 * first * second + 2 * first**3) / sd**3
    gap = np.sqrt(skew**2 + 4)
    return first + sd * (skew - gap) / 2, first + sd * (skew + gap) / 2, (1 - skew / gap) / 2


def make_sq_hard(
    n: int, d: int, *, eps: float = 0.1, random_state: int | np.random.Generator | None = 0
) -> Problem:
    """A problem on which least squares finds 0, though the slopes have size about sqrt(eps) / 2.

    The hidden direction is that of `coef`. Finding it takes about d^2 rows.

    Args:
        n: The number of rows, of which round(eps * n) are added ones.
        d: The number of columns.
        eps: The share of added rows, above 0 and below 0.5.
        random_state: A seed or a generator.
    """
    if n < 1 or d < 1:
        raise ValueError(f"n and d must be at least 1; got n={n} and d={d}")
    if not 0 < eps < 0.5:
        raise ValueError(f"eps must be above 0 and below 0.5; got {eps!r}")
    rng = np.random.default_rng(random_state)
    v = rng.standard_normal(d)
    v /= np.linalg.norm(v)
    overall = eps / (1 - eps)
    c = math.sqrt((1 - FLOOR_SHARE) * overall / ODDS_GROWTH)

    y = rng.standard_normal(n)
    along = rng.normal(c * y, math.sqrt(HONEST_VARIANCE))
    added = rng.permutation(n) < round(eps * n)
    m = int(added.sum())
    # The y of added rows has density phi(y) times the odds: a mixture of signed chi_1 and chi_3.
    freedom = np.where(rng.random(m) < FLOOR_SHARE, 1, 3)
    y[added] = np.sign(y[added]) * np.sqrt(rng.chisquare(freedom))
    mu = c * y[added]
    low, high, chance = added_mixture(mu, FLOOR_SHARE * overall + ODDS_GROWTH * mu**2)
    along[added] = rng.normal(np.where(rng.random(m) < chance, high, low), ADDED_VARIANCE**0.5)

    X = rng.standard_normal((n, d))
    X += np.outer(along - X @ v, v)
    variance = HONEST_VARIANCE + c**2
    covariance = np.eye(d) + (variance - 1) * np.outer(v, v)
    scale = math.sqrt(HONEST_VARIANCE / variance)
    return Problem(X, y, c / variance * v, 0.0, scale, covariance, np.zeros(d), added)
