"""Diagnostic plots. Large sets of rows are drawn as densities, so the cost stays flat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import matplotlib.pyplot as plt
lazy from matplotlib.colors import LogNorm
lazy from matplotlib.ticker import FuncFormatter

from ..filter.cells import Cells
from ..filter.rounds import Round
from ..runtime.extras import require
from .blame import FAULTS
from .examination import Scatter
from .wording import count_of_rows

# More kept rows than this would be a blot as points.
MOST_POINTS = 3000
# More labels than this would overlap.
MOST_LABELS = 30
# Cells along each side of a panel. A cell is about the size of a marker.
GRID = 120
# An axis is linear out to this multiple of its limit for honest rows, and logarithmic beyond.
LINEAR = 1.5
# matplotlib's tick arithmetic overflows near the top of float64. Rows past this sit on the edge.
LARGEST = 1e100
# Colours that colour-blind readers can tell apart, with a marker each for print.
STYLES = (("#D55E00", "o"), ("#0072B2", "s"), ("#009E73", "^"))
KEPT = "0.45"


def _symlog(ax: Any, axis: str, honest: float, values: NDArray) -> None:
    """Make room for gross values without squashing the honest ones."""
    edge, largest = LINEAR * honest, np.abs(values).max()
    if largest <= 2 * edge:
        return
    decades = np.log10(largest / edge)
    getattr(ax, f"set_{axis}scale")("symlog", linthresh=edge, linscale=max(decades / 2, 0.7))
    first, step = np.ceil(np.log10(2 * edge)), np.ceil(decades / 4)
    powers = 10 ** np.arange(first, np.log10(largest) + 0.3, step)
    ticks = np.append(powers if len(powers) else float(f"{largest:.1g}"), float(f"{honest:.2g}"))
    line = getattr(ax, f"{axis}axis")
    line.set_ticks([0, *ticks, *-ticks[-ticks > 2 * min(values.min(), 0) - honest * (axis == "y")]])
    line.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    line.set_ticks([], minor=True)


def _cells(axis: Any, values: NDArray) -> tuple[NDArray, NDArray]:
    """Each value's cell on a grid that is even on the page, and the edges of the cells."""
    transform = axis.get_transform()
    place = transform.transform(values)
    low, width = place.min(), np.ptp(place) or 1.0
    edges = transform.inverted().transform(np.linspace(low, low + width, GRID + 1))
    return ((place - low) / width * GRID).astype(np.intp).clip(max=GRID - 1), edges


def _draw_rows(ax: Any, x: NDArray, y: NDArray, found: Scatter) -> None:
    kept = found.fault < 0
    count = int(kept.sum())
    if count > MOST_POINTS:
        (i, x_edges), (j, y_edges) = _cells(ax.xaxis, x[kept]), _cells(ax.yaxis, y[kept])
        density = np.bincount(j * GRID + i, minlength=GRID**2).reshape(GRID, GRID)
        shades = LogNorm(0.05, int(density.max()))  # from below 1, so that a lone row is visible
        density = np.ma.masked_equal(density, 0)
        ax.pcolormesh(x_edges, y_edges, density, cmap="Greys", norm=shades, rasterized=True)
        ax.use_sticky_edges, kept = False, np.zeros_like(kept)
    ax.scatter(x[kept], y[kept], s=8, c=KEPT, alpha=0.6, lw=0, label=f"kept ({count:,})")
    for fault, (name, (colour, marker)) in enumerate(zip(FAULTS, STYLES, strict=True)):
        rows = np.flatnonzero(found.fault == fault)
        label, size = f"{name} ({len(rows):,})", 18
        if len(rows) > MOST_POINTS:  # one row stands for each cell, so no stray row is lost
            cell = _cells(ax.xaxis, x[rows])[0] * GRID + _cells(ax.yaxis, y[rows])[0]
            rows, size = rows[np.unique(cell, return_index=True)[1]], 5
        if len(rows):
            ax.scatter(x[rows], y[rows], s=size, c=colour, marker=marker, lw=0, label=label)
    for side in (-found.cutoff, found.cutoff):
        ax.axhline(side, color="black", lw=0.8, ls="--")
    ax.set_ylabel("residual (sd)")
    layout = {"ncols": 2, "frameon": False, "fontsize": "small", "columnspacing": 1.0}
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), **layout)


def _finite(values: NDArray) -> NDArray:
    return np.nan_to_num(values).clip(-LARGEST, LARGEST)


def residuals(ax: Any, found: Scatter, target: str) -> None:
    """Fitted values far outside those of the kept rows are drawn at the edge."""
    fitted, residual = _finite(found.fitted), _finite(found.residual)
    honest = fitted[found.fault < 0]
    margin = np.ptp(honest) / 2 or np.inf
    shown = fitted.clip(honest.min() - margin, honest.max() + margin)
    _symlog(ax, "y", found.cutoff, residual)
    _draw_rows(ax, shown, residual, found)
    beyond = int((shown != fitted).sum())
    note = f" ({count_of_rows(beyond)} drawn at the edge)" if beyond else ""
    ax.set_xlabel(f"fitted {target}{note}", parse_math=False, usetex=False)
    ax.set_title("Residuals against fitted values")


