"""Ways to damage a table. Each changes about `count` rows in place and returns their numbers.

A returned row may be left as it was (a zero times ten), so compare the cells for the truth.
"""

from calibration.faults import attacks, columns, records, target
from calibration.faults.common import Fault
from calibration.line import Line, describe

__all__ = ["FAULTS", "WEIGHTS", "Fault", "Line", "describe"]

_WEIGHTED = target.WEIGHTS | columns.WEIGHTS | records.WEIGHTS | attacks.WEIGHTS
FAULTS: dict[str, Fault] = {fault.__name__: fault for fault in _WEIGHTED}
# Relative odds: everyday accidents are drawn more often than exotic ones.
WEIGHTS: dict[str, float] = {fault.__name__: weight for fault, weight in _WEIGHTED.items()}
