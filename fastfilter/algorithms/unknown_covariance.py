"""The paper's theorem for an unknown covariance, which needs about d^2 rows.

Estimate the covariance robustly from x alone, whiten by it, and run the main algorithm.
"""

from ..steps.kept import Kept
from ..steps.loop import run_filter
from . import covariance, residual


def filter_rows(kept: Kept) -> None:
    if run_filter(kept, covariance.PROPOSALS):
        kept.fix_whitener()
        run_filter(kept, residual.PROPOSALS, residual.gaps)
