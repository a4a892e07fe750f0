"""Measure the paper's claims, and rewrite the figures and tables of docs/paper.md."""

import argparse
import warnings
from pathlib import Path

import numpy as np

from . import experiments as ex
from . import figures, tables

PARTS = ("eps", "beta", "rows", "hard", "targets")


def run(part: str, docs: Path, seed: int) -> None:
    rng = np.random.default_rng([seed, PARTS.index(part)])
    page, picture = docs / "paper.md", docs / "figures" / f"paper-{part}.png"
    picture.parent.mkdir(parents=True, exist_ok=True)
    if part == "eps":
        errors = ex.against_eps(rng)
        figures.against_eps(picture, errors)
        tables.publish(page, "comparison", tables.comparison(errors))
    elif part == "beta":
        figures.against_size(picture, ex.against_size(rng))
    elif part == "rows":
        needed = ex.rows_needed(rng)
        figures.rows_needed(picture, needed)
        tables.publish(page, "rows", tables.rows_needed(needed))
    elif part == "hard":
        figures.hard_instance(picture, ex.hard_instance(rng))
    else:
        cases = [(adaptive, eps) for adaptive in (False, True) for eps in ex.TARGET_EPS]
        worst = {(adaptive, eps): ex.targets(rng, eps, adaptive) for adaptive, eps in cases}
        tables.publish(page, "targets", tables.targets(worst))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.paper", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=2020)
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[2] / "docs")
    parser.add_argument("--timing", action="store_true", help="only time against MinCovDet")
    options = parser.parse_args()
    if options.timing:
        from .timing import report

        return report()
    # A filter that gives up is scored on the result that it returns.
    warnings.filterwarnings("ignore", "The paper's filter stopped early")
    for part in options.only:
        print(f"Measuring: {part}", flush=True)
        run(part, options.docs, options.seed)


if __name__ == "__main__":
    main()
