"""The density of data with ordinal columns, whose underlying values are integrated out by expectation propagation.

At its fixed point Fisher's identity holds again, so the gradient is that of complete data on the expected scatter.
"""

import math

import numpy as np
import scipy.linalg
from scipy.special import ndtr

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.fiml import quadratic_form
from dmgpy.mixed.observation.marginal import ExpectationStep, MarginalDensity
from dmgpy.mixed.observation.propagation import LANES, Cells, propagate
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.target.density import Target


class PropagationStep(ExpectationStep):
    """`thresholds` are the places of the block's thresholds in a record, counted from its end, and `slopes` the last
    log-likelihood's slopes in them. `scores` has, by column, the normal quantiles that give its levels their shares."""

    def __init__(self, target: Target, block: Block, values: np.ndarray) -> None:
        super().__init__(target, block, values)
        thresholds, graph = block.equations.thresholds, block.graph
        self.thresholds, self.slopes = thresholds.columns - len(block.table), np.zeros(len(thresholds.columns))
        ordinal = list(dict.fromkeys(thresholds.targets.tolist()))
        self.scores = {j: normal_scores(values[~np.isnan(values[:, j]), j].astype(int))[1] for j in ordinal}
        self._cuts = np.concatenate([[-math.inf, *scores, math.inf] for scores in self.scores.values()])
        self._places = np.flatnonzero(np.isfinite(self._cuts))
        table = self.table.copy()
        table[:, ordinal] = values[:, ordinal] + np.flatnonzero(self._cuts == -math.inf)
        self.cells = _cells(table, ordinal)
        self.sites, self.latest_sites = np.zeros((2, len(self.cells.counts), table.shape[1], 2, LANES))

        # The error of a variable with no child or spouse is noise in that variable alone. All the others are shared.
        self._is_noise = np.array([not (graph.children(name) or graph.bidirected[name]) for name in block.observed])
        self._variances = np.array([target.layout.slot[target.specification.variance(name)] for name in block.observed])
        self._rank = max(1, min(len(block.observed), len(graph.vertices) - self._is_noise.sum()))
        self.effort = 100 + self.cells.values.size * (0.08 + self._rank**2 / 2000)

    def expect(self, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
        form, scatter = np.zeros((2, len(mean) + 1, len(mean) + 1))
        if not quadratic_form(mean, covariance, form):
            return math.nan, scatter
        noise = np.where(self._is_noise, record[self._variances], 0.0)
        eigenvalues, vectors = np.linalg.eigh(covariance - np.diag(noise))
        loadings = np.ascontiguousarray((vectors * np.sqrt(eigenvalues.clip(0)))[:, -self._rank :])
        self._cuts[self._places], self.latest_sites[:] = record[self.thresholds], self.sites
        slopes = np.zeros(len(self._cuts))
        loglik = propagate(*self.cells, self._cuts, mean, loadings, noise, self.latest_sites, scatter, slopes)
        self.slopes = slopes[self._places]
        return loglik + float(np.vdot(form, scatter)) / 2, scatter


class ProbitDensity(MarginalDensity):
    """A point is one of `Density` for the underlying variables, and then each ordinal variable's first threshold and
    the logs of the distances between its others. A record ends with the thresholds."""

    def __init__(self, target: Target, steps: dict[int, ExpectationStep]) -> None:
        super().__init__(target, steps)
        self._propagations = {k: step for k, step in steps.items() if isinstance(step, PropagationStep)}
        variable = self.equations.thresholds.targets
        self._first, self.size = self.size, self.size + len(variable)
        self._is_distance = np.append(False, variable[1:] == variable[:-1])
        self._sums = np.tril(variable == variable[:, None]).astype(float)

    def records(self, points: np.ndarray) -> np.ndarray:
        coordinates = points[:, self._first :]
        increments = np.where(self._is_distance, np.exp(coordinates.clip(None, 99)), coordinates)
        return np.hstack([super().records(points), increments @ self._sums.T])

    def _evaluate(self, point: np.ndarray, record: np.ndarray, moments: list[tuple], gradient: np.ndarray) -> float:
        if (value := super()._evaluate(point, record, moments, gradient)) == -math.inf:
            return value
        coordinates, thresholds = point[self._first :], record[-len(self._sums) :]
        slopes = -thresholds / self.target.prior.threshold_variance
        for step in self._propagations.values():
            slopes[step.thresholds] += step.slopes
        slopes = slopes @ self._sums
        gradient[self._first :] = np.where(self._is_distance, slopes * np.exp(coordinates.clip(None, 99)) + 1, slopes)
        return (
            value
            + coordinates[self._is_distance].sum()
            - thresholds @ thresholds / (2 * self.target.prior.threshold_variance)
        )

    def settle(self) -> None:
        for step in self._propagations.values():
            step.sites[:] = step.latest_sites

    def start(self) -> np.ndarray:
        return self._with_thresholds(super().start())

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        return self._with_thresholds(super().scatter(point, spread, rng))

    def _with_thresholds(self, point: np.ndarray) -> np.ndarray:
        """Add the thresholds that give each level its share of the rows."""
        record, parts = super().records(point[None]), [point]
        for k, step in self._propagations.items():
            (mean,), (covariance,) = self.moments(k, record)
            for j, scores in step.scores.items():
                thresholds = np.nan_to_num(mean[j]) + np.nan_to_num(np.sqrt(covariance[j, j]), nan=1.0) * scores
                parts += [thresholds[:1], np.log(np.diff(thresholds))]
        return np.concatenate(parts)

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """Each variable's thresholds count as those of a multinomial."""
        parts = super().rough_curvatures(point)
        for step in self._propagations.values():
            for scores in step.scores.values():
                size, heights = len(scores), np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)
                moves = heights[:, None] * np.tril(np.ones((size, size))) * np.append(1.0, np.diff(scores))
                slopes = np.diff(moves, axis=0, prepend=0.0, append=0.0)
                shares = np.diff(ndtr(scores), prepend=0.0, append=1.0)
                parts.append(len(step.table) * slopes.T / shares @ slopes + np.eye(size))
        return [scipy.linalg.block_diag(*parts)]


def _cells(table: np.ndarray, ordinal: list[int]) -> Cells:
    """From a table with each ordinal value's lower cut."""
    table, repeats = np.unique(np.nan_to_num(table, nan=math.inf), axis=0, return_counts=True)
    spare = -len(table) % LANES
    table = np.vstack([np.where(np.isinf(table), math.nan, table), np.full((spare, table.shape[1]), math.nan)])
    values = np.ascontiguousarray(table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))
    lower = np.full(values.shape, -1, dtype=np.int32)
    lower[:, ordinal] = np.nan_to_num(values[:, ordinal], nan=-1)
    return Cells(values, lower, np.append(repeats, np.zeros(spare)).reshape(-1, LANES))
