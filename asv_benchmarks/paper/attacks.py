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
Y_ONLY = ("label_shift", "second_population", "sign_flip")
# Where bad rows sit along v, for the mean and the covariance.
DISTANCES = (0, 1, 1.5, 1.75, 2, 2.25, 2.5, 2.75, 2.9, 3, 3.25, 3.5, 4, 6, 30)
# The sd of a pile of bad rows: from a point to one that is hard to tell from honest rows.
BLURS = (0, 0.15, 0.25, 0.35, 0.5, 0.75)
PARTS = ("outer", "inner")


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


def _victims(support: NDArray, eps: float, adaptive: bool) -> NDArray:
    """The rows to overwrite. `support` is how much each helps the adversary as it is."""
    count = round(eps * len(support))
    return np.argpartition(support, count)[:count] if adaptive else np.arange(count)


def corrupt(
    clean: Problem,
    eps: float,
    attack: tuple[str, float, float],
    adaptive: bool,
    rng: np.random.Generator,
) -> Problem:
    name, leverage, pull = attack
    X, y, corrupted = clean.X.copy(), clean.y.copy(), clean.corrupted.copy()
    t, r = X @ direction(X.shape[1]), y - X @ clean.coef
    support = {"label_shift": r, "cluster": r * (1 + t), "sign_flip": -y * t}.get(name, r * t)
    rows = _victims(support, eps, adaptive)
    adversary = (Adversary if name == "directions" else Aimed)(clean, leverage, pull, rng)
    X[rows], y[rows] = BY_NAME[name](adversary, X[rows], y[rows])
    corrupted[rows] = True
    return replace(clean, X=X, y=y, corrupted=corrupted)


def _moved(X: NDArray, rows: NDArray, places: NDArray | float) -> NDArray:
    """These rows, honest except that they sit at `places` along v."""
    X, v = X.copy(), direction(X.shape[1])
    X[rows] += np.outer(places - X[rows] @ v, v)
    return X


def on_mean(X: NDArray, eps: float, adaptive: bool, rng: np.random.Generator) -> Iterator[NDArray]:
    t = X @ direction(X.shape[1])
    rows = _victims(t, eps, adaptive)
    for distance in DISTANCES:
        yield _moved(X, rows, distance)
    for parts in (0.5, 1, 2):  # copies of the honest tail leave no spike to find
        yield _moved(X, rows, rng.choice(np.sort(t)[-round(parts * len(rows)) :], len(rows)))


def _band(t: NDArray, eps: float, skip: float) -> NDArray:
    """The lowest rows, after a share `skip` of all rows that are lower still."""
    start = round(skip * len(t))
    return np.argsort(t)[start : start + round(eps * len(t))]


def _across(d: int, count: int) -> NDArray:
    """Orthonormal rows that are orthogonal to v."""
    return np.linalg.svd(direction(d)[None])[2][1 : count + 1]


def _towards(ratio: NDArray, eps: float, part: str, rng: np.random.Generator) -> NDArray:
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


def _copied(X: NDArray, W: NDArray, rows: NDArray, donors: NDArray) -> NDArray:
    """These rows take their donors' places along the orthonormal rows of W."""
    bad = X.copy()
    bad[rows] += (X[donors] - X[rows]) @ W.T @ W
    return bad


def _on_cube(X: NDArray, rows: NDArray, side: float, rng: np.random.Generator) -> NDArray:
    """Across v, these rows sit at a cube's corners, which make many oblique directions rough."""
    W = _across(X.shape[1], X.shape[1] - 1)
    bad = X.copy()
    bad[rows] += (side * rng.choice([-1, 1], (len(rows), len(W))) - X[rows] @ W.T) @ W
    return bad


def _shift_ratio(T: NDArray, shift: NDArray) -> NDArray:
    return np.exp(T @ shift - shift @ shift / 2)


