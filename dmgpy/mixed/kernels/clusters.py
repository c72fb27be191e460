"""Two levels: the cluster effects and the missing values, integrated out of the density.

Row i of cluster j is y = w_ij + b_j. Given the effects b and the missing values, each level is a block of complete
rows. So by Fisher's identity the marginal density has the gradient of the complete one on the expected scatters, and
its value plus the entropy of what is unknown.

A cell is the n rows of a cluster, at one level, that have one pattern of missing values. With Q the quadratic form of
what they show, a cluster's effects have the precision P = sum n Q over its cells, and a mean that is linear in the
cells' means. So clusters with like cells need one factorisation, and no more rows than a root of their means' scatter
has. With complete rows, those are the clusters of one size.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel
from dmgpy.dense import cholesky, semidefinite_cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import NO_VALUE, Arrows, Panel, gaussian_term


class Clusters(NamedTuple):
    """A `ClusterMoments` in standard units, with room to work on it. A row of level k has `widths[k]` entries.

    Effect s adds `weights[k, s]` to column `shared[k, s]` of level k. Pattern m lacks `missing[first_missing[m]:]`, up
    to the next pattern's. `precisions` are the levels' quadratic forms, and `expected` their expected scatters.
    """

    widths: np.ndarray
    shared: np.ndarray
    weights: np.ndarray
    level: np.ndarray
    n_rows: np.ndarray
    first_missing: np.ndarray
    missing: np.ndarray
    pooled: np.ndarray
    counts: np.ndarray
    first_cell: np.ndarray
    pattern: np.ndarray
    size: np.ndarray
    first_mean: np.ndarray
    means: np.ndarray
    precisions: np.ndarray
    expected: np.ndarray
    forms: np.ndarray
    scatters: np.ndarray
    regressions: np.ndarray
    pivots: np.ndarray
    chol: np.ndarray
    effect: np.ndarray
    row: np.ndarray


class Levels(NamedTuple):
    """The `clusters` in a target. Level k has the variables `observed[k]`, and the equations from `bounds[k]` to the
    next. `constant` takes the effects' entropy to the data's units, and `unit` is the identity as a panel of data."""

    clusters: Clusters
    observed: np.ndarray
    bounds: np.ndarray
    constant: float
    unit: Panel


@inner_kernel
def expect_levels(
    levels: Levels,
    arrows: Arrows,
    pattern: Pattern,
    coefficients: np.ndarray,
    factor: np.ndarray,
    intercepts: np.ndarray,
    scatter: np.ndarray,
    average: np.ndarray,
) -> float:
    """Fill in each level's expected `average` and the root of its expected `scatter`. Returns the entropy."""
    clusters, none, white = levels.clusters, factor[:0], levels.unit.white
    gaussian_term(arrows, pattern, coefficients, factor, intercepts, levels.unit, none, none, NO_VALUE)
    for k in range(2):
        for c in range(clusters.widths[k]):
            for j in range(clusters.widths[k]):
                clusters.precisions[k, c, j] = 0.0
            for i in range(levels.bounds[k], levels.bounds[k + 1]):
                if white[i, c] != 0.0:
                    for j in range(clusters.widths[k]):
                        clusters.precisions[k, c, j] += white[i, c] * white[i, j]
    entropy = expect_scatters(clusters)
    for k in range(2):
        root = clusters.expected[k]
        semidefinite_cholesky(root, clusters.widths[k])
        for c in range(1, clusters.widths[k]):
            i = levels.observed[k, c - 1]
            average[i, 0] = root[c, 0] / root[0, 0]
            for j in range(1, c + 1):
                scatter[i, j - 1] = root[c, j]
    return entropy + levels.constant


@bare_kernel
def expect_scatters(clusters: Clusters) -> float:
    """The E step, from the `precisions` to the `expected` scatters. Returns the entropy, less its 2 pi."""
    entropy, expected = 0.0, clusters.expected
    for m in range(len(clusters.level)):
        entropy += _eliminate_missing(clusters, m)
    for g in range(len(clusters.counts)):
        entropy += _add_clusters(clusters, g)
    for k in range(2):
        for c in range(clusters.widths[k]):
            for j in range(clusters.widths[k]):
                expected[k, c, j] = 0.0
    for m in range(len(clusters.level)):
        _add_completed(clusters, m)
    return entropy


