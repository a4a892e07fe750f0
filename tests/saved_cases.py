"""The fits that are kept as files of each format, and what a loaded one must still say.

`python tests/saved_cases.py FOLDER` writes them with whichever fastfilter is on the path. The files
of format 1 were written by commit f86d58c.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from houses import FORMULA, houses, line

import fastfilter


def frame():
    table = houses(120)
    table["w"] = 1 + np.arange(120) % 3
    table["floor area"] = table["area"]
    return table


def gappy():
    table = frame().set_axis(pd.date_range("2020", periods=120, tz="Europe/Paris"))
    table.iloc[[1, 7], 2] = None
    return table


def fits():
    (X, y), table = line(120, 3), frame()
    curved = "log(price) ~ poly(area, 2) + bs(age, df=4) + C(zone, contr.sum)"
    yield "arrays", fastfilter.fit(X, y), X
    yield "weights", fastfilter.fit(X, y, sample_weight=table["w"].to_numpy() + 0.5), X
    yield "no intercept", fastfilter.fit(X, y, fit_intercept=False, alpha=3.0), X
    yield "aliased", fastfilter.fit(X[:, [0, 1, 2, 0]], y), X[:, [0, 1, 2, 0]]
    yield "mean of yx", fastfilter.fit(X, y, method="yx", covariance=np.eye(3)), X
    yield "curved", fastfilter.fit_formula(curved, table), table
    yield "gappy", fastfilter.fit_formula(FORMULA, gappy(), missing="drop"), gappy()
    quoted = "scale(price) ~ center(`floor area`) * zone"
    yield "polars", fastfilter.fit_formula(quoted, pl.from_pandas(table), sample_weight="w"), table


def answers(result, new):
    """All that a user can read of a result, as plain values."""
    questions = {
        "names": lambda: result.names,
        "fit": lambda: [*result.coef, result.intercept, result.scale],
        "weights": lambda: result.weights,
        "inliers": lambda: result.inliers,
        "dropped": lambda: result.dropped,
        "aliased": lambda: result.aliased,
        "rounds": lambda: repr([(cut, cut.rows.tolist()) for cut in result.rounds]),
        "predict": lambda: result.predict(new[:9]),
        "predict_interval": lambda: result.predict_interval(new[:9], 0.9),
        "line": lambda: result.predict_interval(new[:9], mean=True),
        "conf_int": result.conf_int,
        "p_values": lambda: result.p_values,
        "others": lambda: [result.intercept_stderr, result.r_squared],
        "wald_test": lambda: result.wald_test([1, 2]),
        "residuals": lambda: result.residuals,
        "summary": lambda: [*result.summary().heading, *map(str, result.summary().table)],
        "labels": lambda: list(map(str, getattr(result.outliers(), "index", ()))),
    }
    for name in ("row", "residual", "distance", "fault", "column"):
        questions[name] = lambda name=name: result.outliers()[name]
    found = {}
    for name, ask in questions.items():
        try:
            found[name] = np.asarray(ask()).tolist()
        except ValueError:
            found[name] = None
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, expected = Path(sys.argv[1]), {}
    for name, result, new in fits():
        result.save(folder / f"{name.replace(' ', '_')}.fastfilter")
        expected[name] = answers(result, new)
    (folder / "answers.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
