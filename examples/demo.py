"""Fit a real table before and after some rows get the wrong units, beside least squares."""

import numpy as np
from sklearn.datasets import load_diabetes

import fastfilter

TRAINING_ROWS = 342  # of 442 patients; the other 100 measure the prediction error
DAMAGED_ROWS = 20
PASCALS_PER_MMHG = 133.322


def main() -> None:
    table = load_diabetes(scaled=False)
    X, X_test = np.split(table.data, [TRAINING_ROWS])
    y, y_test = np.split(table.target, [TRAINING_ROWS])
    bmi, pressure = table.feature_names.index("bmi"), table.feature_names.index("bp")

    rows = np.random.default_rng(0).choice(len(X), DAMAGED_ROWS, replace=False)
    damaged = X.copy()
    damaged[rows[::2], bmi] *= 1000  # g/m^2 instead of kg/m^2
    damaged[rows[1::2], pressure] *= PASCALS_PER_MMHG

    print(f"Diabetes progression of {len(X)} patients, from {X.shape[1]} measurements.")
    print(f"In the damaged table, {len(rows)} rows have BMI in g/m^2 or blood pressure in Pa.")
    print("The first run compiles the kernels; later runs load them from disk.\n", flush=True)

    fits = {
        ("clean", "least squares"): fastfilter.fit(X, y, eps=0),
        ("clean", "fastfilter"): fastfilter.fit(X, y),
        ("damaged", "least squares"): fastfilter.fit(damaged, y, eps=0),
        ("damaged", "fastfilter"): fastfilter.fit(damaged, y),
    }
    print("table    method          BMI slope  pressure slope  test error  rows flagged")
    for (state, method), result in fits.items():
        error = np.sqrt(np.mean((result.predict(X_test) - y_test) ** 2))
        print(
            f"{state:9}{method:14}{result.coef[bmi]:11.2f}{result.coef[pressure]:16.2f}"
            f"{error:12.1f}{np.count_nonzero(~result.inliers):14}"
        )

    flagged = np.flatnonzero(~fits["damaged", "fastfilter"].inliers)
    caught = np.intersect1d(flagged, rows)
    print(f"\nCaught {len(caught)} of {len(rows)} damaged rows:", *caught)
    print("Missed:", *np.setdiff1d(rows, flagged).tolist() or ["none"])
    print("Other rows flagged:", *np.setdiff1d(flagged, rows).tolist() or ["none"])


if __name__ == "__main__":
    main()
