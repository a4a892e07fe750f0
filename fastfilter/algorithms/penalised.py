"""The lasso and the elastic net, and penalties that are chosen from the data.

Rows cannot be checked against more coefficients than there are rows. So start from the rows that
are ordinary in X and in y, let the lasso pick a few columns there, and have the default judge
every row on those columns. Pick and judge again. The penalty is then validated on the kept rows
alone, where bad rows cannot steer it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import ElasticNet, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold

from ..data.layouts import dense
from ..data.memory import MemoryRows
from ..data.options import Options
from ..filter.model import NotFiniteError
from ..kernels.summaries import GAUSSIAN_MAD
from .auto import CUTOFF
from .fit import Fit, Method, new_facts
from .validated_l1 import LEAST, RATIO, best_l1

# The default is given at most one column for each so many rows.
ROWS_PER_COLUMN = 8
# Columns are picked up to this many times, unless the kept rows stop changing.
PICKS = 3
FOLDS = 5
# Of the ridge penalty, over the number of rows and the mean variance of the columns.
RIDGES = np.geomspace(1e-4, 1e2, 25)


class _Cells:
    """The rows that have weight, as scikit-learn takes them."""

    def __init__(self, rows: MemoryRows, options: Options) -> None:
        self.numbers, self.options = rows.weighted(), options
        X = rows.X[self.numbers]
        if sparse.issparse(X):  # scikit-learn takes no wider indices
            X = sparse.csr_array(X, dtype=np.float64)
            X.indices, X.indptr = sparse.safely_cast_index_arrays(X)
        self.X: Any = X if sparse.issparse(X) else dense(X)
        self.y, self.weight = rows.y[self.numbers], rows.weight[self.numbers]
        if not (
            np.isfinite(self.X.data if sparse.issparse(X) else self.X).all()
            and np.isfinite(self.y).all()
        ):
            raise NotFiniteError

    def kept(self, weight: NDArray) -> tuple[Any, NDArray, NDArray]:
        rows = np.flatnonzero(weight)
        return self.X[rows], self.y[rows], weight[rows]

    def far(self) -> tuple[NDArray, NDArray]:
        """The rows that are far out in X, by their mean distance from its centre; and in y."""
        if sparse.issparse(self.X):
            lengths = abs(self.X).sum(1) / np.diff(self.X.indptr).clip(1)
        else:
            distances = self.X - np.median(self.X[:: len(self.y) // 64 + 1], axis=0)
            np.abs(distances, out=distances)
            usual = np.quantile(distances[:: len(self.y) // 64 + 1], 0.7, axis=0, method="lower")
            lengths = distances @ np.divide(1.0, usual, np.zeros_like(usual), where=usual > 0)
        return _scores(np.log(lengths + 1e-300)) > CUTOFF, np.abs(_scores(self.y)) > CUTOFF

    def largest_l1(self, X: Any, y: NDArray, weight: NDArray) -> float:
        y = y - np.average(y, weights=weight) * self.options.fit_intercept
        return float(np.abs((weight * y) @ X).max() / weight.sum()) or 1.0

    def net(self, l1: float, alpha: float, total: float, **settings: Any) -> ElasticNet:
        """`alpha` is on the scale of a sum of squares, and scikit-learn's on that of a mean."""
        both, intercept = l1 + alpha / total, self.options.fit_intercept
        return ElasticNet(both, l1_ratio=l1 / both, fit_intercept=intercept, **settings)

    def pick(self, weight: NDArray, most: int) -> NDArray:
        """The first columns that the lasso takes, while they gain more than chance would."""
        X, y, own = self.kept(weight)
        l1 = largest = self.largest_l1(X, y, own)
        net, chance = self.net(l1, 0.0, own.sum(), warm_start=True, tol=1e-2), _chance(X)
        while l1 > LEAST * largest:
            net.set_params(alpha=(l1 := l1 * RATIO**3)).fit(X, y)
            if np.count_nonzero(net.coef_) >= most or l1 < chance * np.std(y - X @ net.coef_):
                break
        order = np.argsort(-np.abs(net.coef_), kind="stable")
        return np.sort(order[: np.clip(np.count_nonzero(net.coef_), 1, most)])

    def ridges(self, weight: NDArray) -> NDArray:
        X = self.kept(weight)[0]
        variances = X.power(2).mean(0) - X.mean(0) ** 2 if sparse.issparse(X) else X.var(0)
        return RIDGES * weight.sum() * (variances.mean() or 1.0)

    def validate(self, weight: NDArray) -> tuple[float, float]:
        """`l1` and `alpha`, with any "auto" chosen."""
        l1, alpha, fit_intercept = self.options.l1, self.options.alpha, self.options.fit_intercept
        if "auto" not in (l1, alpha):
            return l1, alpha
        X, y, own = self.kept(weight)
        if len(y) < FOLDS:
            raise ValueError(f'a penalty of "auto" needs {FOLDS} kept rows, and there are {len(y)}')
        if not l1:
            return 0.0, float(
                RidgeCV(self.ridges(weight), fit_intercept=fit_intercept).fit(X, y, own).alpha_
            )
        folds = KFold(FOLDS, shuffle=True, random_state=self.options.random_state % (1 << 32))
        if l1 == "auto":  # with a ridge too, it is a start
            best = best_l1((X, y, own), folds, self.largest_l1(X, y, own), fit_intercept)
            if not alpha:
                return best, 0.0
        lassos = best * RATIO ** np.array([0, 2, 5]) if l1 == "auto" else np.array([l1])
        pairs = [
            (a, b)
            for a in lassos
            for b in (self.ridges(weight)[::4] if alpha == "auto" else [alpha])
        ]
        grid = [
            {
                key: [value]
                for key, value in self.net(*pair, own.sum(), tol=1e-3).get_params().items()
            }
            for pair in pairs
        ]
        search = GridSearchCV(
            ElasticNet(), grid, scoring="neg_mean_squared_error", cv=folds, refit=False
        )
        l1, alpha = pairs[search.fit(X, y, sample_weight=own).best_index_]
        return float(l1), float(alpha)


