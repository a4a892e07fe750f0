"""Products of a few long lines, blocked so that the sums stay in registers.

BLAS first copies its operands into panels, and for thin matrices that costs two or three times
the arithmetic. OpenBLAS also takes a lock for its panels, which threads contend for.
"""

from numpy.typing import NDArray

from .jit import subkernel

# Three lines by three give nine sums, which with their operands fill 16 vector registers.
BLOCK = 3
# Cells of each line that `mix` works on at a time, so that its output stays in the L1 cache.
STRETCH = 640


@subkernel
def add_dots(
    A: NDArray, B: NDArray, start: int, m: int, sign: float, lower: bool, out: NDArray
) -> None:
    """out += sign A B', over m cells of each line: A's first, and B's from `start`.

    `lower` keeps to that triangle.
    """
    height, width = out.shape
    for j in range(0, height, BLOCK):
        a0, a1, a2 = A[j], A[min(j + 1, height - 1)], A[min(j + 2, height - 1)]
        for k in range(0, j + 1 if lower else width, BLOCK):
            k1, k2 = min(k + 1, width - 1), min(k + 2, width - 1)
            b0, b1, b2 = B[k, start:], B[k1, start:], B[k2, start:]
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = A.dtype.type(0)
            for i in range(m):
                x, y, z, u, v, w = a0[i], a1[i], a2[i], b0[i], b1[i], b2[i]
                s0, s1, s2 = s0 + x * u, s1 + x * v, s2 + x * w
                s3, s4, s5 = s3 + y * u, s4 + y * v, s5 + y * w
                s6, s7, s8 = s6 + z * u, s7 + z * v, s8 + z * w
            for cell, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
                row, column = j + cell // BLOCK, k + cell % BLOCK
                if row < height and column < (row + 1 if lower else width):
                    out[row, column] += sign * total


@subkernel
def mix(V: NDArray, Z: NDArray, skipped: int, first: int, m: int, T: NDArray) -> None:
    """T = V Z, over m cells of Z from the `first`, and without its `skipped` first lines.

    V has a multiple of BLOCK lines.
    """
    q = len(Z)
    for start in range(0, m, STRETCH):
        size, at = min(STRETCH, m - start), first + start
        for k in range(0, len(V), BLOCK):
            t0, t1, t2 = T[k, start:], T[k + 1, start:], T[k + 2, start:]
            for i in range(size):
                t0[i] = t1[i] = t2[i] = 0.0
            for j0 in range(skipped, q, BLOCK):
                j1, j2 = min(j0 + 1, q - 1), min(j0 + 2, q - 1)
                z0, z1, z2 = Z[j0, at:], Z[j1, at:], Z[j2, at:]
                one, two = V.dtype.type(j1 > j0), V.dtype.type(j2 > j1)
                a0, a1, a2 = V[k, j0], V[k, j1] * one, V[k, j2] * two
                b0, b1, b2 = V[k + 1, j0], V[k + 1, j1] * one, V[k + 1, j2] * two
                c0, c1, c2 = V[k + 2, j0], V[k + 2, j1] * one, V[k + 2, j2] * two
                for i in range(size):
                    x, y, z = z0[i], z1[i], z2[i]
                    t0[i] += a0 * x + a1 * y + a2 * z
                    t1[i] += b0 * x + b1 * y + b2 * z
                    t2[i] += c0 * x + c1 * y + c2 * z


@subkernel
def apply_form(form: NDArray, columns: NDArray, start: int, factor: float, out: NDArray) -> None:
    """out = factor times the form of each row from `start`. Runs of zeros cost nothing."""
    q = len(form)
    for i in range(len(out)):
        out[i] = 0.0
    for j0 in range(0, q, BLOCK):
        j1, j2 = min(j0 + 1, q - 1), min(j0 + 2, q - 1)
        a0, a1, a2 = form[j0], form[j1] * (j1 > j0), form[j2] * (j2 > j1)
        c0, c1, c2 = columns[j0, start:], columns[j1, start:], columns[j2, start:]
        for i in range(len(out) if a0 or a1 or a2 else 0):
            out[i] += factor * (a0 * c0[i] + a1 * c1[i] + a2 * c2[i])


@subkernel
def add_sums(columns: NDArray, start: int, weight: NDArray, out: NDArray) -> None:
    """out += the weighted sum of the rows from `start`."""
    p = len(out)
    for j0 in range(0, p, BLOCK):
        j1, j2 = min(j0 + 1, p - 1), min(j0 + 2, p - 1)
        c0, c1, c2 = columns[j0, start:], columns[j1, start:], columns[j2, start:]
        s0 = s1 = s2 = 0.0
        for i in range(len(weight)):
            s0, s1, s2 = s0 + weight[i] * c0[i], s1 + weight[i] * c1[i], s2 + weight[i] * c2[i]
        out[j0] += s0
        out[j1] += s1 * (j1 > j0)
        out[j2] += s2 * (j2 > j1)
