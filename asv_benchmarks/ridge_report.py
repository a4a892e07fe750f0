"""Robust ridge beside Sever: `python -m asv_benchmarks.ridge_report TABLE.csv`.

The table is the drug-discovery one of the Sever paper (`linreg/data/qsar.mat` in
github.com/hoonose/sever): a header, its training rows, then its test rows, with the target last.
"""

import argparse
from itertools import product

import numpy as np

from fastfilter import fit

from .paper.rivals import sever

TEST_ROWS, ALPHA, EPS = 1000, 5650.0, 0.1
# How far the cluster's y is from the mean, and how wide it is in x, both in sd.
STRENGTHS, WIDTHS = (0.5, 1, 1.5, 2, 3, 5, 10), (0, 0.1, 0.5)


def cancel_gradient(X, y, strength, width, rng):
    """Replace some rows by a cluster whose gradient at zero slopes offsets that of the table."""
    X, y, bad = X.copy(), y.copy(), rng.choice(len(y), int(EPS * len(y)), replace=False)
    miss = strength * y.std()
    centre = X.mean(0) + (y - y.mean()) @ X / (len(bad) * miss)
    X[bad], y[bad] = rng.normal(centre, width, (len(bad), X.shape[1])), y.mean() - miss
    return X, y


def ridge(X, y, eps=None):
    result = fit(X, y, alpha=ALPHA, eps=eps)
    return result.coef, result.intercept


METHODS = {
    "ridge": lambda X, y: ridge(X, y, eps=0),
    "Sever": lambda X, y: sever(X, y, EPS, ALPHA),
    "fastfilter": ridge,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    table = np.loadtxt(arguments.table, delimiter=",", skiprows=1)
    spread = table[:-TEST_ROWS, :-1].std(0)
    table[:, :-1] /= np.where(spread > 0, spread, 1)
    train, test = ((part[:, :-1], part[:, -1]) for part in np.split(table, [-TEST_ROWS]))

    def error(coef, intercept):
        return np.mean((test[0] @ coef + intercept - test[1]) ** 2)

    print(f"{'test MSE':12}{'clean':>8}{'median':>8}{'worst':>8}")
    for name, method in METHODS.items():
        rng = np.random.default_rng(arguments.seed)
        attacks = (cancel_gradient(*train, *at, rng) for at in product(STRENGTHS, WIDTHS))
        errors = [error(*method(*attacked)) for attacked in attacks]
        print(f"{name:12}{error(*method(*train)):8.3f}{np.median(errors):8.3f}{max(errors):8.3f}")


if __name__ == "__main__":
    main()
