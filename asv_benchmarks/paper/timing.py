"""`robust_covariance` beside scikit-learn's MinCovDet, which takes minutes."""

from functools import partial

from sklearn.covariance import MinCovDet

import fastfilter

from ..benchmarks.common import best_seconds, make_problem, peak_bytes

SHAPES = ("20000x20", "50000x100")


def report() -> None:
    print(
        "| Shape | robust_covariance | MinCovDet | Ratio | Peak memory / X |\n" + "|---" * 5 + "|"
    )
    for shape in SHAPES:
        X = make_problem(shape, leverage=6.0).X
        call = partial(fastfilter.robust_covariance, X)
        ours = best_seconds(call, 3)
        peer = best_seconds(partial(MinCovDet(random_state=0).fit, X), 1)
        memory = peak_bytes(call) / X.nbytes
        print(f"| {shape} | {ours:.3f} s | {peer:.1f} s | {peer / ours:.0f} | {memory:.2f} |")
