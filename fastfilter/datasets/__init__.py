"""Seeded regression problems, clean or corrupted, whose truth is known.

>>> problem = make_regression(1000, 5, eps=0.1, attack="cluster")
>>> int(problem.corrupted.sum())
100
>>> problem.error(problem.coef, problem.intercept)
0.0
"""

from .attacks import ATTACKS
from .distributions import COVARIATES, NOISES
from .problem import Problem
from .regression import make_regression
from .sq_hard import make_sq_hard

__all__ = ["ATTACKS", "COVARIATES", "NOISES", "Problem", "make_regression", "make_sq_hard"]
