"""Linear regression when a share of the rows is wrong in both X and y."""

from .api.fitting import fit, fit_formula, fit_groups, fit_rolling, load
from .filter.rounds import Round
from .results.result import Result

# So that `fit` alone starts quickly.
lazy from . import datasets
lazy from .adapters.sklearn import FilterCovariance, FilterRegressor, robust_scorer
lazy from .api.estimates import robust_covariance, robust_mean
lazy from .api.warming import precompile
lazy from .results.group_result import GroupResult

__version__ = "0.1.0"

__all__ = [
    "FilterCovariance",
    "FilterRegressor",
    "GroupResult",
    "Result",
    "Round",
    "datasets",
    "fit",
    "fit_formula",
    "fit_groups",
    "fit_rolling",
    "load",
    "precompile",
    "robust_covariance",
    "robust_mean",
    "robust_scorer",
]
