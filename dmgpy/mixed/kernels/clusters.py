"""The E step of a two-level model: the expected scatters of its levels, given all that the clusters show.

Row i of cluster j is y = w_ij + b_j. A cell is the n rows of a cluster, at one level, that have one pattern of missing
values. With Q the quadratic form of what they show, a cluster's effects have the precision P = sum n Q over its cells,
and a mean that is linear in the cells' means. So clusters with like cells need one factorisation, and no more rows
than a root of their means' scatter has. With complete rows, those are the clusters of one size.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel
from dmgpy.dense import cholesky
from dmgpy.mixed.kernels.regular_clusters import RegularClusters, add_regular_clusters
from dmgpy.mixed.kernels.rows import LANES, add_row, dot_rows, mix_rows, set_row


class Clusters(NamedTuple):
    """A `ClusterMoments` in standard units, with room to work on it. A row of level k has `widths[k]` entries.

    Effect s adds `weights[k, s]` to column `shared[k, s]` of level k, and so the row `places[k, s]`, after the last of
    which is a row of zeros. Pattern m lacks `missing[first_missing[m]:]`, up to the next pattern's. `settled[m]` is the
    part of its scatter that no effect changes: about the cells' means in the rows of the shared columns, and about 0
    in the others. `precisions` are the levels' quadratic forms, and `expected` their expected scatters. The
    kinds of cluster that are not `regular` are listed in `irregular`.
    """

    widths: np.ndarray
    shared: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    level: np.ndarray
    n_rows: np.ndarray
    first_missing: np.ndarray
    missing: np.ndarray
    settled: np.ndarray
    counts: np.ndarray
    first_cell: np.ndarray
    pattern: np.ndarray
    size: np.ndarray
    first_mean: np.ndarray
    means: np.ndarray
    regular: RegularClusters
    irregular: np.ndarray
    precisions: np.ndarray
    expected: np.ndarray
    forms: np.ndarray
    scatters: np.ndarray
    spreads: np.ndarray
    regressions: np.ndarray
    pivots: np.ndarray
    chol: np.ndarray
    effects: np.ndarray
    row: np.ndarray


@bare_kernel
def expect_scatters(clusters: Clusters, with_value: bool) -> float:
    """From the `precisions` to the `expected` scatters. Returns the entropy of what is unknown, less its 2 pi; but
    unless `with_value`, only whether it is finite."""
    entropy = 0.0
    for m in range(len(clusters.level)):
        entropy += _eliminate_missing(clusters, m, with_value)
    if clusters.regular.n_means:
        entropy += add_regular_clusters(
            clusters.regular,
            clusters.widths,
            clusters.shared,
            clusters.weights,
            clusters.forms,
            clusters.scatters,
            with_value,
        )
    for g in clusters.irregular:
        if not _factor_precision(clusters, g):
            return -math.inf
        _add_clusters(clusters, g)
        if with_value:
            for s in range(len(clusters.chol)):
                entropy += clusters.counts[g] * (0.5 - math.log(clusters.chol[s, s]))
    for k in range(len(clusters.widths)):
        for c in range(clusters.widths[k]):
            set_row(clusters.expected[k], c, 0.0, clusters.places[k], 0)
    for m in range(len(clusters.level)):
        _add_completed(clusters, m)
    return entropy


@inner_kernel
def _eliminate_missing(clusters: Clusters, m: int, with_value: bool) -> float:
    """Start a pattern's scatter, and find the form of what it shows. Each missing value in turn gets its regression on
    the columns that are left. Returns their entropy."""
    form, regressions, k, entropy = clusters.forms[m], clusters.regressions, clusters.level[m], 0.0
    for c in range(clusters.widths[k]):
        set_row(form, c, 1.0, clusters.precisions[k], c)
        set_row(clusters.scatters[m], c, 1.0, clusters.settled[m], c)
    for s in range(len(clusters.chol)):
        for t in range(s + 1):
            clusters.spreads[m, s, t] = 0.0
    for e in range(clusters.first_missing[m], clusters.first_missing[m + 1]):
        h = clusters.missing[e]
        pivot = clusters.pivots[e] = form[h, h]
        if with_value:
            entropy += 0.5 * clusters.n_rows[m] * (1.0 - math.log(pivot))
        set_row(regressions, e, -1.0 / pivot, form, h)
        set_row(form, h, 0.0, form, h)
        for c in range(clusters.widths[k]):
            add_row(form, c, form[c, h], regressions, e)
            form[c, h] = 0.0
        regressions[e, h] = 0.0
    return entropy


@inner_kernel
def _factor_precision(clusters: Clusters, g: int) -> bool:
    """Set `chol` to the Cholesky factor of P for the clusters of kind g."""
    shared, weights, chol = clusters.shared, clusters.weights, clusters.chol
    for s in range(len(chol)):
        for t in range(s + 1):
            total = 0.0
            for cell in range(clusters.first_cell[g], clusters.first_cell[g + 1]):
                m = clusters.pattern[cell]
                k = clusters.level[m]
                total += (
                    clusters.size[cell] * weights[k, s] * weights[k, t] * clusters.forms[m, shared[k, s], shared[k, t]]
                )
            chol[s, t] = total
    return cholesky(chol, len(chol))


@inner_kernel
def _add_clusters(clusters: Clusters, g: int) -> None:
    """Add like clusters to their patterns: their expected means to the shared columns' rows of `scatters`, and their
    effects' covariance to `spreads`.

    Each row of `effects` is one effect: in its first columns for each of the means, and then for a root of P^-1.
    """
    shared, weights, chol, means, q = (
        clusters.shared,
        clusters.weights,
        clusters.chol,
        clusters.means,
        len(clusters.chol),
    )
    first, n_cells = clusters.first_cell[g], clusters.first_cell[g + 1] - clusters.first_cell[g]
    n_means = (clusters.first_mean[g + 1] - clusters.first_mean[g]) // n_cells
    effects, row = clusters.effects[:, : (n_means + q + LANES - 1) // LANES * LANES], clusters.row
    for s in range(q):
        for r in range(effects.shape[1]):
            effects[s, r] = 0.0
    for cell in range(first, first + n_cells):
        m = clusters.pattern[cell]
        k, form, at = clusters.level[m], clusters.forms[m], clusters.first_mean[g] + cell - first
        for s in range(q):
            weight, c = -clusters.size[cell] * weights[k, s], shared[k, s]
            for r in range(n_means):
                effects[s, r] += weight * dot_rows(form, c, means, at + r * n_cells)
    for s in range(q):
        for t in range(s):
            add_row(effects, s, -chol[s, t], effects, t)
        set_row(effects, s, 1.0 / chol[s, s], effects, s)
    for s in range(q):
        effects[s, n_means + s] = 1.0
    for s in range(q - 1, -1, -1):
        for t in range(s + 1, q):
            add_row(effects, s, -chol[t, s], effects, t)
        set_row(effects, s, 1.0 / chol[s, s], effects, s)

    for s in range(q):
        for t in range(s + 1):
            covariance = 0.0
            for r in range(n_means + s, n_means + q):
                covariance += effects[s, r] * effects[t, r]
            for cell in range(first, first + n_cells):
                clusters.spreads[clusters.pattern[cell], s, t] += clusters.counts[g] * clusters.size[cell] * covariance
    for cell in range(first, first + n_cells):
        m = clusters.pattern[cell]
        k, scatter, size = clusters.level[m], clusters.scatters[m], clusters.size[cell]
        places = clusters.places[k]
        for r in range(n_means):
            at = clusters.first_mean[g] + r * n_cells + cell - first
            mix_rows(row, 0, 1.0, means, at, effects[0, r], places, 0)
            for s in range(1, q):
                add_row(row, 0, effects[s, r], places, s)
            for s in range(q):
                add_row(scatter, shared[k, s], size * row[0, shared[k, s]], row, 0)


@inner_kernel
def _add_completed(clusters: Clusters, m: int) -> None:
    """Finish a pattern's scatter, fill in its missing columns, the last eliminated first, and add it to its level's."""
    scatter, regressions, row, k = clusters.scatters[m], clusters.regressions, clusters.row, clusters.level[m]
    width, shared, weights = clusters.widths[k], clusters.shared[k], clusters.weights[k]
    for s in range(len(shared)):
        for t in range(s + 1):
            entry = scatter[shared[s], shared[t]] + weights[s] * weights[t] * clusters.spreads[m, s, t]
            scatter[shared[s], shared[t]] = scatter[shared[t], shared[s]] = entry
    for h in shared:
        for c in range(width):
            scatter[c, h] = scatter[h, c]
    for e in range(clusters.first_missing[m + 1] - 1, clusters.first_missing[m] - 1, -1):
        h = clusters.missing[e]
        set_row(row, 0, regressions[e, 0], scatter, 0)
        for c in range(1, width):
            add_row(row, 0, regressions[e, c], scatter, c)
        square = clusters.n_rows[m] / clusters.pivots[e] + dot_rows(row, 0, regressions, e)
        for c in range(width):
            scatter[h, c] = scatter[c, h] = row[0, c]
        scatter[h, h] = square
    for c in range(width):
        add_row(clusters.expected[k], c, 1.0, scatter, c)
