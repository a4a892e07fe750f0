"""The measurements. Every error is the worst over a sweep of attacks."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import fastfilter
from fastfilter.algorithms.covariance import top_form
from fastfilter.datasets import Problem, make_sq_hard
from fastfilter.filter.streamed import Streamed

from . import aimed, attacks, rivals

Method = Callable[[NDArray, NDArray, float], rivals.Fit]

COLUMNS = 10
# Sampling error, 0.02, is then below the floor at every eps but the smallest.
ROWS = 20_000
EPS = (0.01, 0.02, 0.05, 0.1, 0.2)
TARGET_EPS = (0.02, 0.05, 0.1)
SIZES = (1, 3, 10, 30, 100, 300, 1000)
WIDTHS = (8, 16, 32, 64, 128)
# Far groups that whitening by a contaminated covariance hides, and a near one.
HIDDEN = (("cloud", 2.5, 2), ("cloud", 4.5, 3.3), ("cloud", 7, 4.2))
HARD_EPS, HARD_WIDTHS = 0.05, (24, 48, 96)
ROWS_PER_SQUARE = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
# Trials at each point. Large tables vary less and cost more, so the search gives them fewer.
TRIALS, FEW_TRIALS, LARGE_CELLS = 15, 3, 200_000


def _ours(method: str, known: bool, X: NDArray, y: NDArray, eps: float) -> rivals.Fit:
    covariance = np.eye(X.shape[1]) if known else None
    result = fastfilter.fit(X, y, eps=eps, method=method, covariance=covariance)
    return result.coef, result.intercept


MAIN, UNKNOWN, BASIC = "Main", "Unknown covariance", "Basic"
OURS: dict[str, Method] = {
    MAIN: partial(_ours, "residual", True),
    UNKNOWN: partial(_ours, "residual", False),
    BASIC: partial(_ours, "yx", True),
    "Default": partial(_ours, "auto", False),
}
METHODS: dict[str, Method] = {
    **OURS,
    "Sever": rivals.sever,
    "Robust gradient descent": rivals.robust_gradient_descent,
    "TORRENT": rivals.torrent,
    "CRR": rivals.crr,
    "Least squares": rivals.least_squares,
}


def rate(eps: float) -> float:
    return eps * math.log(1 / eps)


def target_rows(eps: float) -> int:
    """The theorems ask for a multiple of d / eps^2 rows, and of d^2 / eps^2 for a covariance."""
    return max(50_000, round(COLUMNS**2 / eps**2))


def _errors(
    method: Method, clean: Problem, eps: float, sweep: Iterable, adaptive: bool, seed: int
) -> Iterable[float]:
    """One error for each attack. With one seed, every method meets the same rows."""
    rng = np.random.default_rng(seed)
    for attack in sweep:
        problem = attacks.corrupt(clean, eps, attack, adaptive, rng)
        yield problem.error(*method(problem.X, problem.y, eps))


def _in_scale_of_y(size: float) -> list[tuple[str, float, float]]:
    """The attacks, with residuals as large beside y as they were beside sigma."""
    return [(name, a, b * math.hypot(1, size)) for name, a, b in attacks.REGRESSION]


def against_eps(rng: Generator) -> dict[str, NDArray]:
    """For each method, errors indexed by eps, by whether the adversary adapts, and by attack."""
    clean, seed = attacks.honest(ROWS, COLUMNS, 1.0, rng), int(rng.integers(1 << 32))

    def errors(method: Method, eps: float) -> list[list[float]]:
        return [list(_errors(method, clean, eps, attacks.COMPARISON, a, seed)) for a in (0, 1)]

    return {name: np.array([errors(f, eps) for eps in EPS]) for name, f in METHODS.items()}


def against_size(rng: Generator, eps: float = 0.1) -> dict[str, list[float]]:
    worst: dict[str, list[float]] = {MAIN: [], BASIC: []}
    for size in SIZES:
        clean, seed = attacks.honest(ROWS, COLUMNS, size, rng), int(rng.integers(1 << 32))
        sweep = [*attacks.REGRESSION, *_in_scale_of_y(size)]
        for name, errors in worst.items():
            errors.append(max(_errors(METHODS[name], clean, eps, sweep, True, seed)))
    return worst


def rows_needed(rng: Generator, eps: float = 0.1) -> dict[str, list[int]]:
    """The first n, in steps of a third, at which most trials stay within 2 eps log(1/eps)."""

    def passes(method: Method, n: int, d: int) -> bool:
        clean = attacks.honest(n, d, 1.0, rng)
        errors = _errors(method, clean, eps, HIDDEN, False, int(rng.integers(1 << 32)))
        return all(error <= 2 * rate(eps) for error in errors)

    def mostly_passes(method: Method, n: int, d: int) -> bool:
        trials = FEW_TRIALS if n * d > LARGE_CELLS else TRIALS
        return 2 * sum(passes(method, n, d) for _ in range(trials)) > trials

    needed: dict[str, list[int]] = {MAIN: [], UNKNOWN: []}
    for name, counts in needed.items():
        for d in WIDTHS:
            n = counts[-1] if counts else 4 * d
            while not mostly_passes(METHODS[name], n, d):
                n += n // 3
            counts.append(n)
    return needed


def hard_instance(rng: Generator) -> dict[int, list[float]]:
    """v'Mv for the top fourth-moment form M: 1 if it is the hidden direction, near 0 if not."""

    def overlap(n: int, d: int) -> float:
        problem = make_sq_hard(n, d, eps=HARD_EPS, random_state=rng)
        v = problem.coef / np.linalg.norm(problem.coef)
        kept = Streamed(problem.X, problem.y, HARD_EPS, None, rng)
        M = top_form(kept)[1][1:, 1:]
        hidden = np.linalg.solve(kept.whitener, v / kept.inverse_spread)
        return abs(hidden @ M @ hidden) / (hidden @ hidden)

    return {
        d: [np.mean([overlap(round(k * d * d), d) for _ in range(TRIALS)]) for k in ROWS_PER_SQUARE]
        for d in HARD_WIDTHS
    }


