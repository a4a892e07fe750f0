"""The default fit against planted truth. Errors are in sigma."""

import itertools

import numpy as np
import pytest
from draws import FIRST_SEED, always, generators, usually
from reference import assert_close_to_least_squares, least_squares
from sklearn.linear_model import HuberRegressor

from asv_benchmarks.breakdown import share_taken
from fastfilter import fit
from fastfilter.datasets import ATTACKS, COVARIATES, make_regression

LEVERAGES = (1, 2, 4, 10)
PULLS = (1, 2, 3, 5, 30)
SWEEP = [
    *(
        {"attack": attack, "leverage": leverage, "pull": pull}
        for attack, leverage, pull in itertools.product(
            ("cluster", "cloud", "directions"), LEVERAGES, PULLS
        )
    ),
    *(
        {"attack": attack, "pull": pull}
        for attack, pull in itertools.product(("label_shift", "second_population"), PULLS)
    ),
    {"attack": "sign_flip"},
    {"attack": "wrong_units"},
]


def error(problem, **options):
    result = fit(problem.X, problem.y, **options)
    return problem.error(result.coef, result.intercept)


def oracle_error(problem):
    """The error of least squares that is told which rows are honest."""
    honest = ~problem.corrupted
    plain = least_squares(problem.X[honest], problem.y[honest])
    return problem.error(plain[1:], plain[0])


# No estimator's worst case is below tan(pi eps): 0.16, 0.32 and 0.73 at these shares.
@pytest.mark.parametrize(
    ("n", "d", "eps", "limit"),
    [
        (5000, 10, 0.05, 0.26),
        (5000, 10, 0.1, 0.39),
        (5000, 10, 0.2, 0.75),
        (10_000, 50, 0.1, 0.39),
        (4000, 100, 0.1, 0.55),
    ],
)
def test_the_worst_attack_of_a_sweep(n, d, eps, limit):
    errors = {
        str(attack): error(make_regression(n, d, eps=eps, random_state=rng, **attack))
        for rng, attack in zip(generators(len(SWEEP)), SWEEP, strict=True)
    }
    # One draw can be unlucky, so an attack counts by its median over five.
    for attack in SWEEP:
        if errors[str(attack)] > limit:
            draws = (
                make_regression(n, d, eps=eps, random_state=s, **attack) for s in generators(5)
            )
            errors[str(attack)] = float(np.median([error(problem) for problem in draws]))
    assert {attack: round(value, 3) for attack, value in errors.items() if value > limit} == {}


def excess_error(rng, **recipe):
    eps = recipe.pop("bound", None)
    problem = make_regression(4000, 8, random_state=rng, **recipe)
    return error(problem, eps=eps) - oracle_error(problem)


# None is gross in every row: y may be near 0, a wrong cell's column may have little effect, and the
# two populations' planes cross.
UNEVEN = ("sign_flip", "wrong_units", "second_population")


@pytest.mark.parametrize("covariates", COVARIATES)
@pytest.mark.parametrize("attack", ATTACKS)
def test_gross_attacks_on_any_covariates(attack, covariates):
    recipe = {"eps": 0.1, "attack": attack, "pull": 30, "covariates": covariates}
    excess = np.array([excess_error(rng, **recipe) for rng in generators(40)])
    slack = 0.15 if attack == "sign_flip" else 0.05
    assert np.mean(excess < slack) >= (0.4 if attack in UNEVEN else 0.9)
    assert np.mean(excess < 0.5) >= 0.9


@pytest.mark.parametrize("eps", [None, 0.45])
@pytest.mark.parametrize("attack", ["cluster", "cloud", "directions", "label_shift", "wrong_units"])
def test_forty_percent_gross_corruption(attack, eps):
    recipe = {"eps": 0.4, "attack": attack, "leverage": 5, "pull": 50, "bound": eps}
    excess = np.array([excess_error(rng, **recipe) for rng in generators(40)])
    assert np.mean(excess < 0.05) >= (0.4 if attack in UNEVEN else 0.9)
    assert np.mean(excess < 0.5) >= 0.9


@pytest.mark.parametrize(
    ("noise", "covariates"),
    [("student", "gaussian"), ("gaussian", "student"), ("student", "student")],
)
def test_heavy_tails_cost_little_more_than_with_huber(noise, covariates):
    ours, theirs = [], []
    for rng in generators(60):
        problem = make_regression(2000, 10, noise=noise, covariates=covariates, random_state=rng)
        huber = HuberRegressor(max_iter=1000).fit(problem.X, problem.y)
        ours.append(error(problem))
        theirs.append(problem.error(huber.coef_, huber.intercept_))
    assert np.mean(ours) <= 1.15 * np.mean(theirs)


