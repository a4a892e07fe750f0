"""Cells that are wrong by 5 to 10 sd. Run as a module, it prints the table of docs/cells.md."""

import sys

import numpy as np

from fastfilter import fit

from .common import unit

CASES = {
    "1000x20, 3%": (1000, 20, 0.03),
    "1000x20, 5%": (1000, 20, 0.05),
    "3000x30, 4%": (3000, 30, 0.04),
}
LAWS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Student 3": lambda rng, shape: rng.standard_t(3, shape),
}


def draw(law, case, rng):
    """X before and after the damage, y, and the slopes."""
    n, d, share = CASES[case]
    X = LAWS[law](rng, (n, d))
    X, coef = (X - X.mean(0)) / X.std(0), rng.normal(size=d)
    shifts = rng.uniform(5, 10, X.shape) * rng.choice([-1, 1], X.shape)
    return X, X + shifts * (rng.random(X.shape) < share), X @ coef + rng.normal(size=n), coef


def scores(law, case, rng):
    """The error in sigma, coverage, the share of wrong cells listed, and of listed ones wrong."""
    X, spoiled, y, coef = draw(law, case, rng)
    result, wrong, listed = fit(spoiled, y), spoiled != X, np.zeros(X.shape, bool)
    cells, (low, high) = result.cells(), result.conf_int().T
    listed[cells["row"], list(map(result.names.index, cells["column"]))] = True
    error = np.sqrt(np.mean((result.predict(X) - X @ coef) ** 2))
    return error, np.mean((low < coef) & (coef < high)), listed[wrong].mean(), wrong[listed].mean()


class WrongCells:
    params = [list(LAWS), list(CASES)]
    param_names = ["columns", "case"]

    def setup(self, law, case):
        _, self.X, self.y, _ = draw(law, case, np.random.default_rng(0))
        self.time_fit_and_list()

    def time_fit_and_list(self, *_):
        fit(self.X, self.y).cells()

    @unit("sigma")
    def track_error(self, law, case):
        rng = np.random.default_rng(0)
        return float(np.mean([scores(law, case, rng)[0] for _ in range(10)]))


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]))
    for law in LAWS:
        found = np.array([scores(law, case, rng) for case in CASES for _ in range(30)])
        shares = " | ".join(f"{share:.0%}" for share in found[:, 1:].mean(0))
        print(f"| {law} | {found[:, 0].mean():.2f} | {found[:, 0].max():.2f} | {shares} |")
