"""From checked input to a result: one fit, many fits, or a fit on Dask chunks."""
