"""Ways to replace rows. Each maps the honest rows it is given to their new X and y."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .problem import Problem

Replaced = tuple[NDArray, NDArray]

# The width of a tight cluster, in honest standard deviations: narrow, yet free of ties.
CLUSTER_WIDTH = 0.1
# More clusters than a filter that looks along one or two directions can remove at once.
CLUSTERS = 5
# Grams for kilograms, metres for kilometres.
UNIT_FACTOR = 1000.0


@dataclass(frozen=True)
class Adversary:
    """Knows the true model. `leverage` is a Mahalanobis distance in X; `pull` is in sigma."""

    truth: Problem
    leverage: float
    pull: float
    rng: Generator

    def direction(self) -> NDArray:
        """A random unit vector in whitened coordinates."""
        vector = self.rng.standard_normal(len(self.truth.coef))
        return vector / np.linalg.norm(vector)

    def root(self) -> NDArray:
        """The matrix that takes a whitened row to the units of X."""
        return np.linalg.cholesky(self.truth.covariance).T

    def whiten(self, X: NDArray) -> NDArray:
        return np.linalg.solve(self.root().T, (X - self.truth.mean).T).T

    def place(self, whitened: NDArray, residual: NDArray) -> Replaced:
        """Rows at these whitened positions, this many sigma off the true plane."""
        truth = self.truth
        X = whitened @ self.root() + truth.mean
        return X, X @ truth.coef + truth.intercept + truth.scale * residual

    def huddle(self, centres: NDArray) -> Replaced:
        """One row close to each whitened centre, all `pull` above the plane."""
        whitened = centres + CLUSTER_WIDTH * self.rng.standard_normal(centres.shape)
        return self.place(whitened, self.rng.normal(self.pull, CLUSTER_WIDTH, len(centres)))


def cluster(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """One tight cluster, `leverage` from the centre and `pull` above the plane."""
    return adversary.huddle(np.broadcast_to(adversary.leverage * adversary.direction(), X.shape))


def directions(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """Several tight clusters, each in a direction of its own."""
    centres = adversary.leverage * np.array([adversary.direction() for _ in range(CLUSTERS)])
    return adversary.huddle(centres[np.arange(len(X)) % CLUSTERS])


def cloud(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """Two mirrored groups that tilt the plane but move no mean, honest in every other direction."""
    direction, whitened = adversary.direction(), adversary.whiten(X)
    side = np.where(np.arange(len(X)) % 2, -1.0, 1.0)
    whitened += np.outer(side * adversary.leverage - whitened @ direction, direction)
    residual = adversary.rng.normal(side * adversary.pull, CLUSTER_WIDTH)
    return adversary.place(whitened, residual)


def label_shift(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """y is `pull` too high; X is untouched."""
    return X, y + adversary.pull * adversary.truth.scale


def second_population(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """Rows of another linear model, whose slopes are `pull` from the truth; X is untouched."""
    tilt = adversary.whiten(X) @ adversary.direction()
    return X, y + adversary.pull * adversary.truth.scale * tilt


def sign_flip(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """y has lost or gained a minus sign."""
    return X, -y


def wrong_units(adversary: Adversary, X: NDArray, y: NDArray) -> Replaced:
    """One cell of each row of X, not a zero if the row has any other, is 1000 times too large."""
    columns = np.argmax(adversary.rng.random(X.shape) + (X != 0), axis=1)
    X = X.copy()
    X[np.arange(len(X)), columns] *= UNIT_FACTOR
    return X, y


BY_NAME: dict[str, Callable[[Adversary, NDArray, NDArray], Replaced]] = {
    attack.__name__: attack
    for attack in (
        cluster,
        cloud,
        label_shift,
        second_population,
        directions,
        sign_flip,
        wrong_units,
    )
}
ATTACKS = tuple(BY_NAME)
