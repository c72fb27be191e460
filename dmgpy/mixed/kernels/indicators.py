"""The indicators' share of `gaussian_term`, from products of rows.

An indicator here is an observed variable with no child or spouse, whose parents are all latent. Its equation
z_i = sum_k l_k z_k + e_i, with the variance v, needs of its row only z_i . z_i, which is fixed, and each z_i . z_k. So
a loading costs two operations on a row of a triangle, where whitening the errors costs six on whole rows.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import Arrows, Panel
from dmgpy.mixed.kernels.rows import add_row, dot_rows, set_row

LEAST_SHARE = 1e-4
"""Errors with a smaller share of their indicator's squares are formed outright: the products would lose digits."""


class Indicators(NamedTuple):
    """The `rows` that a panel's bands leave out, and each one's sum of `squares`.

    `place[j]` has a latent's row in the panel's `inner`, and its number within its block. `pairs` has the latents that
    share an indicator, each with itself too, and `products` has room for a number at each pair's place.
    """

    rows: np.ndarray
    squares: np.ndarray
    place: np.ndarray
    pairs: np.ndarray
    products: np.ndarray


@inner_kernel
def measure_latents(
    indicators: Indicators, arrows: Arrows, pattern: Pattern, loadings: np.ndarray, factor: np.ndarray, panel: Panel
) -> None:
    """Before `gaussian_term`: add to H'W, whose row k gains -l_k z_i / v, and l_k l_j / v in latent j's column."""
    rows, _, place, pairs, products = indicators
    parent, into, inner = arrows.parent, arrows.into, panel.inner
    for n in range(len(pairs)):
        products[place[pairs[n, 0], 0], place[pairs[n, 1], 1]] = 0.0
    for i in rows:
        precision, part = 1.0 / factor[pattern.start[i + 1] - 1] ** 2, inner[:, : panel.widths[i]]
        for e in range(into[i], into[i + 1]):
            k, weight = place[parent[e], 0], precision * loadings[e]
            add_row(part, k, -weight, panel.z, i)
            for f in range(into[i], into[i + 1]):
                products[k, place[parent[f], 1]] += weight * loadings[f]
    for n in range(len(pairs)):
        k, j = place[pairs[n, 0], 0], place[pairs[n, 1], 1]
        inner[k, panel.n_columns + j] = products[k, j]


@inner_kernel
def indicator_term(
    indicators: Indicators,
    arrows: Arrows,
    pattern: Pattern,
    loadings: np.ndarray,
    factor: np.ndarray,
    panel: Panel,
    d_loadings: np.ndarray,
    d_factor: np.ndarray,
) -> float:
    """After `gaussian_term` has filled in the latents' rows: the sum of -|e_i|^2 / 2v.

    Its gradient in a loading, e_i . z_k / v, is written to `d_loadings`, and that in sqrt(v) is added to `d_factor`.
    """
    rows, squares, place, pairs, products = indicators
    parent, into, z, errors, total = arrows.parent, arrows.into, panel.z, panel.white, 0.0
    for n in range(len(pairs)):
        products[place[pairs[n, 0], 0], place[pairs[n, 1], 1]] = dot_rows(z, pairs[n, 0], z, pairs[n, 1])
    for n in range(len(rows)):
        i, square = rows[n], squares[n]
        last, part = pattern.start[i + 1] - 1, z[:, : panel.widths[i]]
        scale = 1.0 / factor[last]
        for e in range(into[i], into[i + 1]):
            with_row = with_error = dot_rows(part, i, z, parent[e])
            for f in range(into[i], into[i + 1]):
                with_error -= loadings[f] * products[place[parent[e], 0], place[parent[f], 1]]
            d_loadings[e] = with_error * scale * scale
            square -= loadings[e] * (with_row + with_error)
        if square < LEAST_SHARE * squares[n]:
            set_row(errors, 0, 1.0, z, i)
            for e in range(into[i], into[i + 1]):
                add_row(errors, 0, -loadings[e], z, parent[e])
            for e in range(into[i], into[i + 1]):
                d_loadings[e] = dot_rows(errors, 0, z, parent[e]) * scale * scale
            square = dot_rows(errors, 0, errors, 0)
        d_factor[last] += square * scale**3
        total -= 0.5 * square * scale * scale
    return total