def outlier_map(ax: Any, found: Scatter) -> None:
    distance, residual = _finite(found.distance), _finite(found.residual)
    _symlog(ax, "x", found.limit, distance)
    _symlog(ax, "y", found.cutoff, residual)
    _draw_rows(ax, distance, residual, found)
    ax.axvline(found.limit, color="black", lw=0.8, ls="--")
    ax.set_xlim(left=-found.limit / 20)
    ax.set(xlabel="distance in X, given the factors", title="Outlier map")


def filter_rounds(ax: Any, rounds: Sequence[Round]) -> None:
    """A bar for each test that fired, as a multiple of its limit."""
    ax.set(title="Rounds of the filter", yticks=[])
    if not rounds:
        ax.set_xticks([])
        ax.text(0.5, 0.5, "No test fired", ha="center", transform=ax.transAxes)
        return
    ratios = [min(cut.statistic / cut.limit, LARGEST) if cut.limit > 0 else 1.0 for cut in rounds]
    ax.set_xscale("log")
    ax.barh(range(len(rounds)), np.array(ratios) - 1, 0.25, left=1, color=STYLES[1][0])
    ax.axvline(1, color="black", lw=0.8, ls="--")
    for k, cut in enumerate(rounds):
        text = f" {k + 1}. {cut.test} above {cut.threshold:.3g}: {count_of_rows(len(cut.rows))}"
        ax.text(1, k - 0.18, text, fontsize="small", va="bottom", parse_math=False)
    ax.set_xlim(min(0.9, *ratios), max(10, 1.5 * max(ratios)))
    ax.set_ylim(max(len(rounds), 4) - 0.5, -0.8)
    ax.set_xlabel("test statistic over its limit")


def _panels(ax: Any, names: Sequence[str], width: float) -> NDArray:
    require("matplotlib.pyplot", "plot")
    if ax is None:
        ax = plt.subplots(1, len(names), figsize=(width * len(names), 4.6), layout="constrained")[1]
    if np.size(ax) != len(names):
        raise ValueError(f"pass one axes for each of {', '.join(names)}, or choose a kind")
    return np.ravel(ax)


def cell_map(ax: Any, cells: Cells, rows: int, names: Sequence[Any]) -> Any:
    """The table, with a mark for each suspect cell."""
    (ax,), d = _panels(ax, ["cells"], 6.4), len(names)
    high = cells.value > cells.expected
    for own, side, (colour, _) in zip((high, ~high), ("high", "low"), STYLES, strict=False):
        # One mark stands for all that would cover it.
        spots = cells.row[own] * MOST_POINTS // rows * d + cells.column[own]
        shown = np.flatnonzero(own)[np.unique(spots, return_index=True)[1]]
        label, column = f"too {side} ({own.sum():,})", cells.column[shown]
        ax.hlines(cells.row[shown], column - 0.4, column + 0.4, colour, lw=1, label=label)
    if d <= MOST_LABELS:
        ax.set_xticks(range(d), list(map(str, names)), rotation=90, parse_math=False, usetex=False)
    ax.set(xlim=(-0.5, max(d, 1) - 0.5), ylim=(rows, -1), ylabel="row", title="Suspect cells")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax.figure


def overview(
    ax: Any, kind: str, labels: NDArray, panels: dict[str, tuple[NDArray, NDArray]]
) -> Any:
    """A panel for each quantity, with each model's value and the half-width of its interval."""
    axes, named = _panels(ax, list(panels), 3.2), len(labels) <= MOST_LABELS
    for panel, (name, (values, half)) in zip(axes, panels.items(), strict=True):
        shown = np.arange(len(labels)) if named else np.argsort(values)
        places = np.arange(len(shown))[:: len(shown) // MOST_POINTS + 1]
        values, half = values[shown[places]], half[shown[places]]
        panel.hlines(places, values - half, values + half, color=KEPT, alpha=0.5, lw=1)
        panel.scatter(values, places, s=18 if named else 4, c=STYLES[1][0], lw=0, zorder=3)
        panel.set_title(name, parse_math=False, usetex=False)
        if named:
            texts = list(map(str, labels)) if panel is axes[0] else [""] * len(labels)
            panel.set_yticks(places, texts, parse_math=False, usetex=False)
            panel.set_ylim(len(labels) - 0.5, -0.5)
    axes[0].set_ylabel(kind if named else f"{kind}s, in the order of each panel")
    return axes[0].figure


def draw(
    kinds: Sequence[str], ax: Any, found: Scatter, rounds: Sequence[Round], target: str
) -> Any:
    axes = _panels(ax, kinds, 4.8)
    for kind, panel in zip(kinds, axes, strict=True):
        if kind == "residuals":
            residuals(panel, found, target)
        elif kind == "map":
            outlier_map(panel, found)
        else:
            filter_rounds(panel, rounds)
    return axes[0].figure