def _chance(X: Any) -> float:
    """About the largest penalty at which a column would be picked for noise with an sd of 1."""
    n, d = X.shape
    return np.sqrt(
        np.mean(X.power(2).sum(0) / n if sparse.issparse(X) else X.var(0)) * np.log(d) / n
    )


def _unless_equal(weight: NDArray) -> NDArray | None:
    """Any weights cost scikit-learn a copy of X in each fold."""
    return weight if np.ptp(weight) else None


def _scores(values: NDArray) -> NDArray:
    """In robust sd, or all 0 if most values are one."""
    deviations = values - np.median(values)
    return deviations * GAUSSIAN_MAD / (np.median(np.abs(deviations)) or np.inf)


def _drop_far(fit: Fit, far: NDArray) -> Fit:
    """If most rows that are far out in X are wrong, the rest of them fit only by chance."""
    if 2 * np.count_nonzero(fit.rows.used[far]) < len(far):
        fit.rows.used[far] = 0.0
    return fit


def _judge(rows: MemoryRows, cells: _Cells, method: Method) -> Fit:
    """The default's fit on a few columns."""
    options, (n, d) = cells.options._replace(l1=0.0, alpha=0.0), cells.X.shape
    far_x, far_y = cells.far()
    if d <= (most := max(n // ROWS_PER_COLUMN, 1)):
        return _drop_far(method(rows.using(None), options), cells.numbers[far_x])
    kept = ~(far_x | far_y)
    for _ in range(PICKS):
        columns = cells.pick(1.0 * kept, most)
        X = np.zeros((len(rows.y), len(columns)))
        X[cells.numbers] = dense(cells.X[:, columns])
        few = rows.changed(lambda own, X=X: (X, own.y, own.weight), [])
        few.relative = rows.relative
        fit = _drop_far(method(few, options), cells.numbers[far_x])
        before, kept = kept, fit.rows.used[cells.numbers] > 0
        if (before == kept).all():
            break
    rounds = [replace(cut, direction=np.bincount(columns, cut.direction, d)) for cut in fit.rounds]
    return fit._replace(rounds=rounds)


@config_context(assume_finite=True, skip_parameter_validation=True)  # both have been checked
def regress_penalised(rows: MemoryRows, options: Options, method: Method) -> Fit:
    """`method` fits a table under a fixed ridge penalty, or none."""
    cells = _Cells(rows, options)
    judged = None if options.eps == 0 else _judge(rows, cells, method)
    weight = cells.weight if judged is None else judged.rows.used[cells.numbers]
    l1, alpha = cells.validate(weight)
    if not l1:  # a ridge judges by all of the columns, since each holds a little of the signal
        return method(rows, options._replace(alpha=alpha))._replace(penalties=(l1, alpha))
    rows.used[cells.numbers], (X, y, own) = weight, cells.kept(weight)
    net = cells.net(l1, alpha, own.sum(), tol=1e-10, max_iter=100_000)
    net.fit(X, y, _unless_equal(own))
    spare = max(own.sum() - np.count_nonzero(net.coef_) - options.fit_intercept, 1.0)
    scale = np.sqrt([own @ (y - net.predict(X)) ** 2 / spare])
    facts, rounds = (new_facts(1), []) if judged is None else (judged.facts, judged.rounds)
    if judged and scale[0]:  # the limit stays where the judging put it, if that is wider
        facts["cutoff"] *= max(judged.scale[0] / scale[0], 1.0)
    line = net.coef_[None] + 0.0, np.array([net.intercept_], float)
    return Fit(*line, scale, rows, facts, rounds, {}, penalties=(l1, alpha))
