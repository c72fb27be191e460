"""The Gaussian log-likelihood of a block of data with the latents integrated out, and its gradient.

Everything is an operation on rows, one row a variable, along the edges of the graph. So the cost is the number of
edges times the block's width, and no matrix of all the variables is ever factorised.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from dmgpy.compiled import as_index, inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import add_row, dot_rows, mix_rows, padded, set_row

NO_VALUE = cast(bool, np.False_)
"""Not a literal, for which numba would compile the callee again."""


class Arrows(NamedTuple):
    """The directed edges, and which variables are latent. Variable i is the child in `into[i]:into[i + 1]`.

    The latents that are members or parents of i's district are among those from `near[i, 0]` to before `near[i, 1]`.
    """

    parent: np.ndarray
    child: np.ndarray
    latent: np.ndarray
    into: np.ndarray
    near: np.ndarray


class Block(NamedTuple):
    """`n_columns` data vectors, as columns, and then a column for each latent; with room to work on them.

    With m variables, `z` has the data in the observed variables' rows. Row m + k is the unit vector of latent k's
    column, the next is that of column 0, and any more are copies of parents. `inner` has a row for each latent. Rows
    are worked on as far as their `widths`, which fall short where the data is triangular.

    `white` and `weighted` hold one band of rows at a time, from one of the `bounds` to the next, so that they stay in
    the cache. No district crosses a bound. With one band, they are whole afterwards.
    """

    n_columns: int
    z: np.ndarray
    white: np.ndarray
    weighted: np.ndarray
    inner: np.ndarray
    widths: np.ndarray
    bounds: np.ndarray


def new_block(bounds: Sequence[int], n_latents: int, n_columns: int, n_copies: int = 0) -> Block:
    m, band = bounds[-1], int(np.diff(bounds).max())
    heights = m + n_latents + 1 + n_copies, band, band, n_latents
    z, white, weighted, inner = (padded(height, n_columns + n_latents) for height in heights)
    z[m : m + n_latents, n_columns : n_columns + n_latents] = np.eye(n_latents)
    z[m + n_latents, 0] = 1.0
    widths = np.full(m, z.shape[1], dtype=np.uint32)
    return Block(n_columns, z, white, weighted, inner, widths, np.array(bounds, dtype=np.uint32))


@inner_kernel
def gaussian_term(
    arrows: Arrows,
    pattern: Pattern,
    coefficients: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    count: float,
    block: Block,
    d_coefficients: np.ndarray,
    d_factor: np.ndarray,
    value: bool,
) -> float:
    """Fill in the latents' rows of Z, and W = C^-1 ((I - B) Z - offset); the offset applies to column 0.

    Given the data, the latents have the precision K = H'H, where H is the latents' columns of C^-1 (I - B). Their
    rows become their conditional means, followed by sqrt(count) K^-1/2, so that Z Z' is the expected scatter of
    `count` rows. By Fisher's identity the likelihood's gradient is then that of -|W|^2 / 2 for complete data Z. It is
    added to `d_coefficients` and `d_factor`, unless the latter is empty.

    With `value`, returns count (q - log|K|) / 2 - |W|^2 / 2. Less count log|C / det(I - B)|, that is the
    log-likelihood.
    """
    parent, child, latent, into, near = arrows
    n_columns, z, white, weighted, inner, widths, bounds = block
    m, q = len(widths), len(latent)
    for k in range(q):
        set_row(z, latent[k], 1.0, z, m + k)
        set_row(inner, k, 0.0, z, m + q)
    total = 0.5 * count * q
    for solved in range(0 if q else 1, 2):
        for band in range(len(bounds) - 1):
            first, end = bounds[band], bounds[band + 1]
            for i in range(first, end):
                row, part, scale, e = i - first, white[:, : widths[i]], 1.0 / factor[pattern.start[i + 1] - 1], into[i]
                if e < into[i + 1]:
                    mix_rows(part, row, scale, z, i, -scale * coefficients[e], z, parent[e])
                else:
                    set_row(part, row, scale, z, i)
                for f in range(e + 1, into[i + 1]):
                    add_row(part, row, -scale * coefficients[f], z, parent[f])
                if len(offset):
                    add_row(part, row, -scale * offset[i], z, m + q)
                whiten_row(pattern, factor, part, first, i, scale)
                if not solved:  # H'W
                    h = white[row, n_columns:]
                    for k in range(near[i, 0], near[i, 1]):
                        if h[k] != 0.0:
                            add_row(inner, k, h[k], white, row)
                elif value:
                    total -= 0.5 * dot_rows(part, row, part, row)
            if solved and len(d_factor):
                weigh(pattern, factor, white, weighted, widths, first, end, d_factor)
                for e in range(into[first], into[end]):
                    d_coefficients[e] += dot_rows(weighted[:, : widths[child[e]]], child[e] - first, z, parent[e])
        if not solved:
            total -= count * _solve_latents(latent, count, block, value)
    return total


@inner_kernel
def whiten_row(pattern: Pattern, factor: np.ndarray, white: np.ndarray, first: int, i: int, scale: float) -> None:
    """Turn row i from E_i / C_ii into that of W = C^-1 E, in a band whose rows from `first` to i are done."""
    start, column = pattern
    for e in range(start[i], start[i + 1] - 1):
        add_row(white, i - first, -scale * factor[e], white, column[e] - first)


@inner_kernel
def weigh(
    pattern: Pattern,
    factor: np.ndarray,
    white: np.ndarray,
    weighted: np.ndarray,
    widths: np.ndarray,
    first: int,
    end: int,
    slope: np.ndarray,
) -> None:
    """Fill a band of `weighted` with G = C'^-1 W = V^-1 E, and add to `slope` G W', the gradient of -|W|^2 / 2 in C."""
    start, column = pattern
    for i in range(first, end):
        set_row(weighted[:, : widths[i]], i - first, 1.0 / factor[start[i + 1] - 1], white, i - first)
    for back in range(first, end):
        i = as_index(first + end - 1 - back)
        last = start[i + 1] - 1
        slope[last] += dot_rows(weighted[:, : widths[i]], i - first, white, i - first)
        for e in range(start[i], last):
            j = column[e]
            part = weighted[:, : widths[j]]
            slope[e] += dot_rows(part, i - first, white, j - first)
            add_row(part, j - first, -factor[e] / factor[start[j + 1] - 1], weighted, i - first)


@inner_kernel
def _solve_latents(latent: np.ndarray, count: float, block: Block, value: bool) -> float:
    """From H'W in `inner` to the latents' rows of Z, by elimination and back substitution. Returns log|K| / 2."""
    first, z, inner, m, q = block.n_columns, block.z, block.inner, len(block.widths), len(latent)
    for k in range(q):
        for j in range(k):
            if inner[j, first + k] != 0.0:
                add_row(inner, k, -inner[j, first + k], inner, j)
        set_row(inner, k, 1.0 / math.sqrt(inner[k, first + k]), inner, k)
    log_root = 0.0
    for k in range(q - 1, -1, -1):
        root = inner[k, first + k]
        log_root += math.log(root) if value else root - root  # NaN either way, if K is not positive definite
        mix_rows(z, latent[k], math.sqrt(count) / root + 1.0, z, m + k, -1.0 / root, inner, k)
        for j in range(k + 1, q):
            if inner[k, first + j] != 0.0:
                add_row(z, latent[k], inner[k, first + j] / root, z, m + j)
                add_row(z, latent[k], -inner[k, first + j] / root, z, latent[j])
    return log_root
