"""Regression with an effect for each level of some factors.

A level's mean would carry a bad row into its honest ones. So each level starts from the bulk of
its rows, and every row is measured from the other kept rows of its levels. The default then judges
y on those deviations of X and on what the levels predict, so that it still sees y as the user has
it. That repeats until the kept rows settle, and least squares on them is the fit.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.layouts import dense
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import frozen
from ..data.sampling import sample_size
from ..filter.model import NotFiniteError
from ..filter.panel import Panel
from ..kernels.units import GOLDEN
from ..runtime.threads import serial_blas
from .fit import Absorbed, Basis, Fit, Method
from .least_squares import ILL_CONDITIONED
from .regression import fit_least_squares

# At the start, a row this many scales from its levels' bulk has no part in their means.
START_CUTOFF = 4.0
# The kept rows have settled when a round changes no more than this share of them.
SETTLED, MAX_ROUNDS = 2e-3, 4
# How exactly the effects are found: to judge rows, for the fit, and to tell aliased columns.
ROUGH, EXACT, UTMOST = 3e-2, 3e-8, 1e-15
# A column whose deviations are below this share of its effects does not vary within the levels.
ABSORBED = 1e-9
# The first slopes come from whole levels of the first factor: at least this many, with this many
# rows for each level of the others.
START_LEVELS, START_ROWS = 100, 30


class Verdict(NamedTuple):
    fit: Fit | None  # the default's, unless too few rows could be judged
    trust: NDArray
    totals: NDArray  # of the votes of each level's trusted rows
    rival: Verdict | None = None


class _Search:
    """The rows that share each of their levels, in the panel's order, on their way to a fit.

    A row alone in a level says nothing of the slopes. Its effect fits it, and it is kept.
    """

    def __init__(self, rows: MemoryRows, options: Options, method: Method) -> None:
        self.rows, self.options, self.method = rows, options._replace(fit_intercept=True), method
        factors, counts, self.lone = _without_lone_rows(rows)
        self.ranking = np.argsort([-len(each) for each in counts], kind="stable").tolist()
        self.X = dense(rows.X[:])
        ranked = ([each[f] for f in self.ranking] for each in (factors, counts))
        self.panel, self.order = Panel.of(self.X, rows.y, *ranked)
        self.weight = self.votes = np.ones(len(self.order))
        self.sizes = np.concatenate([counts[f] for f in self.ranking])
        if rows.votes is not None:
            self.weight = rows.weight[self.order]
            self.votes = self.votes if rows.relative else self.weight
            self.sizes = self.panel.totals(self.votes)
        self.steps = self.panel.steps(self.votes)

    def _in_order(self, codes: NDArray) -> NDArray:
        if np.array_equal(codes, self.rows.factors[self.ranking[0]]):  # which spares a random read
            return np.arange(self.panel.ends[1]).repeat(self.panel.sizes)
        return codes.take(self.order)

    def near_line(self, coef: NDArray) -> NDArray:
        cells = self.panel.cells
        residuals = Panel((np.append(-coef, 1.0) @ cells)[None], self.panel.layout, self.panel.ends)
        return residuals.near_bulk(self.votes, START_CUTOFF, self.steps[-1:])

    def judge(self, kept: NDArray, coef: NDArray) -> Verdict:
        """By the default, against the means of the kept rows."""
        panel, weight = self.panel, self.votes * kept
        totals = panel.totals(weight)
        panel.centre(weight, totals, ROUGH)
        X, y = panel.deviations(weight, totals)
        X[:, panel.determines(weight, ROUGH**3)] = 0.0
        if exact := panel.exact_line(weight):
            residuals = y + X[:, :-1] @ exact[0][:-1]
            X[:, -1] += np.where(np.abs(residuals) < exact[1], residuals, 0.0)
        # Means smear the ties of a dummy, and its rarer value would then look far out.
        for j in np.flatnonzero(self.steps[:-1]).tolist():
            smear = np.where(np.abs(X[:, j]) < self.steps[j] / 2, X[:, j], 0.0)
            X[:, j] -= smear
            X[:, -1] += smear * (-exact[0][j] if exact else coef[j])
        alone = np.flatnonzero(np.isnan(y))  # no other row of some level is kept
        if len(y) - len(alone) <= X.shape[1] + 2:
            return Verdict(None, np.ones(len(y)), self.sizes)
        given = self.weight.copy()
        given[alone] = 0.0
        rows = MemoryRows(
            X,
            panel.cells[-1],
            given if len(alone) or self.rows.votes is not None else None,
            self.rows.relative,
            True,
        )
        return self._verdict(self.method(rows, self.options))

    def _verdict(self, fit: Fit) -> Verdict:
        """A row falls too if all the others of its level have, since it is no majority."""
        rows: Any = fit.rows
        trust = rows.used if self.rows.votes is None else np.nan_to_num(rows.used / rows.weight)
        totals = self.panel.totals(self.votes * (trust > 0))
        if (lonely := (totals == 1) & (self.sizes > 1)).any():
            trust[self.panel.rows_in(lonely)] = 0.0
            totals = self.panel.totals(self.votes * (trust > 0))
        return Verdict(fit, trust, totals, fit.rival and self._verdict(fit.rival))

    def settle(self, coef: NDArray | None) -> Verdict:
        if coef is None:
            near = self.panel.near_bulk(self.votes, START_CUTOFF, self.steps)
            coef = self.solve(self.judge(near, np.zeros(len(self.steps) - 1)))[0].coef[0]
        kept = bulk = self.near_line(coef)
        for _ in range(MAX_ROUNDS):
            verdict = self.judge(kept, coef)
            # A level that has lost most of its rows starts again from their bulk.
            again = self.panel.rows_in((2 * verdict.totals <= self.sizes) & (self.sizes > 0))
            before, kept = kept, (again & bulk) | (~again & (verdict.trust > 0))
            if np.count_nonzero(kept != before) <= SETTLED * len(kept):
                break
            if self.steps[:-1].any():
                coef = self.solve(verdict)[0].coef[0]
        return verdict

    def solve(self, verdict: Verdict) -> tuple[Fit, NDArray]:
        """Least squares on the deviations of the trusted rows, and each level's weight in it."""
        panel, rows, weight = self.panel, self.rows, self.weight * verdict.trust
        totals, in_time = (
            panel.totals(weight),
            np.s_[:] if self.options.lags is None else self.order.argsort(),
        )
        clusters = (
            None
            if rows.clusters is None
            else np.array([self._in_order(way)[in_time] for way in rows.clusters])
        )
        for tolerance in (EXACT, UTMOST):
            panel.centre(weight, totals, tolerance)
            X, y = panel.deviations(weight)
            X[:, panel.determines(weight, ABSORBED)] = 0.0
            within = MemoryRows(X[in_time], y[in_time], None, checked=True, clusters=clusters)
            within.weight = frozen(weight[in_time])
            fit = fit_least_squares(within, self.options._replace(fit_intercept=False))
            assert isinstance(fit.basis, Basis)
            if len(panel.ends) == 2 or fit.basis.inflation[0] < ILL_CONDITIONED:
                break
        within.weight, within.relative = frozen(self.weight[in_time]), rows.relative
        return fit, totals

    def finish(self, verdict: Verdict) -> Fit:
        (inner, totals), rows, ends = self.solve(verdict), self.rows.using(None), self.panel.ends
        if rows.votes is None:  # most rows have full trust, and writing at random is slow
            rows.used[:], less = 1.0, np.flatnonzero(verdict.trust < 1)
            rows.used[self.order[less]] = verdict.trust[less]
        else:
            rows.used[self.order] = self.weight * verdict.trust
        rows.used[self.lone] = rows.weight[self.lone]
        back, counts = (
            np.argsort(self.ranking),
            np.add.reduceat(totals > 0, ends[:-1], dtype=np.intp),
        )
        effects = self.panel.effects[-1] - inner.coef[0] @ self.panel.effects[:-1]
        effects[totals == 0] = np.nan
        own = [(effects[start:end], totals[start:end]) for start, end in pairwise(ends)]
        rows.effects = _completed([own[k] for k in back], rows, self.X, inner.coef[0])
        kept, terms = (
            verdict.totals[: ends[1]].sum(),
            inner.coef.size - len(inner.aliased.get(0, ())),
        )
        if (spare := kept - terms - (counts.sum() - len(counts) + 1)) < 1:
            raise ValueError(
                f"{kept:,.0f} kept rows that share their levels are too few for {terms} slopes and "
                f"{counts.sum():,} absorbed effects"
            )
        inner = inner._replace(
            scale=inner.scale * np.sqrt(max(totals[: ends[1]].sum() - terms, 1) / spare)
        )
        if verdict.fit:
            cuts = verdict.fit.rounds
            rounds = [
                replace(c, direction=c.direction[:-1], rows=np.sort(self.order[c.rows]))
                for c in cuts
            ]
            inner = inner._replace(facts=verdict.fit.facts, rounds=rounds)
        rival = verdict.rival and self.finish(verdict.rival)
        return inner._replace(rows=rows, basis=Absorbed(inner, counts[back]), rival=rival)


