"""Regression with an effect for each level of some factors.

A level's mean would carry a bad row into its honest ones. So each level starts from the bulk of
its rows, and every row is measured from the other kept rows of its levels. The default then judges
y on those deviations of X and on what the levels predict, so that it still sees y as the user has
it. That repeats until the kept rows settle, and least squares on them is the fit.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows, dense
from ..data.options import Options
from ..data.sampling import sample_size
from ..filter.model import NotFiniteError
from ..filter.panel import Panel, draw_rows
from ..kernels.units import GOLDEN
from .fit import Absorbed, Basis, Fit, Method
from .least_squares import ILL_CONDITIONED
from .regression import fit_least_squares

# At the start, a row this many scales from its levels' bulk has no part in their means.
START_CUTOFF = 4.0
# The kept rows have settled when a round changes no more than this share of them.
SETTLED, MAX_ROUNDS = 2e-3, 4
# How exactly the effects are found: to judge rows, for the fit, and to tell aliased columns.
ROUGH, EXACT, UTMOST = 1e-2, 1e-8, 1e-15
# A column whose deviations are below this share of its effects does not vary within the levels.
ABSORBED = 1e-9
# The first slopes come from whole levels of the first factor: at least this many, with this many
# rows for each level of the others.
START_LEVELS, START_ROWS = 100, 30


class _Search:
    """One table's rows, on their way to a verdict. `votes` are their weights while they are judged."""

    def __init__(self, rows: MemoryRows, panel: Panel, options: Options, method: Method) -> None:
        self.rows, self.panel, self.method = rows, panel, method
        self.options = options._replace(fit_intercept=True)
        self.votes = np.ascontiguousarray(
            rows.weight if rows.votes is None else rows.votes, np.float64
        )
        self.sizes, self.lone = panel.totals(self.votes), np.empty(0, np.intp)
        self.seen, self._lone_votes = self.sizes > 0, 0.0
        # A row alone in its level says nothing of the slopes, and a wild one would cost digits.
        if (self.sizes[self.seen] <= self.votes.max()).any():
            self.lone = np.flatnonzero((self._least(self.sizes) <= self.votes) & (self.votes > 0))
            self.votes, self._lone_votes = self.votes.copy(), self.votes[self.lone].sum()
            self.votes[self.lone] = 0.0
            self.sizes = panel.totals(self.votes)
        if not self.sizes.any():
            raise ValueError(
                "every row is alone in its level of an absorbed factor, so none informs a slope"
            )
        self.sample = draw_rows(self.votes > 0)

    def _least(self, totals: NDArray) -> NDArray:
        """For each row, the least of its levels' totals."""
        return np.minimum.reduce(totals[self.panel.levels])

    def residual_panel(self, coef: NDArray) -> Panel:
        X, y, levels, ends = self.panel.X, self.panel.y, self.panel.levels, self.panel.ends
        return Panel(np.empty((len(y), 0)), y - X @ coef, levels, ends)

    def near_bulk(self, panel: Panel) -> NDArray:
        reach = 1 / (START_CUTOFF * panel.centre_robustly(self.votes, self.sample))
        X, y = panel.deviations(self.votes)
        near = np.abs(y * reach[-1]) <= 1
        return near & (np.abs(X * reach[:-1]) <= 1).all(1) if X.size else near

    def judge(self, kept: NDArray) -> tuple[Fit | None, NDArray]:
        """The default's fit against the means of the kept rows, and which rows it could judge."""
        weight, rows = self.votes * kept, self.rows
        totals = self.panel.totals(weight)
        self.panel.centre(weight, totals, draw_rows(weight > 0), ROUGH)
        X, y = self.panel.deviations(weight, totals)
        judged = ~np.isnan(y) & (self.votes > 0)
        if np.count_nonzero(judged) <= X.shape[1] + 2:
            return None, judged & False
        X[:, :-1][:, _absorbed_columns(self.panel, judged & kept, ROUGH**2)] = 0.0
        weight = None if rows.votes is None and judged.all() else rows.weight * judged
        return self.method(MemoryRows(X, rows.y, weight, rows.relative, True), self.options), judged

    def trust(self, fit: Fit | None, judged: NDArray, kept: NDArray) -> NDArray:
        """A row falls too if all the others of its level have, since it is no majority."""
        trust = np.ones(len(kept)) if fit is None else fit.rows.used
        if fit is not None and fit.rows.votes is not None:
            trust = np.divide(trust, fit.rows.weight, 1.0 * kept, where=judged)
        left = self.panel.totals(self.votes * (trust > 0))
        if ((left <= 1) & (self.sizes > left)).any():
            trust = trust * (self._least(np.where(self.sizes > left, left, np.inf)) > 1)
        return trust

    def settle(self, coef: NDArray | None) -> tuple[Fit | None, NDArray, NDArray]:
        """The last `judge`, and the rows that it was given."""
        if coef is None:
            kept = self.near_bulk(self.panel)
            coef = self.fit(*self.judge(kept), kept).coef[0]
        kept = bulk = self.near_bulk(self.residual_panel(coef))
        for number in range(MAX_ROUNDS):
            fit, judged = self.judge(kept)
            trusted = self.trust(fit, judged, kept) > 0
            # A level that has lost most of its rows starts again from their bulk.
            shares = self.panel.totals(self.votes * trusted) / self.sizes
            trusted = (
                np.where(self._least(shares) <= 0.5, bulk, trusted)
                if (shares <= 0.5).any()
                else trusted
            )
            changed = np.count_nonzero((trusted != kept) & (self.votes > 0))
            if changed <= SETTLED * self.rows.present[0] or number == MAX_ROUNDS - 1:
                break
            kept = trusted
        return fit, judged, kept

    def fit(self, verdict: Fit | None, judged: NDArray, kept: NDArray) -> Fit:
        """Least squares on the rows that a verdict trusts."""
        rows, panel = self.rows, self.panel
        weight = rows.weight * (
            kept if verdict is None and kept.all() else self.trust(verdict, judged, kept)
        )
        weight[self.lone] = 0.0
        totals, sample = panel.totals(weight), draw_rows(weight > 0)
        for tolerance in (EXACT, UTMOST):
            panel.centre(weight, totals, sample, tolerance)
            X, y = panel.deviations(weight)
            X[:, _absorbed_columns(panel, weight > 0, ABSORBED)] = 0.0
            X[self.lone], y[self.lone], used = 0.0, 0.0, weight.copy() if len(self.lone) else weight
            used[self.lone] = rows.weight[self.lone]
            within = rows.changed(lambda _, cells=(X, y, used): cells, [])
            within.checked = True
            inner = fit_least_squares(within, self.options._replace(fit_intercept=False))
            if len(panel.levels) == 1 or not _nearly_aliased(inner):
                break
        inner.rows.weight, inner.rows.relative = rows.weight, rows.relative
        return self._with_effects(inner, verdict, totals)

    def _with_effects(self, inner: Fit, verdict: Fit | None, totals: NDArray) -> Fit:
        panel, used, coef = self.panel, inner.rows.used, inner.coef[0]
        effects = panel.effects[-1] - coef @ panel.effects[:-1]
        if (lost := (totals == 0) & self.seen).any():
            effects[lost] = self._of_lost_levels(coef, effects, lost)
        for start, end in zip(panel.ends[1:-1], panel.ends[2:], strict=True):
            level = np.average(effects[start:end], weights=totals[start:end])
            effects[start:end] -= level
            effects[: panel.ends[1]] += level
        effects[~self.seen] = np.nan
        occupied = totals > 0
        occupied[panel.levels[:, self.lone]] = True
        counts = np.add.reduceat(occupied, panel.ends[:-1], dtype=np.intp)
        kept, terms = (
            (self.votes @ (used > 0)) + self._lone_votes,
            len(coef) - len(inner.aliased.get(0, ())),
        )
        spare = kept - terms - (counts.sum() - len(counts) + 1)
        if spare < 1:
            raise ValueError(
                f"{kept:,.0f} kept rows are too few for {terms} slopes and the {counts.sum():,} "
                "levels of the absorbed factors"
            )
        scale = inner.scale * np.sqrt(max(used.sum() - terms, 1) / spare)
        facts, rounds = inner.facts, []
        if verdict is not None:
            facts, rounds = (
                verdict.facts,
                [replace(cut, direction=cut.direction[:-1]) for cut in verdict.rounds],
            )
        rows = self.rows.using(inner.rows)
        rows.offset = np.add.reduce(effects[panel.levels])
        basis = Absorbed(
            inner._replace(scale=scale, facts=facts), np.split(effects, panel.ends[1:-1]), counts
        )
        return Fit(inner.coef, np.zeros(1), scale, rows, facts, rounds, inner.aliased, basis)

    def _of_lost_levels(self, coef: NDArray, effects: NDArray, lost: NDArray) -> NDArray:
        """A level with no kept row gets the median of what the rest of the fit leaves of its rows."""
        panel, effects = self.panel, np.where(lost, 0.0, effects)
        rows = np.flatnonzero(lost[panel.levels].any(0) & (self.rows.weight > 0))
        for levels in panel.levels[:, rows]:
            left = np.nan_to_num(
                panel.y[rows] - panel.X[rows] @ coef - effects[panel.levels[:, rows]].sum(0)
            )
            order = np.lexsort((left, levels))
            own, first, count = np.unique(levels[order], return_index=True, return_counts=True)
            medians = (
                left[order[first + count // 2]] / 2 + left[order[first + (count - 1) // 2]] / 2
            )
            effects[own[lost[own]]] = medians[lost[own]]
        return effects[lost]


def _nearly_aliased(fit: Fit) -> bool:
    return isinstance(fit.basis, Basis) and bool(fit.basis.inflation[0] >= ILL_CONDITIONED)


def _absorbed_columns(panel: Panel, mask: NDArray, share: float) -> NDArray:
    """The columns of X that the levels determine."""
    rows = draw_rows(mask)
    small = np.abs(panel.sampled(rows)[:-1]).max(1) <= share * np.ptp(
        panel.X[rows], axis=0
    ) + 1e-14 * np.abs(panel.X[rows]).max(0)
    for j in np.flatnonzero(
        small
    ).tolist():  # the sample may have missed the few rows where it varies
        own = panel.X[mask, j]
        gaps = own - panel.effects[j, panel.levels[:, mask]].sum(0)
        small[j] = np.abs(gaps).max() <= share * np.ptp(own) + 1e-14 * np.abs(own).max()
    return small


def _some_levels(rows: MemoryRows, panel: Panel, seed: int) -> NDArray | None:
    """Enough rows to find slopes from, or None if that is most of them."""
    (n, d), first = rows.shape, panel.ends[1]
    share = max(2 * sample_size(d), START_ROWS * (panel.ends[-1] - first)) / rows.present[0]
    if share > 0.25:
        return None
    generator, of_levels = np.random.default_rng(seed), min(max(share, START_LEVELS / first), 1.0)
    numbers = np.flatnonzero((generator.random(first) < of_levels)[panel.levels[0]])
    numbers = numbers[
        (np.arange(len(numbers)) * GOLDEN % 1 < share / of_levels) & (rows.weight[numbers] > 0)
    ]
    return numbers if len(numbers) > sample_size(d) else None


def regress_absorbed(rows: MemoryRows, options: Options, method: Method) -> Fit:
    """`method` judges a table that has no factors."""
    factors = rows.factors
    sizes = [int(codes.max()) + 1 for codes in factors]
    order = np.argsort(sizes)[::-1].tolist()
    ends = np.cumsum([0, *(sizes[f] for f in order)]).tolist()
    levels = np.empty((len(factors), rows.shape[0]), np.uint32)
    for line, f, start in zip(levels, order, ends, strict=False):
        np.add(
            factors[f] if rows.votes is None else factors[f].clip(0), start, line, casting="unsafe"
        )
    panel = Panel(dense(rows.X[:]), rows.y, levels, ends)
    if not (
        rows.checked
        or np.isfinite(panel.X.sum() + panel.y.sum())
        or np.isfinite(panel.X).all() & np.isfinite(panel.y).all()
    ):
        raise NotFiniteError
    search, everyone = _Search(rows, panel, options, method), np.ones(len(rows.y), bool)
    verdict, judged, kept, coef = None, everyone, everyone, None
    if options.eps != 0:
        if (some := _some_levels(rows, panel, options.random_state)) is not None:
            part = MemoryRows(panel.X[some], rows.y[some], search.votes[some], checked=True)
            part.factors = tuple(np.unique(each[some], return_inverse=True)[1] for each in factors)
            with suppress(ValueError):  # too few of those rows share a level
                coef = regress_absorbed(part, options, method).coef[0]
        verdict, judged, kept = search.settle(coef)

    def finished(verdict: Fit | None) -> Fit:
        fit = search.fit(verdict, judged, kept)
        assert isinstance(basis := fit.basis, Absorbed)
        back = np.argsort(order)
        return fit._replace(
            basis=Absorbed(basis.fit, [basis.effects[k] for k in back], basis.counts[back])
        )

    return finished(verdict)._replace(rival=verdict and verdict.rival and finished(verdict.rival))
