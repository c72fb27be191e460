"""A two-level sample in standard units: the arrays behind `kernels.clusters`."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.mixed.kernels.clusters import Clusters, Levels
from dmgpy.mixed.model.moments import ClusterMoments, Moments
from dmgpy.mixed.target.layout import Layout


def new_levels(moments: Sequence[Moments], layout: Layout, centre: np.ndarray, scale: np.ndarray) -> Levels | None:
    """For one thread of a target, if its two blocks are levels."""
    if not (moments and (sample := moments[0].clusters)):
        return None
    clusters = new_clusters(sample, *([units[rows] for rows in layout.observed] for units in (centre, scale)))
    width, effects = len(clusters.row), sample.shared[1]
    observed = np.array([np.pad(rows, (0, width - len(rows))) for rows in layout.observed])
    constant = moments[1].counts[effects] @ np.log(scale[observed[1, effects]] * math.sqrt(2 * math.pi))
    return Levels(clusters, observed, np.array(layout.block_bounds), float(constant), layout.identity_panel(width))


def new_clusters(sample: ClusterMoments, centres: Sequence[np.ndarray], scales: Sequence[np.ndarray]) -> Clusters:
    """From each level's centres and scales. A column at both is centred on the sum of its parts' centres."""
    (inner, outer), width, q = sample.shared, sample.means.shape[1], sample.shared.shape[1]
    shifts, units = np.zeros((2, width)), np.ones((2, width))
    for k, scale in enumerate(scales):
        shifts[k, 1 : 1 + len(scale)], units[k, 1 : 1 + len(scale)] = sample.origins[k] - centres[k], scale
    shifts[0, 1 + inner] -= centres[1][outer]
    shifts[1, 1 + outer] = 0.0
    levels, pattern_units = sample.level[sample.pattern_of_mean], units[sample.level]
    n_missing = int(sample.missing.sum())
    return Clusters(
        widths=np.array([1 + len(scale) for scale in scales]),
        shared=np.ascontiguousarray(sample.shared + 1),
        weights=np.array([-scales[1][outer] / scales[0][inner], np.ones(q)]),
        level=sample.level,
        n_rows=sample.n_rows.astype(float),
        first_missing=np.cumsum([0, *sample.missing.sum(axis=1)]),
        missing=np.nonzero(sample.missing)[1].copy(),
        pooled=sample.pooled / pattern_units[:, None] / pattern_units[:, :, None],
        counts=sample.counts.astype(float),
        first_cell=sample.first_cell,
        pattern=sample.pattern,
        size=sample.size.astype(float),
        first_mean=sample.first_mean,
        means=(sample.means + sample.means[:, :1] * shifts[levels]) / units[levels],
        precisions=np.zeros((2, width, width)),
        expected=np.zeros((2, width, width)),
        forms=np.zeros_like(sample.pooled),
        scatters=np.zeros_like(sample.pooled),
        regressions=np.zeros((n_missing, width)),
        pivots=np.zeros(n_missing),
        chol=np.zeros((q, q)),
        effect=np.zeros(q),
        row=np.zeros(width),
    )