def _without_lone_rows(rows: MemoryRows) -> tuple[list[NDArray], list[NDArray], NDArray]:
    """The codes, with -1 in rows that are lone or have no weight; each level's rows; the lone."""
    factors, lone = list(rows.factors), np.zeros(len(rows.y), bool)
    sizes = [int(codes.max()) + 1 for codes in factors]
    live = None if rows.votes is None else rows.weight > 0
    while True:
        own = factors if live is None else [codes[live] for codes in factors]
        counts = [
            np.bincount(codes, minlength=size) for codes, size in zip(own, sizes, strict=True)
        ]
        singles = [
            (each == 1)[codes] for each, codes in zip(counts, factors, strict=True) if 1 in each
        ]
        if not singles:
            break
        live = ~lone if live is None else live
        lone |= live & np.logical_or.reduce(singles)
        live &= ~lone
    if not counts[0].any():
        raise ValueError(
            "no row shares its levels of the absorbed factors, so none informs a slope"
        )
    return (
        factors if live is None else [np.where(live, codes, -1) for codes in factors],
        counts,
        np.flatnonzero(lone),
    )


def _completed(
    found: list[tuple[NDArray, NDArray]], rows: MemoryRows, X: NDArray, coef: NDArray
) -> list[NDArray]:
    """Each factor's effects, from those with their weights. All but the first get a mean of 0.

    A level outside the fit gets the median of what the rest of the fit leaves of its rows.
    """
    effects = [values for values, _ in found]
    for values, totals in found[1:]:
        level = np.nan_to_num(values) @ totals / totals.sum()
        values -= level
        effects[0] += level
    for values, codes in zip(effects, rows.factors, strict=True):
        if not np.isnan(values).any():
            continue
        at = np.flatnonzero(np.isnan(values)[codes] & (rows.weight > 0))
        known = (
            np.nan_to_num(each[own[at]]) for each, own in zip(effects, rows.factors, strict=True)
        )
        left = np.nan_to_num(rows.y[at] - X[at] @ coef - sum(known))
        left, levels = left[order := np.lexsort((left, codes[at]))], codes[at][order]
        levels, first, count = np.unique(levels, return_index=True, return_counts=True)
        values[levels] = left[first + count // 2] / 2 + left[first + (count - 1) // 2] / 2
    return effects


def _first_slopes(search: _Search) -> NDArray | None:
    """From some whole levels, if those can be a small part of the table."""
    panel, d, options = search.panel, search.X.shape[1], search.options
    first, rows = panel.ends[1], len(search.order)
    share = max(2 * sample_size(d), START_ROWS * (panel.ends[-1] - first)) / rows
    if share > 0.25:
        return None
    of_levels = min(max(share, START_LEVELS / first), 1.0)
    chosen = np.random.default_rng(options.random_state).random(first) < of_levels
    some = np.flatnonzero(chosen.repeat(panel.sizes))
    some = some[np.arange(len(some)) * GOLDEN % 1 < share / of_levels]
    part = MemoryRows(panel.cells[:-1, some].T, panel.cells[-1, some], search.votes[some])
    part.factors = tuple(np.unique(each, return_inverse=True)[1] for each in panel.levels_of(some))
    with suppress(ValueError):  # too few of those rows share a level
        start = _Search(part, options, search.method)
        return start.solve(start.settle(None))[0].coef[0]
    return None


def regress_absorbed(rows: MemoryRows, options: Options, method: Method) -> Fit:
    """`method` judges a table that has no factors."""
    with serial_blas():
        search = _Search(rows, options, method)
        if not (rows.checked or (np.isfinite(search.X).all() and np.isfinite(rows.y).all())):
            raise NotFiniteError
        if options.eps == 0:
            return search.finish(Verdict(None, np.ones(len(search.order)), search.sizes))
        return search.finish(search.settle(_first_slopes(search)))
