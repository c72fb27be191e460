"""Standard errors at a maximum, and what stands in their way: the boundary, and directions with no information."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from dmgpy.mixed.fitting.geometry import Geometry
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.maximum import Maximum
from dmgpy.mixed.target.partition import SMALL_PART

STEP = 0.01
"""In standard errors: how far differences are taken, which keeps both rounding and curvature under five digits."""
WIDEST = 300.0
"""A standard error of this many times a parameter's size, or its standard unit, is no information at all."""
MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class CovarianceRoot:
    """Moves of a record, one a row, whose squares sum to the estimate's covariance; the longest may be all but endless.

    Each ends with one more entry: the log density's slope along it. `is_regular` says that the information is far from
    singular. `boundary` names the parameters that make V singular.
    """

    axes: np.ndarray
    is_regular: bool
    boundary: list[str]

    def split(self, record: np.ndarray, nullity: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """The axes that mean something; as unit moves those, at least `nullity`, along which the fit is flat; and
        whether the density is level along the former. In a very narrow valley a search can stop short."""
        axes, slopes = self.axes[:, :-1], self.axes[:, -1]
        widths = (np.abs(axes) / (1 + np.abs(record))).max(axis=1)
        flat = widths > WIDEST
        flat[np.argsort(-widths)[:nullity]] = True
        is_level = bool(self.boundary) or bool((np.abs(slopes[~flat]) < 0.01).all())
        return axes[~flat], axes[flat] / widths[flat, None], is_level


def _axes(information: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, float]:
    """Combinations of the moves whose information is the identity, and about the information's condition number."""
    if not len(moves):
        return moves, 1.0
    scale = 1 / np.sqrt(np.abs(information.diagonal()).clip(1e-30))
    scaled, moves = information * scale * scale[:, None], moves * scale[:, None]
    factor, failed = scipy.linalg.lapack.dpotrf(scaled)
    if not failed and np.abs(root := scipy.linalg.lapack.dtrtri(factor)[0].T).max() < 1e3:
        return root @ moves, np.abs(root).max() ** 2
    eigenvalues, vectors = np.linalg.eigh(scaled)
    return vectors.T @ moves / np.sqrt(eigenvalues.clip(1e-30))[:, None], math.inf


def from_expected_information(geometry: Geometry, problem: Problem) -> CovarianceRoot:
    """From the expected information, the sum over blocks of n (tr(dSigma dSigma') / 2 + dmean' dmean), within the
    boundary. Each parameter moves the moments of only one block, so it takes that block's weights."""
    density, singular, (u, v, w) = geometry.density, geometry.singular_directions(), geometry.tangents()
    target, whitener, specification = density.target, geometry.whitener, density.target.specification
    rows = np.concatenate(target.layout.observed)
    mean = (target.sample.mean - target.centre[rows]) / target.scale[rows]
    sd = np.concatenate([block.sd * math.sqrt(1 - 1 / block.n) for block in target.moments]) / target.scale[rows]
    covariance = target.sample.correlation * sd * sd[:, None]
    block_of = {name: block for block in problem.observations for name in block.block.graph.vertices}
    n = np.array([block_of[parameter.target].moments.n for parameter in specification.parameters])
    w = w * [block_of[parameter.target].mean_weight for parameter in specification.parameters]
    shift = whitener @ (
        (mean - geometry.mean[: len(mean)]) * [block_of[name].mean_weight for name in specification.observed]
    )
    excess = whitener @ covariance @ whitener.T + np.outer(shift, shift) - np.eye(len(shift))
    gradient, found = n * ((excess @ u * v).sum(axis=0) + w * (shift @ u)), []
    for moves in _tie_moves(density, problem.unobserved):
        if singular.size:
            moves = geometry.along_boundary(singular, moves) @ moves
        used = np.flatnonzero(moves[:, density.slots].any(axis=0))
        changes = moves[:, density.slots[used]]
        moves = np.column_stack([moves, changes @ gradient[used]])
        found.append(_expected_axes(np.sqrt(n[used]) * changes, u[:, used], v[:, used], w[used], moves))
    axes, plain = zip(*found, strict=True)
    return CovarianceRoot(np.vstack(axes), all(plain), geometry.boundary(singular))


def _tie_moves(density: Density, unobserved: set[str]) -> Iterator[np.ndarray]:
    """For each block, the moves of a record as each tie of equal parameters moves."""
    target, layout = density.target, density.target.layout
    for block in density.parts:
        ties = [density.ties[k] for k in block if density.ties[k][0].name not in unobserved]
        moves = np.zeros((len(ties), layout.n_slots))
        for k, tie in enumerate(ties):
            for parameter in tie:
                moves[k, layout.slot[parameter]] = target.unit[tie[0]] / target.unit[parameter]
        if target.uncentred:
            children = layout.first_intercept + layout.arrows.child
            np.add.at(moves.T, children, (moves[:, : layout.first_intercept] * density.target.centring).T)
        yield moves


def _expected_axes(
    changes: np.ndarray, u: np.ndarray, v: np.ndarray, w: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The `_axes` of moves that change the parameters by `changes`, and whether their information is far from singular.

    Where it is not, its square root is formed in its place, which loses half as many digits.
    """
    crossed, weights = u.T @ v, csr_array(changes) if len(changes) > SMALL_PART else changes
    information = weights @ (weights @ ((u.T @ u) * (v.T @ v + np.outer(w, w)) + crossed * crossed.T)).T
    axes, condition = _axes(information, moves)
    if condition == math.inf and len(u) * u.size < MOST_CELLS:
        outer = u[:, None] * v
        root = np.vstack([(outer + outer.swapaxes(0, 1)).reshape(-1, len(w)) / math.sqrt(2), w * u]) @ changes.T
        scale = 1 / np.linalg.norm(root, axis=0).clip(1e-15)
        _, sizes, vectors = np.linalg.svd(np.vstack([root * scale, np.zeros((len(changes),) * 2)]), full_matrices=False)
        axes = vectors * scale @ moves / sizes.clip(1e-30)[:, None]
    return axes, condition < math.inf


def from_observed_information(geometry: Geometry, maximum: Maximum) -> CovarianceRoot:
    """From the density's curvature, by central differences of its gradient."""
    density, point, singular = geometry.density, maximum.point, geometry.singular_directions()
    longest, found = 1e-3 * (1 + np.abs(point)), []
    if at_wall := singular.size and density.target.direct:  # step back from it
        longest /= 10
        point = point * (1 - 1e-3 * density.are("covariance")) + 1e-3 * density.are("variance")
    density.evaluate(point[None])
    for block, curvature in zip(density.parts, density.rough_curvatures(point), strict=True):
        rough, steps = np.abs(curvature.diagonal()), np.zeros((len(block), density.size))
        steps[range(len(block)), block] = np.minimum(STEP / np.sqrt(rough.clip(1e-30)), longest[block])
        steps = steps[~maximum.held[block] & ((rough > 1e-4) | (density.transforms[block] == 0))]
        if at_wall:
            steps = _inside(density, point, steps)
            moves = np.nan_to_num(density.records(point + steps) - density.records(point[None]))
            steps = geometry.along_boundary(singular, moves) @ steps
        found.append(_observed_axes(density, point, maximum.gradient, steps, longest))
    axes, plain = zip(*found, strict=True)
    return CovarianceRoot(np.vstack(axes), all(plain), geometry.boundary(singular))


def _observed_axes(
    density: Density, point: np.ndarray, gradient: np.ndarray, steps: np.ndarray, longest: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The `_axes` from differences along the steps and, if those are ill-conditioned, again along the axes found;
    and whether the first were enough."""
    for attempt in range(3):
        steps = _inside(density, point, steps)
        points = np.vstack([point + steps, point - steps])
        gradients, records = density.evaluate(points)[1], density.records(points)
        hessian = (gradients[len(steps) :] - gradients[: len(steps)]) @ steps.T / 2
        hessian, moves = (hessian + hessian.T) / 2, np.nan_to_num(records[: len(steps)] - records[len(steps) :]) / 2
        axes, condition = _axes(hessian, np.column_stack([moves, steps @ gradient]))
        if condition < 1e3 or (attempt and condition < math.inf):
            break
        eigenvalues, vectors = np.linalg.eigh(hessian)
        steps = vectors.T @ steps * (STEP / np.sqrt(np.abs(eigenvalues) + 1e-12))[:, None]
        steps /= np.maximum(1, np.abs(steps / longest).max(axis=1))[:, None]
    return axes, not attempt


def _inside(density: Density, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The steps, each shortened until it stays well short of any wall."""
    if not density.target.direct:
        return steps
    for _ in range(10):
        outside = np.isnan(density.records(point + 10 * steps) + density.records(point - 10 * steps)).any(axis=1)
        if not outside.any():
            break
        steps = steps / np.where(outside, 10, 1)[:, None]
    return steps
