"""Statistical claims are tested as rates over many draws, so that no seed decides."""

import functools
import inspect
import os

import numpy as np

# Set it to see that a test holds on other draws.
FIRST_SEED = int(os.environ.get("FASTFILTER_TEST_SEED", "0"))


def generators(count):
    return (np.random.default_rng((FIRST_SEED, draw)) for draw in range(count))


def rate(holds, count=50):
    """The share of draws in which `holds(rng)`."""
    return float(np.mean([bool(holds(rng)) for rng in generators(count)]))


def median(measure, count=15):
    return np.median([measure(rng) for rng in generators(count)], axis=0)


def usually(share=0.9, count=40):
    """Run a test of `rng` on many draws. Its assertions must hold in this share of them."""

    def decorate(test):
        @functools.wraps(test)
        def repeated(**arguments):
            failures = []
            for rng in generators(count):
                try:
                    test(rng=rng, **arguments)
                except AssertionError as failure:
                    failures.append(failure)
            assert len(failures) <= round((1 - share) * count, 6), (len(failures), failures[0])

        signature = inspect.signature(test)
        others = [each for name, each in signature.parameters.items() if name != "rng"]
        repeated.__signature__ = signature.replace(parameters=others)
        return repeated

    return decorate


# For claims that no draw may break.
always = usually(1, 3)
