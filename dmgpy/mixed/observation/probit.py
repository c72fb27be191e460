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
        order, levels, graph = target.specification.threshold_order, target.specification.ordinal, block.graph
        self.names = {j: name for j, name in enumerate(block.observed) if name in levels}
        self.thresholds = np.concatenate([order.numbers(name) for name in self.names.values()]) - len(order.distinct)
        self.slopes, ordinal = np.zeros(len(self.thresholds)), list(self.names)
        self.scores = {
            j: normal_scores(values[~np.isnan(values[:, j]), j].astype(int), len(levels[name]))[1]
            for j, name in self.names.items()
        }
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
    """A point is one of `Density` for the underlying variables, and then a coordinate for each free threshold: the log
    of its distance from one next below it or, with none, its value. A record ends with the distinct thresholds."""

    def __init__(self, target: Target, steps: dict[int, ExpectationStep]) -> None:
        super().__init__(target, steps)
        self._propagations = {k: step for k, step in steps.items() if isinstance(step, PropagationStep)}
        self._order = order = target.specification.threshold_order
        self._free = np.flatnonzero([p.value is None for p in order.distinct])
        self._first, self.size = self.size, self.size + len(self._free)
        self._pairs = np.array(order.below.edges, dtype=int).reshape(-1, 2).T
        self._fixed = np.array([p.value or 0.0 for p in order.distinct])
        self._below = np.array([max(order.below.pred[k], default=-1) for k in self._free.tolist()], dtype=int)
        self._is_distance, self._sums = self._below >= 0, np.eye(len(order.distinct))
        for k, below in zip(self._free[self._is_distance], self._below[self._is_distance], strict=True):
            self._sums[k] += self._sums[below]

    def records(self, points: np.ndarray) -> np.ndarray:
        """NaN, too, where the thresholds of two variables that share some are out of order."""
        coordinates, increments = points[:, self._first :], np.tile(self._fixed, (len(points), 1))
        increments[:, self._free] = np.where(self._is_distance, np.exp(coordinates.clip(None, 99)), coordinates)
        thresholds = increments @ self._sums.T
        thresholds[(thresholds[:, self._pairs[0]] >= thresholds[:, self._pairs[1]]).any(axis=1)] = math.nan
        return np.hstack([super().records(points), thresholds])

    def threshold_coordinates(self, thresholds: np.ndarray) -> np.ndarray:
        """The last coordinates of each point, from the last columns of its record."""
        coordinates, distances = thresholds[:, self._free], self._is_distance
        coordinates[:, distances] = np.log(coordinates[:, distances] - thresholds[:, self._below[distances]])
        return coordinates

    def _evaluate(self, point: np.ndarray, record: np.ndarray, moments: list[tuple], gradient: np.ndarray) -> float:
        if (value := super()._evaluate(point, record, moments, gradient)) == -math.inf:
            return value
        coordinates, thresholds = point[self._first :], record[-len(self._sums) :]
        free, variance = thresholds[self._free], self.target.prior.threshold_variance
        slopes = np.zeros(len(thresholds))
        slopes[self._free] = -free / variance
        for step in self._propagations.values():
            np.add.at(slopes, step.thresholds, step.slopes)
        slopes = (slopes @ self._sums)[self._free]
        gradient[self._first :] = np.where(self._is_distance, slopes * np.exp(coordinates.clip(None, 99)) + 1, slopes)
        return value + coordinates[self._is_distance].sum() - free @ free / (2 * variance)

    def settle(self) -> None:
        for step in self._propagations.values():
            step.sites[:] = step.latest_sites

    def start(self) -> np.ndarray:
        return self._with_thresholds(super().start())

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        return self._with_thresholds(super().scatter(point, spread, rng))

    def _with_thresholds(self, point: np.ndarray) -> np.ndarray:
        """Add the thresholds that about give each level its share of the rows."""
        record, wanted = super().records(point[None]), {}
        for k, step in self._propagations.items():
            (mean,), (covariance,) = self.moments(k, record)
            for j, name in step.names.items():
                sd = np.nan_to_num(np.sqrt(covariance[j, j]), nan=1.0)
                wanted[name] = np.nan_to_num(mean[j]) + sd * step.scores[j]
        return np.append(point, self.threshold_coordinates(self._order.near(wanted)[None]))

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """Each variable's thresholds count as those of a multinomial."""
        information, gaps = np.zeros_like(self._sums), np.ones(len(self._sums))
        for step in self._propagations.values():
            for j, name in step.names.items():
                scores, at = step.scores[j], self._order.numbers(name)
                slopes = np.diff(np.diag(np.exp(-(scores**2) / 2)), axis=0, prepend=0.0, append=0.0)
                shares = np.diff(ndtr(scores), prepend=0.0, append=1.0)
                information[np.ix_(at, at)] += len(step.table) / (2 * math.pi) * slopes.T / shares @ slopes
                gaps[at[1:]] = np.diff(scores)
        moves = (self._sums * gaps)[:, self._free]
        of_thresholds = moves.T @ information @ moves + np.eye(len(self._free))
        return [scipy.linalg.block_diag(*super().rough_curvatures(point), of_thresholds)]


def _cells(table: np.ndarray, ordinal: list[int]) -> Cells:
    """From a table with each ordinal value's lower cut."""
    table, repeats = np.unique(np.nan_to_num(table, nan=math.inf), axis=0, return_counts=True)
    spare = -len(table) % LANES
    table = np.vstack([np.where(np.isinf(table), math.nan, table), np.full((spare, table.shape[1]), math.nan)])
    values = np.ascontiguousarray(table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))
    lower = np.full(values.shape, -1, dtype=np.int32)
    lower[:, ordinal] = np.nan_to_num(values[:, ordinal], nan=-1)
    return Cells(values, lower, np.append(repeats, np.zeros(spare)).reshape(-1, LANES))
