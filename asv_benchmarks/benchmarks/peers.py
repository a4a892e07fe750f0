"""`fit` beside other regressions, with their default settings, on the same problem.

Every ratio is ours over theirs, because asv takes a rise for a regression.
"""

from functools import partial

import numpy as np

from fastfilter import fit

from .common import best_seconds, make_problem, unit


def ours(X, y):
    result = fit(X, y)
    return result.coef, result.intercept


def huber(X, y):
    from sklearn.linear_model import HuberRegressor

    model = HuberRegressor().fit(X, y)
    return model.coef_, model.intercept_


def ransac(X, y):
    from sklearn.linear_model import RANSACRegressor

    model = RANSACRegressor(random_state=0).fit(X, y).estimator_
    return model.coef_, model.intercept_


def rlm(X, y):
    from statsmodels.robust.robust_linear_model import RLM

    solution = RLM(y, np.column_stack([X, np.ones(len(X))])).fit().params
    return solution[:-1], solution[-1]


def lstsq(X, y):
    solution = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0]
    return solution[:-1], solution[-1]


PEERS = {peer.__name__: peer for peer in (huber, ransac, rlm, lstsq)}


class Peers:
    params = [["200x5", "5000x10", "10000x50", "100000x20"], list(PEERS)]
    param_names = ["shape", "peer"]

    def setup(self, shape, peer):
        self.problem = problem = make_problem(shape)
        self.ours = partial(ours, problem.X, problem.y)
        self.theirs = partial(PEERS[peer], problem.X, problem.y)

    @unit("ratio")
    def track_time_ratio(self, *_):
        # The best of several leaves out the first call, which imports or compiles.
        return best_seconds(self.ours, repeat=10) / best_seconds(self.theirs, repeat=3)

    @unit("ratio")
    def track_error_ratio(self, *_):
        return self.problem.error(*self.ours()) / self.problem.error(*self.theirs())
