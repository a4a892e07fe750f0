"""The problems and the measuring tools that the benchmarks share."""

import timeit
import tracemalloc

from fastfilter.datasets import make_regression

SHAPES = ["200x5", "5000x10", "10000x50", "100000x20", "100000x100", "1000000x20", "20000x500"]


def make_problem(shape, eps=0.1, **options):
    """By default a tenth of the rows is a gross cluster."""
    n, d = map(int, shape.split("x"))
    return make_regression(n, d, eps=eps, **options)


def best_seconds(call, repeat):
    return min(timeit.repeat(call, number=1, repeat=repeat))


def peak_bytes(call):
    """The most that the call allocates at once. asv's own peakmem counts the setup too."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def unit(name):
    """Label the value that a track_ benchmark returns."""

    def label(benchmark):
        benchmark.unit = name
        return benchmark

    return label
