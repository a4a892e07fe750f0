"""The keywords that every way of fitting shares."""

from operator import is_
from typing import Any, NamedTuple, Self

from . import validation
from .schema import Schema

METHODS = ("auto", "residual", "yx")
# One object for every default, so that untouched options are known at a glance.
NO_PENALTY = 0.0


class Options(NamedTuple):
    """`fit` documents each field."""

    eps: float | None = None
    fit_intercept: bool = True
    alpha: Any = NO_PENALTY
    method: str = "auto"
    covariance: Any = None
    missing: str = "raise"
    random_state: Any = 0
    weight_kind: str = "relative"
    lags: int | None = None
    l1: Any = NO_PENALTY

    @property
    def by_paper(self) -> bool:
        return self.method != "auto"

    @property
    def is_penalised(self) -> bool:
        return bool(self.alpha or self.l1)

    @property
    def drops(self) -> bool:
        return self.missing == "drop"

    def checked(self) -> Self:
        """With plain values, and a whole number for a seed."""
        if all(map(is_, self, DEFAULTS, strict=True)):
            return self
        validation.check_eps(self.eps)
        validation.check_choice(self.method, "method", METHODS)
        validation.check_choice(self.missing, "missing", ("raise", "drop"))
        validation.check_choice(self.weight_kind, "weight_kind", ("relative", "counts"))
        if self.covariance is not None and not self.by_paper:
            raise ValueError("covariance is for method='residual' or 'yx'; the default needs none")
        l1, alpha = (validation.as_penalty(getattr(self, name), name) for name in ("l1", "alpha"))
        if self.by_paper and (l1 or alpha):
            raise ValueError(f"method={self.method!r} has no penalty; for one, use method='auto'")
        if self.lags is not None:
            validation.check_count(self.lags, "lags", 0)
        return self._replace(
            fit_intercept=validation.as_flag(self.fit_intercept, "fit_intercept"),
            alpha=alpha,
            l1=l1,
            random_state=validation.as_seed(self.random_state),
        )

    def schema(self, **columns: Any) -> Schema:
        return Schema(
            fit_intercept=self.fit_intercept,
            alpha=self.alpha,
            l1=self.l1,
            method=self.method,
            missing=self.missing,
            lags=None if self.lags is None else int(self.lags),
            **columns,
        )


DEFAULTS = Options()
