"""The target's density with the unobserved values integrated out.

By Fisher's identity its gradient is that of the complete data's density on the expected scatter, given the observed
values. Its value is that density's plus the entropy of the unobserved values.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from dmgpy.dense import semidefinite_cholesky
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.gaussian.fiml import FimlLikelihood
from dmgpy.mixed.target.density import Target
from dmgpy.mixed.target.explicit import Density


class ExpectationStep(ABC):
    """One block's E step. `table` has its rows in the target's units, and `effort` is as in `Density`."""

    effort: float

    def __init__(self, target: Target, block: Block, values: np.ndarray) -> None:
        rows = [target.layout.row[name] for name in block.observed]
        self.table = (values - target.centre[rows]) / target.scale[rows]

    @abstractmethod
    def expect(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
        """The entropy, less its 2 pi, and the expected scatter of a 1 and the variables, under a record's moments."""


class FimlStep(ExpectationStep):
    def __init__(self, target: Target, block: Block, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        super().__init__(target, block, values)
        self.likelihood = FimlLikelihood(self.table, weights)
        self.effort = 40 + len(self.likelihood.packed.rows) * len(block.observed) / 50

    def expect(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
        return self.likelihood.expect(mean, covariance)[1:]


class MarginalDensity(Density):
    """`steps` has the E step of each block that needs one, by its number. `Density` says what the points are.

    In the target's value, the likelihood of complete rows stands as loglik + (values / 2) log(2 pi) + (p / 2) log n, in
    standard units. The same holds here, counting only the observed values. One instance serves one thread.
    """

    is_complete = False

    def __init__(self, target: Target, steps: dict[int, ExpectationStep]) -> None:
        super().__init__(target)
        assert not any(target.moments[k].sufficient for k in steps)  # or `complete` could not fill their scatter
        self.steps = steps
        self.effort += sum(step.effort for step in steps.values())

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients, done = np.full(len(points), -math.inf), np.zeros((len(points), self.size)), 0
        for batch in self.equations.batches(points):
            records = self.records(batch)
            inside = np.flatnonzero(np.isfinite(records).all(axis=1))
            with np.errstate(all="ignore"):
                by_block = [zip(*self.moments(k, records[inside]), strict=True) for k in self.steps]
            for k, *moments in zip(inside, *by_block, strict=True):
                values[done + k] = self._evaluate(batch[k], records[k], moments, gradients[done + k])
            done += len(batch)
        return values, gradients

    def _evaluate(self, point: np.ndarray, record: np.ndarray, moments: list[tuple], gradient: np.ndarray) -> float:
        """The value, given each step's mean and covariance. It fills `gradient`."""
        total = 0.0
        for (k, step), (mean, covariance) in zip(self.steps.items(), moments, strict=True):
            entropy, scatter = step.expect(record, mean, covariance)
            if not math.isfinite(entropy):
                return -math.inf
            semidefinite_cholesky(scatter, len(scatter))
            self.complete(k, scatter[1:, 0] / scatter[0, 0], scatter[1:, 1:])
            total += entropy
        (value,), (slopes,) = self.evaluate_complete(point[None])
        gradient[: len(slopes)] = slopes
        return value + total

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """By differences of the gradient, as complete data's would overstate it."""
        steps = 1e-3 / np.sqrt(np.abs(super().curvature(point).diagonal()) + 1)
        gradients = self.evaluate(point + np.vstack([np.zeros(len(steps)), np.diag(steps)]))[1]
        return (gradients[0] - gradients[1:]) / steps[:, None]
