"""Moving windows over 30,000 rows of 3 columns, a tenth of them bad."""

import numpy as np

from fastfilter import fit, fit_rolling

from .common import best_seconds, peak_bytes, unit

ROWS, WINDOW = 30_000, 300


class Rolling:
    params = [["gaussian", "student"]]
    param_names = ["law"]
    timeout = 300

    def setup(self, law):
        rng, freedom = np.random.default_rng(601), 4 if law == "student" else 1e6
        X, bad = rng.standard_t(freedom, (ROWS, 3)), rng.random(ROWS) < 0.1
        self.X = X + 4 * bad[:, None]
        self.y = X.sum(1) + rng.standard_t(freedom, ROWS) - 15 * bad
        self.result = fit_rolling(self.X, self.y, WINDOW)

    def time_fit(self, _):
        fit_rolling(self.X, self.y, WINDOW)

    def windows(self, X, step):
        starts = range(0, ROWS - WINDOW + 1, step)
        return ((X[k : k + WINDOW], self.y[k : k + WINDOW]) for k in starts)

    @unit("ratio")
    def track_time_over_lstsq_loop(self, law):
        X = np.c_[self.X, np.ones(ROWS)]
        loop = best_seconds(lambda: [np.linalg.lstsq(*own)[0] for own in self.windows(X, 1)], 3)
        return best_seconds(lambda: self.time_fit(law), 3) / loop

    @unit("ratio")
    def track_error_over_lone_fits(self, _):
        lone = np.array([fit(*own).coef for own in self.windows(self.X, 37)])
        return float(np.linalg.norm(self.result.coef[::37] - 1) / np.linalg.norm(lone - 1))

    @unit("bytes")
    def track_peak_memory(self, law):
        return peak_bytes(lambda: self.time_fit(law))
