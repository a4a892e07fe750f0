import numpy as np
import pytest
from houses import houses, line
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold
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
    assert_allclose(robust_scorer(model, X, y, counts), repeated)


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
