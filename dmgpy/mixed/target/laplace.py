"""Laplace's approximation as a partitioned metric, from differences of the gradient."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.mixed.kernels.log_density import Work
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.metric import Metric, PartitionedMetric, stretches

PROBE = 1e-4
"""The step of a difference, in units of 1 / sqrt(n)."""
WIDE, NARROW = 0.6, 1.6
"""A whitened curvature outside these is worth a direction of the metric."""
KRYLOV_BLOCK, MOST_KRYLOV, MOST_DIRECTIONS = 16, 512, 192


def curvature_products(target: Target, work: Work, point: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each row of `moves` times minus the Hessian."""
    steps = PROBE / math.sqrt(target.n) / np.abs(moves).max(axis=1, keepdims=True, initial=0)
    _, gradients = target.evaluate(work, np.vstack([point, point + steps * moves]))
    return np.nan_to_num(gradients[0] - gradients[1:], posinf=0.0, neginf=0.0) / steps


def curvature_rows(target: Target, work: Work, point: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Some rows of minus the Hessian."""
    return curvature_products(target, work, point, np.equal.outer(coordinates, range(target.size)).astype(float))


def curvatures(target: Target, work: Work, point: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """Diagonal blocks of minus the Hessian.

    A probe moves one coordinate of every part, so that few are needed. That is exact where parts are independent.
    Parts move up and down by turns, so that a prior on their differences feels it.
    """
    signs = np.zeros(target.size)
    for number, part in enumerate(parts):
        signs[part] = (-1) ** number
    return _blocks(curvature_products(target, work, point, _probes(parts, signs)), parts, signs)


def laplace(target: Target, work: Work, point: np.ndarray) -> PartitionedMetric:
    """The Laplace approximation at a mode, in each of the target's parts.

    A border, such as the parameters that groups share, has its marginal one, and the other parts' centres move with it.
    """
    parts = target.parts[1:] if target.has_border else target.parts
    pairs = zip(parts, curvatures(target, work, point, parts), strict=True)
    metrics = [Metric.from_curvature(point[part], curvature) for part, curvature in pairs]
    if not target.has_border:
        return PartitionedMetric(parts, metrics)
    border = target.parts[0]
    rows = curvature_rows(target, work, point, border)
    slopes, left = np.zeros_like(rows), np.zeros_like(rows).T
    for part, metric in zip(parts, metrics, strict=True):
        slopes[:, part] = -rows[:, part] @ metric.root.T @ metric.root
    marginal = rows[:, border] + slopes @ rows.T
    first = Metric.from_curvature(point[border], (marginal + marginal.T) / 2)
    left[border] = first.root
    return PartitionedMetric(target.parts, [first, *metrics], left, slopes)


def coupled_laplace(target: Target, work: Work, point: np.ndarray, rng: np.random.Generator) -> PartitionedMetric:
    """`laplace`, mended where the parts are not independent: first within each, and then across them."""
    metric = laplace(target, work, point)
    if len(metric.parts) == 1:
        return metric
    probes = rng.standard_normal((KRYLOV_BLOCK // 2, target.size))
    misfit = ((_whitened_products(target, work, metric, probes) - probes) ** 2).sum(axis=1).mean()
    if misfit < (1 - WIDE) ** 2:  # it estimates the sum over the eigenvalues of their squared distances from 1
        return metric
    for _ in range(2):
        metric = _within_parts(target, work, metric, rng)
    return _across_parts(target, work, metric, rng)


def _within_parts(target: Target, work: Work, metric: PartitionedMetric, rng: np.random.Generator) -> PartitionedMetric:
    """Probes that parts share carry each one's pull into the others' blocks. That is least, and cancels most, if they
    are whitened and have random signs."""
    signs, changes = rng.choice([-1.0, 1.0], target.size), []
    products = _whitened_products(target, work, metric, _probes(metric.parts, signs))
    for block, root in zip(_blocks(products, metric.parts, signs), metric.roots, strict=True):
        eigenvalues, vectors = np.linalg.eigh(block)
        factors = stretches(eigenvalues, vectors.T @ root)
        changes.append(Metric(np.zeros(len(root)), (vectors * factors).T))
    return metric.after(changes)


def _across_parts(target: Target, work: Work, metric: PartitionedMetric, rng: np.random.Generator) -> PartitionedMetric:
    """Add the directions that the parts most mistake, such as a factor's scale, which all its loadings share.

    They are the outlying eigenvectors of the whitened curvature, which a block Krylov space holds long before it holds
    the rest. The space grows, four blocks at a time, until it finds few more.
    """
    block = rng.standard_normal((KRYLOV_BLOCK, target.size))
    basis, products, found = block[:0], block[:0], -KRYLOV_BLOCK
    while True:
        for _ in range(min(4, math.ceil((target.size - len(basis)) / KRYLOV_BLOCK))):
            for _ in range(2):  # once would not do for a block that nearly lies in the space
                block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T[: target.size - len(basis)]
            basis, block = np.vstack([basis, block]), _whitened_products(target, work, metric, block)
            products = np.vstack([products, block])
        projected = basis @ products.T
        eigenvalues, vectors = np.linalg.eigh((projected + projected.T) / 2)
        before, found = found, int(np.sum((eigenvalues < WIDE) | (eigenvalues > NARROW)))
        if found - before < KRYLOV_BLOCK / 2 or len(basis) >= min(MOST_KRYLOV, target.size):
            break
    directions = vectors.T @ basis
    factors = stretches(eigenvalues, metric.moves(directions))
    misfits = np.maximum(WIDE * factors**2, 1 / (NARROW * factors**2))
    worst = np.argsort(-misfits)[: min(np.count_nonzero(misfits > 1), MOST_DIRECTIONS)]
    return metric.stretched(directions[worst], factors[worst])


def _whitened_products(target: Target, work: Work, metric: PartitionedMetric, positions: np.ndarray) -> np.ndarray:
    return metric.whiten_gradient(curvature_products(target, work, metric.centre, metric.moves(positions)))


def _probes(parts: Sequence[np.ndarray], signs: np.ndarray) -> np.ndarray:
    """Row k moves the k-th coordinate of every part, by its sign."""
    probes = np.zeros((max(map(len, parts)), len(signs)))
    for part in parts:
        probes[np.arange(len(part)), part] = signs[part]
    return probes


def _blocks(products: np.ndarray, parts: Sequence[np.ndarray], signs: np.ndarray) -> list[np.ndarray]:
    """Each part's symmetric block of a matrix, from its products with the `_probes`."""
    squares = (signs[part, None] * products[: len(part), part] for part in parts)
    return [(square + square.T) / 2 for square in squares]
