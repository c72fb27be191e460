"""Two levels in the density, with the cluster effects and the missing values integrated out.

Given those, each level is a block of complete rows. So by Fisher's identity the marginal density has the gradient of
the complete one on the expected scatters, and its value plus the entropy of what is unknown.

An ordinal variable's underlying values are data here, as a chain last drew them. The point gives them a location and
a scale: they become offset + ratio * y, and their cluster effects ratio * b. The E step is taken on y and b, under
precisions P that include the change. With S its expected scatter, the gradient of -tr(P S) / 2 in the offset of
column c is -(P S)[c, 0] / ratio, and in its ratio -(P S)[c, c] / ratio.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inlined, inner_kernel
from dmgpy.mixed.kernels.clusters import Clusters, expect_scatters
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import NO_VALUE, Arrows, Panel, gaussian_term
from dmgpy.mixed.kernels.rows import dot_rows, set_row
from dmgpy.mixed.kernels.scatter import set_moments, set_precision

LEVEL, COLUMN, SCALE, IS_EFFECT = range(4)


class Levels(NamedTuple):
    """The `clusters` in a target. Level k has the variables `observed[k]`, and the equations from `bounds[k]` to the
    next. `constant` takes the effects' entropy to the data's units, and `unit` is the identity as a panel of data.

    Each row of `stretched` is a LEVEL's COLUMN that moves with an ordinal SCALE, and says whether it IS_EFFECT. `held`
    has each scale's location and scale as the clusters hold its values.
    """

    clusters: Clusters
    observed: np.ndarray
    bounds: np.ndarray
    constant: float
    unit: Panel
    stretched: np.ndarray
    held: np.ndarray


@inner_kernel
def expect_levels(
    levels: Levels,
    arrows: Arrows,
    pattern: Pattern,
    slots: np.ndarray,
    factor: np.ndarray,
    intercepts: np.ndarray,
    scatter: np.ndarray,
    average: np.ndarray,
    slopes: np.ndarray,
    with_value: bool,
) -> float:
    """Fill in each level's expected `average` and the root of its expected `scatter`, and add to `slopes` the gradient
    in the ordinal locations and scales. Returns the entropy."""
    clusters, none, first_scale = levels.clusters, factor[:0], len(slots) - 2 * len(levels.held)
    for e in range(len(levels.stretched)):
        i, offset, ratio = _stretch(levels, e, slots)
        levels.unit.z[i, 0], levels.unit.z[i, levels.stretched[e, COLUMN]] = offset, ratio
    gaussian_term(arrows, pattern, slots, factor, intercepts, levels.unit, none, none, NO_VALUE)
    for k in range(len(clusters.widths)):
        set_precision(
            clusters.precisions[k], clusters.widths[k], levels.unit.white, levels.bounds[k], levels.bounds[k + 1]
        )
    entropy = levels.constant + expect_scatters(clusters, with_value)

    for e in range(len(levels.stretched)):
        k, c, at = levels.stretched[e, LEVEL], levels.stretched[e, COLUMN], first_scale + 2 * levels.stretched[e, SCALE]
        precision, expected, ratio = clusters.precisions[k], clusters.expected[k], _stretch(levels, e, slots)[2]
        d_log_ratio = -dot_rows(precision, c, expected, c)
        if levels.stretched[e, IS_EFFECT]:
            entropy += expected[0, 0] * math.log(ratio)
            d_log_ratio += expected[0, 0]
        else:
            d_offset = -dot_rows(precision, c, expected, 0) / ratio
            d_log_ratio -= d_offset * ratio * levels.held[levels.stretched[e, SCALE], 0]
            slopes[at] += d_offset
        slopes[at + 1] += d_log_ratio / slots[at + 1]
    for k in range(len(clusters.widths)):
        set_moments(clusters.expected[k], clusters.widths[k], levels.observed[k], average, scatter)
    for e in range(len(levels.stretched)):
        i, offset, ratio = _stretch(levels, e, slots)
        average[i, 0] = offset + ratio * average[i, 0]
        set_row(scatter, i, ratio, scatter, i)
    return entropy


@inlined
def _stretch(levels: Levels, e: int, slots: np.ndarray) -> tuple[int, float, float]:
    """The variable in row e of `stretched`, with its offset and its ratio."""
    entry = levels.stretched[e]
    at, held = len(slots) - 2 * (len(levels.held) - entry[SCALE]), levels.held[entry[SCALE]]
    ratio = slots[at + 1] / held[1]
    offset = 0.0 if entry[IS_EFFECT] else slots[at] - ratio * held[0]
    return levels.observed[entry[LEVEL], entry[COLUMN] - 1], offset, ratio
