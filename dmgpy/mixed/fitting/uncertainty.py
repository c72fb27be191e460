"""Standard errors at a maximum, and what stands in their way: the boundary, and directions with no information."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from dmgpy.mixed.fitting.geometry import Geometry
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.maximum import Maximum
from dmgpy.mixed.target.partition import SMALL_PART

STEP = 0.01
"""In standard errors: how far differences are taken, which keeps both rounding and curvature under five digits."""
WIDEST = 300.0
"""A standard error of this many times a parameter's size, or its standard unit, is no information at all."""
MOST_CELLS = 10_000_000


class Axes(NamedTuple):
    """Moves of some `slots` of a record, one a row. Each ends with one more entry: the log density's slope along it."""

    slots: np.ndarray
    moves: np.ndarray

    def widths(self, record: np.ndarray) -> np.ndarray:
        return (np.abs(self.moves[:, :-1]) / (1 + np.abs(record[self.slots]))).max(axis=1)

    def select(self, rows: np.ndarray) -> "Axes":
        return Axes(self.slots, self.moves[rows])

    def of_record(self, width: int) -> np.ndarray:
        moves = np.zeros((len(self.moves), width))
        moves[:, self.slots] = self.moves[:, :-1]
        return moves


@dataclass(frozen=True)
class CovarianceRoot:
    """Moves whose squares sum to the estimate's covariance; the longest may be all but endless.

    Each of the `private` ones moves a single block, and the `shared` ones may move any. `is_regular` says that the
    information is far from singular.
    """

    private: list[Axes]
    shared: Axes
    is_regular: bool

    @property
    def parts(self) -> list[Axes]:
        return [*self.private, self.shared]

    @property
    def is_level(self) -> bool:
        """Whether the density is level along the axes. In a very narrow valley a search can stop short."""
        return all((np.abs(part.moves[:, -1]) < 0.01).all() for part in self.parts)

    def split(self, record: np.ndarray, nullity: int) -> tuple["CovarianceRoot", np.ndarray]:
        """The axes that mean something; and as unit moves those, at least `nullity`, along which the fit is flat."""
        by_part = [part.widths(record) for part in self.parts]
        widths = np.concatenate(by_part)
        is_flat = widths > WIDEST
        is_flat[np.argsort(-widths)[:nullity]] = True
        ends = np.cumsum([len(part) for part in by_part[:-1]], dtype=int)
        masks = list(zip(self.parts, np.split(is_flat, ends), strict=True))
        *private, shared = (part.select(~mask) for part, mask in masks)
        flat = np.vstack([part.select(mask).of_record(len(record)) for part, mask in masks])
        return replace(self, private=private, shared=shared), flat / widths[is_flat, None]

    def overlaid(self, width: int, apart: list[int]) -> np.ndarray:
        """Moves of a whole record, in which the blocks' private axes share rows. Their squares give the variance of
        whatever belongs to one block, and their number does not grow with the blocks.

        Blocks that have one of the slots `apart` keep separate rows, so that their parameters can be combined.
        """
        alone = [part for part in self.private if np.isin(part.slots, apart).any()]
        together = [part for part in self.private if not np.isin(part.slots, apart).any()]
        moves = np.zeros((max((len(part.moves) for part in together), default=0), width))
        for part in together:
            moves[: len(part.moves), part.slots] = part.moves[:, :-1]
        return np.vstack([moves, *(part.of_record(width) for part in [*alone, self.shared])])


class Tangents(NamedTuple):
    """The u, v and w of `model.jacobian` for some parameters, weighted so that they give the information of all rows,
    n (tr(dSigma dSigma') / 2 + dmean' dmean), and how much each of some moves `changes` those parameters."""

    u: np.ndarray
    v: np.ndarray
    w: np.ndarray
    changes: np.ndarray

    def along(self, changes: np.ndarray) -> "Tangents":
        used = np.flatnonzero(changes.any(axis=0))
        return Tangents(self.u[:, used], self.v[:, used], self.w[used], changes[:, used])

    def information(self) -> np.ndarray:
        u, v, w, changes = self
        crossed, weights = u.T @ v, csr_array(changes) if len(changes) > SMALL_PART else changes
        return weights @ (weights @ ((u.T @ u) * (v.T @ v + np.outer(w, w)) + crossed * crossed.T)).T

    def root(self) -> np.ndarray:
        """R with R'R the information."""
        u, v, w, changes = self
        outer = u[:, None] * v
        by_moment = np.vstack([(outer + outer.swapaxes(0, 1)).reshape(len(u) ** 2, len(w)) / math.sqrt(2), w * u])
        return np.asarray(np.linalg.qr(by_moment @ changes.T, mode="r"))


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


