"""The sampler's coordinates, in which a factor model's posterior is closer to Gaussian.

The data pin down loading^2 * (the factor's variance) + (the error variance). That ridge curves sharply in loadings and
log variances. So a loading is taken on the standardised factor (and, for an ordinal item, on the standardised item),
and an indicator's error variance nearly as it is. So are a cluster effect's and a latent disturbance's, which the data
also measure with additive noise. Where such a variance may be zero, its posterior is a Gaussian cut off there: a smooth
ramp turns the cut into a Gaussian tail, where a log would make an exponential one, which the Hamiltonian move crosses
slowly.
"""

import copy
import math

import numpy as np
from scipy.special import ndtr

from dmgpy.mixed.target.density import Target

RAMP = 0.8
"""In units of 1 / sqrt(n): about a standard error of a standardised indicator's error variance."""


def reparameterized(target: Target) -> Target:
    specification, coordinates = target.specification, target.coordinates
    times, over_root, ramp = coordinates.times.copy(), coordinates.over_root.copy(), coordinates.ramp.copy()
    graph, latent = specification.graph.directed, set(specification.latent)
    first_scale = target.size - len(target.ordinal)
    scales = {name: k for k, names in enumerate(target.stretched, first_scale) for name in names}
    coordinate = {parameter: target.leaders[tie[0]] for tie in target.ties for parameter in tie}
    nearly_tied = {parameter for tie in specification.approximate_ties for parameter in tie}
    for first, *others in target.ties:
        k = coordinate[first]
        parents = graph.pred[first.target]
        is_noisy = bool(parents if first.target in latent else latent.intersection(parents))
        if first.kind == "variance" and (is_noisy or first.target in specification.cluster_effects):
            ramp[k] = RAMP / math.sqrt(target.n_seen[first.target])
        if first.kind == "coefficient":
            shared, *different = {scales.get(parameter.target, target.size) for parameter in (first, *others)}
            if shared < target.size and not different:
                times[k] = shared
            if first.source in latent and not (others or first in nearly_tied or graph.pred[first.source]):
                over_root[k] = coordinate.get(specification.variance(first.source), target.size)
    other = copy.copy(target)
    other.coordinates = coordinates._replace(times=times, over_root=over_root, ramp=ramp)
    other.terms = target.terms._replace(coordinates=other.coordinates)
    return other


def to_reparameterized(target: Target, point: np.ndarray) -> np.ndarray:
    """A plain target's point, in the coordinates of the reparameterised `target`."""
    coordinates = target.coordinates
    logs, has_ramp = np.append(point, 0.0), coordinates.ramp > 0
    is_new = coordinates.times != coordinates.over_root  # a wide regression's are alike in both targets
    moved = point * np.exp(np.where(is_new, logs[coordinates.over_root] / 2 - logs[coordinates.times], 0.0))
    moved[has_ramp] = _inverse_ramp(np.log1p(np.exp(point[has_ramp])) / coordinates.ramp[has_ramp])
    return moved


def _inverse_ramp(heights: np.ndarray) -> np.ndarray:
    """By Newton's method on log r(x), which is concave, from below."""
    heights = heights.clip(1e-250)
    x = np.where(heights > 1, heights - 0.5, -np.sqrt(-2 * np.log(heights.clip(max=1))))
    for _ in range(6):
        mass = ndtr(x)
        smoothed = x * mass + np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
        x += np.log(heights / smoothed) * smoothed / mass
    return x
