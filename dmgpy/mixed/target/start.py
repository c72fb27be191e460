"""Starting points: a rough estimate from the correlations, and points scattered about it."""

import math
from collections.abc import Iterator

import numpy as np

from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.units import children_first
from dmgpy.mixed.target.density import Target

_RIDGE = 0.1


def proxies(specification: Specification, block: Block, sample: Moments) -> np.ndarray:
    """Each of a block's variables as a combination of the standardised columns, of unit variance.

    A latent's is the first principal component of its observed children (or, with none, of its latent ones), signed to
    go with its marker or its first child.
    """
    index, p = block.graph.index, len(block.observed)
    weights = np.eye(len(index), p)
    for name in children_first(block):
        loadings = [loading for loading in specification.loadings(name) if loading.value != 0]
        lead = specification.marker(name) or next(iter(loadings), None)
        chosen = [loading for loading in loadings if index[loading.target] < p or loading is lead]
        chosen = chosen if len(chosen) > 1 else loadings
        if lead:
            children = weights[[index[loading.target] for loading in chosen]]
            eigenvalues, vectors = np.linalg.eigh(children @ sample.correlation @ children.T)
            sign = math.copysign(1, vectors[chosen.index(lead), -1] * (lead.value or 1))
            weights[index[name]] = sign * vectors[:, -1] @ children / math.sqrt(max(eigenvalues[-1], 1e-6))
    return weights


def proxy_correlations(target: Target) -> Iterator[tuple[Block, np.ndarray]]:
    """Each block, with those of its variables' proxies. For the prior alone, the columns are uncorrelated."""
    for k, block in enumerate(target.specification.blocks):
        p = len(block.observed)
        sample = target.moments[k] if target.moments else Moments(1, np.zeros(p), np.ones(p), np.eye(p))
        weights = proxies(target.specification, block, sample)
        yield block, weights @ sample.correlation @ weights.T


def rough_estimate(target: Target) -> np.ndarray:
    """A point with no covariances, and coefficients from ridge regressions among the proxies."""
    estimate: dict[tuple[str, str], float] = {}
    for block, correlation in proxy_correlations(target):
        estimate |= _ridge_estimates(target.specification, block, correlation)
    point = np.zeros(target.size)
    for k, first in enumerate(target.leaders, len(target.ordinal)):
        if first.kind in ("coefficient", "variance"):
            point[k] = estimate[first.source, first.target] - target.coordinates.base[target.layout.slot[first]]
    target.whiten_regressions(point[None])
    return point


def _ridge_estimates(
    specification: Specification, block: Block, correlation: np.ndarray
) -> dict[tuple[str, str], float]:
    """By their ends, the coefficients and the log variances."""
    index = block.graph.index
    sd = np.array([math.sqrt(2) if name in specification.ordinal else 1.0 for name in index])
    for name in block.latent:
        if marker := specification.marker(name):
            sd[index[name]] = 0.85 * max(abs(correlation[index[name], index[marker.target]]), 0.2)
    estimate: dict[tuple[str, str], float] = {}
    for name, i in index.items():
        parents = specification.graph.parents(name)
        rows = [index[parent] for parent in parents]
        slopes = np.linalg.solve(correlation[np.ix_(rows, rows)] + _RIDGE * np.eye(len(rows)), correlation[rows, i])
        estimate |= {(parent, name): b for parent, b in zip(parents, slopes * sd[i] / sd[rows], strict=True)}
        estimate[name, name] = math.log(sd[i] ** 2 * max(1 - slopes @ correlation[rows, i], 0.2))
    return estimate


def scatter(target: Target, work: Work, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """A random point about `point`: at a spread of 1, coefficients change by a third and variances by e or so.

    Where V is then not positive definite, as fixed or tied covariances allow, the variances grow and the rest shrink.
    """
    noise = rng.standard_normal((2, target.size))
    positive = np.arange(target.size) >= target.coordinates.first_positive
    for attempt in range(20):
        size = spread / 2**attempt
        linear = point * np.exp(0.3 * size * noise[0]) + 0.1 * size * noise[1]
        scattered = np.where(positive, point + size * noise[0] + attempt, linear)
        if target.evaluate(work, scattered[None])[0][0] > -math.inf:
            break
    return scattered