def from_expected_information(geometries: list[Geometry], record: np.ndarray, problem: Problem) -> CovarianceRoot:
    """From the expected information, within the boundary.

    Blocks meet only in tied parameters. Each block's others get their axes first. The moves of the shared ties are then
    made orthogonal to those, block by block, and the information that is left to them is summed.
    """
    density = geometries[0].density
    tie_moves, (by_block, shared_ties) = _tie_moves(density), _sort_ties(density, problem.unobserved)
    shared = np.pad(tie_moves[shared_ties].toarray(), [(0, 0), (0, 1)])
    private, remainders, off_boundary, is_regular = [], [], [], True
    for geometry, observations in zip(geometries, problem.observations, strict=True):
        (tangents, gradient), slots = _tangents_and_gradient(geometry, observations), geometry.slots
        found, joint = [np.zeros((0, len(slots) + 1))], shared[:, slots]
        for ties in by_block[geometry.block.name]:
            moves = tie_moves[ties][:, slots].toarray()
            if (off := geometry.off_boundary(moves)).size:
                joint -= geometry.off_boundary(joint) @ np.linalg.pinv(off, rcond=1e-9) @ moves
                moves = _keeping_zero(off) @ moves
            axes, is_well_conditioned = _expected_axes(
                [tangents.along(moves)], np.column_stack([moves, moves @ gradient])
            )
            found.append(axes)
            is_regular &= is_well_conditioned
        private.append(Axes(slots, np.vstack(found)))
        if shared_ties:
            informed = private[-1].moves[private[-1].widths(record) <= WIDEST, :-1]
            information = tangents.along(np.vstack([joint, informed])).information()
            joint -= information[: len(joint), len(joint) :] @ informed
            shared[:, slots] = joint
            shared[:, -1] += joint @ gradient
            remainders.append(tangents.along(joint))
            off_boundary.append(geometry.off_boundary(joint))
    if shared_ties:
        off = np.hstack(off_boundary)
        kept = _keeping_zero(np.where(np.abs(off) > 1e-7, off, 0))
        remainders = [tangents._replace(changes=kept @ tangents.changes) for tangents in remainders]
        shared, is_well_conditioned = _expected_axes(remainders, kept @ shared)
        is_regular &= is_well_conditioned
    return CovarianceRoot(private, Axes(np.arange(tie_moves.shape[1]), shared), is_regular)


def _tangents_and_gradient(geometry: Geometry, observations: Observations) -> tuple[Tangents, np.ndarray]:
    """Of each of a block's parameters. The gradient is the log-likelihood's."""
    target, moments, whitener = geometry.density.target, observations.moments, geometry.whitener
    u, v, w = geometry.tangents()
    rows, weight = [target.layout.row[name] for name in geometry.block.observed], observations.mean_weight
    mean = (moments.mean - target.centre[rows]) / target.scale[rows]
    sd = moments.sd * math.sqrt(1 - 1 / moments.n) / target.scale[rows]
    shift = weight * whitener @ (mean - geometry.mean[: len(mean)])
    excess = whitener @ (moments.correlation * sd * sd[:, None]) @ whitener.T + np.outer(shift, shift) - np.eye(len(sd))
    gradient = moments.total_weight * ((excess @ u * v).sum(axis=0) + w * (shift @ u))
    return Tangents(math.sqrt(moments.total_weight) * u, v, weight * w, np.zeros((0, len(w)))), gradient


def _sort_ties(density: Density, unobserved: set[str]) -> tuple[dict[str, list[list[int]]], list[int]]:
    """By block, its private ties in sets between which there is no information; and the ties that join blocks."""
    private: dict[str, list[list[int]]] = {block.name: [] for block in density.target.specification.blocks}
    shared = []
    for part in density.parts:
        by_block: dict[str, list[int]] = {}
        for k in part.tolist():
            first = density.ties[k][0]
            if first.name in unobserved:
                continue
            if density.target.owners[k] < 0:
                shared.append(k)
            else:
                by_block.setdefault(first.block, []).append(k)
        for name, ties in by_block.items():
            private[name].append(ties)
    return private, shared


def _tie_moves(density: Density) -> csr_array:
    """The move of a record as each tie of equal parameters moves, with any that a constraint makes depend on it."""
    target, layout, coordinates = density.target, density.target.layout, density.target.coordinates
    ties, slots, changes = coordinates.coordinate, coordinates.slot, coordinates.weight
    edges = slots < layout.first_intercept
    intercepts = layout.first_intercept + layout.arrows.child[slots[edges]]
    changes = np.append(changes, changes[edges] * target.centring[slots[edges]])
    places = np.append(ties, ties[edges]), np.append(slots, intercepts)
    return csr_array((changes, places), shape=(len(density.ties), layout.n_slots))


def _keeping_zero(changes: np.ndarray) -> np.ndarray:
    """The combinations of some moves, one a row, under which their `changes` cancel."""
    return scipy.linalg.null_space(changes.T, rcond=1e-9).T if changes.any() else np.eye(len(changes))


def _expected_axes(blocks: list[Tangents], moves: np.ndarray) -> tuple[np.ndarray, bool]:
    """The `_axes` of some moves, given their tangents in each block, and whether the information is far from singular.

    Where it is not, its square root is formed in its place, which loses half as many digits.
    """
    axes, condition = _axes(np.sum([block.information() for block in blocks], axis=0), moves)
    if condition == math.inf and all(len(block.u) * block.u.size < MOST_CELLS for block in blocks):
        root = np.vstack([*(block.root() for block in blocks), np.zeros((len(moves),) * 2)])
        scale = 1 / np.linalg.norm(root, axis=0).clip(1e-15)
        _, sizes, vectors = np.linalg.svd(root * scale, full_matrices=False)
        axes = vectors * scale @ moves / sizes.clip(1e-30)[:, None]
    return axes, condition < math.inf


def from_observed_information(geometries: list[Geometry], maximum: Maximum) -> CovarianceRoot:
    """From the density's curvature, by central differences of its gradient."""
    density, point = geometries[0].density, maximum.point
    is_singular = any(geometry.singular_directions.size for geometry in geometries)
    longest, found = 1e-3 * (1 + np.abs(point)), []
    if at_wall := is_singular and density.target.direct:  # step back from it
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
            off = np.hstack([geometry.off_boundary(moves[:, geometry.slots]) for geometry in geometries])
            steps = _keeping_zero(off) @ steps
        found.append(_observed_axes(density, point, maximum.gradient, steps, longest))
    axes, plain = zip(*found, strict=True)
    return CovarianceRoot([], Axes(np.arange(axes[0].shape[1] - 1), np.vstack(axes)), all(plain))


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
