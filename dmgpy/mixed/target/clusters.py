"""A two-level sample in standard units: the arrays behind `kernels.clusters` and `kernels.levels`."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.mixed.kernels.clusters import Clusters
from dmgpy.mixed.kernels.levels import Levels
from dmgpy.mixed.kernels.regular_clusters import IS_MEAN, ONE, PULL, SIZE, RegularClusters
from dmgpy.mixed.kernels.rows import padded
from dmgpy.mixed.model.moments import ClusterMoments, Moments
from dmgpy.mixed.target.layout import Layout, indices


def new_levels(
    moments: Sequence[Moments], layout: Layout, centre: np.ndarray, scale: np.ndarray, stretched: Sequence[list[str]]
) -> Levels | None:
    """For one thread of a target, if its moments have clusters. `stretched` has each ordinal scale's variables."""
    if not (moments and (sample := moments[0].clusters)):
        return None
    clusters = new_clusters(sample, *([units[rows] for rows in layout.observed] for units in (centre, scale)))
    width, effects = clusters.widths.max(), sample.shared[-1]
    observed = np.array([np.pad(rows, (0, width - len(rows))) for rows in layout.observed])
    constant = moments[-1].counts[effects] @ np.log(scale[observed[-1, effects]] * math.sqrt(2 * math.pi))
    number = {layout.row[name]: s for s, names in enumerate(stretched) for name in names}
    columns = [
        (k, c + 1, number[i], k == 1 and c in effects)
        for k, rows in enumerate(layout.observed)
        for c, i in enumerate(rows)
        if i in number
    ]
    return Levels(
        clusters,
        observed,
        np.array(layout.block_bounds),
        float(constant),
        layout.identity_panel(int(width)),
        stretched=np.array(columns, dtype=np.int64).reshape(-1, 4),
        held=np.tile([0.0, 1.0], (len(stretched), 1)),
    )


def new_clusters(sample: ClusterMoments, centres: Sequence[np.ndarray], scales: Sequence[np.ndarray]) -> Clusters:
    """From each level's centres and scales. A column at both is centred on the sum of its parts' centres."""
    (n_levels, q), width, inner, outer = sample.shared.shape, sample.means.shape[1], sample.shared[0], sample.shared[-1]
    shifts, units = np.zeros((n_levels, width)), np.ones((n_levels, width))
    for k, scale in enumerate(scales):
        shifts[k, 1 : 1 + len(scale)], units[k, 1 : 1 + len(scale)] = sample.origins[k] - centres[k], scale
    shifts[0, 1 + inner] -= centres[-1][outer]
    shifts[-1, 1 + outer] = 0.0
    levels, pattern_units = sample.level[sample.pattern_of_mean], units[sample.level]
    means = (sample.means + sample.means[:, :1] * shifts[levels]) / units[levels]
    n_patterns, n_missing, weights = len(sample.level), int(sample.missing.sum()), np.ones((n_levels, q))
    weights[0], places = -scales[-1][outer] / scales[0][inner], _zeros(n_levels, q + 1, width)
    places[np.arange(n_levels)[:, None], np.arange(q), sample.shared + 1] = weights

    is_settled = np.abs(places).sum(axis=1)[sample.level, :width] == 0
    settled, weighted = _zeros(n_patterns, width, width), means * sample.size[sample.cell_of_mean, None]
    settled[:, :, :width] = sample.pooled / pattern_units[:, None] / pattern_units[:, :, None]
    for c in range(width):
        sums = [np.bincount(sample.pattern_of_mean, weighted[:, c] * column, n_patterns) for column in means.T]
        settled[:, c, :width] += is_settled[:, [c]] * np.transpose(sums)
    in_lanes = padded(*means.shape)
    in_lanes[:, :width] = means
    widths, is_regular = np.array([1 + len(scale) for scale in scales]), _is_regular(sample)
    return Clusters(
        widths=widths,
        shared=indices(sample.shared + 1).copy(),
        weights=weights,
        places=places,
        level=indices(sample.level),
        n_rows=sample.n_rows.astype(float),
        first_missing=np.cumsum([0, *sample.missing.sum(axis=1)]),
        missing=indices(np.nonzero(sample.missing)[1]),
        settled=settled,
        counts=sample.counts.astype(float),
        first_cell=sample.first_cell,
        pattern=indices(sample.pattern),
        size=sample.size.astype(float),
        first_mean=sample.first_mean,
        means=in_lanes,
        regular=_new_regular(sample, is_regular, means, widths),
        irregular=np.flatnonzero(~is_regular),
        precisions=_zeros(n_levels, width, width),
        expected=_zeros(n_levels, width, width),
        forms=_zeros(n_patterns, width, width),
        scatters=_zeros(n_patterns, width, width),
        spreads=np.zeros((n_patterns, q, q)),
        regressions=padded(n_missing, width),
        pivots=np.zeros(n_missing),
        chol=np.zeros((q, q)),
        effects=padded(q, int((np.diff(sample.first_mean) // np.diff(sample.first_cell)).max(initial=0)) + q),
        row=padded(1, width),
    )


def _is_regular(sample: ClusterMoments) -> np.ndarray:
    """Of each kind of cluster: whether it has just one pattern at each level, and those are the commonest such pair."""
    first, is_pair = sample.first_cell[:-1], np.diff(sample.first_cell) == 2
    if not is_pair.any():
        return is_pair
    pairs = sample.pattern[first].astype(int) * len(sample.level) + sample.pattern[first + 1]
    distinct, counts = np.unique(pairs[is_pair], return_counts=True)
    return is_pair & (pairs == distinct[counts.argmax()])


def _new_regular(
    sample: ClusterMoments, is_regular: np.ndarray, means: np.ndarray, widths: np.ndarray
) -> RegularClusters:
    first, counts, q = sample.first_cell[:-1][is_regular], sample.counts[is_regular], sample.shared.shape[1]
    within = np.flatnonzero(np.isin(sample.cell_of_mean, first))
    sizes = np.append(sample.size[sample.cell_of_mean[within]], np.repeat(sample.size[first], q))
    n_means, n_lanes, width = len(within), len(sizes), means.shape[1]
    columns, completed = _zeros(2, width + q, n_lanes), np.tile(np.arange(width), (2, 1))
    for k in range(len(widths)):
        columns[k, :width, :n_means] = means[within + k].T
        completed[k, 1 + sample.shared[k]] = widths[k] + np.arange(q)
    constants, units, shares = padded(3, n_lanes), padded(q, n_lanes), padded(q, n_lanes)
    constants[[SIZE, ONE]] = 1.0  # in the padding too, where P must have an inverse
    constants[SIZE, :n_lanes], constants[IS_MEAN, :n_means] = sizes, 1.0
    units[:, n_means:n_lanes], shares[:, n_means:n_lanes] = np.tile(np.eye(q), len(counts)), np.kron(counts, np.eye(q))
    return RegularClusters(
        patterns=indices([*sample.pattern[first[:1]], *sample.pattern[first[:1] + 1]]),
        columns=columns,
        completed=indices(completed),
        constants=constants,
        n_means=n_means,
        counts=counts.astype(float),
        units=units,
        shares=shares,
        factor=_zeros(q, q, n_lanes),
        inverses=padded(q, n_lanes),
        effects=padded(q, n_lanes),
        spare=padded(PULL + 1, n_lanes),
    )


def _zeros(count: int, n_rows: int, n_columns: int) -> np.ndarray:
    """So many matrices with padded rows."""
    rows = padded(count * n_rows, n_columns)
    return rows.reshape(count, n_rows, rows.shape[1])
