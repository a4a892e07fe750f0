"""An adversary that knows `fit`, and climbs towards the corruption that hurts it most.

It overwrites rows with a mixture of groups. Each group has its own share, distance, residual,
widths and direction, so the search can set decoys and can sit just inside every test.
"""

import numpy as np

from fastfilter import fit

GROUPS = 3
# A group's genes: log share, log distance, residual, log width in x, log width in the residual,
# the angle from the main direction, and whether it is mirrored through the centre.
GENES = 7
# The best attack is scored on draws that the climb never saw.
CLIMB_SEEDS, SCORE_SEEDS = (0, 1), range(100, 105)


def corrupted(genes, n, d, eps, seed):
    """Standard Gaussian rows whose true fit is 0, with the groups written over some of them."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n, d)), rng.standard_normal(n)
    axes = np.linalg.qr(rng.standard_normal((d, GROUPS + 1)))[0].T
    shares = np.exp(genes[:, 0])
    owner = rng.choice(GROUPS, int(eps * n), p=shares / shares.sum())
    for k, (_, distance, residual, width, spread, angle, mirrored) in enumerate(genes):
        rows = np.flatnonzero(owner == k)
        side = rng.choice([-1, 1], len(rows)) if mirrored > 0 else np.ones(len(rows))
        centre = np.exp(distance) * (np.cos(angle) * axes[0] + np.sin(angle) * axes[k + 1])
        X[rows] = np.exp(width) * X[rows] + np.outer(side, centre)
        y[rows] = np.exp(spread) * y[rows] + side * 3 * residual
    order = rng.permutation(n)
    signal = rng.standard_normal(d)
    return X[order], y[order] + X[order] @ signal, signal


def error(genes, n, d, eps, seed):
    X, y, signal = corrupted(genes, n, d, eps, seed)
    result = fit(X, y)
    return float(np.hypot(np.linalg.norm(result.coef - signal), result.intercept))


def worst_attack(n=5000, d=10, eps=0.1, restarts=6, steps=150, seed=0):
    """The genes found by random-restart hill climbing, and their median error in sigma."""
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(restarts):
        genes, best = rng.normal([0, 1, 1, -0.5, -0.5, 0, 0], 0.7, (GROUPS, GENES)), 0.0
        for _ in range(steps):
            mutated = rng.random(genes.shape) < 0.25
            trial = (genes + mutated * rng.normal(0, 0.4, genes.shape)).clip(-6, 6)
            score = min(error(trial, n, d, eps, draw) for draw in CLIMB_SEEDS)
            if score > best:
                genes, best = trial, score
        found.append((np.median([error(genes, n, d, eps, draw) for draw in SCORE_SEEDS]), genes))
    score, genes = max(found, key=lambda pair: pair[0])
    return genes, float(score)
