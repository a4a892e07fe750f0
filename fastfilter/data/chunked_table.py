"""A table that stays in Dask. Tasks read each part as a table in memory is read."""

import ast
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from ..runtime.threads import one_thread
from . import labels, validation
from .chunked import ChunkedRows, bundle, joined, persist, task
from .expressions import STATEFUL
from .layouts import dense
from .memory import MemoryRows, in_rows
from .options import Options
from .partitions import align, is_frame, label_vectors, length
from .reading import read_matrix, read_vector
from .schema import Schema
from .table import NO_ROWS, Keys, are_inliers, read_table
lazy from . import design, formula


class Tally(NamedTuple):
    """What stays beside a part after the census."""

    weight: NDArray  # 0 where a row is incomplete
    complete: NDArray
    codes: list[NDArray]  # of the clusters


class Report(NamedTuple):
    """What the census of a part sends to the client."""

    labels: list[NDArray]  # of the clusters
    shown: Any = None  # for a formula, some rows of the data


type Reading = Callable[[Any, dict[str, Any]], tuple[Tally, Report]]


def _tally(
    n: int, weight: Any, complete: Any, clusters: Any, shown: Any = None
) -> tuple[Tally, Report]:
    complete = np.ones(n, bool) if complete is None else complete
    weight = complete * (1.0 if weight is None else weight)
    tally = Tally(weight, complete, [each.codes for each in clusters])
    return tally, Report([each.labels for each in clusters], shown)


def _keys(vectors: dict[str, Any]) -> Keys:
    ways = {name: values for name, values in vectors.items() if name.startswith("cluster")}
    return {"cluster": ways} if ways else {}


def _count_arrays(options: Options, X: Any, vectors: dict[str, Any]) -> tuple[Tally, Report]:
    table = read_table(X, vectors["y"], vectors.get("sample_weight"), _keys(vectors), options)
    table.check_cells()
    return _tally(len(table.y), table.weight, table.complete, table.clusters)


def _learns(tree: ast.expr) -> bool:
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(ast.unparse(function) in STATEFUL for function in calls)


def _count_formula(
    text: str, options: Options, state: dict[str, Any] | None, data: Any, vectors: dict[str, Any]
) -> tuple[Tally, Report]:
    """Shows the first row of each level, or with no `state` all that the transforms learn from."""
    given = formula.read_variables(
        text, data, vectors.get("sample_weight"), _keys(vectors), options
    )
    parsed, (weight, coded, complete, _) = given.parsed, given.beside
    frame = design.to_frame(given.values, given.fitted_rows())
    if state is None:
        learning = [expr for expr, tree in parsed.computed.items() if _learns(tree)]
        shown = frame[list({name for expr in learning for name in parsed.uses[expr]})]
    else:
        first = [frame.index[:1]]
        for expr in design.factors_of([*parsed.target, *parsed.terms]) if len(frame) else ():
            values, (cells, _) = design.evaluate_factor(parsed, expr, frame, dict(state))
            if cells is not values or (np.ndim(cells) == 1 and cells.dtype.kind in "OUS"):
                new = ~pd.Series(cells).duplicated().to_numpy()
                first.append(frame.index[new][: validation.MAX_COLUMNS + 1])
        shown = data.iloc[np.unique(np.concatenate(first))]
    return _tally(len(data), weight, complete, coded.get("cluster", ()), shown)


@one_thread()
def _count(read: Reading, part: Any) -> tuple[tuple[int, Report | Exception | None], Tally | None]:
    """An error is returned, because only the client can number its row among all rows."""
    X, vectors = part
    if not length(X) and not any(map(length, vectors.values())):
        return (0, None), None
    try:
        tally, report = read(X, vectors)
    except (TypeError, ValueError) as error:
        return (length(X), error), None
    return (length(X), report), tally


def _renumbered(error: Exception, start: int) -> Exception:
    message, found = re.subn(r"(?<=at row )\d+", lambda row: str(start + int(row[0])), str(error))
    return type(error)(message if found else f"in the chunk from row {start}, {message}")


def take_census(read: Reading, parts: list[Any]) -> tuple[NDArray, list[Report], list[Any]]:
    """One pass that raises at the first bad cell. Empty parts have no report and no tally."""
    held = persist(list(map(task(_count, read), parts)))
    lengths, reports = zip(*dask.compute(*(each[0] for each in held)), strict=True)
    for k, report in enumerate(reports):
        if isinstance(report, Exception):
            raise _renumbered(report, sum(lengths[:k])) from None
    live = np.flatnonzero(lengths)
    return np.array(lengths), [reports[k] for k in live], [held[k][1] for k in live]


