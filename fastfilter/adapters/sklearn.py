"""scikit-learn estimators, and a scorer for validation rows that are corrupted too."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import pinvh
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import make_scorer, r2_score
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ..api.estimates import robust_covariance
from ..api.fitting import fit
from ..data import validation
from ..data.reading import complete_rows, read_vector

# The scorer ignores this share of the rows: as many as the default fit survives.
TRIMMED = 0.4


def _validate(estimator: BaseEstimator, X: Any, reset: bool, **checks: Any) -> Any:
    """Frames stay frames, and bad cells are left for the fit, which says where they are."""
    is_frame = validation.library_of(X) in validation.FRAME_LIBRARIES and np.ndim(X) == 2
    lenient = {"accept_sparse": "csr", "ensure_all_finite": False} | checks
    as_is = is_frame or np.ma.is_masked(X)
    return validate_data(estimator, X, reset=reset, skip_check_array=as_is, **lenient)


class FilterRegressor(RegressorMixin, BaseEstimator):
    """`fastfilter.fit` as an estimator. The parameters are its keywords.

    `score` is the plain R^2 of every regressor. Pass `scoring=robust_scorer` to a search.

    Attributes:
        coef_, intercept_, scale_, inlier_mask_: From the result.
        result_: The whole result, with its summary and outliers.
    """

    def __init__(
        self,
        *,
        eps: float | None = None,
        fit_intercept: bool = True,
        weight_kind: str = "relative",
        alpha: float | str = 0.0,
        l1: float | str = 0.0,
        method: str = "auto",
        covariance: Any = None,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.eps = eps
        self.fit_intercept = fit_intercept
        self.weight_kind = weight_kind
        self.alpha = alpha
        self.l1 = l1
        self.method = method
        self.covariance = covariance
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if y is None:
            raise ValueError("FilterRegressor requires y to be passed, but the target y is None")
        X = _validate(self, X, reset=True)
        if validation.library_of(y) not in validation.FRAME_LIBRARIES or np.ndim(y) != 1:
            checked = column_or_1d(y, warn=True)
            y = y if hasattr(y, "shape") else checked  # keeps an index or a mask
        keywords = {name: getattr(self, name) for name in FilterRegressor._get_param_names()}
        if isinstance(self.random_state, np.random.RandomState):
            keywords["random_state"] = self.random_state.randint(2**31 - 1)
        self.result_ = result = fit(X, y, sample_weight=sample_weight, **keywords)
        self.coef_, self.intercept_ = result.coef, result.intercept
        self.scale_, self.inlier_mask_ = result.scale, result.inliers
        return self

    def predict(self, X: Any) -> NDArray:
        check_is_fitted(self)
        return self.result_.predict(_validate(self, X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The plain R^2. With `missing="drop"`, it is that of the complete rows."""
        if self.missing != "drop":
            return super().score(X, y, sample_weight)
        y, predicted, weight = _known_rows(y, self.predict(X), sample_weight)
        rows = ~np.isnan(predicted)
        return r2_score(y[rows], predicted[rows], sample_weight=weight[rows])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags


class FilterCovariance(EmpiricalCovariance):
    """`fastfilter.robust_covariance` as an estimator, with `mahalanobis` and `score`.

    Attributes:
        location_, covariance_, precision_: The mean, the covariance and its (generalised) inverse.
        support_: Shape (n,). False for the rows that were flagged.
    """

    def __init__(self, *, eps: float | None = None, store_precision: bool = True) -> None:
        self.eps = eps
        self.store_precision = store_precision

    def fit(self, X: Any, y: Any = None) -> Self:
        checks = {"accept_sparse": False, "ensure_min_samples": 2}
        estimate = robust_covariance(_validate(self, X, reset=True, **checks), eps=self.eps)
        self.location_, self.support_ = estimate.mean, estimate.inliers
        self.covariance_ = np.array(estimate.covariance)
        self.precision_ = _invert(self.covariance_) if self.store_precision else None
        return self

    def get_precision(self) -> NDArray:
        return _invert(self.covariance_) if self.precision_ is None else self.precision_


def _invert(covariance: NDArray) -> NDArray:
    """Through the correlations, or a column in small units would be taken for rounding."""
    sd = np.sqrt(covariance.diagonal())
    sd[sd == 0] = 1.0
    return pinvh(covariance / sd / sd[:, None]) / sd / sd[:, None]


def _known_rows(y: Any, predicted: Any, sample_weight: Any) -> tuple[NDArray, NDArray, NDArray]:
    """y, the predictions and the weights, in the rows that have both a y and a weight."""
    predicted = np.ravel(predicted)
    n = len(predicted)
    y, weight = read_vector(y, "y", n, allow_missing=True)[0], np.ones(n)
    if sample_weight is not None:
        weight = read_vector(sample_weight, "sample_weight", n, allow_missing=True)[0]
    known = complete_rows(y, "y") & complete_rows(weight, "sample_weight")
    validation.check_weights(weight, allow_missing=True)
    validation.check_some_left(n, known.sum(), np.count_nonzero(weight[known]))
    return y[known], predicted[known], weight[known]


def trimmed_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The root mean square of the smallest 60% of the errors. A NaN prediction is the largest."""
    y, predicted, weight = _known_rows(y_true, y_pred, sample_weight)
    errors = np.abs(y - predicted)
    order = errors.argsort()
    room = (1 - TRIMMED) * weight.sum()
    counted = np.diff(weight[order].cumsum().clip(max=room), prepend=0.0)
    return float(np.sqrt(counted[counted > 0] @ errors[order][counted > 0] ** 2 / room))


# Pass it as `scoring`: plain R^2 rewards a model for bending towards corrupted validation rows.
robust_scorer = make_scorer(trimmed_error, greater_is_better=False)
