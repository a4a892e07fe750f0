"""The methods that the paper compares with. Each is told the true eps, and fits an intercept.

All take (X, y, eps) and return the slopes and the intercept.
"""

import numpy as np
from numpy.typing import NDArray

Fit = tuple[NDArray, float]

# Hard thresholding has stopped moving by then on the benchmark's problems, or ends sooner.
MAX_ITERATIONS = 30
# Iterations end when the coefficients move less than this, far below any sampling error here.
TOLERANCE = 1e-3
# The loss has curvature near 1 on standard rows, so this step is stable and halves the error.
STEP_SIZE = 0.5
DESCENT_STEPS = 12
# Sever drops eps / 2 of the rows in each round, and so 2 eps in all, as the filters may.
SEVER_ROUNDS = 4


def _design(X: NDArray) -> NDArray:
    return np.column_stack([X, np.ones(len(X))])


def _solve(A: NDArray, y: NDArray, alpha: float = 0.0) -> NDArray:
    penalty = np.diag(np.append(np.full(A.shape[1] - 1, alpha), 0.0))
    return np.linalg.lstsq(A.T @ A + penalty, A.T @ y)[0]


def _split(w: NDArray) -> Fit:
    return w[:-1], float(w[-1])


def _smallest(scores: NDArray, count: int) -> NDArray:
    """A mask of the `count` smallest scores."""
    mask = np.zeros(len(scores), bool)
    mask[np.argpartition(scores, count - 1)[:count]] = True
    return mask


def least_squares(X: NDArray, y: NDArray, eps: float) -> Fit:
    return _split(_solve(_design(X), y))


def torrent(X: NDArray, y: NDArray, eps: float) -> Fit:
    """Bhatia, Jain and Kar: refit on the rows with the smallest residuals."""
    A = _design(X)
    w = _solve(A, y)
    for _ in range(MAX_ITERATIONS):
        keep = _smallest(np.abs(y - A @ w), len(y) - round(eps * len(y)))
        w, last = _solve(A[keep], y[keep]), w
        if np.linalg.norm(w - last) < TOLERANCE:
            break
    return _split(w)


def crr(X: NDArray, y: NDArray, eps: float) -> Fit:
    """Bhatia, Jain, Kamalaruban and Kar: hard thresholding on the vector of corruptions of y."""
    A = _design(X)
    inverse = np.linalg.pinv(A.T @ A)
    w = inverse @ (y @ A)
    for _ in range(MAX_ITERATIONS):
        r = y - A @ w
        corruption = r * ~_smallest(np.abs(r), len(y) - round(eps * len(y)))
        w, last = inverse @ ((y - corruption) @ A), w
        if np.linalg.norm(w - last) < TOLERANCE:
            break
    return _split(w)


def _agnostic_mean(G: NDArray, eps: float) -> NDArray:
    """Lai, Rao and Vempala: trim, average the quiet half of the directions, recurse on the rest."""
    if G.shape[1] == 1:
        return np.median(G, axis=0)
    offsets = G - np.median(G[:: 1 + len(G) // 2000], axis=0)  # a rough centre is enough
    near = G[_smallest(np.einsum("ij,ij->i", offsets, offsets), len(G) - round(eps * len(G)))]
    mean = np.ones(len(near)) @ near / len(near)
    axes = np.linalg.eigh(near.T @ near / len(near) - np.outer(mean, mean))[1]
    quiet, loud = np.split(axes, [G.shape[1] // 2], axis=1)
    return quiet @ (mean @ quiet) + loud @ _agnostic_mean(G @ loud, eps)


def robust_gradient_descent(X: NDArray, y: NDArray, eps: float) -> Fit:
    """Prasad, Suggala, Balakrishnan and Ravikumar: descend along a robust mean of the gradients.

    It starts from least squares, and its step suits columns of variance 1.
    """
    A = _design(X)
    w = _solve(A, y)
    for _ in range(DESCENT_STEPS):
        w = w - STEP_SIZE * _agnostic_mean(A * (A @ w - y)[:, None], eps)
    return _split(w)


def sever(X: NDArray, y: NDArray, eps: float, alpha: float = 0.0) -> Fit:
    """Diakonikolas, Kamath, Kane, Li, Steinhardt and Stewart, with ridge as the learner.

    Drop the rows whose gradients lie furthest along their top singular vector, and refit.
    """
    A, count = _design(X), round(2 * eps / SEVER_ROUNDS * len(y))
    for _ in range(SEVER_ROUNDS):
        G = A * (A @ _solve(A, y, alpha) - y)[:, None]
        G -= G.mean(0)
        keep = _smallest(np.abs(G @ np.linalg.eigh(G.T @ G)[1][:, -1]), len(y) - count)
        A, y = A[keep], y[keep]
    return _split(_solve(A, y, alpha))