def _recoded(tally: Tally, places: list[NDArray]) -> Tally:
    return tally._replace(
        codes=[own[codes] for own, codes in zip(places, tally.codes, strict=True)]
    )


def _share_codes(reports: list[Report], tallies: list[Any]) -> list[Any]:
    """Give each cluster one code in all parts."""
    ways = []
    for own in zip(*(report.labels for report in reports), strict=True):
        distinct, codes = labels.encode(np.concatenate(own), "cluster")
        labels.check_several(distinct)
        parts = np.split(codes, np.cumsum([len(each) for each in own[:-1]], dtype=int))
        ways.append([np.append(part, labels.NO_GROUP) for part in parts])
    return persist(
        list(map(task(_recoded), tallies, map(list, zip(*ways, strict=True)), strict=True))
    )


def _read_rows(schema: Schema, unit: float, bundled: Any) -> MemoryRows:
    (X, vectors), tally, start = bundled
    try:
        if schema.recipe:
            y = design.encode(schema.recipe, X, True, False, target=True)[:, 0].copy()
            X = dense(design.encode(schema.recipe, X, True, False))
        else:
            X = read_matrix(X, True)[0]
            y = read_vector(vectors["y"], "y", X.shape[0], True)[0]
    except (TypeError, ValueError) as error:
        raise _renumbered(error, start) from None
    if tally is None:
        return MemoryRows(X, y)
    clusters = np.array(tally.codes) if tally.codes else None
    return MemoryRows(X, y, tally.weight / unit, False, True, clusters)


def _labels_at(bundled: Any, numbers: NDArray) -> Any:
    return bundled[0][0].index[numbers]


class ChunkedTable:
    """What `Table` offers to a fit. Its vectors are lazy."""

    def __init__(
        self, schema: Schema, d: int, parts: list[Any], census: Any, count: Reading
    ) -> None:
        lengths, reports, tallies = census
        self.schema, self._count, self._parts, unit = schema, count, parts, 1.0
        self.weight: Any = None
        self.complete: Any = None
        validation.check_shape(lengths.sum(), d, least=not schema.recipe)
        live, relative = [parts[k] for k in np.flatnonzero(lengths)], False
        lengths = lengths[lengths > 0]
        if tallies:
            tallies = _share_codes(reports, tallies) if schema.clusters else tallies
            self.weight = joined([each.weight for each in tallies], lengths, np.float64)
            self.complete = joined([each.complete for each in tallies], lengths, bool)
            counted = self.complete.sum(), (self.weight > 0).sum(), self.weight.sum()
            complete, present, total = dask.compute(*counted)
            validation.check_some_left(lengths.sum(), complete, present)
            if schema.weighting == "relative":
                shares, unit = in_rows(self.weight)
                heaviest, (unit,) = dask.compute(shares.max(), unit)
                relative, total = bool(heaviest > 1), present
        starts = (lengths.cumsum() - lengths).tolist()
        bundles = list(map(task(bundle), live, tallies or [None] * len(live), starts, strict=True))
        rows = ChunkedRows(partial(_read_rows, schema, unit), bundles, lengths, d)
        if tallies:
            rows.relative, rows.checked, rows.unit = relative, True, unit
            rows.present, rows.total = np.array([present]), np.array([total], np.int64)
            if not present == total == lengths.sum():
                rows.votes = self.weight if schema.weighting == "counts" else self.weight > 0
        self._rows = rows

    def rows(self) -> ChunkedRows:
        return self._rows.using(None)

    def verdicts(self, rows: ChunkedRows) -> tuple[Any, Any, Any]:
        inliers, dropped = (
            are_inliers(rows.used, self.weight, self.complete),
            da.from_array(NO_ROWS),
        )
        if self.complete is not None and self.schema.missing == "drop":
            dropped = da.flatnonzero(~self.complete).compute_chunk_sizes()
        return inliers, rows.used * self.schema.weight_unit(rows.unit), dropped

    def labels_at(self, rows: NDArray) -> Any:
        if self.schema.library is None:
            return None
        order = rows.argsort()
        found = map(task(_labels_at), self._rows.parts, self._rows.split(rows[order]), strict=True)
        first, *rest = dask.compute(*found)
        return first.append(rest)[order.argsort()]

    def refuse_not_finite(self) -> NoReturn:
        take_census(self._count, self._parts)  # raises at a bad cell
        raise ValueError(validation.TOO_LARGE) from None


