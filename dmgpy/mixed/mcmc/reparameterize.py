"""The sampler's coordinates, in which a factor model's posterior is closer to Gaussian.

The data pin down loading^2 * (the factor's variance) + (the error variance). That ridge curves sharply in loadings and
log variances. So a loading is taken on the standardised factor (and, for an ordinal item, on the standardised item),
and an indicator's error variance as it is, turning to its log only within a few standard errors of zero. So is a
cluster effect's, which the data also measure with additive noise.
"""

import copy
import math

import numpy as np

from dmgpy.mixed.target.density import Target

SOFTPLUS = 1.5
"""In units of 1 / sqrt(n): about a standard error of a standardised indicator's error variance."""


def reparameterized(target: Target) -> Target:
    specification, coordinates = target.specification, target.coordinates
    times, over_root, softplus = coordinates.times.copy(), coordinates.over_root.copy(), coordinates.softplus.copy()
    graph, latent = specification.graph.directed, set(specification.latent)
    first_scale = target.size - len(target.ordinal)
    scales = {name: k for k, names in enumerate(target.ordinal, first_scale) for name in names}
    coordinate = {parameter: target.leaders[tie[0]] for tie in target.ties for parameter in tie}
    nearly_tied = {parameter for tie in specification.approximate_ties for parameter in tie}
    for first, *others in target.ties:
        k = coordinate[first]
        is_indicator = first.target not in latent and latent.intersection(graph.pred[first.target])
        if first.kind == "variance" and (is_indicator or first.target in specification.cluster_effects):
            softplus[k] = SOFTPLUS / math.sqrt(target.terms.n[target.layout.row[first.target]])
        if first.kind == "coefficient":
            shared, *different = {scales.get(parameter.target, target.size) for parameter in (first, *others)}
            times[k] = target.size if different else shared
            if first.source in latent and not (others or first in nearly_tied or graph.pred[first.source]):
                over_root[k] = coordinate.get(specification.variance(first.source), target.size)
    other = copy.copy(target)
    other.coordinates = coordinates._replace(times=times, over_root=over_root, softplus=softplus)
    other.terms = target.terms._replace(coordinates=other.coordinates)
    return other


def to_reparameterized(target: Target, point: np.ndarray) -> np.ndarray:
    """A plain target's point, in the coordinates of the reparameterised `target`."""
    coordinates = target.coordinates
    logs, is_soft = np.append(point, 0.0), coordinates.softplus > 0
    moved = point * np.exp(logs[coordinates.over_root] / 2 - logs[coordinates.times])
    ratios = np.exp(point[is_soft]) / coordinates.softplus[is_soft]
    moved[is_soft] = ratios + np.log(-np.expm1(-ratios))
    return moved
