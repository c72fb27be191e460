"""The exact draw of the intercepts that the density integrates out."""

import math

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.mixed.kernels.gaussian import NO_VALUE, gaussian_term
from dmgpy.mixed.kernels.log_density import D_ROW, MEAN_FACTOR, MEAN_SLOPE, OFFSET, Terms, Work

OVERRELAXATION = -0.4
"""The correlation of a direct draw's noise between steps: about that of the coordinates, under the Hamiltonian move."""


@inner_kernel
def overrelaxed(normal: float, rng: np.random.Generator) -> float:
    """A reversible step for a standard normal variate."""
    return OVERRELAXATION * normal + math.sqrt(1.0 - OVERRELAXATION**2) * rng.standard_normal()


@inner_kernel
def draw_intercepts(
    terms: Terms, work: Work, rng: np.random.Generator, intercepts: np.ndarray, is_afresh: bool
) -> None:
    """Draw the intercepts of the centred variables, at the point whose density `work` was last used to evaluate.

    The means z satisfy A z = mu + e, with e = C xi / sqrt(n) the errors' mean. Draw xi and mu from their priors, and
    correct both by the least-squares fit to the data (Matheron's rule). Then mu = A z - e, which loses no digits
    however wide its prior.

    The standard normal noise behind xi and mu is independent of all else in the posterior, so it may follow an
    autoregression from step to step. After data were drawn given the intercepts it is not, and must be drawn afresh.
    """
    arrows, (start, column), panel = terms.arrows, terms.pattern, work.average
    offset, xi, factor, root_share = work.vectors[OFFSET], work.vectors[D_ROW], work.factor, terms.means.root_share
    if not terms.means.any_free:
        for i in range(len(offset)):
            intercepts[i] = offset[i]
        return
    noise = work.noise
    for i in range(len(offset)):
        for k in range(2 if terms.means.variance[i] > 0.0 else 1):
            noise[i, k] = rng.standard_normal() if is_afresh else overrelaxed(noise[i, k], rng)
        xi[i] = noise[i, 0]
        offset[i] += math.sqrt(terms.means.variance[i]) * noise[i, 1]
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