@inner_kernel
def _eliminate_missing(clusters: Clusters, m: int) -> float:
    """Start a pattern's scatter, and find the form of what it shows. Each missing value in turn gets its regression on
    the columns that are left. Returns their entropy."""
    form, regressions, k, entropy = clusters.forms[m], clusters.regressions, clusters.level[m], 0.0
    width = clusters.widths[k]
    for c in range(width):
        for j in range(width):
            form[c, j], clusters.scatters[m, c, j] = clusters.precisions[k, c, j], clusters.pooled[m, c, j]
    for e in range(clusters.first_missing[m], clusters.first_missing[m + 1]):
        h = clusters.missing[e]
        pivot = clusters.pivots[e] = form[h, h]
        entropy += 0.5 * clusters.n_rows[m] * (1.0 - math.log(pivot))
        for j in range(width):
            regressions[e, j] = 0.0 if j == h else -form[h, j] / pivot
            form[h, j] = form[j, h] = 0.0
        for c in range(width):
            for j in range(width):
                form[c, j] -= pivot * regressions[e, c] * regressions[e, j]
    return entropy


@inner_kernel
def _add_clusters(clusters: Clusters, g: int) -> float:
    """Add like clusters to the lower triangles of their patterns' scatters. Returns their effects' entropy."""
    forms, shared, weights = clusters.forms, clusters.shared, clusters.weights
    chol, effect, row = clusters.chol, clusters.effect, clusters.row
    first, n_cells = clusters.first_cell[g], clusters.first_cell[g + 1] - clusters.first_cell[g]
    count, q, entropy = clusters.counts[g], len(effect), 0.0
    for s in range(q):
        for t in range(s + 1):
            chol[s, t] = 0.0
            for cell in range(first, first + n_cells):
                m = clusters.pattern[cell]
                k = clusters.level[m]
                chol[s, t] += clusters.size[cell] * weights[k, s] * weights[k, t] * forms[m, shared[k, s], shared[k, t]]
    if not cholesky(chol, q):
        return -math.inf
    for s in range(q):
        entropy += count * (0.5 - math.log(chol[s, s]))

    n_means = (clusters.first_mean[g + 1] - clusters.first_mean[g]) // n_cells
    for r in range(n_means + q):  # the means, and then the columns of a root of count / P
        at = clusters.first_mean[g] + r * n_cells
        for s in range(q):
            effect[s] = math.sqrt(count) if s == r - n_means else 0.0
        if r < n_means:
            for cell in range(n_cells):
                m = clusters.pattern[first + cell]
                k = clusters.level[m]
                for s in range(q):
                    pull = 0.0
                    for c in range(clusters.widths[k]):
                        pull += forms[m, shared[k, s], c] * clusters.means[at + cell, c]
                    effect[s] -= clusters.size[first + cell] * weights[k, s] * pull
            solve_lower(chol, effect, q)
        solve_upper(chol, effect, q)
        for cell in range(n_cells):
            m = clusters.pattern[first + cell]
            k = clusters.level[m]
            for c in range(clusters.widths[k]):
                row[c] = clusters.means[at + cell, c] if r < n_means else 0.0
            for s in range(q):
                row[shared[k, s]] += weights[k, s] * effect[s]
            for c in range(clusters.widths[k]):
                weight = clusters.size[first + cell] * row[c]
                if weight != 0.0:
                    for j in range(c + 1):
                        clusters.scatters[m, c, j] += weight * row[j]
    return entropy


@inner_kernel
def _add_completed(clusters: Clusters, m: int) -> None:
    """Fill in a pattern's missing columns, the last eliminated first, and add its scatter to its level's."""
    scatter, regressions, row, k = clusters.scatters[m], clusters.regressions, clusters.row, clusters.level[m]
    width = clusters.widths[k]
    for c in range(width):
        for j in range(c):
            scatter[j, c] = scatter[c, j]
    for e in range(clusters.first_missing[m + 1] - 1, clusters.first_missing[m] - 1, -1):
        h, square = clusters.missing[e], clusters.n_rows[m] / clusters.pivots[e]
        for c in range(width):
            product = 0.0
            for j in range(width):
                product += regressions[e, j] * scatter[c, j]
            row[c] = product
            square += regressions[e, c] * product
        for c in range(width):
            scatter[h, c] = scatter[c, h] = row[c]
        scatter[h, h] = square
    for c in range(width):
        for j in range(width):
            clusters.expected[k, c, j] += scatter[c, j]
