"""The Gaussian log-likelihood of each block's data with the latents integrated out, and its gradient.

Everything is an operation on rows, one row a variable, along the edges of the graph. So the cost is the number of
edges times the width of a block's data, and no matrix of all the variables is ever factorised.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from dmgpy.compiled import as_index, inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import LANES, add_row, dot_rows, mix_rows, set_row

NO_VALUE = cast(bool, np.False_)
"""Not a literal, for which numba would compile the callee again."""


class Arrows(NamedTuple):
    """The directed edges, and which variables are latent. Variable i is the child in `into[i]:into[i + 1]`.

    Block b has the latents `latent[first_latent[b]:first_latent[b + 1]]`. Counted within those, the ones that are
    members or parents of i's district are among those from `near[i, 0]` to before `near[i, 1]`.
    """

    parent: np.ndarray
    child: np.ndarray
    into: np.ndarray
    latent: np.ndarray
    first_latent: np.ndarray
    near: np.ndarray


class Panel(NamedTuple):
    """`n_columns` data vectors, as columns, and then a column for each latent of a block; with room to work on them.

    `z` has a row for each variable, and holds the data in the observed ones'. Blocks share the columns, as no edge
    joins them, and block b's stand for `counts[b]` rows of data. Row `first_unit` is the unit vector of column 0, the
    next are those of the latents' columns, and any more are copies of parents. `inner` has a row for each latent of
    all the blocks, and is zero between uses. Rows are worked on as far as their `widths`, which fall short where the
    data is triangular.

    Block b is the `bands[first_band[b]:first_band[b + 1]]`, each of whole districts. A band has its first variable, its
    end, an origin, and a number of columns that are zero in its equations until the latents are filled in. `white` and
    `weighted` hold variable i in row i - origin: either one band at a time, so that they stay in the cache, or all the
    variables.
    """

    n_columns: int
    first_unit: int
    counts: np.ndarray
    z: np.ndarray
    white: np.ndarray
    weighted: np.ndarray
    inner: np.ndarray
    widths: np.ndarray
    first_band: np.ndarray
    bands: np.ndarray


@inner_kernel
def gaussian_term(
    arrows: Arrows,
    pattern: Pattern,
    coefficients: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    panel: Panel,
    d_coefficients: np.ndarray,
    d_factor: np.ndarray,
    with_value: bool,
) -> float:
    """Fill in the latents' rows of Z, and W = C^-1 ((I - B) Z - offset); the offset applies to column 0.

    Given a block's data, its q latents have the precision K = H'H, where H is the latents' columns of C^-1 (I - B).
    Their rows become their conditional means, followed by sqrt(count) K^-1/2, so that Z Z' is the expected scatter of
    `count` rows. By Fisher's identity the likelihood's gradient is then that of -|W|^2 / 2 for complete data Z. It is
    added to `d_coefficients` and `d_factor`, unless the latter is empty.

    `with_value`, returns the sum over the blocks of count (q - log|K|) / 2 - |W|^2 / 2. Less count log|C / det(I - B)|,
    that is a block's log-likelihood.
    """
    parent, child, into, near = arrows.parent, arrows.child, arrows.into, arrows.near
    n_columns, unit, counts, z, white, weighted, inner, widths, first_band, bands = panel
    total = 0.0
    for block in range(len(counts)):
        first_latent = arrows.first_latent[block]
        latent = arrows.latent[first_latent : arrows.first_latent[block + 1]]
        for k in range(len(latent)):
            set_row(z, latent[k], 1.0, z, unit + 1 + k)
        total += 0.5 * counts[block] * len(latent)
        for solved in range(0 if len(latent) else 1, 2):
            for band in range(first_band[block], first_band[block + 1]):
                first, end, origin = bands[band, 0], bands[band, 1], bands[band, 2]
                skipped = as_index(0) if solved else bands[band, 3]
                data, sums = z[:, skipped:], inner[first_latent:, skipped:]
                for i in range(first, end):
                    row, part, e = i - origin, white[:, skipped : widths[i]], into[i]
                    scale = 1.0 / factor[pattern.start[i + 1] - 1]
                    if e < into[i + 1]:
                        mix_rows(part, row, scale, data, i, -scale * coefficients[e], data, parent[e])
                    else:
                        set_row(part, row, scale, data, i)
                    for f in range(e + 1, into[i + 1]):
                        add_row(part, row, -scale * coefficients[f], data, parent[f])
                    if len(offset):
                        add_row(part, row, -scale * offset[i], data, unit)
                    whiten_row(pattern, factor, part, origin, i, scale)
                    if not solved:  # H'W
                        h = white[row, n_columns:]
                        for k in range(near[i, 0], near[i, 1]):
                            if h[k] != 0.0:
                                add_row(sums, k, h[k], part, row)
                    elif with_value:
                        total -= 0.5 * dot_rows(part, row, part, row)
                if solved and len(d_factor):
                    weigh(pattern, factor, white, weighted, widths, origin, first, end, d_factor)
                    for e in range(into[first], into[end]):
                        i = child[e]
                        d_coefficients[e] += dot_rows(weighted[:, : widths[i]], i - origin, z, parent[e])
            if not solved:
                total -= counts[block] * _solve_latents(latent, counts[block], panel, inner[first_latent:], with_value)
    return total


@inner_kernel
def whiten_row(pattern: Pattern, factor: np.ndarray, white: np.ndarray, origin: int, i: int, scale: float) -> None:
    """Turn variable i's row from E_i / C_ii into that of W = C^-1 E, given those before it in its district."""
    start, column = pattern
    for e in range(start[i], start[i + 1] - 1):
        add_row(white, i - origin, -scale * factor[e], white, column[e] - origin)


