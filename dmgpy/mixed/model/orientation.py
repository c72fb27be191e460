"""The sign of each latent in the standardised solution.

A marker gives its latent a sign only as far as the data show that it loads at all. Under a weak one the posterior has
the latent both ways round, and the other loadings would average to about 0.
"""

import numpy as np

from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import children_first

SETTLED = 0.99
"""A marker that has one sign in this share of the draws decides which way its latent runs."""


def implied_sd(specification: Specification, values: np.ndarray) -> np.ndarray:
    """By draw and variable, the implied standard deviation, found block by block."""
    index, variances = specification.graph.index, np.empty((len(values), len(specification.variables)))
    for block in specification.blocks:
        variances[:, [index[name] for name in block.graph.vertices]] = block.equations.summed_covariance(values)[1]
    return np.sqrt(variances.clip(0))


def oriented_scales(specification: Specification, values: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Each draw's standard deviations `sd`, negative for a latent that the draw has reversed.

    A draw's side is that of its standardised loadings along their first principal axis over all the draws. The side to
    keep is the marker's or, if that is not `SETTLED`, the one on which the loadings have a positive sum.
    """
    index, latent, scales = specification.graph.index, set(specification.latent), sd
    for name in children_first(specification):
        edges = [edge for edge in specification.loadings(name) if edge.value != 0]
        if not specification.marker(name) or all(edge.value for edge in edges):
            continue
        to_columns = [edge for edge in edges if edge.target not in latent]
        edges = to_columns if len(to_columns) > 1 else edges
        with np.errstate(all="ignore"):
            ratios = sd[:, [index[name]]] / scales[:, [index[edge.target] for edge in edges]]
            loadings = np.nan_to_num(values[:, [specification.position[edge] for edge in edges]] * ratios).clip(-1, 1)
        axis = np.linalg.eigh(loadings.T @ loadings)[1][:, -1]
        sides = np.where(loadings @ axis < 0, -1.0, 1.0)
        is_settled = abs(sides.mean()) >= 2 * SETTLED - 1
        signs = sides * np.copysign(1, sides.mean() if is_settled else axis.sum())
        if (signs < 0).any():
            scales = sd.copy() if scales is sd else scales
            scales[:, index[name]] *= signs
    return scales
