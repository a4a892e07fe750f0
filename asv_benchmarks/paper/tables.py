"""The tables of docs/paper.md, each kept between two comments that name it."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import attacks
from . import experiments as ex

BOUNDS = {
    ex.MAIN: "sigma eps log(1/eps)",
    ex.UNKNOWN: "sigma eps log(1/eps)",
    ex.BASIC: "sd(y) eps log(1/eps)",
    "Default": "none",
    "Sever": "sigma sqrt(eps)",
    "Robust gradient descent": "sigma sqrt(eps log d)",
    "TORRENT": "only if x is clean",
    "CRR": "only if x is clean",
    "Least squares": "only if all rows are clean",
}
# The multiple, its unit, and the number of values estimated, which sets the sampling error.
TARGETS = {
    ex.MAIN: (2, "sigma eps log(1/eps)", ex.COLUMNS + 1),
    ex.UNKNOWN: (2, "sigma eps log(1/eps)", ex.COLUMNS + 1),
    ex.BASIC: (2, "sd(y) eps log(1/eps)", ex.COLUMNS + 1),
    "Mean": (3, "eps", ex.COLUMNS),
    "Covariance": (3, "eps log(1/eps)", ex.COLUMNS * (ex.COLUMNS + 1)),
}


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def comparison(errors: dict[str, NDArray], eps: float = 0.1) -> str:
    y_only = np.array([attack[0] in attacks.Y_ONLY for attack in attacks.COMPARISON])
    rows = []
    for name, error in errors.items():
        blind, adaptive = error[ex.EPS.index(eps)]
        worst = (blind[y_only].max(), blind.max(), adaptive.max())
        rows.append([name, BOUNDS[name], *(f"{value:.2f}" for value in worst)])
    rows.append(["Klivans, Kothari and Meka", "sigma sqrt(eps)", *["not run"] * 3])
    floors = (f"{math.tan(math.pi * gap / 2):.2f}" for gap in (eps / (1 - eps), 2 * eps))
    rows.append(["Floor", "sigma eps", "", *floors])
    return _markdown(["Method", "Proved rate", "Blind, y only", "Blind", "Adaptive"], rows)


def targets(worst: dict[tuple[bool, float], dict[str, float]]) -> str:
    """Bold marks a value past its target plus the sampling error of clean rows."""

    def cell(name: str, eps: float, value: float) -> str:
        multiple, unit, values = TARGETS[name]
        noise = math.sqrt(values / ex.target_rows(eps)) / (eps if unit == "eps" else ex.rate(eps))
        return f"{value:.2f}" if value <= multiple + noise else f"**{value:.2f}**"

    header = [f"{'Adaptive' if adaptive else 'Blind'} {eps}" for adaptive, eps in worst]
    rows = (
        [name, unit, str(multiple), *(cell(name, key[1], worst[key][name]) for key in worst)]
        for name, (multiple, unit, _) in TARGETS.items()
    )
    return _markdown(["Error of", "In units of", "Target", *header], rows)


def rows_needed(needed: dict[str, list[int]]) -> str:
    def exponent(rows: list[int]) -> str:
        return f"{np.polyfit(np.log(ex.WIDTHS[-3:]), np.log(rows[-3:]), 1)[0]:.1f}"

    header = ["Method", *(f"d = {d}" for d in ex.WIDTHS), f"Exponent from d = {ex.WIDTHS[-3]}"]
    lines = ([name, *(f"{n:,}" for n in rows), exponent(rows)] for name, rows in needed.items())
    return _markdown(header, lines)


def publish(page: Path, name: str, table: str) -> None:
    print(table, end="\n\n", flush=True)
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    text = page.read_text() if page.exists() else ""
    text, found = re.subn(f"{start}.*{end}", f"{start}\n{table}\n{end}", text, flags=re.DOTALL)
    page.write_text(text if found else f"{text}\n{start}\n{table}\n{end}\n")
