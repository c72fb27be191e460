"""The Gaussian log-likelihood of a block of data with the latents integrated out, and its gradient.

Everything is an operation on rows, one row a variable, along the edges of the graph. So the cost is the number of
edges times the block's width, and no matrix of all the variables is ever factorised.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import add_row, dot_rows, padded, set_row


class Arrows(NamedTuple):
    """The directed edges, and which variables are latent."""

    parent: np.ndarray
    child: np.ndarray
    latent: np.ndarray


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
def whiten(pattern: Pattern, factor: np.ndarray, white: np.ndarray, widths: np.ndarray) -> None:
    """Overwrite E with W = C^-1 E."""
    start, column = pattern
    for i in range(len(start) - 1):
        last, part = start[i + 1] - 1, white[:, : widths[i]]
        for e in range(start[i], last):
            add_row(part, i, -factor[e], white, column[e])
        set_row(part, i, 1.0 / factor[last], white, i)


@inner_kernel
def weigh(
    pattern: Pattern, factor: np.ndarray, white: np.ndarray, weighted: np.ndarray, widths: np.ndarray, slope: np.ndarray
) -> None:
    """Fill `weighted` with G = C'^-1 W = V^-1 E, and add to `slope` the gradient of -|W|^2 / 2 in C, which is G W'."""
    start, column = pattern
    for i in range(len(start) - 1):
        set_row(weighted[:, : widths[i]], i, 1.0, white, i)
    for i in range(len(start) - 2, -1, -1):
        last, part = start[i + 1] - 1, weighted[:, : widths[i]]
        set_row(part, i, 1.0 / factor[last], weighted, i)
        slope[last] += dot_rows(part, i, white, i)
        for e in range(start[i], last):
            part = weighted[:, : widths[column[e]]]
            slope[e] += dot_rows(part, i, white, column[e])
            add_row(part, column[e], -factor[e], weighted, i)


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
    parent, child, latent = arrows
    first, z, white, _, inner, widths = block
    m, q = len(white), len(latent)
    for k in range(q):
        set_row(z, latent[k], 1.0, z, m + k)
    log_root = 0.0
    for solved in range(2):
        for i in range(m):
            set_row(white[:, : widths[i]], i, 1.0, z, i)
        for i in range(len(offset)):
            add_row(white, i, -offset[i], z, m + q)
        for e in range(len(child)):
            add_row(white[:, : widths[child[e]]], child[e], -coefficients[e], z, parent[e])
        whiten(pattern, factor, white, widths)
        if solved or q == 0:
            break
        for k in range(q):  # row k of H'W, then of its product with K's inverse root, by elimination
            set_row(inner, k, 0.0, z, m + q)
            for i in range(m):
                if white[i, first + k] != 0.0:
                    add_row(inner, k, white[i, first + k], white, i)
            for j in range(k):
                if inner[j, first + k] != 0.0:
                    add_row(inner, k, -inner[j, first + k], inner, j)
            set_row(inner, k, 1.0 / math.sqrt(inner[k, first + k]), inner, k)
        for k in range(q - 1, -1, -1):  # back substitution
            root = inner[k, first + k]
            log_root += math.log(root)
            set_row(z, latent[k], math.sqrt(count) / root + 1.0, z, m + k)
            add_row(z, latent[k], -1.0 / root, inner, k)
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
