"""The four figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray

from . import experiments as ex

COLOURS = dict(zip(ex.METHODS, ["C0", "C9", "C1", "C2", "C3", "C4", "C5", "C6", "C7"], strict=True))


@contextmanager
def _panels(path: Path, ticks: tuple, xlabel: str, ylabel: str, count: int = 1) -> Iterator[list]:
    figure = Figure(figsize=(3 + 4 * count, 4.4), layout="constrained")
    panels = list(figure.subplots(1, count, sharey=True, squeeze=False)[0])
    for axes in panels:
        axes.set(xscale="log", yscale="log", xlabel=xlabel)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(alpha=0.25)
    panels[0].set_ylabel(ylabel)
    yield panels
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def _guide(axes: Axes, x: NDArray, y: NDArray, label: str, style: str) -> None:
    axes.plot(x, y, style, color="black", linewidth=1, label=label)


def against_eps(path: Path, errors: dict[str, NDArray]) -> None:
    eps = np.array(ex.EPS)
    with _panels(path, ex.EPS, "eps", "Worst error / sigma", 2) as panels:
        for adaptive, axes in enumerate(panels):
            for name, error in errors.items():
                width = 2.2 if name in ex.OURS else 1.0
                worst = error[:, adaptive].max(1)
                style = "x--" if name == "CRR" else ".-"  # it lies on top of TORRENT
                axes.plot(eps, worst, style, color=COLOURS[name], linewidth=width, label=name)
            _guide(axes, eps, np.sqrt(eps), "sqrt(eps)", "-.")
            _guide(axes, eps, eps * np.log(1 / eps), "eps log(1/eps)", "--")
            distance = 2 * eps if adaptive else eps / (1 - eps)
            _guide(axes, eps, np.tan(np.pi * distance / 2), "Floor", ":")
            axes.set_title("Adversary picks the rows" if adaptive else "Random rows overwritten")


def against_size(path: Path, worst: dict[str, list[float]]) -> None:
    sizes = np.array(ex.SIZES)
    with _panels(path, ex.SIZES, "|beta| / sigma", "Worst error / sigma") as (axes,):
        for name, errors in worst.items():
            axes.plot(sizes, errors, "o-", color=COLOURS[name], label=name)
        bound = 2 * np.hypot(1, sizes) * ex.rate(0.1)
        _guide(axes, sizes, bound, "2 sd(y) eps log(1/eps)", "--")
        axes.set_title("Only the basic error grows with beta (eps = 0.1)")


def rows_needed(path: Path, needed: dict[str, list[int]]) -> None:
    d = np.array(ex.WIDTHS)
    with _panels(path, ex.WIDTHS, "Columns d", "Rows needed") as (axes,):
        for name, rows in needed.items():
            axes.plot(d, rows, "o-", color=COLOURS[name], label=name)
        _guide(axes, d, 10 * d, "10 d", ":")
        _guide(axes, d, d**2, "d^2", "--")
        axes.set_title("Rows for an error of 2 eps log(1/eps) (eps = 0.1)")


def hard_instance(path: Path, overlaps: dict[int, list[float]]) -> None:
    with _panels(path, ex.ROWS_PER_SQUARE, "n / d^2", "Overlap with the hidden direction") as (
        axes,
    ):
        for d, overlap in overlaps.items():
            axes.plot(ex.ROWS_PER_SQUARE, overlap, "o-", label=f"d = {d}")
        axes.set(yscale="linear", ylim=(0, 1), title=f"The hard instance (eps = {ex.HARD_EPS})")
