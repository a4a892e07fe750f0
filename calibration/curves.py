"""The plot of what the judge has learned: how its score follows each of the main statistics."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from calibration.harvest import Lesson
from fastfilter.filter.judge import weigh
from fastfilter.kernels.evidence import STATISTICS
from fastfilter.kernels.network import Judge

FILE = Path(__file__).resolve().parents[1] / "docs" / "figures" / "judge.png"
LABELS = {
    "dropped_share": "share of the rows dropped",
    "least_miss": "log residual of the nearer dropped rows",
    "among_kept": "log density of kept rows around dropped ones",
    "trend": "rank correlation of fit and y, kept rows",
    "with_trend": "dropped rows lie further along the trend",
    "far_in_x": "log leverage of the dropped rows",
    "shift_in_dummy": "dropped rows differ in a dummy",
    "least_company": "log ties of dropped cells, less kept cells'",
    "support": "log number of starts that agree",
}


def curve(judge: Judge, evidence: NDArray, name: str) -> tuple[NDArray, NDArray]:
    """The mean change of score when every reading is given each value of one statistic."""
    j, trial = STATISTICS.index(name), evidence.copy()
    values, scores = np.linspace(*np.quantile(evidence[:, j], [0.02, 0.98]), 25), []
    for trial[:, j] in values:
        scores.append(weigh(judge, trial).scores.mean())
    return values, np.array(scores) - weigh(judge, evidence).scores.mean()


def draw(judge: Judge, lessons: list[Lesson]) -> None:
    evidence = np.concatenate([lesson.evidence[1:] for lesson in lessons[:3000]])
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    for axes, (name, label) in zip(
        figure.subplots(3, 3, sharey=True).flat, LABELS.items(), strict=True
    ):
        axes.axhline(0, color="0.8", lw=0.8)
        axes.plot(*curve(judge, evidence, name), color="#0072B2")
        axes.set_xlabel(label, fontsize="small")
    figure.supylabel("change in the log odds of a reading that drops rows")
    figure.savefig(FILE, dpi=90)
