"""Serial numba loops. Each entry point takes a leading axis of independent problems."""
