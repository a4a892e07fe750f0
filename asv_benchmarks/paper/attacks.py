"""Sweeps of attacks on standard Gaussian rows, along one dense direction v.

A blind adversary overwrites random rows. An adaptive one, the paper's, overwrites the honest rows
that would have opposed it most.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastfilter.datasets import Problem
from fastfilter.datasets.attacks import BY_NAME, Adversary

# (attack, leverage, pull in sigma). The worst cases are just inside what the tests can see.
REGRESSION = (
    *(("cloud", a, b) for a, b in [(1.3, 1.5), (1.5, 2), (1.75, 2), (2, 1.5), (2, 2), (2, 2.5)]),
    *(("cloud", a, b) for a, b in [(2.5, 1.5), (3, 2.5), (3.5, 3), (5, 3.4), (10, 10)]),
    *(("cluster", a, b) for a, b in [(1, 2), (1, 3), (1.5, 1.5), (1.5, 2), (1.5, 2.5), (2, 2)]),
    *(("cluster", a, b) for a, b in [(2.5, 1.5), (4, 4)]),
    ("directions", 4, 2.5),
    *(("label_shift", 0, b) for b in (2, 3.5, 30)),
    *(("second_population", 0, b) for b in (2, 10)),
    ("sign_flip", 0, 0),
)
# With the attacks that set the floor, whose strengths are those of `halfway`.
COMPARISON = (*REGRESSION, *(("halfway", a, b) for a in (0, 1) for b in (3.2, 5, 6.5)))
Y_ONLY = ("label_shift", "second_population", "sign_flip")
# Where bad rows sit along v, for the mean and the covariance.
DISTANCES = (0, 1, 1.5, 1.75, 2, 2.25, 2.5, 2.75, 2.9, 3, 3.25, 3.5, 4, 6, 30)


def direction(d: int) -> NDArray:
    return np.full(d, d**-0.5)


@dataclass(frozen=True)
class Aimed(Adversary):
    def direction(self) -> NDArray:
        return direction(len(self.truth.coef))


def honest(n: int, d: int, size: float, rng: np.random.Generator) -> Problem:
    """Sigma is 1, and beta is `size` times v."""
    X, coef = rng.standard_normal((n, d)), size * direction(d)
    y = X @ coef + rng.standard_normal(n)
    return Problem(X, y, coef, 0.0, 1.0, np.eye(d), np.zeros(d), np.zeros(n, bool))


def victims(support: NDArray, eps: float, adaptive: bool) -> NDArray:
    """The rows to overwrite. `support` is how much each helps the adversary as it is."""
    count = round(eps * len(support))
    return np.argpartition(support, count)[:count] if adaptive else np.arange(count)


def towards(ratio: NDArray, eps: float, part: str, rng: np.random.Generator) -> NDArray:
    """Rows to overwrite and rows to copy, so that the density is multiplied by `ratio`.

    If that takes more than eps, only the "outer" part, where the ratio is furthest from 1, is
    changed, or only the "inner" one. With half of the change made, the two laws fit equally well.
    """
    picks, count = [], round(eps * len(ratio))
    for change in (1 - ratio, ratio - 1):
        rows = np.flatnonzero(change > 0)
        rows = rows[np.argsort(change[rows] * (-1 if part == "outer" else 1))]
        total = change[rows].cumsum()
        marks = (np.arange(count) + rng.random()) * min(total[-1] / count, 1)
        picks.append(rng.permutation(rows[np.searchsorted(total, marks)]))
    return np.array(picks)


def placed(X: NDArray, rows: NDArray, W: NDArray, places: NDArray | float) -> NDArray:
    """These rows, as they were except that they sit at `places` along the orthonormal rows of W."""
    bad = X.copy()
    bad[rows] += (places - X[rows] @ W.T) @ W
    return bad


def moved(X: NDArray, rows: NDArray, places: NDArray | float) -> NDArray:
    """The same along v."""
    return placed(X, rows, direction(X.shape[1])[None], np.reshape(places, (-1, 1)))


def copied(X: NDArray, W: NDArray, rows: NDArray, donors: NDArray) -> NDArray:
    """These rows take their donors' places along W."""
    return placed(X, rows, W, X[donors] @ W.T)


def with_residuals(
    clean: Problem, X: NDArray, rows: NDArray, residuals: NDArray | float
) -> Problem:
    """The problem on this X, in which these rows miss the true line by `residuals`."""
    y, corrupted = clean.y.copy(), clean.corrupted.copy()
    y[rows], corrupted[rows] = X[rows] @ clean.coef + residuals, True
    return replace(clean, X=X, y=y, corrupted=corrupted)


def halfway(
    clean: Problem,
    eps: float,
    line: tuple[float, float],
    adaptive: bool,
    rng: np.random.Generator,
    part: str = "outer",
) -> Problem:
    """Part of the way to another line, with this ratio of level to slope, this many eps away."""
    (level, size), v = line, direction(clean.X.shape[1])
    r = clean.y - clean.X @ clean.coef
    fitted = size * eps * (level + clean.X @ v) / np.hypot(level, 1)
    rows, donors = towards(np.exp(r * fitted - fitted**2 / 2), eps, part, rng)
    rows = rows if adaptive else np.arange(len(rows))
    return with_residuals(clean, copied(clean.X, v[None], rows, donors), rows, r[donors])


def corrupt(
    clean: Problem,
    eps: float,
    attack: tuple[str, float, float],
    adaptive: bool,
    rng: np.random.Generator,
) -> Problem:
    name, leverage, pull = attack
    if name == "halfway":
        return halfway(clean, eps, (leverage, pull), adaptive, rng)
    X, y, corrupted = clean.X.copy(), clean.y.copy(), clean.corrupted.copy()
    t, r = X @ direction(X.shape[1]), y - X @ clean.coef
    support = {"label_shift": r, "cluster": r * (1 + t), "sign_flip": -y * t}.get(name, r * t)
    rows = victims(support, eps, adaptive)
    adversary = (Adversary if name == "directions" else Aimed)(clean, leverage, pull, rng)
    X[rows], y[rows] = BY_NAME[name](adversary, X[rows], y[rows])
    corrupted[rows] = True
    return replace(clean, X=X, y=y, corrupted=corrupted)


def on_mean(X: NDArray, eps: float, adaptive: bool, rng: np.random.Generator) -> Iterator[NDArray]:
    t = X @ direction(X.shape[1])
    rows = victims(t, eps, adaptive)
    for distance in DISTANCES:
        yield moved(X, rows, distance)
    for parts in (0.5, 1, 2):  # copies of the honest tail leave no spike to find
        yield moved(X, rows, rng.choice(np.sort(t)[-round(parts * len(rows)) :], len(rows)))


def on_covariance(
    X: NDArray, eps: float, adaptive: bool, rng: np.random.Generator
) -> Iterator[NDArray]:
    t = X @ direction(X.shape[1])
    for distance in DISTANCES:
        rows = victims(t * t * (distance - 1), eps, adaptive)
        yield moved(X, rows, distance * rng.choice([-1, 1], len(rows)))
        if distance in (2, 2.5, 3, 4, 30):
            yield moved(X, rows, distance)
    for factor in (0, 0.5, 0.75, 1.25, 1.5, 2):  # in every direction at once
        rows = victims((X * X).sum(1) * (factor - 1), eps, adaptive)
        scaled = X.copy()
        scaled[rows] = factor * rng.standard_normal((len(rows), X.shape[1]))
        yield scaled