@inner_kernel
def weigh(
    pattern: Pattern,
    factor: np.ndarray,
    white: np.ndarray,
    weighted: np.ndarray,
    widths: np.ndarray,
    origin: int,
    first: int,
    end: int,
    slope: np.ndarray,
) -> None:
    """Fill a band of `weighted` with G = C'^-1 W = V^-1 E, and add to `slope` G W', the gradient of -|W|^2 / 2 in C."""
    start, column = pattern
    for i in range(first, end):
        set_row(weighted[:, : widths[i]], i - origin, 1.0 / factor[start[i + 1] - 1], white, i - origin)
    for back in range(first, end):
        i = as_index(first + end - 1 - back)
        last = start[i + 1] - 1
        slope[last] += dot_rows(weighted[:, : widths[i]], i - origin, white, i - origin)
        for e in range(start[i], last):
            j = column[e]
            part = weighted[:, : widths[j]]
            slope[e] += dot_rows(part, i - origin, white, j - origin)
            add_row(part, j - origin, -factor[e] / factor[start[j + 1] - 1], weighted, i - origin)


@inner_kernel
def _solve_latents(latent: np.ndarray, count: float, panel: Panel, inner: np.ndarray, with_value: bool) -> float:
    """From H'W in `inner` to the latents' rows of Z, by elimination and back substitution.

    Returns log|K| / 2 `with_value`, and else 0; but NaN if K is not positive definite.
    """
    first, z, units, q = panel.n_columns, panel.z, panel.first_unit + 1, len(latent)
    tail = z[:, first // LANES * LANES :]
    for k in range(q):
        for j in range(k):
            if inner[j, first + k] != 0.0:
                add_row(inner, k, -inner[j, first + k], inner, j)
        set_row(inner, k, 1.0 / math.sqrt(inner[k, first + k]), inner, k)
    log_root = 0.0
    for k in range(q - 1, -1, -1):
        root = inner[k, first + k]
        if not 0.0 < root < math.inf:
            log_root = math.nan
        elif with_value:
            log_root += math.log(root)
        mix_rows(z, latent[k], math.sqrt(count) / root + 1.0, z, units + k, -1.0 / root, inner, k)
        for j in range(k + 1, q):
            if inner[k, first + j] != 0.0:
                add_row(tail, latent[k], inner[k, first + j] / root, tail, units + j)
                add_row(z, latent[k], -inner[k, first + j] / root, z, latent[j])
        set_row(inner, k, 0.0, z, panel.first_unit)
    return log_root
