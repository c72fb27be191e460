"""The Gaussian log-likelihood of a block of data with the latents integrated out, and its gradient.

Everything is an operation on rows, one row a variable, along the edges of the graph. So the cost is the number of
edges times the block's width, and no matrix of all the variables is ever factorised.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import add_row, dot_rows, mix_rows, padded, set_row


class Arrows(NamedTuple):
    """The directed edges, and which variables are latent. Variable i is the child in `into[i]:into[i + 1]`."""

    parent: np.ndarray
    child: np.ndarray
    latent: np.ndarray
    into: np.ndarray


class Block(NamedTuple):
    """`n_columns` data vectors, as columns, and then a column for each latent; with room to work on them.

    With m variables, `z` has the data in the observed variables' rows. Row m + k is the unit vector of latent k's
    column, the next is that of column 0, and any more are copies of parents. `inner` has a row for each latent. Rows
    are worked on as far as their `widths`, which fall short where the data is triangular.
    """

    n_columns: int
    z: np.ndarray
    white: np.ndarray
    weighted: np.ndarray
    inner: np.ndarray
    widths: np.ndarray


def new_block(n_variables: int, n_latents: int, n_columns: int, n_copies: int = 0) -> Block:
    heights = n_variables + n_latents + 1 + n_copies, n_variables, n_variables, n_latents
    z, white, weighted, inner = (padded(height, n_columns + n_latents) for height in heights)
    block = Block(n_columns, z, white, weighted, inner, np.full(n_variables, z.shape[1], dtype=np.uint32))
    z[n_variables : n_variables + n_latents, n_columns : n_columns + n_latents] = np.eye(n_latents)
    z[n_variables + n_latents, 0] = 1.0
    return block


@inner_kernel
def whiten_row(pattern: Pattern, factor: np.ndarray, white: np.ndarray, i: int, scale: float) -> None:
    """Turn row i from E_i / C_ii into that of W = C^-1 E, whose earlier rows are done. `scale` is 1 / C_ii."""
    start, column = pattern
    for e in range(start[i], start[i + 1] - 1):
        add_row(white, i, -scale * factor[e], white, column[e])


@inner_kernel
def weigh(
    pattern: Pattern, factor: np.ndarray, white: np.ndarray, weighted: np.ndarray, widths: np.ndarray, slope: np.ndarray
) -> None:
    """Fill `weighted` with G = C'^-1 W = V^-1 E, and add to `slope` the gradient of -|W|^2 / 2 in C, which is G W'."""
    start, column = pattern
    for i in range(len(start) - 1):
        set_row(weighted[:, : widths[i]], i, 1.0 / factor[start[i + 1] - 1], white, i)
    for i in range(len(start) - 2, -1, -1):
        last = start[i + 1] - 1
        slope[last] += dot_rows(weighted[:, : widths[i]], i, white, i)
        for e in range(start[i], last):
            j = column[e]
            part = weighted[:, : widths[j]]
            slope[e] += dot_rows(part, i, white, j)
            add_row(part, j, -factor[e] / factor[start[j + 1] - 1], weighted, i)


@inner_kernel
def solve_latents(
    arrows: Arrows,
    pattern: Pattern,
    coefficients: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    count: float,
    block: Block,
) -> float:
    """Fill in the latents' rows of Z, and W = C^-1 ((I - B) Z - offset); the offset applies to column 0.

    Given the data, the latents have the precision K = H'H, where H is the latents' columns of C^-1 (I - B). Their
    rows become their conditional means, followed by sqrt(count) K^-1/2, so that Z Z' is the expected scatter of
    `count` rows. By Fisher's identity the likelihood's gradient is then that of complete data Z.

    Returns count (q - log|K|) / 2. Less |W|^2 / 2 and count log|C / det(I - B)|, that is the log-likelihood.
    """
    parent, _, latent, into = arrows
    first, z, white, _, inner, widths = block
    m, q = len(white), len(latent)
    for k in range(q):
        set_row(z, latent[k], 1.0, z, m + k)
        set_row(inner, k, 0.0, z, m + q)
    log_root = 0.0
    for solved in range(0 if q else 1, 2):
        for i in range(m):
            part, scale, e = white[:, : widths[i]], 1.0 / factor[pattern.start[i + 1] - 1], into[i]
            if e < into[i + 1]:
                mix_rows(part, i, scale, z, i, -scale * coefficients[e], z, parent[e])
            else:
                set_row(part, i, scale, z, i)
            for f in range(e + 1, into[i + 1]):
                add_row(part, i, -scale * coefficients[f], z, parent[f])
            if len(offset):
                add_row(part, i, -scale * offset[i], z, m + q)
            whiten_row(pattern, factor, part, i, scale)
            for k in range(0 if solved else q):  # H'W
                if white[i, first + k] != 0.0:
                    add_row(inner, k, white[i, first + k], white, i)
        if solved:
            break
        for k in range(q):  # its product with K's inverse root, by elimination
            for j in range(k):
                if inner[j, first + k] != 0.0:
                    add_row(inner, k, -inner[j, first + k], inner, j)
            set_row(inner, k, 1.0 / math.sqrt(inner[k, first + k]), inner, k)
        for k in range(q - 1, -1, -1):  # back substitution
            root = inner[k, first + k]
            log_root += math.log(root)
            mix_rows(z, latent[k], math.sqrt(count) / root + 1.0, z, m + k, -1.0 / root, inner, k)
            for j in range(k + 1, q):
                if inner[k, first + j] != 0.0:
                    add_row(z, latent[k], inner[k, first + j] / root, z, m + j)
                    add_row(z, latent[k], -inner[k, first + j] / root, z, latent[j])
    return count * (0.5 * q - log_root)


@inner_kernel
def sum_of_squares(white: np.ndarray) -> float:
    total = 0.0
    for i in range(len(white)):
        total += dot_rows(white, i, white, i)
    return total
