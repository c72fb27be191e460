"""Missing values integrated out of the sampler's density, where imputing them would mix slowly.

If a column lacks the share f of its values, a chain that imputes them has the autocorrelation time (1 + f) / (1 - f).
The E step of `kernels.clusters` needs no imputation, but each gradient then costs a few matrices for each pattern. The
blocks are its levels, and there is no cluster.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dmgpy.mixed.model.moments import ClusterMoments, Moments
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.levels.moments import MOST_CELLS
from dmgpy.mixed.observation.patterns import find_patterns, pattern_order

LEAST_SHARE = 0.25
"""While no column lacks so much, imputing is quick enough."""
GRADIENTS = 4
"""About so many go into a step of either chain."""


def integrated_moments(observations: Sequence[Observations], centres: Mapping[str, float]) -> list[Moments] | None:
    """Each block's moments, the first with the statistics of all their patterns about the `centres`; or None if
    imputing is quicker, or the only way."""
    moments = [block.moments for block in observations]
    share = max(1 - block.counts.min(initial=block.n) / block.n for block in moments)
    if share < LEAST_SHARE or any(b.gaussian_rows is None and not b.moments.sufficient for b in observations):
        return None
    origins = [np.array([centres[name] for name in block.block.observed]) for block in observations]
    patterns = [(k, *pattern) for k, block in enumerate(observations) for pattern in _patterns(block, origins[k])]
    width, counts = 1 + max(map(len, origins)), np.array([count for _, count, _ in patterns])
    missing = np.array([np.pad(np.isnan(rows[0]), (0, width - rows.shape[1])) for *_, rows in patterns])
    if len(patterns) * width**2 > MOST_CELLS or not _is_quicker(missing, counts, share, len(moments)):
        return None
    known = (np.pad(np.nan_to_num(rows), [(0, 0), (0, width - rows.shape[1])]) for *_, rows in patterns)
    level, pooled = np.array([k for k, *_ in patterns]), np.array([rows.T @ rows for rows in known])
    statistics = ClusterMoments.of_patterns(origins, level, missing, counts, pooled)
    return [replace(moments[0], clusters=statistics), *moments[1:]]


def _patterns(block: Observations, origin: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each pattern's number of rows, and rows with its scatter: a 1, and then the columns less their `origin`."""
    table, moments = block.gaussian_rows, block.moments
    if table is None:
        variances, axes = np.linalg.eigh(moments.correlation)
        deviations = (axes * np.sqrt(moments.scatter_weight * variances.clip(0))).T * moments.sd
        mean = np.sqrt(moments.total_weight) * np.append(1.0, moments.mean - origin)
        return [(moments.n, np.vstack([mean, np.pad(deviations, [(0, 0), (1, 0)])]))]
    rows = np.column_stack([np.ones(len(table)), table[pattern_order(np.isnan(table))] - origin])
    return [(len(part), part) for part in np.split(rows, find_patterns(np.isnan(rows)).first_row[1:-1])]


def _is_quicker(missing: np.ndarray, counts: np.ndarray, share: float, n_blocks: int) -> bool:
    """By the operations on rows for an effective draw, from each pattern's missing columns and number of rows."""
    width, n_missing = missing.shape[1], missing.sum(axis=1)
    density, completion = 15 * width * n_blocks, width**2 * n_blocks
    expecting = width * (3 + 3 * n_missing).sum()
    imputing = 10 * counts.clip(max=width) @ n_missing
    time = (1 + share) / (1 - share) if share < 1 else np.inf
    return bool(GRADIENTS * (density + completion + expecting) < time * (GRADIENTS * density + completion + imputing))
