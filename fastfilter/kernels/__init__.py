"""Serial numba loops. Those of the default take a leading axis of independent problems."""