def targets(rng: Generator, eps: float, adaptive: bool) -> dict[str, float]:
    """The worst error of each call, in the unit of its target."""
    clean, seed = attacks.honest(target_rows(eps), COLUMNS, 1.0, rng), int(rng.integers(1 << 32))
    X, identity = clean.X, np.eye(COLUMNS)

    def picked(sweep: Callable, rows: NDArray | Problem) -> Iterable:
        """The attacks on the centring step, which all pick their rows."""
        return (bad for _, bad in sweep(rows, eps, np.random.default_rng(seed))) if adaptive else ()

    def regression(name: str, sweep: Iterable) -> float:
        method = METHODS[name]
        more = (p.error(*method(p.X, p.y, eps)) for p in picked(aimed.on_central_line, clean))
        return max(chain(_errors(method, clean, eps, sweep, adaptive, seed), more)) / rate(eps)

    means = (
        fastfilter.robust_mean(bad, eps=eps, covariance=identity).mean
        for bad in chain(attacks.on_mean(X, eps, adaptive, rng), picked(aimed.on_central_mean, X))
    )
    sweep = chain(
        attacks.on_covariance(X, eps, adaptive, rng), picked(aimed.on_central_covariance, X)
    )
    gaps = (fastfilter.robust_covariance(bad, eps=eps).covariance - identity for bad in sweep)
    return {
        MAIN: regression(MAIN, attacks.COMPARISON),
        UNKNOWN: regression(UNKNOWN, attacks.COMPARISON),
        BASIC: regression(BASIC, _in_scale_of_y(1.0)) / math.sqrt(2),
        "Mean": max(map(np.linalg.norm, means)) / eps,
        "Covariance": max(map(np.linalg.norm, gaps)) / rate(eps),
    }