def on_central_mean(
    X: NDArray, eps: float, rng: np.random.Generator
) -> Iterator[tuple[str, NDArray]]:
    """Adaptive attacks on the mean that aim at the search for directions, and at the centre."""
    d, v = X.shape[1], direction(X.shape[1])
    t = X @ v
    for skip in (0, 0.003, 0.01, 0.02, 0.04):  # one of these has no skew and no excess variance
        rows = _band(t, eps, skip)
        for shift in (0, eps, 3 * eps):
            yield f"mirror {skip} {shift:.2g}", _moved(X, rows, shift - t[rows])
    for size in (2.5, 3.5, 4.25, 5, 6, 8):  # part of the way to another Gaussian
        for part in PARTS:
            picks = _towards(_shift_ratio(X, size * eps * v), eps, part, rng)
            yield f"halfway {size} {part}", _copied(X, v[None], *picks)
    W = np.vstack([v, _across(d, 1)])
    for size in (4, 5, 6):  # as near to two other Gaussians as to the honest one
        corners = size * eps * np.array([[0, 0], [0.75**0.5, 0.5], [0.75**0.5, -0.5]]) @ W
        ratio = np.median([_shift_ratio(X, corner) for corner in corners], axis=0)
        yield f"triangle {size}", _copied(X, W, *_towards(ratio, eps, "outer", rng))
    rows = _band(t + 0.4 * rng.standard_normal(len(t)) + 0.15 * ((X * X).sum(1) - t * t), eps, 0.04)
    for side in (0.4, 0.55, 0.7):
        for place in (1.55, 1.8):
            places = rng.normal(place, 0.6, len(rows))
            yield f"cube {side} {place}", _moved(_on_cube(X, rows, side, rng), rows, places)
    rows = _band(t, eps, 0)
    mirrored = _moved(X, rows, -t[rows])
    for factor in (0.7, 0.8, 0.9):  # shorter in the other columns, to cancel the mean of z |z|^2
        bad = X.copy()
        bad[rows] *= factor
        yield f"short {factor}", _moved(bad, rows, -t[rows])
    for count in (1, 3):
        W = _across(d, count)
        for place in (0.3, 0.6, 1):  # the same rows make other directions lopsided too
            bad = mirrored.copy()
            bad[rows] += (place - bad[rows] @ W.T) @ W
            yield f"decoy {count} {place}", bad
        W = np.vstack([v, W])
        bad = X.copy()  # eps is split between directions
        for w in W:
            part = _band(bad @ w, eps / len(W), 0)
            bad[part] -= 2 * np.outer(bad[part] @ w, w)
        yield f"split {len(W)}", bad
        for skip in (0, 0.2):  # a pile just past the centre is hard to see in any one direction
            part = _band(X @ W.sum(0), eps, skip)
            for place in (3 * eps, 0.5, 0.7, 1):
                for blur in BLURS:
                    bad, places = X.copy(), rng.normal(place, blur, (len(part), len(W)))
                    bad[part] += (places - bad[part] @ W.T) @ W
                    yield f"pile {len(W)} {skip} {place:.2g} {blur}", bad


def on_central_covariance(
    X: NDArray, eps: float, rng: np.random.Generator
) -> Iterator[tuple[str, NDArray]]:
    """Adaptive attacks on the covariance that aim at the search, and at the centre."""
    d, v = X.shape[1], direction(X.shape[1])
    t = X @ v
    for skip in (0, 0.3, 0.6):
        rows = _band(t * t, eps, skip)
        side = rng.choice([-1, 1], len(rows))
        for distance in (2.6, 2.8, 3, 3.2):
            places = side * (distance + 0.3 * rng.standard_normal(len(rows)))
            yield f"blurred {skip} {distance}", _moved(X, rows, places)
            bad = X.copy()  # shorter in the other columns, to mislead the starts
            bad[rows] *= 0.85
            yield f"short {skip} {distance}", _moved(bad, rows, side * distance)
    for count in (0, 1, 3):  # part of the way to another Gaussian
        W = np.vstack([v, _across(d, count)])
        squares = ((X @ W.T) ** 2).sum(1)
        for size in (-9, -6, 5, 7, 9):
            variance = np.exp(size * eps / len(W) ** 0.5)
            ratio = np.exp(squares * (1 - 1 / variance) / 2) / variance ** (len(W) / 2)
            for part in PARTS:
                picks = _towards(ratio, eps, part, rng)
                yield f"halfway {len(W)} {size} {part}", _copied(X, W, *picks)
    for count in (1, 2, 4):
        W = np.vstack([v, _across(d, count)])
        T = X @ W.T
        squares = (T * T).sum(1)
        for radius in (0, 2.75, 3, 3.25, 3.5, 4):  # a shell in several directions, or their centre
            rows = _victims(squares * (radius - 1), eps, True)
            bad = X.copy()
            bad[rows] += (radius / np.sqrt(squares[rows, None]) - 1) * T[rows] @ W
            yield f"shell {len(W)} {radius}", bad


