"""The record that every filter keeps of its work."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Frozen:
    """Makes the arrays of a frozen dataclass read-only, after unpickling too."""

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Round(Frozen):
    """One test that fired, and the cut that followed.

    Attributes:
        test: What the rows were ranked by.
        statistic: The value of the test.
        limit: What honest rows would have stayed below.
        threshold: Rows that scored above this were dropped.
        direction: Shape (d,). `X @ direction` is the projection that was tested, up to a shift.
        rows: The row numbers that were dropped.
    """

    test: str
    statistic: float
    limit: float
    threshold: float
    direction: NDArray
    rows: NDArray

    def __repr__(self) -> str:
        return (
            f"Round({self.test!r}: {self.statistic:.3g} > {self.limit:.3g}, "
            f"dropped {len(self.rows)} rows)"
        )
