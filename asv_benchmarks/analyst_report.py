"""Print the figures of docs/inference.md: `python asv_benchmarks/analyst_report.py coverage`."""

import argparse
from functools import partial

import numpy as np
from numpy.typing import NDArray

import fastfilter

COEF = np.array([1.0, -0.5, 2.0, 0.0, 1.0])
INTERCEPT = 3.0
CASES = (
    "clean",
    "heteroskedastic",
    "heavy tails",
    "10% wrong in y",
    "10% wrong in X and y",
    "30% wrong in X and y",
    "skewed X, rare level",
    "skewed X, heavy tails",
    "relative weights",
)
# New honest rows that each repeat tests its prediction intervals on.
NEW_ROWS = 20


def honest_rows(case: str, n: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    X, noise = rng.normal(size=(n, len(COEF))), rng.normal(size=n)
    if case == "heteroskedastic":
        noise *= 0.5 + np.abs(X[:, 0])
    elif "heavy tails" in case:
        noise = rng.standard_t(3, n)
    if "skewed X" in case:
        X[:, :2], X[:, -1] = np.exp(X[:, :2] * 0.7), rng.random(n) < 0.05
    return X, INTERCEPT + X @ COEF + noise


def repeat(case: str, n: int, rng: np.random.Generator) -> NDArray:
    """Whether each interval covers, whether the Wald test rejects a truth, and new rows covered."""
    X, y = honest_rows(case, n, rng)
    bad = rng.choice(n, n * int(case.partition("%")[0]) // 100 if "%" in case else 0, replace=False)
    if "X and y" in case:
        X[bad] += 5.0
    y[bad] = INTERCEPT + X[bad] @ COEF + rng.uniform(10, 50, len(bad))
    weight = rng.lognormal(0, 0.7, n) if case == "relative weights" else None
    # Less the true slopes, every coefficient is 0.
    result = fastfilter.fit(X, y - X @ COEF, sample_weight=weight)
    low, high = result.conf_int().T
    new_X, new_y = honest_rows(case, NEW_ROWS, rng)
    below, above = (result.predict_interval(new_X) + (new_X @ COEF)[:, None]).T
    rejected = result.wald_test([0, 1, 2]).p_value < 0.05
    return np.array([*(low < 0) & (high > 0), rejected, np.mean((below < new_y) & (new_y < above))])


def coverage(seed: int, repeats: int) -> None:
    print(
        "| Data | Rows | Lowest | Highest | Wald test rejects | Prediction |\n" + "|---" * 6 + "|"
    )
    for number, case in enumerate(CASES):
        for n in (200, 2000):
            rng = np.random.default_rng([seed, number, n])
            *slopes, wald, new = 100 * np.mean([repeat(case, n, rng) for _ in range(repeats)], 0)
            cells = " | ".join(f"{share:.1f}" for share in (min(slopes), max(slopes), wald, new))
            print(f"| {case} | {n:,} | {cells} |")


def houses(n: int, rng: np.random.Generator) -> dict[str, NDArray]:
    area, age = rng.lognormal(4.6, 0.35, n), rng.uniform(1, 80, n)
    rooms = np.round(area / 25 + rng.normal(0, 0.7, n)).clip(min=1)
    zone = rng.choice(4, n, p=[0.5, 0.3, 0.17, 0.03])
    price = 60 + 2.5 * area - 0.6 * age + 8 * rooms + 40 * zone + rng.normal(0, 20, n)
    return {"price": price, "area": area, "age": age, "rooms": rooms, "zone": zone}


def gaussian(n: int, rng: np.random.Generator, correlation: float) -> dict[str, NDArray]:
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, 8))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    return {"y": X.sum(1) / 2 + rng.normal(size=n)} | {f"x{j}": X[:, j] for j in range(8)}


def blame(seed: int, repeats: int) -> None:
    """Plant one wrong cell in 5% of 1,000 rows, and count the flagged ones that name it."""
    tables = {
        "Gaussian": (partial(gaussian, correlation=0.0), "y ~ ."),
        "Gaussian, correlation 0.7": (partial(gaussian, correlation=0.7), "y ~ ."),
        "house prices": (houses, "price ~ area + age + rooms + C(zone)"),
    }
    print("| Table | Error | Flagged | Of those, right column |\n" + "|---" * 4 + "|")
    for label, (make, formula) in tables.items():
        for error in ("times 10", "times 1,000", "5 to 10 sd"):
            rng, right = np.random.default_rng(seed), []
            for _ in range(repeats):
                data = make(1000, rng)
                spread = {name: data[name].std() for name in data if name != "zone"}
                planted = dict(enumerate(rng.choice(list(spread), 50)))
                for row, name in planted.items():
                    if error.startswith("times"):
                        data[name][row] *= 10 if error == "times 10" else 1000
                    else:
                        data[name][row] += rng.choice([-1, 1]) * rng.uniform(5, 10) * spread[name]
                found = fastfilter.fit_formula(formula, data).outliers()
                right += [planted[o["row"]] == o["column"] for o in found if o["row"] in planted]
            print(f"| {label} | {error} | {len(right) / repeats / 50:.0%} | {np.mean(right):.1%} |")


if __name__ == "__main__":
    REPORTS = {"coverage": (coverage, 2000), "blame": (blame, 20)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=REPORTS)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--repeats", type=int)
    arguments = parser.parse_args()
    report, usual = REPORTS[arguments.report]
    report(arguments.seed, arguments.repeats or usual)
