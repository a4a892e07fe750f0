from copy import deepcopy

import numpy as np
import pytest
from houses import houses, line
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastfilter import FilterCovariance, FilterRegressor, fit, robust_scorer


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [FilterRegressor(), FilterCovariance()], ids=repr)
def test_check_estimator(estimator):
    check_estimator(estimator)


def test_the_robust_scorer_picks_the_right_model_and_r_squared_does_not():
    X, y = line(600)
    pipeline = make_pipeline(StandardScaler(), FilterRegressor())
    scoring = {"robust": robust_scorer, "r2": "r2"}
    folds = KFold(3, shuffle=True, random_state=0)
    grid = {"filterregressor__eps": [0, None]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="robust", cv=folds, n_jobs=2)
    search.fit(X, y)
    assert search.best_params_ == {"filterregressor__eps": None}
    assert list(search.cv_results_["rank_test_r2"]) == [1, 2]


def test_the_scorer_reads_weights_as_repeats():
    X, y = line()
    model, counts = FilterRegressor().fit(X, y), np.arange(300) % 3
    repeated = robust_scorer(model, X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(robust_scorer(model, X, y, sample_weight=counts), repeated)


@pytest.mark.filterwarnings("error")
def test_frames_keep_their_names_and_index():
    frame = houses()
    X, y = frame[["area", "age"]], frame["price"]
    model = FilterRegressor(random_state=np.random.RandomState(0)).fit(X, y)
    assert_allclose(model.predict(X), fit(X, y).fitted)
    assert list(model.feature_names_in_) == ["area", "age"]
    assert model.result_.outliers().index[0] == "h5"
    with pytest.raises(ValueError, match="indexes"):
        model.fit(X, y[::-1])


def test_covariance_ignores_a_cluster():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[:200] += 10
    model = FilterCovariance().fit(X)
    assert_allclose(model.covariance_, np.eye(3), atol=0.15)
    assert not model.support_[:200].any()
    assert model.mahalanobis(X[:200]).min() > 100


@pytest.mark.parametrize("store_precision", [True, False])
def test_distances_do_not_depend_on_units(store_precision):
    X, model = line()[0], FilterCovariance(store_precision=store_precision)
    scaled = X * [1e9, 1, 1, 1e-9]
    assert_allclose(model.fit(scaled).mahalanobis(scaled), model.fit(X).mahalanobis(X))


def test_covariance_names_a_text_column():
    with pytest.raises(TypeError, match="'zone'"):
        FilterCovariance().fit(houses())


def test_weights_reach_the_scorer():
    (X, y), weight = line(), np.arange(300) % 3
    search = GridSearchCV(FilterRegressor(), {"eps": [None]}, scoring={"a": robust_scorer})
    search.set_params(refit="a").fit(X, y, sample_weight=weight)
    folds = [(np.arange(200), np.arange(200, 300))]
    with config_context(enable_metadata_routing=True):
        model = FilterRegressor().set_fit_request(sample_weight=True)
        scorer = deepcopy(robust_scorer).set_score_request(sample_weight=True)
        params = {"sample_weight": weight}
        score = cross_val_score(model, X, y, scoring=scorer, cv=folds, params=params)
    model.fit(X[:200], y[:200], weight[:200])
    assert_allclose(score, robust_scorer(model, X[200:], y[200:], sample_weight=weight[200:]))


def test_missing_values_can_be_dropped():
    X, y = line()
    X[40, 1] = y[50] = np.nan
    model = FilterRegressor(missing="drop").fit(X, y)
    rest = np.delete(np.arange(300), [40, 50])
    clean = FilterRegressor().fit(X[rest], y[rest])
    assert_allclose(model.coef_, clean.coef_)
    assert_allclose(model.score(X, y), clean.score(X[rest], y[rest]))
    assert_allclose(robust_scorer(model, X, y), robust_scorer(clean, X[rest], y[rest]), rtol=0.02)
