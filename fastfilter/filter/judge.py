"""The judge: a score for each reading, from numbers that `make calibrate` fits."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..kernels.evidence import STATISTICS
from ..kernels.network import Judge, Layers, run_network

FILE = Path(__file__).with_name("judge.json")


def weigh(judge: Judge, evidence: NDArray) -> Layers:
    count, kind = len(evidence), judge.mixes.dtype
    ramps = np.empty((count, len(judge.heights)), kind)
    layers = Layers(np.empty(evidence.shape, kind), ramps, np.empty(count, kind))
    run_network(judge, evidence, layers)
    return layers


def write(judge: Judge, path: Path = FILE) -> None:
    parts = {"statistics": STATISTICS} | {
        name: np.round(np.float64(values), 4).tolist() for name, values in judge._asdict().items()
    }
    text = json.dumps(parts, separators=(",", ":"))
    path.write_text(text.replace("],", "],\n") + "\n", encoding="utf-8")


def read(path: Path = FILE) -> Judge:
    parts = json.loads(path.read_bytes())
    if tuple(parts.pop("statistics")) != STATISTICS:
        raise RuntimeError("the judge was fitted to other statistics; run `make calibrate`")
    doubt = parts.pop("doubt")
    return Judge(**{name: np.array(each, np.float32) for name, each in parts.items()}, doubt=doubt)


fitted = cache(read)