def _beside(X: Any, weight: Any, keys: Keys, options: Options) -> tuple[dict, list[str], dict]:
    """The vectors to align with X, the columns of X that they are, and what the schema notes."""
    auto = {'alpha="auto"': True} if options.alpha == "auto" else {}
    for name, given in {"lags": options.lags, "l1": options.l1 or None, **auto, **keys}.items():
        if given is not None and name != "cluster":
            raise TypeError(f"{name} needs the rows in memory; call .compute() on the Dask data")
    if options.by_paper:
        raise ValueError(
            'Dask input needs method="auto": the paper\'s methods keep every row in memory, so '
            "call .compute() on X and y for them"
        )
    taken, ways, meta = [], [], getattr(X, "_meta", None) if is_frame(X) else None
    if column := weight if isinstance(weight, str) else None:
        taken += list(labels.pick(meta, [weight], "sample_weight"))
        weight = X[weight]
    if (cluster := keys.get("cluster")) is not None:
        if names := labels.key_columns(meta, cluster):
            taken += list(labels.pick(meta, names, "cluster"))
            cluster = [X[name] for name in names]
        ways = label_vectors(cluster, -1, "cluster")
    vectors = {f"cluster {k + 1}": values for k, (_, values) in enumerate(ways)}
    vectors |= {} if weight is None else {"sample_weight": weight}
    weighting = "none" if weight is None else options.weight_kind
    return (
        vectors,
        taken,
        {"weights": column, "weighting": weighting, "clusters": tuple(name for name, _ in ways)},
    )


def read_chunks(X: Any, y: Any, weight: Any, keys: Keys, options: Options) -> ChunkedTable:
    vectors, taken, facts = _beside(X, weight, keys, options)
    X, names = X.drop(columns=taken) if taken else X, None
    if is_frame(X):
        columns = X.columns if X.ndim == 2 else [X.name]
        names = None if X.ndim == 1 and X.name is None else tuple(map(str, columns))
        d, facts["library"] = len(columns), "pandas"
    elif getattr(X, "ndim", 0) in (1, 2):
        d = X.shape[1] if X.ndim == 2 else 1
    else:
        raise ValueError(f"X must be a Dask array or frame with rows and columns; got {X!r}")
    target = getattr(y, "name", None) if hasattr(y, "index") else None
    schema = options.schema(names=names, target="y" if target is None else str(target), **facts)
    (parts, lengths), count = align(X, {"y": y} | vectors), partial(_count_arrays, options)
    # Plain arrays need no census: the passes notice a bad cell.
    plain = not (is_frame(X) or vectors or options.drops) and X.dtype.kind in "fiub"
    census = (np.array(lengths), [], []) if plain else take_census(count, parts)
    return ChunkedTable(schema, d, parts, census, count)


def read_chunked_formula(
    text: str, data: Any, weight: Any, keys: Keys, options: Options
) -> ChunkedTable:
    """The levels and the transforms are those that the whole table in memory would give."""
    if not is_frame(data):
        raise TypeError("a formula needs a Dask frame, whose columns have names")
    vectors, taken, facts = _beside(data, weight, keys, options)
    header = [str(name) for name in data.columns if name not in taken]
    parsed = design.parse_formula(text, list(map(str, data.columns)), header)[1]
    state: dict[str, Any] = {}
    needed = set(map(parsed.restore, parsed.variables([*parsed.target, *parsed.terms])))
    data = data[[name for name in data.columns if str(name) in needed]]  # Parquet reads no more
    parts = align(data, vectors)[0]
    if learning := [expr for expr, tree in parsed.computed.items() if _learns(tree)]:
        reports = take_census(partial(_count_formula, text, options, None), parts)[1]
        columns = pd.concat([report.shown for report in reports], ignore_index=True)
        for expr in learning:
            design.evaluate_factor(parsed, expr, columns, state)
    count = partial(_count_formula, text, options, state)
    census = lengths, reports, tallies = take_census(count, parts)
    validation.check_shape(lengths.sum(), len(needed))
    sums = [(each.complete.sum(), (each.weight > 0).sum()) for each in tallies]
    complete, present = np.sum(dask.compute(*sums), axis=0)
    validation.check_some_left(lengths.sum(), complete, present)
    shown = pd.concat([report.shown for report in reports], ignore_index=True)
    given = formula.read_variables(text, shown, None, {}, options)
    given = given._replace(recipe=given.recipe._replace(state=state), facts=given.facts | facts)
    schema, X, _ = formula.learn(
        given, design.to_frame(given.values, given.fitted_rows()), options, present
    )
    return ChunkedTable(schema, X.shape[1], parts, census, count)
