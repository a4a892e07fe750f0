"""Linear regression when a share of the rows is wrong in both X and y."""

from importlib import import_module
from typing import Any

from .api.regression import fit, load
from .filter.rounds import Round
from .results.result import Result

__version__ = "0.1.0"

# Loaded on first use, so that `fit` alone starts quickly. Each name maps to its module.
_LAZY = {
    "datasets": "datasets",
    "robust_mean": "api.estimates",
    "robust_covariance": "api.estimates",
    "fit_groups": "api.groups",
    "fit_formula": "adapters.formula",
    "FilterRegressor": "adapters.sklearn",
    "FilterCovariance": "adapters.sklearn",
    "robust_scorer": "adapters.sklearn",
}

__all__ = ["Result", "Round", "fit", "load", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f".{_LAZY[name]}", __name__)
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
