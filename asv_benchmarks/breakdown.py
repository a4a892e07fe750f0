"""How often a gross group takes the default fit: `python -m asv_benchmarks.breakdown [seed]`."""

import itertools
import sys
from collections.abc import Iterator

import numpy as np

from fastfilter import fit
from fastfilter.datasets import ATTACKS, COVARIATES, NOISES, Problem, make_regression

SHAPES = ((300, 3), (2000, 8), (6000, 20))
STRENGTHS = ((2, 15), (5, 50), (30, 100))  # leverage and pull
# A flipped sign is not gross where y is near 0.
GROSS_ATTACKS = tuple(attack for attack in ATTACKS if attack != "sign_flip")
# A group has taken a fit that is this many sigma further from the truth than the honest rows' own.
TAKEN = 1.0


def problems(eps: float, seed: int) -> Iterator[tuple[dict, Problem]]:
    kinds = itertools.product(SHAPES, STRENGTHS, GROSS_ATTACKS, COVARIATES)
    for number, (shape, (leverage, pull), attack, covariates) in enumerate(kinds):
        recipe = {"attack": attack, "covariates": covariates, "leverage": leverage, "pull": pull}
        rng = np.random.default_rng((seed, number))
        recipe["noise"] = str(rng.choice(NOISES))
        yield recipe, make_regression(*shape, eps=eps, random_state=rng, **recipe)


def is_taken(problem: Problem) -> bool:
    honest = ~problem.corrupted
    fits = fit(problem.X, problem.y), fit(problem.X[honest], problem.y[honest], eps=0)
    ours, best = (problem.error(each.coef, each.intercept) for each in fits)
    return ours > best + TAKEN


def share_taken(eps: float, seed: int) -> float:
    return float(np.mean([is_taken(problem) for _, problem in problems(eps, seed)]))


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    for eps in (0.1, 0.2, 0.3, 0.4):
        share = np.mean([share_taken(eps, seed) for seed in range(first, first + 5)])
        print(f"eps {eps}: taken in {share:.1%} of the draws")
