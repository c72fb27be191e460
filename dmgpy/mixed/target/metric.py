"""The Gaussian that the Hamiltonian move follows exactly: dense, or a product over parts of coordinates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dmgpy.mixed.kernels.hamiltonian import CENTRE, LOG_DENSITY, Flow, Tiles
from dmgpy.mixed.kernels.rows import LANES, padded
from dmgpy.mixed.target.layout import indices
from dmgpy.sampling.geometric_mean import geometric_mean_root

LEAST_CURVATURE = 0.1
"""No direction is wider than the prior's few units."""


@dataclass(frozen=True)
class Metric:
    """x = centre + z root, where z is near standard normal."""

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def from_curvature(cls, centre: np.ndarray, curvature: np.ndarray) -> Self:
        """The Laplace approximation."""
        size = np.sqrt(np.abs(curvature.diagonal()) + LEAST_CURVATURE)
        eigenvalues, vectors = np.linalg.eigh(curvature / size / size[:, None])
        directions = vectors.T / size
        return cls(centre, directions * stretches(eigenvalues, directions)[:, None])

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "Metric":
        """Matched to the gradients seen at the whitened `positions`."""
        change = _matching(positions, gradients)
        return Metric(self.centre + change.centre @ self.root, change.root @ self.root)


def stretches(curvatures: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The standard deviation along each row of `moves`, as a multiple of it, from the curvature along it."""
    return (np.abs(curvatures) + LEAST_CURVATURE * (moves**2).sum(axis=1)) ** -0.5


class PartitionedMetric:
    """A `Metric` for each part of coordinates, and a few directions that run across the parts.

    The whole root is that of the parts, plus `left` @ `right`, which have a column and a row for each direction. The
    cost of a product so grows only linearly with the number of parts.

    Each part's root is turned to a triangle, and all is rounded to single precision, so that a product reads a quarter
    of the bytes. Any metric leaves the posterior as it is, and the kernel applies this one in double precision.
    """

    def __init__(
        self,
        parts: Sequence[np.ndarray],
        metrics: Sequence[Metric],
        left: np.ndarray | None = None,
        right: np.ndarray | None = None,
    ) -> None:
        self.parts, self._order = parts, np.argsort(np.concatenate(parts))
        self.centre = self._joined([metric.centre for metric in metrics])
        self.right = np.zeros((0, len(self.centre))) if right is None else _single(right)
        left = self.right.T if left is None else left
        turned = [
            _single(np.linalg.qr(np.hstack([metric.root, left[part]]), mode="r"))
            for part, metric in zip(parts, metrics, strict=True)
        ]
        self.roots = [rows[:, : len(rows)] for rows in turned]
        self.left = self._joined([rows[:, len(rows) :].T for rows in turned]).T

    @classmethod
    def isotropic(cls, parts: Sequence[np.ndarray], centre: np.ndarray, sd: float) -> Self:
        return cls(parts, [Metric(centre[part], sd * np.eye(len(part))) for part in parts])

    @property
    def log_volume(self) -> float:
        within = sum(np.log(np.abs(root.diagonal())).sum() for root in self.roots)
        return within + np.linalg.slogdet(self._capacitance(self._inverses()))[1]

    def moves(self, positions: np.ndarray) -> np.ndarray:
        """The x - centre of each row z."""
        within = self._joined([positions[:, part] @ root for part, root in self._pairs()])
        return within + positions @ self.left @ self.right

    def points(self, positions: np.ndarray) -> np.ndarray:
        return self.centre + self.moves(positions)

    def whiten_gradient(self, gradients: np.ndarray) -> np.ndarray:
        within = self._joined([gradients[:, part] @ root.T for part, root in self._pairs()])
        return within + gradients @ self.right.T @ self.left.T

    def stretched(self, directions: np.ndarray, factors: np.ndarray) -> "PartitionedMetric":
        """Wider by the `factors`, along these orthonormal rows z."""
        left = np.hstack([self.left, directions.T * (factors - 1)])
        metrics = [Metric(self.centre[part], root) for part, root in self._pairs()]
        return PartitionedMetric(self.parts, metrics, left, np.vstack([self.right, self.moves(directions)]))

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "PartitionedMetric":
        """`Metric.refined`, in each part of z."""
        return self.after([_matching(positions[:, part], gradients[:, part]) for part in self.parts])

    def after(self, changes: Sequence[Metric]) -> "PartitionedMetric":
        """The metric under which each part of z is as one of the `changes` says."""
        (centre,) = self.points(self._joined([change.centre for change in changes])[None])
        metrics, left = [], np.empty_like(self.left)
        for (part, root), change in zip(self._pairs(), changes, strict=True):
            metrics.append(Metric(centre[part], change.root @ root))
            left[part] = change.root @ self.left[part]
        return PartitionedMetric(self.parts, metrics, left, self.right)

    def flow(self, state: np.ndarray, numbers: np.ndarray) -> Flow:
        """The flow under this metric, at the point in `state`. The inverse is Woodbury's."""
        inverses = self._inverses()
        left = self._joined([self.left[part].T @ inverse.T for part, inverse in inverses]).T
        right = self._joined([self.right[:, part] @ inverse for part, inverse in inverses])
        inverse = _tiles(left, inverses, -np.linalg.solve(self._capacitance(inverses), right))
        root = _tiles(self.left, list(self._pairs()), self.right)
        transpose = [_Tiled(tiled.column, tiled.row, tiled.values.mT) for tiled in reversed(root)]
        state[CENTRE, : len(self.centre)], numbers[LOG_DENSITY] = self.centre, math.nan
        return Flow(_stored(root, np.float32), _stored(transpose, np.float32), _stored(inverse, float), state, numbers)

    def _inverses(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(part, np.triu(np.linalg.inv(root))) for part, root in self._pairs()]

    def _capacitance(self, inverses: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """I + right (the parts' root)^-1 left"""
        right = self._joined([self.right[:, part] @ inverse for part, inverse in inverses])
        return np.eye(len(right)) + right @ self.left

    def _pairs(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return zip(self.parts, self.roots, strict=True)

    def _joined(self, pieces: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(pieces, axis=-1)[..., self._order]


def _matching(positions: np.ndarray, gradients: np.ndarray) -> Metric:
    """The Gaussian whose gradients best match those seen at the `positions`, shrunk towards the standard one."""
    n, size = positions.shape
    spread = [values - values.mean(axis=0) for values in (positions, gradients)]
    wide, steep = ((values.T @ values + min(size, n) * np.eye(size)) for values in spread)
    root = geometric_mean_root(wide, steep, 1)
    return Metric(positions.mean(axis=0) + gradients.mean(axis=0) @ root.T @ root, root)


def _single(matrix: ArrayLike) -> np.ndarray:
    return np.asarray(matrix, np.float32).astype(float)


class _Tiled(NamedTuple):
    """The tiles of a matrix that are not zero, each with its first row and column."""

    row: np.ndarray
    column: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, at_rows: np.ndarray, at_columns: np.ndarray) -> Self:
        """For a matrix that stands in these ascending rows and columns."""
        if not matrix.size:
            return cls(at_rows[:0], at_columns[:0], np.zeros((0, LANES, LANES)))
        down, across = np.unique(at_rows // LANES), np.unique(at_columns // LANES)
        spread = np.zeros((len(down), len(across), LANES, LANES))
        i, j = down.searchsorted(at_rows // LANES), across.searchsorted(at_columns // LANES)
        spread[i[:, None], j, at_rows[:, None] % LANES, at_columns % LANES] = matrix
        rows, columns = np.nonzero(spread.any(axis=(2, 3)))
        return cls(LANES * down[rows], LANES * across[columns], spread[rows, columns])

    @classmethod
    def joined(cls, pieces: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


def _tiles(left: np.ndarray, squares: list[tuple[np.ndarray, np.ndarray]], right: np.ndarray) -> list[_Tiled]:
    """L, M and R of `Tiles`, where M is a square in each part."""
    coordinates, directions = map(np.arange, left.shape)
    middle = _Tiled.joined(_Tiled.of(square, part, part) for part, square in squares)
    return [_Tiled.of(left, coordinates, directions), middle, _Tiled.of(right, directions, coordinates)]


def _stored(stages: list[_Tiled], precision: type) -> Tiles:
    """Aligned, and by rows, so that successive tiles add to different columns and need not wait for each other."""
    tiles, counts = _Tiled.joined(stages), [len(stage.row) for stage in stages]
    order = np.lexsort([tiles.row, np.repeat(range(len(stages)), counts)])
    memory: np.ndarray = padded(len(order), LANES**2).ravel().view(precision)
    values = memory[: tiles.values.size].reshape(-1, LANES, LANES)
    values[:] = tiles.values[order]
    return Tiles(indices(tiles.row[order]), indices(tiles.column[order]), values, indices([0, *accumulate(counts)]))
