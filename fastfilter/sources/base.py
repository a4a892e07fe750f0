"""The seam between the algorithms and the data."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

# Columns that start a power of two apart would compete for the same places in the cache.
PADDING = 8


class Block(NamedTuple):
    """Dense float64 rows, with a leading axis of problems."""

    X: NDArray  # (problems, rows, d), read-only
    y: NDArray  # (problems, rows), read-only
    weight: NDArray  # (problems, rows), read-only: the user's, and 0 for padding
    used: NDArray  # (problems, rows): weight times trust; starts at 0, and a pass may rewrite it


class Source(Protocol):
    """Rows that can be sampled and passed over."""

    shape: tuple[int, int]
    used: Any  # shape (n,): what the passes have left in their blocks

    def take(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Dense X and y at these sorted row numbers, which may repeat."""

    def unused(self) -> Source:
        """The same rows, for another fit."""

    def resume(self, rows: NDArray, used: NDArray) -> bool:
        """Add `used` at these rows and return True, or return False if that would be dear."""

    def sweep(self, function: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        """Call `function` on every block, keep its edits to `used`, and combine its results."""


def frozen(array: NDArray) -> NDArray:
    """A read-only view. Kernels take only these, so that one compiled version serves all input."""
    view = array.view()
    view.setflags(write=False)
    return view
