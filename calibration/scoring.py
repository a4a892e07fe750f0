"""`python -m calibration.scoring [seed]` scores `fit` on the tables that calibration never saw.

Those are the public tables with an odd number of rows. Nothing may be tuned to what this prints.
"""

import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import HuberRegressor
from threadpoolctl import threadpool_limits

from calibration import public
from calibration.cases import Case, draw
from calibration.harvest import LEAST_ROWS, trimmed_rms
from fastfilter import fit
from fastfilter.kernels.verdict import MATERIAL

CASES = 30_000
SHARES = {
    "Clean": (0, 0),
    "Up to 0.1": (1e-9, 0.1),
    "0.1 to 0.2": (0.1, 0.2),
    "0.2 to 0.4": (0.2, 0.4),
}

_tables = cache(public.tables)


def public_cases(numbers: range, seed: int, parity: int = 1) -> Iterator[Case]:
    for number in numbers:
        case = draw(number, seed, _tables(parity))
        if case.is_public and len(case.y) >= LEAST_ROWS:
            yield case


def huber(X: NDArray, y: NDArray, new: NDArray) -> NDArray:
    """Its predictions. It is given standardised columns, as scikit-learn advises."""
    centre, sd, y_sd = X.mean(0), X.std(0) + 1e-300, y.std() + 1e-300
    model = HuberRegressor().fit((X - centre) / sd, (y - y.mean()) / y_sd)
    return y.mean() + y_sd * model.predict((new - centre) / sd)


def _scores(seed: int, numbers: range) -> list[list[float]]:
    warnings.simplefilter("ignore")  # Huber's, on the tables where it does not converge
    found = []
    with threadpool_limits(1):
        for case in public_cases(numbers, seed):
            X, y, new = case.X, case.y, case.test_X
            result = fit(X, y)
            fits = result.predict(new), huber(X, y, new), fit(X, y, eps=0).predict(new)
            errors = trimmed_rms(case.test_y[:, None] - np.array([*fits, case.line.predict(new)]).T)
            errors += 1e-7 * case.line.spread
            found.append([case.bad.mean(), result.rival is not None, *errors[:-1] / errors[-1]])
    return found


def main(seed: int) -> None:
    _scores(seed, range(20))  # fills the caches for the workers
    batches = [range(start, start + 500) for start in range(0, CASES, 500)]
    with ProcessPoolExecutor() as pool:
        share, rival, *errors = np.concatenate([*pool.map(partial(_scores, seed), batches)]).T
    print(f"{len(share):,} fits", *SHARES, sep=" | ")
    for limit in (MATERIAL, 2):
        for name, error in zip(("fastfilter", "Huber", "Least squares"), errors, strict=True):
            rates = (
                np.mean(error[(a <= share) & (share <= b)] > limit) for a, b in SHARES.values()
            )
            print(f"{name}, over {limit}", *(f"{100 * rate:.1f}" for rate in rates), sep=" | ")
    missed = errors[0] > MATERIAL
    print(f"A rival: {rival[~missed & (share == 0)].mean():.1%} of right clean fits", end=", ")
    print(f"{rival[missed].mean():.1%} of misses")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
