"""Tables whose errors hang on the cluster, the time or x. Groups lie off the line, honestly."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.cases import TEST_ROWS, Case, clean_case
from calibration.chance import log_uniform, pick, whole
from calibration.gross import add_gross_fault
from calibration.ingredients import autoregressive, gaussian, in_units, signal


def _case(kind: str, X: NDArray, errors: NDArray, n: int, rng: Generator) -> Case:
    """The held-out rows come from the same clusters, or the same stretch of time."""
    y, order = log_uniform(rng, 0.3, 6) * signal(rng, X) + errors, rng.permutation(len(X))
    case = clean_case(kind, *in_units(rng, X[order], y[order]), n)
    return case if rng.random() < 0.8 else add_gross_fault(case, whole(rng, 1, n // 5), rng)


def clusters(rng: Generator) -> Case:
    count = whole(rng, 4, pick(rng, (15, 100)))
    n = min(count * whole(rng, 5, 100), 2000)
    odds, total = rng.lognormal(0, rng.uniform(0, 1), count), n + TEST_ROWS
    cluster, d = rng.choice(count, total, p=odds / odds.sum()), whole(rng, 1, min(5, count - 2))
    X = rng.normal(size=(total, d))
    for j in range(d):
        match rng.integers(5 if j or rng.random() < 0.4 else 3):
            case 1 | 2:
                X[:, j] += log_uniform(rng, 0.5, 5) * rng.normal(size=count)[cluster]
            case 3:
                X[:, j] = rng.normal(size=count)[cluster]
            case 4:
                X[:, j] = (rng.permutation(count) % 2)[cluster]
    shared = 1 - log_uniform(rng, 0.06, 0.5)
    errors = shared**0.5 * rng.normal(size=count)[cluster]
    return _case("clusters", X, errors + (1 - shared) ** 0.5 * rng.normal(size=total), n, rng)


def wandering(rng: Generator) -> Case:
    """Autoregressive columns and noise, up to random walks."""
    n, memory = whole(rng, 30, 1000), pick(rng, (1, rng.uniform(0.85, 0.99)))
    total, d = n + n // 3, whole(rng, 1, 4)
    *columns, errors = (autoregressive(rng.normal(size=total), memory, total) for _ in range(d + 1))
    return _case("wandering", np.column_stack(columns), errors / errors.std(), n, rng)


def fan(rng: Generator) -> Case:
    """Noise that grows along a Gaussian column, which the filter cuts as it would an attack."""
    n = whole(rng, 150, 3000)
    X = gaussian(rng, n + TEST_ROWS, whole(rng, 1, 12))
    both_ways = rng.uniform(0, 1) + np.abs(X[:, 0]) ** rng.uniform(0.7, 1.5)
    spread = pick(rng, (both_ways, both_ways, np.exp(rng.uniform(0.3, 0.8) * X[:, 0])))
    y = log_uniform(rng, 0.02, 10) * signal(rng, X) + spread * rng.normal(size=len(X))
    case = clean_case("fan", *in_units(rng, X, y), n)
    return case if rng.random() < 0.8 else add_gross_fault(case, whole(rng, 1, n // 5), rng)
