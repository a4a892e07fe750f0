"""One progress bar for a fit, which its passes and batches advance."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

lazy from tqdm.auto import tqdm


class _Bar:
    """Starts again at each stage, because the number of passes is not known in advance."""

    def __init__(self) -> None:
        self.meter = tqdm(desc="searching", bar_format="{desc}")
        self.passes = 0

    def start(self, total: int, unit: str) -> Any:
        self.passes += unit == "block"
        title = f"pass {self.passes}" if unit == "block" else "fitting"
        self.meter.bar_format, self.meter.unit = None, unit
        self.meter.set_description(title, refresh=False)
        self.meter.reset(total)
        return self.meter


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def reporting(progress: bool) -> Iterator[None]:
    """Show a bar for the work that this thread does inside, or hide that work from an outer bar."""
    bar = _Bar() if progress else None
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        if bar:
            bar.meter.close()


def stage(total: int, unit: str = "block") -> Any:
    """The tqdm bar, set to count `total` units, or None if there is none. Blocks make a pass."""
    bar = _bar.get()
    return bar and bar.start(total, unit)


def counted[Item](blocks: Iterable[Item], total: int) -> Iterator[Item]:
    """The same blocks, shown as one pass."""
    meter = stage(total)
    for block in blocks:
        if meter is not None:
            meter.update()
        yield block
