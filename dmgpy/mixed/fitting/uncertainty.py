"""Standard errors at a maximum, and what stands in their way: the boundary, and directions with no information."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from dmgpy.mixed.fitting.geometry import Geometry
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.modes import Summit
from dmgpy.mixed.target.partition import HANDY

STEP = 0.01
"""In standard errors: how far differences are taken, which keeps both rounding and curvature under five digits."""
WIDEST = 300.0
"""A standard error of this many times a parameter's size, or its standard unit, is no information at all."""
MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Spread:
    """Moves of a record, one a row, whose squares sum to the estimate's covariance; the longest may be all but endless.

    Each ends with one more entry: the log density's slope along it. `is_plain` says that the information is far from
    singular. `boundary` names the parameters that make V singular.
    """

    axes: np.ndarray
    is_plain: bool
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


def expected_spread(geometry: Geometry) -> Spread:
    """From complete data's information, n (tr(dSigma dSigma') / 2 + dmean' dmean), within the boundary."""
    density, singular, (u, v, w) = geometry.density, geometry.singular_directions(), geometry.tangents()
    sample, (mean, covariance), whitener = density.target.sample, density.sample_moments(), geometry.whitener
    gap = whitener @ (mean - geometry.mean[: len(mean)]) * (sample.has_means)
    excess = whitener @ covariance @ whitener.T + np.outer(gap, gap) - np.eye(len(gap))
    gradient, found = sample.n * ((excess @ u * v).sum(axis=0) + w * (gap @ u)), []
    for moves in _tie_moves(density):
        if singular.size:
            moves = geometry.along_boundary(singular, moves) @ moves
        used = np.flatnonzero(moves[:, density.slots].any(axis=0))
        own = moves[:, density.slots[used]]
        moves = np.column_stack([moves, own @ gradient[used]])
        found.append(_expected_axes(math.sqrt(sample.n) * own, u[:, used], v[:, used], w[used], moves))
    axes, plain = zip(*found, strict=True)
    return Spread(np.vstack(axes), all(plain), geometry.boundary(singular))


def _tie_moves(density: Density) -> Iterator[np.ndarray]:
    """For each block, the moves of a record as each tie of equal parameters moves."""
    target, layout = density.target, density.target.layout
    for block in density.blocks:
        ties = [density.ties[k] for k in block]
        ties = [own for own in ties if target.sample.has_means or own[0].kind != "intercept"]
        moves = np.zeros((len(ties), layout.n_slots))
        for k, tie in enumerate(ties):
            for parameter in tie:
                moves[k, layout.slot[parameter]] = target.unit[tie[0]] / target.unit[parameter]
        if target.uncentred:
            children = layout.first_intercept + layout.arrows.child
            np.add.at(moves.T, children, (moves[:, : layout.first_intercept] * density.levers).T)
        yield moves


def _expected_axes(
    own: np.ndarray, u: np.ndarray, v: np.ndarray, w: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The `_axes` of moves that change the parameters by `own`, and whether their information is far from singular.

    Where it is not, its square root is formed in its place, which loses half as many digits.
    """
    crossed, weights = u.T @ v, csr_array(own) if len(own) > HANDY else own
    information = weights @ (weights @ ((u.T @ u) * (v.T @ v + np.outer(w, w)) + crossed * crossed.T)).T
    axes, condition = _axes(information, moves)
    if condition == math.inf and len(u) * u.size < MOST_CELLS:
        changes = u[:, None] * v
        root = np.vstack([(changes + changes.swapaxes(0, 1)).reshape(-1, len(w)) / math.sqrt(2), w * u]) @ own.T
        scale = 1 / np.linalg.norm(root, axis=0).clip(1e-15)
        _, sizes, vectors = np.linalg.svd(np.vstack([root * scale, np.zeros((len(own),) * 2)]), full_matrices=False)
        axes = vectors * scale @ moves / sizes.clip(1e-30)[:, None]
    return axes, condition < math.inf


def observed_spread(geometry: Geometry, summit: Summit) -> Spread:
    """From the density's own curvature, by central differences of its gradient."""
    density, point, singular = geometry.density, summit.point, geometry.singular_directions()
    longest, found = 1e-3 * (1 + np.abs(point)), []
    if at_wall := singular.size and density.target.direct:  # step back from it
        longest /= 10
        point = point * (1 - 1e-3 * density.are("covariance")) + 1e-3 * density.are("variance")
    density.evaluate(point[None])
    for block, curvature in zip(density.blocks, density.rough_curvatures(point), strict=True):
        rough, steps = np.abs(curvature.diagonal()), np.zeros((len(block), density.size))
        steps[range(len(block)), block] = np.minimum(STEP / np.sqrt(rough.clip(1e-30)), longest[block])
        steps = steps[~summit.held[block] & ((rough > 1e-4) | (density.transforms[block] == 0))]
        if at_wall:
            steps = _inside(density, point, steps)
            moves = np.nan_to_num(density.records(point + steps) - density.records(point[None]))
            steps = geometry.along_boundary(singular, moves) @ steps
        found.append(_observed_axes(density, point, summit.gradient, steps, longest))
    axes, plain = zip(*found, strict=True)
    return Spread(np.vstack(axes), all(plain), geometry.boundary(singular))


def _observed_axes(
    density: Density, point: np.ndarray, gradient: np.ndarray, steps: np.ndarray, longest: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The `_axes` from differences along the steps and, if those leave doubt, again along the axes found; and whether
    the first were enough."""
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
    for _ in range(10 * bool(density.target.direct)):
        outside = np.isnan(density.records(point + 10 * steps) + density.records(point - 10 * steps)).any(axis=1)
        if not outside.any():
            break
        steps = steps / np.where(outside, 10, 1)[:, None]
    return steps
