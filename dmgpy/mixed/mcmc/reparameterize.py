"""The sampler's own coordinates, in which a factor model's posterior is closer to Gaussian.

The data pin down loading^2 * (the factor's variance) + (the error variance). That ridge curves sharply in loadings and
log variances. So a loading is taken on the standardised factor (and, for an ordinal item, on the standardised item),
and an indicator's error variance as it is, turning to its log only within a few standard errors of zero.
"""

import copy
import math

import numpy as np

from dmgpy.mixed.target.density import Target

KNEE = 1.5
"""In units of 1 / sqrt(n): about a standard error of a standardised indicator's error variance."""


def straightened(target: Target) -> Target:
    specification, coordinates = target.specification, target.terms.coordinates
    up, down, knee = coordinates.up.copy(), coordinates.down.copy(), coordinates.knee.copy()
    graph, latent, n_ordinal = specification.graph.directed, set(specification.latent), len(specification.ordinal)
    scales = {name: target.size - n_ordinal + k for k, name in enumerate(specification.ordinal)}
    for k, (first, *others) in enumerate(target.ties, n_ordinal):
        if first.kind == "variance" and first.target not in latent and latent.intersection(graph.pred[first.target]):
            knee[k] = KNEE / math.sqrt(target.sample.n)
        if first.kind == "coefficient" and not others:
            up[k] = scales.get(first.target, target.size)
            if first.source in latent and not graph.pred[first.source]:
                down[k] = coordinates.coordinate[target.layout.slot[specification.variance(first.source)]]
    other = copy.copy(target)
    other.terms = target.terms._replace(coordinates=coordinates._replace(up=up, down=down, knee=knee))
    return other


def straighten(target: Target, point: np.ndarray) -> np.ndarray:
    """A plain target's point, in the coordinates of the straightened `target`."""
    coordinates = target.terms.coordinates
    logs, bent = np.append(point, 0.0), coordinates.knee > 0
    moved = point * np.exp(logs[coordinates.down] / 2 - logs[coordinates.up])
    knees = np.exp(point[bent]) / coordinates.knee[bent]
    moved[bent] = knees + np.log(-np.expm1(-knees))
    return moved
