"""`l1="auto"` on a damaged table, beside `LassoCV` on the undamaged one."""

import numpy as np
from sklearn.linear_model import LassoCV

from fastfilter import fit

from .common import best_seconds, unit

DRAWS = 10


def draw(shape, damage, rng):
    """The table before and after a tenth of its rows are spoiled, and the coefficients."""
    n, d = map(int, shape.split("x"))
    X, coef = rng.normal(size=(n, d)), np.r_[np.full(5, 2.0), np.zeros(d - 5)]
    y = X @ coef + rng.normal(size=n)
    bad = np.arange(n) < n // 10 * (damage != "none")
    if damage == "targets":
        return (X, y), (X, y + 30 * bad), coef
    return (X, y), (X + 5 * bad[:, None], np.where(bad, -30, y)), coef


class Lasso:
    params = [["200x1000", "500x200", "5000x50"], ["none", "targets", "leverage"]]
    param_names = ["shape", "damage"]
    timeout = 300

    def setup(self, shape, damage):
        self.clean, self.spoiled, _ = draw(shape, damage, np.random.default_rng(0))
        self.time_auto()

    def time_auto(self, *_):
        fit(*self.spoiled, l1="auto")

    @unit("ratio")
    def track_time_over_lasso_cv(self, *_):
        return best_seconds(self.time_auto, 3) / best_seconds(lambda: LassoCV().fit(*self.clean), 3)

    @unit("ratio")
    def track_error_over_lasso_cv(self, shape, damage):
        rng, ratios = np.random.default_rng(601), []
        for _ in range(DRAWS):
            clean, spoiled, coef = draw(shape, damage, rng)
            ours, theirs = fit(*spoiled, l1="auto").coef, LassoCV().fit(*clean).coef_
            ratios.append(np.linalg.norm(ours - coef) / np.linalg.norm(theirs - coef))
        return float(np.mean(ratios))
