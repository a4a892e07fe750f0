"""The user's table, read and checked. Every kind of input ends here."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from . import labels, validation
from .labels import NO_GROUP, Coded
from .memory import MemoryRows
from .options import Options
from .reading import (
    complete_rows,
    empty_columns,
    in_memory,
    origin,
    read_matrix,
    read_targets,
    read_vector,
)
from .schema import Schema
from .views import RowSubset

# Lags run over each copy of a counted row, so the copies must fit in memory.
MOST_COPIES = 10_000_000
NO_ROWS = np.empty(0, np.intp)

# Labels, or the names of the columns that hold them, under "groups", "cluster" or "absorb".
type Keys = Mapping[str, Any]


class Table(NamedTuple):
    """Every input row, the incomplete ones too. X and y may be the user's own arrays."""

    X: Any
    y: NDArray  # (n,), or (n, targets)
    schema: Schema
    weight: NDArray | None = None  # 0 where a row is incomplete
    complete: NDArray | None = None  # like y, or None if no row is incomplete
    checked: bool = False  # or else the passes have yet to meet any NaN or infinity
    index: Any = None  # of pandas input
    groups: Coded | None = None
    clusters: tuple[Coded, ...] = ()
    factors: tuple[Coded, ...] = ()  # to absorb
    targets: tuple[str, ...] | None = None  # their names, if y has several and they have any

    def take(self, rows: NDArray | slice, target: int | None = None) -> Self:
        """One group's rows, or one target."""
        at = rows if target is None else (rows, target)
        return self._replace(
            X=self.X if isinstance(rows, slice) else RowSubset(self.X, rows),
            y=np.ascontiguousarray(self.y[at], np.float64),
            weight=None if self.weight is None else self.weight[rows],
            complete=None if self.complete is None else self.complete[at],
            index=None if self.index is None else self.index[rows],
            groups=None,
            clusters=tuple(each._replace(codes=each.codes[rows]) for each in self.clusters),
        )

    def weights(self) -> NDArray | None:
        """Like y, with 0 where a fit leaves the row out. None stands for all ones."""
        weight = self.weight
        if weight is not None and self.y.ndim == 2:
            weight = np.broadcast_to(weight[:, None], self.y.shape)
        if self.complete is None:
            return weight
        return self.complete * (1.0 if weight is None else weight)

    def rows(self) -> MemoryRows:
        clusters = np.array([each.codes for each in self.clusters]) if self.clusters else None
        relative = self.schema.weighting == "relative"
        rows = MemoryRows(self.X, self.y, self.weights(), relative, self.checked, clusters)
        rows.factors = tuple(each.codes for each in self.factors)
        return rows

    def verdicts(self, rows: MemoryRows) -> tuple[NDArray, NDArray, NDArray]:
        """Which rows a fit kept, their weights in it, and the numbers of the incomplete ones."""
        dropped = NO_ROWS if self.complete is None else np.flatnonzero(~self.complete)
        unit = self.schema.weight_unit(rows.unit)
        weights = rows.used if self.weight is None else rows.used * unit
        return are_inliers(rows.used, rows.votes, self.complete), weights, dropped

    def labels_at(self, rows: NDArray) -> Any:
        return None if self.index is None else self.index[rows]

    def check_request(self) -> None:
        schema = self.schema
        others = {
            "groups": self.groups,
            "several targets": self.y.ndim == 2,
            f"method={schema.method!r}": schema.method != "auto",
            "a formula with no other term": not self.X.shape[1],
            'l1, or a penalty of "auto"': schema.l1 or schema.alpha == "auto",
        }
        for name in (name for name, given in others.items() if given and self.factors):
            raise ValueError(f"absorb cannot be combined with {name}")
        if schema.l1 and (self.clusters or schema.lags is not None):
            raise ValueError(
                "l1 gives no standard errors, so it cannot be combined with cluster or lags"
            )
        if schema.lags is not None:
            counted = self.weight is not None and schema.weighting == "counts"
            rows = np.sum(self.weight if counted else len(self.y))  # type: ignore[arg-type]
            if schema.lags >= rows:
                raise ValueError(f"lags is {schema.lags}, but there are only {rows:.0f} rows")
            if rows > max(len(self.y), MOST_COPIES):
                raise ValueError(f"with lags, counts may add up to {MOST_COPIES:,} rows at most")
        for each in self.clusters:
            labels.check_several(each.labels)

    def check_cells(self) -> None:
        """Raise at the first NaN or infinity that was not allowed."""
        if not self.checked:
            validation.check_finite(self.X, "X", self.schema.names)
            validation.check_finite(self.y, "y", self.targets)

    def check_some_left(self) -> None:
        n, weight = len(self.y), self.weights()
        if weight is not None:
            complete = n if self.complete is None else self.complete.sum()
            empty = empty_columns(self.X, self.y, self.schema)
            validation.check_some_left(n, complete, np.count_nonzero(weight), empty)

    def refuse_not_finite(self) -> NoReturn:
        """Say where the cell is that a pass has met."""
        self.check_cells()
        raise ValueError(validation.TOO_LARGE) from None