def on_central_line(
    clean: Problem, eps: float, rng: np.random.Generator
) -> Iterator[tuple[str, Problem]]:
    """Adaptive attacks on regression that keep the law of x, or aim at the centring step."""
    X, v = clean.X, direction(clean.X.shape[1])
    t, r = X @ v, clean.y - X @ clean.coef

    def problem(bad: NDArray, rows: NDArray, residuals: NDArray | float) -> Problem:
        y, corrupted = clean.y.copy(), clean.corrupted.copy()
        y[rows], corrupted[rows] = bad[rows] @ clean.coef + residuals, True
        return replace(clean, X=bad, y=y, corrupted=corrupted)

    for level in (0, 0.5, 1, 3):  # how much of the attack is on the intercept
        lever = (level + t) / np.hypot(level, 1)
        rows = _band(r * lever, eps, 0)
        for tilt in (0, 3 * eps, 6 * eps, 10 * eps):  # mirror the residuals in a tilted plane
            yield f"mirror {level} {tilt:.2g}", problem(X, rows, tilt * lever[rows] - r[rows])
        for size in (3.5, 5, 6.5, 8):  # part of the way to another line
            line = size * eps * lever
            for part in PARTS:
                victims, donors = _towards(np.exp(r * line - line**2 / 2), eps, part, rng)
                bad = _copied(X, v[None], victims, donors)
                yield f"halfway {level} {size} {part}", problem(bad, victims, r[donors])
        for pull in (1.5, 2, 2.5):
            yield f"signs {level} {pull}", problem(X, rows, pull * np.sign(lever[rows]))
    rows = _band(r * (1 + t), eps, 0)
    for count in (0, 3):  # a cluster that is tight in a few directions, and honest in the rest
        W = _across(len(v), count)
        for leverage, pull in [(1, 1.5), (1, 2), (1.25, 2), (1.5, 1.5), (1.5, 2), (2, 2)]:
            for blur in BLURS:
                bad = _moved(X, rows, rng.normal(leverage, blur, len(rows)))
                bad[rows] -= (1 - blur) * bad[rows] @ W.T @ W
                residuals = rng.normal(pull, blur, len(rows))
                yield f"pile {count + 1} {leverage} {pull} {blur}", problem(bad, rows, residuals)
    rows = _band(r * t + 0.1 * ((X * X).sum(1) - t * t), eps, 0.006)
    side = rng.choice([-1, 1], len(rows))
    for size in (0.37, 0.55):
        for leverage, pull in [(1.55, 1.83), (1.7, 1.9)]:
            places = side * rng.normal(leverage, 0.43, len(rows))
            bad = _moved(_on_cube(X, rows, size, rng), rows, places)
            residuals = side * rng.normal(pull, 0.5, len(rows))
            yield f"cube {size} {leverage} {pull}", problem(bad, rows, residuals)
    rows = _band(r * t, eps, 0)
    side = np.sign(t[rows])
    for leverage, pull in [(1.5, 2), (1.75, 1.75), (1.75, 2.25), (2, 1.75), (2, 2.25)]:
        bad = _moved(X, rows, leverage * side)
        yield f"corners {leverage} {pull}", problem(bad, rows, pull * side)
        for count in (1, 3):  # the same rows tilt other directions too
            W, decoy = _across(len(v), count), bad.copy()
            decoy[rows] += (0.5 * side[:, None] - bad[rows] @ W.T) @ W
            yield f"decoy {count} {leverage} {pull}", problem(decoy, rows, pull * side)


def on_covariance(
    X: NDArray, eps: float, adaptive: bool, rng: np.random.Generator
) -> Iterator[NDArray]:
    t = X @ direction(X.shape[1])
    for distance in DISTANCES:
        rows = _victims(t * t * (distance - 1), eps, adaptive)
        yield _moved(X, rows, distance * rng.choice([-1, 1], len(rows)))
        if distance in (2, 2.5, 3, 4, 30):
            yield _moved(X, rows, distance)
    for factor in (0, 0.5, 0.75, 1.25, 1.5, 2):  # in every direction at once
        rows = _victims((X * X).sum(1) * (factor - 1), eps, adaptive)
        scaled = X.copy()
        scaled[rows] = factor * rng.standard_normal((len(rows), X.shape[1]))
        yield scaled
