"""The default's cuts as the `Round` records that a result shows."""

from numpy.typing import NDArray

from ..kernels import directions, starts
from ..kernels.fences import LINE, PRODUCT
from ..kernels.tails import HONEST_PART
from .readings import PLANS, Study
from .rounds import Round
from .sample import MAX_ROUNDS, Sample

TESTS = {
    directions.GRADIENT: "x where residuals are large",
    directions.SPLIT: "split in x and residual",
    directions.SKEW: "skew in x and residual",
    directions.FITTED: "fitted value",
    directions.AXIS: "principal axis",
    directions.RESIDUAL: "residual",
    directions.RESIDUAL_TIMES_X: "residual times x",
    directions.DISTANCE: "distance",
}
GROUPS = {
    starts.TIED_Y: "shared value of y",
    starts.TWO_TIES_IN_Y: "two shared values of y",
    starts.GAP_IN_Y: "gap in y",
    starts.TIED_X: "shared value of x",
    starts.GAP_IN_X: "gap in x",
    starts.GAP_IN_RESIDUAL: "gap in residual",
    starts.GAP_ALONG: "gap in x and residual",
    starts.LUMP: "tight cluster",
}
# The judge's odds are shown up to this.
LONGEST_ODDS = 1e6


def rounds(sample: Sample, study: Study | None, choice: str, rows: NDArray) -> list[Round]:
    """Of a lone sample whose rows have these numbers in the input, under the verdict's `choice`."""
    model, cut_in, found = sample.model, sample.progress.cut_in[0], []

    def add(number: int, test: str, statistic: float, limit: float, threshold: float) -> None:
        if len(dropped := rows[cut_in == number]):
            linear = model.fences.facts["kind"].item(0, number) in (LINE, PRODUCT)
            form = model.fences.forms[0, number, 0] * model.units["inverse_spread"][0] * linear
            found.append(Round(test, statistic, limit, threshold, form[1:-1], dropped))

    start, cutoff = starts.FILTERED, 0.0
    if study:
        chosen = int(study.verdicts[choice][0])
        start, cutoff = PLANS.item(study.readings.facts["plan"].item(0, chosen))
    for number, tails in enumerate(sample.tails if start == starts.FILTERED else ()):
        line, count, honest, threshold, _, _ = tails.item()
        test = TESTS.get(line, "heavy tail in x and residual")
        add(number, test, count, honest / HONEST_PART, threshold)
    if study and chosen:
        own, whole = study.chances.item(chosen), study.chances.item(0)
        odds = own / max(whole, own / LONGEST_ODDS)
        add(MAX_ROUNDS, GROUPS.get(start, "residual"), odds, 1.0, cutoff)
    return found
