"""A small table of house prices, shared by the tests of the analyst's workflow."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

FORMULA = "price ~ area + age + C(zone)"
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def houses(n=400, seed=0):
    """Row 3 has its area in square feet, and row 5 its price in units rather than thousands."""
    rng = np.random.default_rng(seed)
    area, age, zone = rng.normal(110, 25, n), rng.integers(0, 80, n), rng.integers(0, 3, n)
    price = 50 + 3 * area - age + 40 * zone + rng.normal(0, 15, n)
    area[3] *= 10.76
    price[5] *= 1000
    zones = np.array(["east", "north", "south"])[zone]
    columns = {"price": price, "area": area, "age": age, "zone": zones}
    return pd.DataFrame(columns, index=pd.Index([f"h{k}" for k in range(n)], name="id"))


def line(n=300, d=4, seed=0):
    """Slopes of 1 and an intercept of 2, with the first tenth of y far off."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = 2 + X.sum(1) + rng.normal(size=n)
    y[: n // 10] += 40
    return X, y
