"""A posterior's density in its target's coordinates, with the constants that the sampler leaves out."""

import math

import numpy as np

from dmgpy.mixed.model.prior.coefficients import LOG_2PI
from dmgpy.mixed.target.explicit import Density
from dmgpy.mixed.target.readout import Readout


class Joint:
    """p(data, point), given what the target takes as given, times the normalisers of the errors' and the
    thresholds' priors.

    One instance serves one thread.

    Draws are reported in one of 2^k mirror images. So the density is zero outside that one, and 2^k times as high
    inside.
    """

    def __init__(self, density: Density) -> None:
        self.density, self.target, self._readout = density, density.target, Readout(density.target)
        target, position = self.target, self.target.specification.position
        sides = [
            [target.unit[tie[0]] * sum(mirror.weights[position[p]] for p in tie) for tie in target.ties]
            for mirror in self._readout.mirrors
        ]
        self._sides = [np.array(side) for side in sides if any(side)]
        self.constant = len(self._sides) * math.log(2) + target.prior.log_constant(target.leaders)
        for block, rows in zip(target.moments, target.layout.observed, strict=False):
            scored = rows < len(target.layout.order)
            self.constant -= block.counts[scored] @ (LOG_2PI / 2 + np.log(target.scale[rows[scored]]))
            self.constant -= scored.sum() / 2 * math.log(block.n)

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each row."""
        values, gradients = self.density.evaluate(points)
        return self._normalized(points, values), gradients

    def values(self, points: np.ndarray) -> np.ndarray:
        return self._normalized(points, self.density.values(points))

    def _normalized(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        for side in self._sides:
            values[points[:, : len(side)] @ side < 0] = -math.inf
        return values + self.constant

    def points(self, values: np.ndarray) -> np.ndarray:
        """The coordinates of a log's draws."""
        return self.density.points(self._readout.records(values))
