"""A fit whose rows stay in Dask chunks."""
