"""Between a block's rows, each a 1 and then its observed variables, and the panels that the density works on."""

import math

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.rows import LANES, add_row, set_row


@inner_kernel
def set_precision(precision: np.ndarray, size: int, white: np.ndarray, first: int, end: int) -> None:
    """Set the form under which a row y has the density exp(-y' precision y / 2). The equations from `first` to before
    `end` have the errors `white` y, as `gaussian_term` leaves them for the identity as data."""
    for c in range(size):
        set_row(precision, c, 0.0, white, 0)
    for i in range(first, end):
        for c in range(size):
            if white[i, c] != 0.0:
                add_row(precision, c, white[i, c], white, i)


@inner_kernel
def set_moments(scatter: np.ndarray, size: int, observed: np.ndarray, average: np.ndarray, root: np.ndarray) -> None:
    """Give the `observed` variables' rows their `average`, and a triangular `root` of their centred scatter.

    The upper triangle of `scatter` becomes its Cholesky factor, whose first row is sqrt(n) times the mean.
    """
    for c in range(size):
        floor, rest = 1e-14 * scatter[c, c], scatter[:, c // LANES * LANES :]
        for j in range(c):
            add_row(rest, c, -scatter[j, c], rest, j)
        set_row(rest, c, 1.0 / math.sqrt(scatter[c, c]) if scatter[c, c] > floor else 0.0, rest, c)
    for c in range(1, size):
        average[observed[c - 1], 0] = scatter[0, c] / scatter[0, 0]
        for j in range(1, c + 1):
            root[observed[c - 1], j - 1] = scatter[j, c]