def are_inliers(used: NDArray, weight: NDArray | None, complete: NDArray | None) -> NDArray:
    """A row of weight 0 is not flagged."""
    kept = used > 0 if weight is None else (used > 0) | (weight == 0)
    return kept if complete is None else kept & complete


class Beside(NamedTuple):
    """The weights and labels of a table."""

    weight: NDArray | None
    coded: dict[str, tuple[Coded, ...]]
    complete: NDArray | None  # whether each row has them all, if they may be missing
    facts: dict[str, Any]  # for the schema


def name_keys(X: Any, keys: Keys) -> tuple[Keys, dict[str, tuple[str, ...]]]:
    """The labels themselves, and for each role the columns of X that they came from."""
    named = {role: labels.key_columns(X, given) for role, given in keys.items()}
    found = {
        role: labels.pick(X, named[role], role) if named[role] else in_memory(given)
        for role, given in keys.items()
    }
    return found, named


def key_facts(named: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """For the schema: the columns that new rows must have too."""
    return {"groups": named.get("groups", ()), "absorbed": named.get("absorb", ())}


def read_beside(n: int, weight: Any, keys: Keys, options: Options) -> Beside:
    drop = options.drops
    coded = {role: labels.read_labels(given, n, role, drop) for role, given in keys.items()}
    clusters, complete = coded.get("cluster", ()), np.ones(n, bool) if drop else None
    if len(clusters) > 2:
        raise ValueError(f"cluster has {len(clusters)} columns; errors cluster in one way or two")
    if clusters and options.lags is not None:
        raise ValueError("cluster and lags cannot be combined; clusters allow any lag within them")
    if weight is not None:
        weight = read_vector(weight, "sample_weight", n, drop)[0]
        validation.check_weights(weight, drop, options.weight_kind == "counts")
    if complete is not None:
        for each in (column for columns in coded.values() for column in columns):
            complete &= each.codes != NO_GROUP
        if weight is not None:
            complete &= ~np.isnan(weight)
            weight = np.where(complete, weight, 0.0)
    facts = {
        "weighting": "none" if weight is None else options.weight_kind,
        "clusters": tuple(each.name for each in clusters),
    }
    return Beside(weight, coded, complete, facts)


def assemble(X: Any, y: NDArray, schema: Schema, beside: Beside, **rest: Any) -> Table:
    weight, coded, complete, _ = beside
    complete = None if complete is None or complete.all() else complete
    groups = coded["groups"][0] if "groups" in coded else None
    rest |= {"clusters": coded.get("cluster", ()), "factors": coded.get("absorb", ())}
    return Table(X, y, schema, weight, complete, groups=groups, **rest)


def read_table(X: Any, y: Any, weight: Any, keys: Keys, options: Options) -> Table:
    """From arrays, frames or series. `keys` has only the roles that were given."""
    drop = options.drops
    plain = type(X) is type(y) is np.ndarray and y.ndim == 1 and not X.dtype.names
    if plain and weight is None and not (keys or drop):  # the rest would show in a small fit's time
        X = validation.as_matrix(X)
        validation.check_shape(*X.shape)
        return Table(X, validation.as_vector(y, "y", len(X)), options.schema())
    X, y, weight = in_memory(X), in_memory(y), in_memory(weight)
    keys, named = name_keys(X, keys)
    taken = {name for names in named.values() for name in names}
    if column := weight if isinstance(weight, str) else None:
        taken.add(column)
        weight = labels.pick(X, [column], "sample_weight")[column]
    others = (
        [name for name in labels.named_columns(X) or () if name not in taken] if taken else None
    )
    library, index = origin(X=X, y=y, **keys, sample_weight=weight)
    X, names = read_matrix(X, drop, others)
    validation.check_shape(*X.shape)
    y, target, targets = read_targets(y, X.shape[0], drop)
    beside = read_beside(len(y), weight, keys, options)
    if beside.complete is not None:
        validation.check_finite(y, "y", targets, allow_missing=True)
        complete = beside.complete & complete_rows(X, "X", names)
        beside = beside._replace(complete=(complete & ~np.isnan(y.T)).T)
    schema = options.schema(
        names=names,
        target=target,
        library=library,
        weights=column,
        **key_facts(named),
        **beside.facts,
    )
    return assemble(X, y, schema, beside, checked=drop, index=index, targets=targets)
