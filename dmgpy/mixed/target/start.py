"""Starting points: a rough estimate from the correlations, scattered at random, and then a climb to a mode."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.errors import InputError
from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.priors import children_first
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import BlockMetric, Metric

_RIDGE = 0.1


class Mode(NamedTuple):
    """`depth` is the log ratio of the greatest mass found with it to its own, by Laplace's approximation."""

    point: np.ndarray
    depth: float


def stand_ins(specification: Specification, sample: Moments) -> np.ndarray:
    """Each variable as a combination of the standardised columns, of unit variance.

    A latent's is the first principal component of its observed children (or, with none, of its latent ones), signed to
    go with its marker or its first child.
    """
    index, p = specification.graph.index, len(specification.observed)
    weights = np.eye(len(index), p)
    for name in children_first(specification):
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


def rough_estimate(target: Target) -> np.ndarray:
    """A point with no covariances, and coefficients from ridge regressions among the stand-ins."""
    specification, index = target.specification, target.specification.graph.index
    weights = stand_ins(specification, target.sample)
    correlation = weights @ target.sample.correlation @ weights.T
    sd = np.ones(len(index))
    for name, marked in specification.markers.items():
        sd[index[name]] = 0.85 * max(abs(correlation[index[name], index[marked]]), 0.2)
    sd[[index[name] for name in specification.ordinal]] = math.sqrt(2)
    estimate: dict[tuple[str, str], float] = {}
    for name, i in index.items():
        parents = specification.graph.parents(name)
        rows = [index[parent] for parent in parents]
        slopes = np.linalg.solve(correlation[np.ix_(rows, rows)] + _RIDGE * np.eye(len(rows)), correlation[rows, i])
        estimate |= {(parent, name): b for parent, b in zip(parents, slopes * sd[i] / sd[rows], strict=True)}
        estimate[name, name] = math.log(sd[i] ** 2 * max(1 - slopes @ correlation[rows, i], 0.2))
    point = np.zeros(target.size)
    for k, (first, *_) in enumerate(target.ties, len(specification.ordinal)):
        if first.kind in ("coefficient", "variance"):
            point[k] = estimate[first.source, first.target]
    return point


def scatter(target: Target, work: Work, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """A random point about `point`: at a spread of 1, coefficients change by a third and variances by e or so.

    Where V is then not positive definite, as fixed or tied covariances allow, the variances grow and the rest shrink.
    """
    noise, positive = (
        rng.standard_normal((2, target.size)),
        np.arange(target.size) >= target.terms.coordinates.first_positive,
    )
    for attempt in range(20):
        size = spread / 2**attempt
        linear = point * np.exp(0.3 * size * noise[0]) + 0.1 * size * noise[1]
        scattered = np.where(positive, point + size * noise[0] + attempt, linear)
        if target.evaluate(work, scattered[None])[0][0] > -math.inf:
            break
    return scattered


def climb(target: Target, work: Work, point: np.ndarray, tolerance: float = 0.02) -> tuple[np.ndarray, float]:
    """A nearby mode and its log density, by L-BFGS, to where a step gains under `tolerance`."""
    from scipy.optimize import minimize

    n, height = target.sample.n, -math.inf

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (gradient,) = target.evaluate(work, x[None])
        if value > -math.inf and np.isfinite(gradient).all():
            return (start - value) / n, gradient / -n
        return 10.0 + abs(start) / n, np.zeros(len(x))  # a wall, from which the line search backs away

    (start,), _ = target.evaluate(work, point[None])
    steep = target.size > 0
    while steep and start > height + 1:  # a restart frees a search that a wall or a change of scale has stalled
        options = {"ftol": tolerance / n, "gtol": 0.0, "maxiter": 2000}
        found = minimize(objective, point, jac=True, method="L-BFGS-B", options=options)
        point, height, start = found.x, start, target.evaluate(work, found.x[None])[0][0]
        steep = n * (found.jac @ found.jac) > 2
    return point, start


def find_modes(target: Target, work: Work, rough: np.ndarray, rng: np.random.Generator, thorough: bool) -> list[Mode]:
    """Climb from a widely scattered point and from one near `rough`; if they end apart or if `thorough`, from more."""
    found: list[tuple[np.ndarray, float]] = []
    for attempt, spread in enumerate([1.5, 0.2, *[1.5, 0.7] * 4]):
        if attempt == 2 and len(found) == 1 and not thorough:
            break
        point, height = climb(target, work, scatter(target, work, rough, spread, rng))
        if height > -math.inf and all(np.abs(point - other).max(initial=0) > 1 for other, _ in found):
            found.append((point, height))
    if not found:
        raise no_support()
    masses = np.array([height for _, height in found])
    if len(found) > 1:
        masses += [laplace(target, work, point).log_volume for point, _ in found]
    return [Mode(point, masses.max() - mass) for (point, _), mass in zip(found, masses, strict=True)]


def no_support() -> InputError:
    cause = "no error covariance matrix with the fixed variances and covariances was found to be positive definite"
    return InputError(cause, "Make the fixed covariances smaller, or free them")


def laplace(target: Target, work: Work, point: np.ndarray) -> BlockMetric:
    """The Laplace approximation at a mode, in each of the target's blocks."""
    pairs = zip(target.blocks, curvatures(target, work, point, target.blocks), strict=True)
    return BlockMetric(target.blocks, [Metric.from_curvature(point[block], own) for block, own in pairs])


def curvature(target: Target, work: Work, point: np.ndarray) -> np.ndarray:
    """Minus the Hessian of the log density."""
    return curvatures(target, work, point, [np.arange(target.size)])[0]


def curvatures(target: Target, work: Work, point: np.ndarray, blocks: list[np.ndarray]) -> list[np.ndarray]:
    """Diagonal blocks of minus the Hessian, by differences of the gradient.

    A probe moves one coordinate of every block, so that few are needed. That is exact where blocks are independent.
    """
    step = 1e-4 / math.sqrt(target.sample.n)
    probes = np.tile(point, (1 + max(map(len, blocks)), 1))
    for block in blocks:
        probes[1 + np.arange(len(block)), block] += step
    _, gradients = target.evaluate(work, probes)
    slopes = np.nan_to_num(gradients[0] - gradients[1:], posinf=0.0, neginf=0.0) / step
    return [((own := slopes[: len(block), block]) + own.T) / 2 for block in blocks]
