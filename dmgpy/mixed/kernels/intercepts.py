"""The exact draw of the intercepts that the density integrates out."""

import math

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.gaussian import NO_VALUE, gaussian_term
from dmgpy.mixed.kernels.log_density import D_ROW, MEAN_FACTOR, MEAN_SLOPE, OFFSET, Terms, Work


@inner_kernel
def draw_intercepts(terms: Terms, work: Work, rng: np.random.Generator, intercepts: np.ndarray) -> None:
    """Draw the intercepts of the centred variables, at the point whose density `work` was last used to evaluate.

    The means z satisfy A z = mu + e, with e = C xi / sqrt(n) the errors' mean. Draw xi and mu from their priors, and
    correct both by the least-squares fit to the data (Matheron's rule). Then mu = A z - e, which loses no digits
    however wide its prior.
    """
    arrows, (start, column), panel = terms.arrows, terms.pattern, work.average
    offset, xi, factor, root_share = work.vectors[OFFSET], work.vectors[D_ROW], work.factor, terms.means.root_share
    if not terms.means.any_free:
        for i in range(len(offset)):
            intercepts[i] = offset[i]
        return
    for i in range(len(offset)):
        xi[i] = rng.standard_normal()
        offset[i] += math.sqrt(terms.means.variance[i]) * rng.standard_normal()
        for e in range(start[i], start[i + 1]):
            offset[i] += factor[e] * xi[column[e]] * root_share[e]
    chol, unused = work.entries[MEAN_FACTOR], work.entries[MEAN_SLOPE]
    gaussian_term(arrows, terms.pattern, work.slots, chol, offset, panel, work.slopes, unused, NO_VALUE)
    for i in range(len(offset)):
        for e in range(start[i], start[i + 1]):
            xi[column[e]] += factor[e] * panel.weighted[i, 0] * root_share[e]
    for i in range(len(offset)):
        intercepts[i] = panel.z[i, 0]
        for e in range(start[i], start[i + 1]):
            intercepts[i] -= factor[e] * xi[column[e]] * root_share[e]
    for e in range(len(arrows.child)):
        intercepts[arrows.child[e]] -= work.slots[e] * panel.z[arrows.parent[e], 0]
