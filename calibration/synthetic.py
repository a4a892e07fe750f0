"""Clean tables of many kinds. Whatever looks odd in them is honest and should be kept."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign, whole
from calibration.ingredients import (
    autoregressive,
    dummies,
    gaussian,
    in_units,
    mixed,
    noise,
    respond,
    signal,
    skewed,
    standard,
    width,
)

type Pair = tuple[NDArray, NDArray]
type Kind = Callable[[Generator, int], Pair]


def _with_noise(errors: Callable[[Generator, int], NDArray]) -> Kind:
    def kind(rng: Generator, n: int) -> Pair:
        X = gaussian(rng, n, width(rng, n, 100))
        return in_units(rng, *respond(rng, X, errors(rng, n)))

    return kind


def _with_columns(columns: Callable[[Generator, NDArray], NDArray]) -> Kind:
    def kind(rng: Generator, n: int) -> Pair:
        X = columns(rng, gaussian(rng, n, width(rng, n, 40)))
        # Half of the time the far rows lie as close to the line as the near ones do.
        if rng.random() < 0.5:
            return in_units(rng, X, X @ rng.normal(size=X.shape[1]) + noise(rng, n))
        return in_units(rng, *respond(rng, X, noise(rng, n)))

    return kind


def _with_curve(curve: Callable[[Generator, NDArray], NDArray]) -> Kind:
    def kind(rng: Generator, n: int) -> Pair:
        X = mixed(rng, n, 6)
        X[:, 0] = pick(rng, (rng.exponential(1, n), rng.uniform(0, 3, n), rng.gamma(4, 0.3, n)))
        y = standard(curve(rng, X[:, 0])) + pick(rng, (0, 0.3)) * signal(rng, X)
        return in_units(rng, X, y + log_uniform(rng, 0.02, 0.6) * noise(rng, n))

    return kind


def _with_strength(low: float, high: float) -> Kind:
    def kind(rng: Generator, n: int) -> Pair:
        X = mixed(rng, n, 50)
        return in_units(rng, X, log_uniform(rng, low, high) * signal(rng, X) + noise(rng, n))

    return kind


def _latent(rng: Generator, n: int) -> Pair:
    """Columns, and a score of moderate size from which a discrete y is drawn."""
    X = mixed(rng, n) if rng.random() < 0.8 else 1.0 * (rng.random((n, 1)) < 0.5)
    return X, log_uniform(rng, 0.15, 1.2) * signal(rng, X).clip(-4, 4)


def _design(rng: Generator, X: NDArray, most: float) -> Pair:
    n = len(X)
    y = X @ rng.normal(size=X.shape[1]) * log_uniform(rng, 0.3, most)
    spread = np.exp(pick(rng, (0, 0, 0.4)) * standard(y).clip(-3, 3))
    return in_units(rng, X, y + spread * noise(rng, n))


def fan_one_way(rng: Generator, n: int) -> Pair:
    X = mixed(rng, n)
    score = signal(rng, X)
    spread = np.exp(rng.uniform(0.2, 0.9) * pick(rng, (score, standard(X[:, 0]))).clip(-3, 3))
    return in_units(rng, X, log_uniform(rng, 0.5, 10) * score + spread * noise(rng, n))


def fan_both_ways(rng: Generator, n: int) -> Pair:
    X = gaussian(rng, n, width(rng, n))
    spread = rng.uniform(0, 0.6) + np.abs(X[:, 0]) ** rng.uniform(0.7, 1.5)
    return in_units(rng, *respond(rng, X, spread * noise(rng, n)))


def multiplicative(rng: Generator, n: int) -> Pair:
    d = width(rng, n, 5)
    X = pick(
        rng, (rng.uniform(1, 100, (n, d)), np.exp(rng.uniform(0.4, 1.8) * gaussian(rng, n, d)))
    )
    return X, X @ rng.uniform(0.2, 3, d) * rng.lognormal(0, log_uniform(rng, 0.02, 0.7), n)


def dilution_series(rng: Generator, n: int) -> Pair:
    doses = log_uniform(rng, 1.5, 3.5) ** (np.arange(n) % rng.integers(4, 10))
    y = log_uniform(rng, 0.1, 10) * doses * (1 + log_uniform(rng, 0.01, 0.15) * rng.normal(size=n))
    return doses[:, None], y


def lone_dummy(rng: Generator, n: int) -> Pair:
    return _design(
        rng, 1.0 * (rng.permutation(n) < max(2, n * rng.uniform(0.03, 0.6)))[:, None], 30
    )


def balanced_factors(rng: Generator, n: int) -> Pair:
    counts = [whole(rng, 2, min(8, n // 6)) for _ in range(whole(rng, 1, min(4, n // 8)))]
    return _design(rng, np.hstack([dummies(rng.permutation(n) % k, k) for k in counts]), 10)


def rare_levels(rng: Generator, n: int) -> Pair:
    count = 1 + width(rng, n, 8)
    is_rare = rng.permutation(n) < max(2, n * log_uniform(rng, 0.02, 0.3))
    return _design(rng, dummies(is_rare * rng.integers(1, count, n), count), 50)


def zipf_factor(rng: Generator, n: int) -> Pair:
    count = max(2, min(whole(rng, 8, 80), n // 5))
    odds = np.arange(1, count + 1) ** -rng.uniform(0.7, 1.8)
    X = dummies(rng.choice(count, n, p=odds / odds.sum()), count)
    return _design(rng, np.hstack([rng.normal(size=(n, rng.integers(3))), X]), 8)


def dummies_beside_columns(rng: Generator, n: int) -> Pair:
    X, y = respond(rng, gaussian(rng, n, width(rng, n // 2, 8)), noise(rng, n))
    k = width(rng, n // 2, 6)
    flags = rng.random((n, k)) < rng.uniform(0.03, 0.5, k)
    effects = log_uniform(rng, 2, 50) * rng.normal(size=k)
    return in_units(rng, np.hstack([X, flags]), y + flags @ effects)


def binary(rng: Generator, n: int) -> Pair:
    X, score = _latent(rng, n)
    return X, 1.0 * (2 * score + rng.logistic(size=n) > rng.uniform(-1, 4))


def counts(rng: Generator, n: int) -> Pair:
    X, score = _latent(rng, n)
    return X, 1.0 * rng.poisson(log_uniform(rng, 0.2, 30) * np.exp(0.7 * score))


def overdispersed_counts(rng: Generator, n: int) -> Pair:
    X, score = _latent(rng, n)
    shape = log_uniform(rng, 0.4, 5)
    rates = log_uniform(rng, 0.5, 50) * np.exp(0.7 * score) * rng.gamma(shape, 1 / shape, n)
    return X, 1.0 * rng.poisson(rates)


def ratings(rng: Generator, n: int) -> Pair:
    X, score = _latent(rng, n)
    best = pick(rng, (3, 4, 5, 5, 7, 10))
    y = best * (rng.uniform(0.4, 1) + 0.2 * (score + rng.uniform(0.3, 1.3) * rng.normal(size=n)))
    return X, y.round().clip(1, best)


def one_usual_answer(rng: Generator, n: int) -> Pair:
    """Most rows take the lowest or highest value, and which rows do may owe nothing to X."""
    X, score = _latent(rng, n)
    is_other = rng.normal(size=n) + pick(rng, (0, 0, 0.3, 1)) * score > rng.uniform(-0.2, 1.3)
    other = rng.uniform(1, pick(rng, (2, 4, 9)), n)
    other = other.round() if rng.random() < 0.6 else other
    return X, pick(rng, (0, 1, 1, 5)) + sign(rng) * is_other * other


def mostly_zero(rng: Generator, n: int) -> Pair:
    X, score = _latent(rng, n)
    amounts = np.exp(0.5 * score + rng.uniform(0.3, 1.2) * rng.normal(size=n))
    is_paid = score + rng.normal(size=n) > rng.uniform(-0.3, 1.6)
    return X, is_paid * amounts * log_uniform(rng, 1, 1000)


def censored(rng: Generator, n: int) -> Pair:
    X, y = respond(rng, mixed(rng, n), noise(rng, n))
    return X, np.maximum(y - np.sort(y)[int(n * rng.uniform(0.1, 0.7))], 0)


def top_coded(rng: Generator, n: int) -> Pair:
    X, y = respond(rng, mixed(rng, n), noise(rng, n))
    return in_units(rng, X, np.minimum(y, np.sort(y)[int(n * rng.uniform(0.7, 0.97))]))


def interaction(rng: Generator, n: int) -> Pair:
    X = gaussian(rng, n, max(2, width(rng, n, 8)))
    if rng.random() < 0.5:
        X[:, 1] = X[:, 1] > rng.uniform(0, 1)
    errors = log_uniform(rng, 0.4, 4) * X[:, 0] * X[:, 1] + noise(rng, n)
    return in_units(rng, *respond(rng, X, errors))


def polynomial_years(rng: Generator, n: int) -> Pair:
    u, degree = rng.uniform(-1, 1, n), pick(rng, (2, 3))
    years = rng.uniform(1950, 2010) + rng.uniform(12, 50) * u
    powers = np.arange(1, degree + 1)
    y = u[:, None] ** powers @ rng.normal(0, 2, degree) + log_uniform(rng, 0.03, 1) * noise(rng, n)
    return pick(rng, (years, years.round()))[:, None] ** powers, y


def rounded_prices(rng: Generator, n: int) -> Pair:
    d, digits = width(rng, n, 4), pick(rng, (0, 1, 2, 2, 2))
    X = rng.lognormal(rng.uniform(2, 5), rng.uniform(0.3, 1.2), (n, d)).round(digits)
    return X, (X @ rng.choice((1, 1, 1.5, 1.2, 0.25, 1.075, 0.9), d)).round(digits)


def exact(rng: Generator, n: int) -> Pair:
    X = mixed(rng, n, 10)
    if rng.random() < 0.5:
        X = (10 * X).round()
    return X, X @ rng.choice((-2, -1, 0.5, 1, 3), X.shape[1]) + rng.integers(20)


def constant(rng: Generator, n: int) -> Pair:
    X = mixed(rng, n, 5) if rng.random() < 0.5 else np.arange(n, dtype=float)[:, None]
    return X, np.full(n, pick(rng, (0.0, 1.0, 5.0, log_uniform(rng, 0.1, 1000))))


def zero_rows(rng: Generator, n: int) -> Pair:
    d = width(rng, n, 8)
    X = np.exp(rng.uniform(0.3, 1) * gaussian(rng, n, d))
    y = X @ rng.uniform(0.2, 2, d)
    y += log_uniform(rng, 0.05, 0.7) * y.std() * noise(rng, n)
    is_active = rng.permutation(n) < max(4, n * rng.uniform(0.25, 0.85))
    return X * is_active[:, None], y * is_active


def panel(rng: Generator, n: int) -> Pair:
    count, d = whole(rng, 4, min(100, n // 3)), width(rng, n, 10)
    entity = np.arange(n) % count
    X = gaussian(rng, count, d)[entity] + log_uniform(rng, 0.05, 1) * rng.normal(size=(n, d))
    errors = noise(rng, count)[entity] + log_uniform(rng, 0.15, 1.5) * noise(rng, n)
    return in_units(rng, *respond(rng, X, errors))


def series(rng: Generator, n: int) -> Pair:
    time, d = np.arange(n) / n, width(rng, n, 6)
    X = (rng.normal(size=(n, d)) + rng.normal(0, 0.2, d)).cumsum(axis=0) / np.sqrt(n)
    if rng.random() < 0.6:
        X[:, 0] = time
    errors = standard(autoregressive(noise(rng, n), rng.uniform(0.5, 0.99)))
    season = pick(rng, (0, 0, 1.5)) * np.sin(2 * np.pi * np.arange(n) / pick(rng, (4, 7, 12)))
    return in_units(rng, *respond(rng, X, errors + season))


def returns(rng: Generator, n: int) -> Pair:
    d = width(rng, n, 5)
    mood = standard(autoregressive(rng.normal(size=n), 0.95))
    volatility = 0.01 * np.exp(rng.uniform(0.1, 0.6) * mood)
    is_crash = rng.random(n) < rng.uniform(0, 0.02)
    market = rng.standard_t(rng.uniform(4, 10), n) - is_crash * rng.uniform(4, 12, n)
    X = volatility[:, None] * (market[:, None] + 0.6 * rng.standard_t(6, (n, d)))
    own = volatility * (1 + is_crash) * rng.standard_t(rng.uniform(4, 10), n)
    moves = X @ rng.uniform(0.3, 1.4, d) / d
    moves *= np.abs(moves) / (np.abs(moves) + pick(rng, (1e-9, 0.003, 0.01)))  # calm days go apart
    return X, moves + log_uniform(rng, 0.3, 1.5) * own


def far_group(rng: Generator, n: int) -> Pair:
    d = width(rng, n)
    X, coef = gaussian(rng, n, d), rng.normal(size=d) * log_uniform(rng, 0.3, 3)
    is_far = rng.permutation(n) < max(1, n * log_uniform(rng, 0.01, 0.35))
    centre = log_uniform(rng, 3, 60) * rng.normal(size=d) / np.sqrt(d)
    X[is_far] = X[is_far] * log_uniform(rng, 0.1, 3) + centre
    return in_units(rng, X, X @ coef + noise(rng, n) * (1 + is_far * pick(rng, (0, 0, 1))))


def body_measures(rng: Generator, n: int) -> Pair:
    d = max(2, width(rng, n, 25))
    build = rng.normal(size=n) + pick(rng, (0, 1.5)) * (rng.random(n) < 0.5)
    logs = np.outer(build, rng.uniform(0.05, 0.12, d))
    logs += log_uniform(rng, 0.005, 0.06) * rng.normal(size=(n, d))
    weight = logs @ rng.dirichlet(np.ones(d)) * rng.uniform(1, 3)
    y = 70 * np.exp(weight + log_uniform(rng, 0.01, 0.08) * noise(rng, n))
    return (rng.uniform(10, 110, d) * np.exp(logs)).round(1), y.round(1)


def ties(rng: Generator, n: int) -> Pair:
    X = (gaussian(rng, n, width(rng, n, 10)) * log_uniform(rng, 0.6, 3)).round() + rng.integers(8)
    X, y = respond(rng, X, noise(rng, n))
    return X, (y * log_uniform(rng, 0.3, 3)).round() + rng.integers(30)


KINDS: dict[str, Kind] = {
    "gaussian": _with_noise(lambda rng, n: rng.normal(size=n)),
    "student_noise": _with_noise(lambda rng, n: rng.standard_t(log_uniform(rng, 2.2, 8), n)),
    "laplace_noise": _with_noise(lambda rng, n: rng.laplace(size=n)),
    "uniform_noise": _with_noise(lambda rng, n: rng.uniform(-2, 2, n)),
    "skewed_noise": _with_noise(lambda rng, n: standard(rng.gamma(log_uniform(rng, 1, 8), 1, n))),
    "very_skewed_noise": _with_noise(lambda rng, n: skewed(rng, n, rng.uniform(0.7, 1.3))),
    "heavy_columns": _with_columns(lambda rng, Z: rng.standard_t(log_uniform(rng, 1, 5), Z.shape)),
    "heavy_rows": _with_columns(
        lambda rng, Z: Z / np.sqrt(rng.gamma(log_uniform(rng, 0.5, 3), 1, (len(Z), 1)))
    ),
    "lognormal_columns": _with_columns(lambda rng, Z: np.exp(rng.uniform(0.4, 1.8) * Z)),
    "exponential_columns": _with_columns(lambda rng, Z: rng.exponential(1, Z.shape)),
    "uniform_columns": _with_columns(lambda rng, Z: rng.uniform(0, 4, Z.shape)),
    "zero_inflated_columns": _with_columns(
        lambda rng, Z: np.exp(Z) * (rng.random(Z.shape) < rng.uniform(0.1, 0.7))
    ),
    "null_fit": _with_strength(1e-9, 1e-8),
    "weak_fit": _with_strength(0.05, 0.5),
    "strong_fit": _with_strength(15, 1e4),
    "saturating": _with_curve(lambda rng, x: x / (log_uniform(rng, 0.2, 2) + x)),
    "exponential": _with_curve(lambda rng, x: np.exp(sign(rng) * rng.uniform(1, 4) * x / x.max())),
    "quadratic": _with_curve(lambda rng, x: (x - rng.uniform(-1, 1.5)) ** 2),
    "logarithmic": _with_curve(lambda rng, x: np.log(x + log_uniform(rng, 0.01, 0.5))),
    "kinked": _with_curve(
        lambda rng, x: rng.normal(0, 0.5) * x + np.maximum(x - rng.uniform(0.5, 2), 0)
    ),
    "sigmoid": _with_curve(lambda rng, x: np.tanh(rng.uniform(1, 4) * (x - rng.uniform(0.7, 1.8)))),
    "fan_one_way": fan_one_way,
    "fan_both_ways": fan_both_ways,
    "multiplicative": multiplicative,
    "dilution_series": dilution_series,
    "lone_dummy": lone_dummy,
    "balanced_factors": balanced_factors,
    "rare_levels": rare_levels,
    "zipf_factor": zipf_factor,
    "dummies_beside_columns": dummies_beside_columns,
    "binary": binary,
    "counts": counts,
    "overdispersed_counts": overdispersed_counts,
    "ratings": ratings,
    "one_usual_answer": one_usual_answer,
    "mostly_zero": mostly_zero,
    "censored": censored,
    "top_coded": top_coded,
    "interaction": interaction,
    "polynomial_years": polynomial_years,
    "rounded_prices": rounded_prices,
    "exact": exact,
    "constant": constant,
    "zero_rows": zero_rows,
    "panel": panel,
    "series": series,
    "returns": returns,
    "far_group": far_group,
    "body_measures": body_measures,
    "ties": ties,
}
