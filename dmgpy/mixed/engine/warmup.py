"""Tuning the Hamiltonian move: its metric and its duration. Only counts decide, never clocks."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from dmgpy.mixed.kernels.hamiltonian import CENTRE, LOG_DENSITY, Flow
from dmgpy.mixed.kernels.rows import padded

MOST_DENSE = 1000
"""Past this many coordinates the metric is diagonal."""
LEAST_DURATION = 2.1
"""Past a quarter turn, so that successive draws of a Gaussian are a little anticorrelated."""


@dataclass(frozen=True)
class Metric:
    """x = centre + z root, where z is near standard normal. A diagonal `root` is one row."""

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def from_curvature(cls, centre: np.ndarray, curvature: np.ndarray) -> Self:
        """The Laplace approximation, with no direction wider than the prior's few units."""
        size = np.sqrt(np.abs(curvature.diagonal()) + 0.1)
        eigenvalues, vectors = np.linalg.eigh(curvature / size / size[:, None])
        directions = vectors.T / size
        return cls(centre, directions / np.sqrt(np.abs(eigenvalues) + 0.1 * (directions**2).sum(axis=1))[:, None])

    def apply(self, z: np.ndarray) -> np.ndarray:
        """z root"""
        return z * self.root[0] if len(self.root) == 1 else z @ self.root

    def whiten_gradient(self, gradient: np.ndarray) -> np.ndarray:
        return gradient * self.root[0] if len(self.root) == 1 else gradient @ self.root.T

    def refined(self, positions: np.ndarray, gradients: np.ndarray) -> "Metric":
        """The Gaussian whose gradients best match those seen at the whitened `positions`.

        Its covariance is the geometric mean of the positions' covariance and the inverse of the gradients'. On a
        Gaussian posterior their sampling errors cancel, so a short run is enough. Both are shrunk towards the identity.
        """
        n, size = positions.shape
        spread = [values - values.mean(axis=0) for values in (positions, gradients)]
        if len(self.root) == 1:
            wide, steep = ((values**2).sum(axis=0) + 5 for values in spread)
            change = (wide / steep) ** 0.25
            return Metric(
                self.centre + self.apply(positions.mean(0) + change**2 * gradients.mean(0)), self.root * change
            )
        wide, steep = ((values.T @ values + min(size, n) * np.eye(size)) for values in spread)
        eigenvalues, vectors = np.linalg.eigh(steep)
        half = vectors * np.sqrt(eigenvalues.clip(1))
        ratios, turn = np.linalg.eigh(half.T @ wide @ half)
        change = (half / eigenvalues.clip(1) @ turn * ratios.clip(1) ** 0.25).T
        centre = positions.mean(axis=0) + gradients.mean(axis=0) @ change.T @ change
        return Metric(self.centre + self.apply(centre), change @ self.root)

    def install(self, flow: Flow) -> Flow:
        """The flow, at the same point, under this metric."""
        size = len(self.centre)
        root, inverse = padded(len(self.root), size), padded(len(self.root), size)
        root[:, :size] = self.root
        inverse[:, :size] = 1 / self.root if len(self.root) == 1 else np.linalg.inv(self.root.T)
        flow.state[CENTRE, :size], flow.numbers[LOG_DENSITY] = self.centre, math.nan
        return flow._replace(root=root, inverse=inverse)


def slowest_correlation(points: np.ndarray) -> float:
    """The greatest correlation of any coordinate between successive points."""
    centred = points - points.mean(axis=0)
    jumps, spread = (np.diff(centred, axis=0) ** 2).sum(axis=0), (centred**2).sum(axis=0)
    return float(1 - (jumps / (2 * spread).clip(1e-300)).min(initial=2))


def next_duration(duration: float, correlation: float, acceptance: float, most: float) -> float:
    """A longer duration, if the slowest coordinate turns by under a quarter: its correlation is its turn's cosine.

    Only halfway there, on a log scale: what is slow through a long tail or a second mode gains less than a Gaussian.
    """
    turn = math.acos(np.clip(1 - (1 - correlation) / max(acceptance, 0.5), -1, 0.9))
    return float(np.clip(math.sqrt(LEAST_DURATION * duration * min(1.7 / turn, 2.5)), LEAST_DURATION, most))
