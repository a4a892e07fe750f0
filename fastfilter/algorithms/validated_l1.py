"""The lasso's penalty by cross-validation. Unlike `LassoCV`, it stops once the loss has turned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import lasso_path

# Each penalty that is tried is this share of the last, and so many are tried at a time.
RATIO, AT_A_TIME = 0.8, 6
# The least that is tried, as a share of the one that leaves no column.
LEAST = 1e-4
# The search ends once so many penalties have followed the best.
PATIENCE = 3


class _Fold:
    """The path on all but the `held` rows, which goes on from where it has got to."""

    def __init__(self, table: tuple[Any, ...], held: NDArray, gram: Any, centred: bool) -> None:
        """`gram` is that of all the weighted rows, or None if the solver is to read them."""
        X, y, weight = table
        self.X, self.held, self.coef = X, (X[held], y[held], weight[held]), np.zeros(X.shape[1])
        share = weight.copy()
        share[held] = 0.0
        self.rows, total = np.flatnonzero(share), share.sum()
        share /= total
        self.centre, self.level = share @ X * centred, share @ y * centred
        self.weight, self.y = share[self.rows] * len(self.rows), y[self.rows] - self.level
        self.sums = {}
        if gram is not None:
            gram = (gram - _gram(self.held[0], weight[held])) / total
            gram -= np.outer(self.centre, self.centre)
            pull = (share * (y - self.level)) @ X
            self.sums = {"precompute": gram * len(self.rows), "Xy": pull * len(self.rows)}

    def _training(self) -> dict[str, Any]:
        if sparse.issparse(self.X):  # its solver centres and weighs, so that X stays sparse
            columns = {"X_offset": self.centre, "X_scale": np.ones(len(self.centre))}
            X = self.X[self.rows].tocsc()
            return {"X": X, "y": self.y, "sample_weight": self.weight, **columns}
        root = np.sqrt(self.weight)
        if self.sums:  # then the solver reads only the shape of X
            return {"X": self.X[: len(root)], "y": self.y * root, **self.sums}
        X = np.multiply(self.X[self.rows] - self.centre, root[:, None], order="F")
        return {"X": X, "y": self.y * root, "precompute": False}

    def losses(self, l1s: NDArray) -> NDArray:
        settings = {"tol": 1e-3, "max_iter": 10_000, "check_input": False, "coef_init": self.coef}
        path = lasso_path(alphas=l1s, **self._training(), **settings)[1]
        (X, y, weight), self.coef = self.held, path[:, -1].copy()
        return weight @ (X @ path + (self.level - self.centre @ path) - y[:, None]) ** 2


def _gram(X: NDArray, weight: NDArray) -> NDArray:
    rows = X * np.sqrt(weight)[:, None]
    return rows.T @ rows


def best_l1(table: tuple[Any, ...], split: Any, largest: float, centred: bool) -> float:
    """Of X, y and weights, going down from the `largest` penalty."""
    (X, y, weight), gram = table, None
    if not sparse.issparse(X) and len(X) > X.shape[1]:
        X = X - weight @ X / weight.sum() * centred  # so that the sums keep their digits
        gram = _gram(X, weight)
    folds = [_Fold((X, y, weight), held, gram, centred) for _, held in split.split(y)]
    l1s, losses = largest * RATIO ** np.arange(np.log(LEAST) / np.log(RATIO)), np.empty(0)
    for start in range(0, len(l1s), AT_A_TIME):
        losses = np.append(losses, sum(f.losses(l1s[start : start + AT_A_TIME]) for f in folds))
        if losses.argmin() < len(losses) - PATIENCE:
            break
    return float(l1s[losses.argmin()])
