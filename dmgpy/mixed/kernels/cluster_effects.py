"""Ordinal variables at two levels: the cluster effects in a chain's table.

Given its cluster's effects b, a row (1, y, b) has a Gaussian density like any other, so its unknown values are drawn
as at one level. The effects serve only for that. The completed rows are then reduced to statistics of y alone, and
the parameters move with the effects integrated out. As the effects are drawn afresh after each such move, the chain
is a partially collapsed Gibbs sampler (van Dyk and Park, 2008), and exact.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.levels import Levels
from dmgpy.mixed.kernels.ordinal import Ordinal
from dmgpy.mixed.kernels.regular_clusters import PULL, SIZE
from dmgpy.mixed.kernels.rows import add_row, dot_rows, multiply_rows, set_row


class ClusterRows(NamedTuple):
    """The table's first block is the level within, and holds each row's effects from the column `first_effect` on.
    Its second has a row for each cluster, and clusters are numbered as those rows are.

    `cluster` is that of each row within, `sizes` counts each cluster's, and `sums` has room for their sum. All the
    clusters are regular, and their lanes are in this `order`, which is by size.
    """

    first_effect: int
    cluster: np.ndarray
    sizes: np.ndarray
    order: np.ndarray
    sums: np.ndarray
    change: np.ndarray


@inner_kernel
def draw_effects(
    rows: ClusterRows | None,
    levels: Levels | None,
    values: np.ndarray,
    precisions: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Redraw each cluster's effects given its rows, as `kernels.conditional` does missing values."""
    if rows is None or levels is None:
        return
    shared, weights, chol, change = (
        levels.clusters.shared,
        levels.clusters.weights[0],
        levels.clusters.chol,
        rows.change,
    )
    within, between, q, size = precisions[0], precisions[1], len(change), 0.0
    of_clusters = values[len(rows.cluster) :]
    _sum_rows(rows, values)
    for j in rows.order:
        if rows.sizes[j] != size:
            size = rows.sizes[j]
            for s in range(q):
                for t in range(s + 1):
                    of_rows = size * weights[s] * weights[t] * within[shared[0, s], shared[0, t]]
                    chol[s, t] = of_rows + between[shared[1, s], shared[1, t]]
            if not cholesky(chol, q):
                break
        for s in range(q):
            of_rows = weights[s] * dot_rows(within, shared[0, s], rows.sums, j)
            change[s] = -of_rows - dot_rows(between, shared[1, s], of_clusters, j)
        solve_lower(chol, change, q)
        for s in range(q):
            change[s] += rng.standard_normal()
        solve_upper(chol, change, q)
        for s in range(q):
            of_clusters[j, shared[1, s]] += change[s]
    for r in range(len(rows.cluster)):
        for s in range(q):
            values[r, rows.first_effect + s] = of_clusters[rows.cluster[r], shared[1, s]]


@inner_kernel
def reduce_clusters(
    rows: ClusterRows | None,
    levels: Levels | None,
    values: np.ndarray,
    ordinal: Ordinal,
    average: np.ndarray,
    root: np.ndarray,
) -> None:
    """Give `levels` the completed table's statistics, from each block's `average` and the `root` of its scatter."""
    if rows is None or levels is None:
        return
    clusters, regular = levels.clusters, levels.clusters.regular
    within, between, widths = regular.columns[0], regular.columns[1], clusters.widths
    _sum_rows(rows, values)
    for lane, j in enumerate(rows.order):
        for c in range(widths[0]):
            within[c, lane] = rows.sums[j, c] / rows.sizes[j]
        for c in range(widths[1]):
            between[c, lane] = values[len(rows.cluster) + j, c]
    for k in range(2):
        _set_scatter(clusters.settled[k], widths[k], clusters.n_rows[k], levels.observed[k], average, root)
    for h in clusters.shared[1]:
        set_row(between, h, 0.0, between, 0)
        set_row(clusters.settled[1], h, 0.0, clusters.settled[1], 0)
    for h in clusters.shared[0]:
        multiply_rows(regular.spare, PULL, within, h, regular.constants, SIZE)
        for c in range(widths[0]):
            clusters.settled[0, h, c] -= dot_rows(regular.spare, PULL, within, c)
    for s in range(len(ordinal.moments)):
        scale = ordinal.coordinates[s, 0]
        if scale >= 0:
            levels.held[scale, 0], levels.held[scale, 1] = ordinal.moments[s, 0], ordinal.moments[s, 1]


@inner_kernel
def _sum_rows(rows: ClusterRows, values: np.ndarray) -> None:
    for j in range(len(rows.sizes)):
        set_row(rows.sums, j, 0.0, values, 0)
    for r in range(len(rows.cluster)):
        add_row(rows.sums, rows.cluster[r], 1.0, values, r)


@inner_kernel
def _set_scatter(
    scatter: np.ndarray, size: int, n: float, observed: np.ndarray, average: np.ndarray, root: np.ndarray
) -> None:
    """The inverse of `set_moments`."""
    scatter[0, 0] = n
    for c in range(1, size):
        i = observed[c - 1]
        scatter[0, c] = scatter[c, 0] = n * average[i, 0]
        for d in range(1, c + 1):
            total = n * average[i, 0] * average[observed[d - 1], 0]
            for j in range(d):
                total += root[i, j] * root[observed[d - 1], j]
            scatter[c, d] = scatter[d, c] = total
