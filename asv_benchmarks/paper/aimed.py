"""Adaptive attacks that aim at the centring step: at its search, and at the centre itself."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastfilter.datasets import Problem

from .attacks import copied, direction, halfway, moved, placed, towards, victims, with_residuals

# The sd of a pile of bad rows: from a point to one that is hard to tell from honest rows.
BLURS = (0, 0.15, 0.25, 0.35, 0.5, 0.75)
PARTS = ("outer", "inner")


def _band(t: NDArray, eps: float, skip: float) -> NDArray:
    """The lowest rows, after a share `skip` of all rows that are lower still."""
    start = round(skip * len(t))
    return np.argsort(t)[start : start + round(eps * len(t))]


def _across(d: int, count: int) -> NDArray:
    """Orthonormal rows that are orthogonal to v."""
    return np.linalg.svd(direction(d)[None])[2][1 : count + 1]


def _on_cube(X: NDArray, rows: NDArray, side: float, rng: np.random.Generator) -> NDArray:
    """Across v, these rows sit at a cube's corners, which make many oblique directions rough."""
    W = _across(X.shape[1], X.shape[1] - 1)
    return placed(X, rows, W, side * rng.choice([-1, 1], (len(rows), len(W))))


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
            yield f"mirror {skip} {shift:.2g}", moved(X, rows, shift - t[rows])
    for size in (2.5, 3.5, 4.25, 5, 6, 8):  # part of the way to another Gaussian
        for part in PARTS:
            picks = towards(_shift_ratio(X, size * eps * v), eps, part, rng)
            yield f"halfway {size} {part}", copied(X, v[None], *picks)
    W = np.vstack([v, _across(d, 1)])
    for size in (4, 5, 6):  # as near to two other Gaussians as to the honest one
        corners = size * eps * np.array([[0, 0], [0.75**0.5, 0.5], [0.75**0.5, -0.5]]) @ W
        ratio = np.median([_shift_ratio(X, corner) for corner in corners], axis=0)
        yield f"triangle {size}", copied(X, W, *towards(ratio, eps, "outer", rng))
    rows = _band(t + 0.4 * rng.standard_normal(len(t)) + 0.15 * ((X * X).sum(1) - t * t), eps, 0.04)
    for side in (0.4, 0.55, 0.7):
        for place in (1.55, 1.8):
            places = rng.normal(place, 0.6, len(rows))
            yield f"cube {side} {place}", moved(_on_cube(X, rows, side, rng), rows, places)
    rows = _band(t, eps, 0)
    mirrored = moved(X, rows, -t[rows])
    for factor in (0.7, 0.8, 0.9):  # shorter in the other columns, to cancel the mean of z |z|^2
        bad = X.copy()
        bad[rows] *= factor
        yield f"short {factor}", moved(bad, rows, -t[rows])
    for count in (1, 3):
        W = _across(d, count)
        for place in (0.3, 0.6, 1):  # the same rows make other directions lopsided too
            yield f"decoy {count} {place}", placed(mirrored, rows, W, place)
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
                    bad = placed(X, part, W, rng.normal(place, blur, (len(part), len(W))))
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
            yield f"blurred {skip} {distance}", moved(X, rows, places)
            bad = X.copy()  # shorter in the other columns, to mislead the starts
            bad[rows] *= 0.85
            yield f"short {skip} {distance}", moved(bad, rows, side * distance)
    for count in (0, 1, 3):  # part of the way to another Gaussian
        W = np.vstack([v, _across(d, count)])
        squares = ((X @ W.T) ** 2).sum(1)
        for size in (-9, -6, 5, 7, 9):
            variance = np.exp(size * eps / len(W) ** 0.5)
            ratio = np.exp(squares * (1 - 1 / variance) / 2) / variance ** (len(W) / 2)
            for part in PARTS:
                picks = towards(ratio, eps, part, rng)
                yield f"halfway {len(W)} {size} {part}", copied(X, W, *picks)
    for count in (1, 2, 4):
        W = np.vstack([v, _across(d, count)])
        T = X @ W.T
        squares = (T * T).sum(1)
        for radius in (0, 2.75, 3, 3.25, 3.5, 4):  # a shell in several directions, or their centre
            rows = victims(squares * (radius - 1), eps, True)
            places = radius * T[rows] / np.sqrt(squares[rows, None])
            yield f"shell {len(W)} {radius}", placed(X, rows, W, places)


def on_central_line(
    clean: Problem, eps: float, rng: np.random.Generator
) -> Iterator[tuple[str, Problem]]:
    """Adaptive attacks on regression that keep the law of x, or aim at the centring step."""
    X, v = clean.X, direction(clean.X.shape[1])
    t, r = X @ v, clean.y - X @ clean.coef
    problem = partial(with_residuals, clean)

    for level in (0, 0.5, 1, 3):  # how much of the attack is on the intercept
        lever = (level + t) / np.hypot(level, 1)
        rows = _band(r * lever, eps, 0)
        for tilt in (0, 3 * eps, 6 * eps, 10 * eps):  # mirror the residuals in a tilted plane
            yield f"mirror {level} {tilt:.2g}", problem(X, rows, tilt * lever[rows] - r[rows])
        for size in (3.5, 5, 6.5, 8):
            for part in PARTS:
                bad = halfway(clean, eps, (level, size), True, rng, part)
                yield f"halfway {level} {size} {part}", bad
        for pull in (1.5, 2, 2.5):
            yield f"signs {level} {pull}", problem(X, rows, pull * np.sign(lever[rows]))
    rows = _band(r * (1 + t), eps, 0)
    for count in (0, 3):  # a cluster that is tight in a few directions, and honest in the rest
        W = _across(len(v), count)
        for leverage, pull in [(1, 1.5), (1, 2), (1.25, 2), (1.5, 1.5), (1.5, 2), (2, 2)]:
            for blur in BLURS:
                bad = moved(X, rows, rng.normal(leverage, blur, len(rows)))
                bad[rows] -= (1 - blur) * bad[rows] @ W.T @ W
                residuals = rng.normal(pull, blur, len(rows))
                yield f"pile {count + 1} {leverage} {pull} {blur}", problem(bad, rows, residuals)
    rows = _band(r * t + 0.1 * ((X * X).sum(1) - t * t), eps, 0.006)
    side = rng.choice([-1, 1], len(rows))
    for size in (0.37, 0.55):
        for leverage, pull in [(1.55, 1.83), (1.7, 1.9)]:
            places = side * rng.normal(leverage, 0.43, len(rows))
            bad = moved(_on_cube(X, rows, size, rng), rows, places)
            residuals = side * rng.normal(pull, 0.5, len(rows))
            yield f"cube {size} {leverage} {pull}", problem(bad, rows, residuals)
    rows = _band(r * t, eps, 0)
    side = np.sign(t[rows])
    for leverage, pull in [(1.5, 2), (1.75, 1.75), (1.75, 2.25), (2, 1.75), (2, 2.25)]:
        bad = moved(X, rows, leverage * side)
        yield f"corners {leverage} {pull}", problem(bad, rows, pull * side)
        for count in (1, 3):  # the same rows tilt other directions too
            decoy = placed(bad, rows, _across(len(v), count), 0.5 * side[:, None])
            yield f"decoy {count} {leverage} {pull}", problem(decoy, rows, pull * side)
