"""The seam between the algorithms and the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..kernels.state import Block, Drawn

# Columns that start a power of two apart would compete for the same places in the cache.
PADDING = 8

type Combine = Callable[[Any, Any], Any]


class Piece(NamedTuple):
    """A `Block` that knows its place."""

    X: Any
    y: NDArray
    weight: NDArray
    used: NDArray
    start: int = 0  # the number of its first row
    clusters: NDArray | None = None  # (ways, problems, rows)
    offset: NDArray | float = 0.0  # (problems, rows)

    @property
    def net(self) -> NDArray:
        """y less the offset."""
        return self.y - self.offset

    @property
    def flagged(self) -> NDArray:
        return (self.used <= 0) & (self.weight > 0)


class Rows(ABC):
    """The rows of one problem, wherever they are, or a padded batch of small problems in memory.

    A row with a missing value is still there, with weight 0.

    Attributes:
        shape: Rows and columns.
        present: Shape (problems,). How many rows have weight.
        total: Shape (problems,). How many observations they are: more, if the weights are counts.
        relative: Whether the weights are uneven and not counts. Their mean is then 1.
        unit: The user's weight for a weight of 1 here, with shape (problems, 1) in a batch.
        checked: Whether it is known that only rows without weight hold NaN.
        votes: How often a sample may hold each row, or None for once.
        factors: The codes of each factor to absorb.
        effects: Of the levels of each, once they are fitted. NaN for one with no weight.
        used: Each row's weight times its trust, as the passes have left it.
    """

    shape: tuple[int, int]
    present: NDArray
    total: NDArray
    relative: bool
    unit: Any = 1.0
    checked: bool
    votes: Any
    used: Any
    is_batch = is_lazy = False
    factors: tuple[NDArray, ...] = ()
    effects: Sequence[NDArray] = ()

    @abstractmethod
    def draw(self, size: int, seed: int) -> NDArray:
        """Sorted numbers of rows with weight. Counts give what repeating the rows would."""

    def weighted(self) -> NDArray:
        """The numbers of all the rows that have weight."""
        return (
            np.arange(self.shape[0]) if self.votes is None else np.asarray(self.votes.nonzero()[0])
        )

    @abstractmethod
    def take(self, numbers: NDArray, weights: bool = True) -> Block:
        """The rows with these sorted numbers, to be read only. A batch gives all its rows.

        Without `weights`, the last two fields may be empty.
        """

    def lend(self, numbers: NDArray) -> Drawn:
        """The same rows for a search."""
        X, y, _, _ = self.take(numbers, weights=False)
        sizes = self.total if self.is_batch else np.array([len(numbers)])
        return Drawn(X, y, frozen(np.arange(len(numbers))), sizes)

    @abstractmethod
    def sweep(self, function: Callable[[Block], Any], combine: Combine, raw: bool = False) -> Any:
        """Call `function` on every block, keep its edits to `used`, and combine its results.

        A `raw` block has X as kernels take it, and not as an array.
        """

    @abstractmethod
    def fold(self, function: Callable[[Piece], Any], combine: Combine, raw: bool = False) -> Any:
        """The same for a function that edits nothing. Flagged rows may overflow, unreported."""

    @abstractmethod
    def derive(self, change: Callable[..., Any], *others: Self, columns: int = 0) -> Self:
        """Rows for another fit, with the same votes and so many more `columns`.

        `change` is given some `MemoryRows` and the `used` of the `others` there. It returns new
        X, y and weights.
        """

    @abstractmethod
    def using(self, other: Self | None) -> Self:
        """The same rows with the `used` of the other, or with none in use."""

    @abstractmethod
    def resume(self, numbers: NDArray, used: NDArray, whole: bool) -> bool:
        """Add a sample's `used`. Unless it is the `whole`, this may decline and return False."""

    def offset_at(self, rows: NDArray | slice) -> NDArray | float:
        """What the effects add to these rows."""
        return sum(
            (
                own[codes[None, rows]]
                for own, codes in zip(self.effects, self.factors, strict=False)
            ),
            0.0,
        )

    def problems(self, which: NDArray | slice) -> Self:
        """Some problems of a batch."""
        return self


def frozen(array: NDArray) -> NDArray:
    """A read-only view. Kernels take only these, so that one compiled version serves all input."""
    view = array.view()
    view.flags.writeable = False
    return view


def add(left: tuple, right: tuple) -> tuple:
    return tuple(map(np.add, left, right, strict=True))


def join(left: list, right: list) -> list:
    return left + right