@pytest.mark.parametrize("covariates", COVARIATES)
def test_clean_data_lose_under_three_percent(covariates):
    problems = [
        make_regression(3000, 12, covariates=covariates, random_state=s) for s in generators(100)
    ]
    assert sum(map(error, problems)) <= 1.03 * sum(map(oracle_error, problems))


@pytest.mark.parametrize("eps", [0.05, 0.2, 0.3])
@usually()
def test_factors_only(rng, eps):
    problem = make_regression(
        3000, 20, eps=eps, attack="label_shift", covariates="factors", random_state=rng
    )
    result, honest = fit(problem.X, problem.y), ~problem.corrupted
    assert_close_to_least_squares(result, problem.X[honest], problem.y[honest])
    assert result.inliers[honest].mean() > 0.98


@pytest.mark.parametrize("start", [0, 45_000, 80_000])
@always
def test_bad_rows_sorted_together(rng, start):
    problem = make_regression(100_000, 10, eps=0.2, random_state=rng)
    order = np.roll(np.argsort(~problem.corrupted), start)
    result = fit(problem.X[order], problem.y[order])
    assert problem.error(result.coef, result.intercept) < oracle_error(problem) + 0.01


@pytest.mark.parametrize("attack", ["label_shift", "cluster"])
@always
def test_three_wild_rows_in_a_million(rng, attack):
    problem = make_regression(
        1_000_000, 5, eps=3e-6, attack=attack, leverage=1e4, pull=1e5, random_state=rng
    )
    result, honest = fit(problem.X, problem.y), ~problem.corrupted
    assert not result.inliers[problem.corrupted].any()
    assert result.inliers.mean() > 0.995
    assert_close_to_least_squares(result, problem.X[honest], problem.y[honest])


@pytest.mark.parametrize("shape", [0.5, 1])
def test_a_long_natural_tail_is_not_cut_away(shape):
    flagged = []
    for rng in generators(40):
        X = rng.standard_normal((1000, 3))
        flagged.append(1 - fit(X, X[:, 0] + rng.lognormal(0, shape, 1000)).inliers.mean())
    assert np.mean(flagged) < 0.06


@pytest.mark.parametrize("attack", ["cluster", "cloud", "directions"])
@usually()
def test_a_natural_tail_comes_back_after_a_gross_group_has_gone(rng, attack):
    problem = make_regression(2500, 10, eps=0.1, attack=attack, noise="skewed", random_state=rng)
    assert fit(problem.X, problem.y).inliers[~problem.corrupted].mean() > 0.88


@usually()
def test_a_lump_among_skewed_columns_does_not_make_the_honest_rows_a_tail(rng):
    problem = make_regression(
        4000, 8, eps=0.2, leverage=2, pull=10, covariates="skewed", random_state=rng
    )
    assert error(problem) < oracle_error(problem) + 0.05


@usually()
def test_noise_that_fans_out_both_ways_is_not_cut_on_a_slant(rng):
    X = rng.standard_normal((2000, 5))
    y = rng.standard_normal(2000) * (0.5 + np.abs(X[:, 0]))
    assert fit(X, y).inliers.mean() > 0.95


def test_five_clusters_of_forty_percent_seldom_take_the_fit():
    attack = {"eps": 0.4, "attack": "directions", "leverage": 5, "pull": 50}
    problems = (make_regression(4000, 8, random_state=rng, **attack) for rng in generators(50))
    assert sum(error(problem) > oracle_error(problem) + 0.05 for problem in problems) <= 5


@usually()
def test_a_cluster_that_neither_x_nor_the_residual_shows_alone(rng):
    X, noise = rng.standard_normal((5000, 10)), rng.standard_normal(5000)
    X[:1000] *= 0.7
    X[:1000, 0] += 2.4
    noise[:1000] = 10
    result = fit(X, X @ rng.standard_normal(10) + noise)
    assert not result.inliers[:1000].any()
    assert result.inliers[1000:].mean() > 0.95


@pytest.mark.parametrize(("eps", "limit"), [(0.3, 0.02), (0.4, 0.07)])
def test_gross_groups_seldom_take_the_fit(eps, limit):
    assert np.mean([share_taken(eps, FIRST_SEED + draw) for draw in range(3)]) < limit
