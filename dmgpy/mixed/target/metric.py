"""The Gaussian that the Hamiltonian move follows exactly: dense, or a product over parts of coordinates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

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
    """

    def __init__(self, parts: Sequence[np.ndarray], metrics: Iterable[Metric]) -> None:
        self.parts = parts
        self.metrics = [Metric(metric.centre, _rounded_triangle(metric.root)) for metric in metrics]
        self.centre = self._joined([metric.centre for metric in self.metrics])

    @classmethod
    def isotropic(cls, parts: Sequence[np.ndarray], centre: np.ndarray, sd: float) -> Self:
        return cls(parts, [Metric(centre[part], sd * np.eye(len(part))) for part in parts])

    @property
    def log_volume(self) -> float:
        return sum(np.log(np.abs(metric.root.diagonal())).sum() for metric in self.metrics)

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The x of each row z."""
        return self.centre + self._joined([positions[:, part] @ metric.root for part, metric in self._pairs()])

    def whiten_gradient(self, gradients: np.ndarray) -> np.ndarray:
        return self._joined([gradients[:, part] @ metric.root.T for part, metric in self._pairs()])

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "PartitionedMetric":
        metrics = [metric.refined(positions[:, part], gradients[:, part]) for part, metric in self._pairs()]
        return PartitionedMetric(self.parts, metrics)

    def flow(self, state: np.ndarray, numbers: np.ndarray) -> Flow:
        """The flow under this metric, at the point in `state`."""
        root = _tiles(self.parts, [metric.root for metric in self.metrics])
        inverse = _tiles(self.parts, [np.triu(np.linalg.inv(metric.root)) for metric in self.metrics])
        transpose = Tiles(root.column, root.row, root.values.mT)
        state[CENTRE, : len(self.centre)], numbers[LOG_DENSITY] = self.centre, math.nan
        return Flow(_stored(root, np.float32), _stored(transpose, np.float32), _stored(inverse, float), state, numbers)

    def _pairs(self) -> Iterable[tuple[np.ndarray, Metric]]:
        return zip(self.parts, self.metrics, strict=True)

    def _joined(self, pieces: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(pieces, axis=-1)[..., np.argsort(np.concatenate(self.parts))]


def _rounded_triangle(root: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(root, mode="r"), np.float32).astype(float)


def _tiles(parts: Sequence[np.ndarray], matrices: Sequence[np.ndarray]) -> Tiles:
    """The tiles that are not zero, of the matrix that has each of `matrices` in its part's rows and columns."""
    found = []
    for part, matrix in zip(parts, matrices, strict=True):
        chunks, which = np.unique(part // LANES, return_inverse=True)
        places, count = which * LANES + part % LANES, len(chunks)
        spread = np.zeros((count * LANES, count * LANES))
        spread[np.ix_(places, places)] = matrix
        tiles = spread.reshape(count, LANES, count, LANES).swapaxes(1, 2)
        rows, columns = np.nonzero(tiles.any(axis=(2, 3)))
        found.append((LANES * chunks[rows], LANES * chunks[columns], tiles[rows, columns]))
    return Tiles(*map(np.concatenate, zip(*found, strict=True)))


def _stored(tiles: Tiles, precision: type) -> Tiles:
    """Aligned, and by rows, so that successive tiles add to different columns and need not wait for each other."""
    order = np.argsort(tiles.row, kind="stable")
    memory: np.ndarray = padded(len(order), LANES**2).ravel().view(precision)
    values = memory[: tiles.values.size].reshape(-1, LANES, LANES)
    values[:] = tiles.values[order]
    return Tiles(indices(tiles.row[order]), indices(tiles.column[order]), values)
