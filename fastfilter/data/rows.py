"""The seam between the algorithms and the data."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from ..kernels.state import Block

# Columns that start a power of two apart would compete for the same places in the cache.
PADDING = 8


class Rows(Protocol):
    """Rows that can be sampled and passed over."""

    shape: tuple[int, int]
    used: Any  # shape (n,): what the passes have left in their blocks

    def take(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Dense X and y at these sorted row numbers, which may repeat."""

    def unused(self) -> Rows:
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
