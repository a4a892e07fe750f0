"""The paper's theorem for an unknown covariance, which needs about d^2 rows.

Estimate the covariance robustly from x alone, whiten by it, and run the main algorithm.
"""

from ..filter.complete import run_method
from ..filter.streamed import Streamed
from . import covariance, residual


def filter_rows(kept: Streamed) -> None:
    if run_method(kept, covariance.PROPOSALS):
        kept.fix_whitener()
        residual.filter_rows(kept)
