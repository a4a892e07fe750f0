"""The keywords that every way of fitting shares."""

from typing import Any, NamedTuple

from . import validation


class Options(NamedTuple):
    """`fit` documents each field."""

    eps: float | None
    fit_intercept: bool
    alpha: float
    method: str
    covariance: Any
    missing: str
    random_state: Any

    @property
    def by_paper(self) -> bool:
        return self.method != "auto" or self.covariance is not None


def read_options(
    eps: Any,
    fit_intercept: Any,
    alpha: Any,
    method: str,
    covariance: Any,
    missing: Any,
    random_state: Any,
) -> Options:
    validation.check_eps(eps)
    validation.check_alpha(alpha)
    validation.check_missing(missing)
    validation.check_random_state(random_state)
    if fit_intercept is not True:
        fit_intercept = validation.as_flag(fit_intercept, "fit_intercept")
    return Options(eps, fit_intercept, float(alpha), method, covariance, missing, random_state)
