"""Draw an honest table, then let an adversary replace some of its rows."""

import math

import numpy as np

from ..data.validation import check_choice
from .attacks import ATTACKS, BY_NAME, Adversary
from .distributions import COVARIATES, DRAWS, NOISES, draw_covariates
from .problem import Problem


def make_regression(
    n: int,
    d: int,
    *,
    eps: float = 0.0,
    attack: str = "cluster",
    leverage: float = 3.0,
    pull: float = 10.0,
    noise: str = "gaussian",
    covariates: str = "gaussian",
    scale: float = 1.0,
    random_state: int | np.random.Generator | None = 0,
) -> Problem:
    """A linear model with n rows and d columns, of which round(eps * n) rows are replaced.

    The honest rows depend on the seed but not on the attack, so attacks can be compared in pairs.

    Args:
        n: The number of rows.
        d: The number of columns.
        eps: The share of rows to replace, from 0 to 1.
        attack: What replaces them, one of `ATTACKS`:

            - "cluster": one tight cluster.
            - "cloud": two mirrored groups that tilt the plane and move no mean.
            - "directions": five tight clusters.
            - "label_shift": y is too high.
            - "second_population": rows of a model with other slopes.
            - "sign_flip": y is negated.
            - "wrong_units": one cell of X is 1000 times too large.
        leverage: For the first three attacks, the Mahalanobis distance of bad rows from the
            centre of X.
        pull: For the first five, how far bad rows are from the true plane, in sigma.
        noise: "gaussian", "student" (3 degrees of freedom) or "skewed" (lognormal).
        covariates: One of the same three, or "factors" (dummies only).
        scale: Sigma, the standard deviation of the noise.
        random_state: A seed or a generator.
    """
    if n < 1 or d < 1:
        raise ValueError(f"n and d must be at least 1; got n={n} and d={d}")
    if not 0 <= eps <= 1:
        raise ValueError(f"eps must be from 0 to 1; got {eps!r}")
    if not 0 < scale < math.inf:
        raise ValueError(f"scale must be positive and finite; got {scale!r}")
    if not math.isfinite(leverage + pull):
        raise ValueError(f"leverage and pull must be finite; got {leverage!r} and {pull!r}")
    check_choice(attack, "attack", ATTACKS)
    check_choice(noise, "noise", NOISES)
    check_choice(covariates, "covariates", COVARIATES)

    rng = np.random.default_rng(random_state)
    X, mean, covariance = draw_covariates(rng, n, d, covariates)
    coef, intercept = rng.standard_normal(d), rng.standard_normal()
    y = X @ coef + intercept + scale * DRAWS[noise](rng, (n,))
    problem = Problem(X, y, coef, intercept, scale, covariance, mean, np.zeros(n, dtype=bool))

    rows = rng.choice(n, round(eps * n), replace=False)
    if len(rows):
        adversary = Adversary(problem, leverage, pull, rng)
        X[rows], y[rows] = BY_NAME[attack](adversary, X[rows], y[rows])
        problem.corrupted[rows] = True
    return problem
