"""The judge: a score for each reading, from numbers that `make calibrate` fits."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.evidence import STATISTICS
from ..kernels.network import Judge, Layer, Weighing, run_network

FILE = Path(__file__).with_name("judge.json")


def weigh(judge: Judge, evidence: NDArray) -> Weighing:
    count, (inputs, ramps) = len(evidence), judge.first.mixes.shape
    shapes = (count, inputs), (count, ramps), (count, len(judge.second.heights)), count
    found = Weighing(*[np.empty(shape, np.float32) for shape in shapes])
    run_network.direct(judge, np.ascontiguousarray(evidence, np.float32), found)
    return found


def write(judge: Judge, path: Path = FILE) -> None:
    def rounded(values: Any) -> Any:
        return np.round(np.float64(values), 4).tolist()

    parts = {
        "statistics": STATISTICS,
        "ranges": rounded(judge.ranges),
        "layers": [list(map(rounded, layer)) for layer in (judge.first, judge.second)],
        "doubt": rounded(judge.doubt),
    }
    text = json.dumps(parts, separators=(",", ":"))
    path.write_text(text.replace("],", "],\n") + "\n", encoding="utf-8")


def read(path: Path = FILE) -> Judge:
    parts = json.loads(path.read_bytes())
    if tuple(parts["statistics"]) != STATISTICS:
        raise RuntimeError("the judge was fitted to other statistics; run `make calibrate`")
    first, second = (
        Layer(*(np.array(each, np.float32) for each in layer)) for layer in parts["layers"]
    )
    return Judge(np.array(parts["ranges"], np.float32), first, second, parts["doubt"])


fitted = cache(read)
