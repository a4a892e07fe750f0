"""`fit` on Dask arrays and frames, on whatever scheduler or client is active."""

from typing import Any

from ..extras import require
from ..progress import reporting
from ..result import Result


def fit_dask(
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    method: str,
    covariance: Any,
    progress: bool,
    **options: Any,
) -> Result:
    """What `fit` does with a Dask X, given all its keywords. It draws the same sample."""
    require("dask.array", "dask")
    from .dask_fit import fit_chunks

    if method != "auto" or covariance is not None:
        raise ValueError(
            'Dask input needs method="auto" and no covariance: the paper\'s methods keep every '
            "row in memory, so call .compute() on X and y for them"
        )
    with reporting(progress):
        return fit_chunks(X, y, sample_weight, **options)
