"""The Gaussian that the Hamiltonian move follows exactly: dense, or a product over parts of coordinates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dmgpy.mixed.kernels.hamiltonian import CENTRE, LOG_DENSITY, Flow, Tiles
from dmgpy.mixed.kernels.rows import LANES, padded
from dmgpy.mixed.target.layout import indices
from dmgpy.sampling.matching import geometric_mean_root


@dataclass(frozen=True)
class Metric:
    """x = centre + z root, where z is near standard normal."""

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def from_curvature(cls, centre: np.ndarray, curvature: np.ndarray) -> Self:
        """The Laplace approximation, with no direction wider than the prior's few units."""
        size = np.sqrt(np.abs(curvature.diagonal()) + 0.1)
        eigenvalues, vectors = np.linalg.eigh(curvature / size / size[:, None])
        directions = vectors.T / size
        return cls(centre, directions / np.sqrt(np.abs(eigenvalues) + 0.1 * (directions**2).sum(axis=1))[:, None])

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "Metric":
        """The Gaussian whose gradients best match those seen at the whitened `positions`, shrunk towards this one."""
        n, size = positions.shape
        spread = [values - values.mean(axis=0) for values in (positions, gradients)]
        wide, steep = ((values.T @ values + min(size, n) * np.eye(size)) for values in spread)
        change = geometric_mean_root(wide, steep, 1)
        centre = positions.mean(axis=0) + gradients.mean(axis=0) @ change.T @ change
        return Metric(self.centre + centre @ self.root, change @ self.root)


class PartitionedMetric:
    """A `Metric` for each part of coordinates.

    Each root is turned to a triangle and rounded to single precision, so that a product reads a quarter of the bytes.
    Any metric leaves the posterior as it is, and the kernel applies this one in double precision.

    With `slopes`, the first part is a border, such as the parameters that groups share: the other parts' centres move
    with its coordinates, by a row of `slopes` for each. The cost then still grows only linearly with the parts.
    """

    def __init__(
        self, parts: Sequence[np.ndarray], metrics: Iterable[Metric], slopes: np.ndarray | None = None
    ) -> None:
        self.parts = parts
        self.metrics = [Metric(metric.centre, _rounded_triangle(metric.root)) for metric in metrics]
        self.centre = self._joined([metric.centre for metric in self.metrics])
        self._slopes = slopes
        self._border = parts[0][:0] if slopes is None else parts[0]
        self._reach = np.zeros((0, len(self.centre))) if slopes is None else _single(self.metrics[0].root @ slopes)
        """The border's rows of the root, in the other parts' columns."""

    @classmethod
    def isotropic(cls, parts: Sequence[np.ndarray], centre: np.ndarray, sd: float) -> Self:
        return cls(parts, [Metric(centre[part], sd * np.eye(len(part))) for part in parts])

    @property
    def log_volume(self) -> float:
        return sum(np.log(np.abs(metric.root.diagonal())).sum() for metric in self.metrics)

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The x of each row z."""
        within = self._joined([positions[:, part] @ metric.root for part, metric in self._pairs()])
        return self.centre + within + positions[:, self._border] @ self._reach

    def whiten_gradient(self, gradients: np.ndarray) -> np.ndarray:
        whitened = self._joined([gradients[:, part] @ metric.root.T for part, metric in self._pairs()])
        whitened[:, self._border] += gradients @ self._reach.T
        return whitened

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "PartitionedMetric":
        metrics = [metric.refined(positions[:, part], gradients[:, part]) for part, metric in self._pairs()]
        if self._slopes is not None:
            shift = (metrics[0].centre - self.metrics[0].centre) @ self._slopes
            metrics = [Metric(m.centre + shift[part], m.root) for part, m in zip(self.parts, metrics, strict=True)]
        return PartitionedMetric(self.parts, metrics, self._slopes)

    def flow(self, state: np.ndarray, numbers: np.ndarray) -> Flow:
        """The flow under this metric, at the point in `state`."""
        roots = [(part, part, metric.root) for part, metric in self._pairs()]
        inverses = [(part, part, np.triu(np.linalg.inv(metric.root))) for part, metric in self._pairs()]
        if self._slopes is not None:
            back = self._joined([-self._reach[:, part] @ matrix for part, _, matrix in inverses])
            roots.append((self._border, np.arange(len(self.centre)), self._reach))
            inverses.append((self._border, np.arange(len(self.centre)), inverses[0][2] @ back))
        root, inverse = _tiles(roots), _tiles(inverses)
        transpose = Tiles(root.column, root.row, root.values.mT)
        state[CENTRE, : len(self.centre)], numbers[LOG_DENSITY] = self.centre, math.nan
        return Flow(_stored(root, np.float32), _stored(transpose, np.float32), _stored(inverse, float), state, numbers)

    def _pairs(self) -> Iterable[tuple[np.ndarray, Metric]]:
        return zip(self.parts, self.metrics, strict=True)

    def _joined(self, pieces: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(pieces, axis=-1)[..., np.argsort(np.concatenate(self.parts))]


def _rounded_triangle(root: np.ndarray) -> np.ndarray:
    return _single(np.linalg.qr(root, mode="r"))


def _single(matrix: ArrayLike) -> np.ndarray:
    return np.asarray(matrix, np.float32).astype(float)


def _tiles(pieces: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Tiles:
    """The tiles that are not zero, of the sum of some matrices that each stand in given rows and columns."""
    found = []
    for at_rows, at_columns, matrix in pieces:
        (down, i), (across, j) = (np.unique(at // LANES, return_inverse=True) for at in (at_rows, at_columns))
        spread = np.zeros((len(down) * LANES, len(across) * LANES))
        spread[np.ix_(i * LANES + at_rows % LANES, j * LANES + at_columns % LANES)] = matrix
        tiles = spread.reshape(len(down), LANES, len(across), LANES).swapaxes(1, 2)
        rows, columns = np.nonzero(tiles.any(axis=(2, 3)))
        found.append((LANES * down[rows], LANES * across[columns], tiles[rows, columns]))
    return Tiles(*map(np.concatenate, zip(*found, strict=True)))


def _stored(tiles: Tiles, precision: type) -> Tiles:
    """Aligned, and by rows, so that successive tiles add to different columns and need not wait for each other."""
    order = np.argsort(tiles.row, kind="stable")
    memory: np.ndarray = padded(len(order), LANES**2).ravel().view(precision)
    values = memory[: tiles.values.size].reshape(-1, LANES, LANES)
    values[:] = tiles.values[order]
    return Tiles(indices(tiles.row[order]), indices(tiles.column[order]), values)
