"""The density of data with ordinal columns, whose underlying values are integrated out by expectation propagation.

At its fixed point Fisher's identity holds again, so the gradient is the shared density's on the expected scatter.
"""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np
import scipy.linalg
from scipy.special import ndtr

from dmgpy.mixed.kernels.log_density import THRESHOLD_VARIANCE
from dmgpy.mixed.observation.fiml import ObservedDensity, row_precision
from dmgpy.mixed.observation.propagation import LANES, Cells, propagate
from dmgpy.mixed.observation.sample import normal_scores
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.target.density import Target


class ProbitDensity(ObservedDensity):
    """A point is one of `Density` for the underlying variables, and then each ordinal variable's first threshold and
    the logs of the gaps between its others. A record ends with the thresholds."""

    def __init__(self, problem: Problem) -> None:
        specification, sample = problem.specification, problem.sample
        super().__init__(Target(replace(specification, ordinal={}), problem.prior, problem.moments), sample)
        self._columns = [specification.graph.index[name] for name in sample.levels]
        counts = [len(levels) - 1 for levels in sample.levels.values()]
        self._first = self.size
        self.size += sum(counts)
        owner = np.repeat(np.arange(len(counts)), counts)
        self._is_gap = np.append(False, owner[1:] == owner[:-1])
        self._sums = np.tril(owner == owner[:, None]).astype(float)
        self._places = np.arange(len(owner)) + 2 * owner + 1
        self._cuts = np.concatenate([[-math.inf, *np.zeros(count), math.inf] for count in counts])

        codes = sample.rows("ordinal levels")[:, self._columns]
        self._scores = [normal_scores(own[~np.isnan(own)].astype(int))[1] for own in codes.T]
        table = self.table.copy()
        table[:, self._columns] = codes + [0, *accumulate(count + 2 for count in counts[:-1])]
        self._cells = _cells(table, self._columns)
        self._sites, self._latest = np.zeros((2, len(self._cells.counts), table.shape[1], 2, LANES))

        # The error of a variable with no child or spouse is its own noise. All the others are shared.
        graph, slot = specification.graph, self.target.layout.slot
        alone = [not (graph.directed.succ[name] or graph.bidirected[name]) for name in specification.observed]
        self._alone = np.array(alone, dtype=float)
        self._variances = np.array([slot[specification.variance(name)] for name in specification.observed])
        self._rank = max(1, min(len(alone), len(graph.vertices) - sum(alone)))
        self.effort = 100 + self._cells.values.size * (0.08 + self._rank**2 / 2000)

    def _thresholds(self, points: np.ndarray) -> np.ndarray:
        own = points[..., self._first :]
        return np.where(self._is_gap, np.exp(own.clip(None, 99)), own) @ self._sums.T

    def records(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([super().records(points), self._thresholds(points)])

    def _evaluate(
        self, point: np.ndarray, record: np.ndarray, mean: np.ndarray, covariance: np.ndarray, gradient: np.ndarray
    ) -> float:
        precision, scatter = np.zeros((2, len(mean) + 1, len(mean) + 1))
        if not math.isfinite(log_determinant := row_precision(mean, covariance, precision)):
            return -math.inf
        noise, thresholds = record[self._variances] * self._alone, record[-len(self._places) :]
        eigenvalues, vectors = np.linalg.eigh(covariance - np.diag(noise))
        loadings = np.ascontiguousarray((vectors * np.sqrt(eigenvalues.clip(0)))[:, -self._rank :])
        self._cuts[self._places], self._latest[:], slopes = thresholds, self._sites, np.zeros(len(self._cuts))
        loglik = propagate(*self._cells, self._cuts, mean, loadings, noise, self._latest, scatter, slopes)
        if not math.isfinite(loglik):
            return -math.inf
        entropy = loglik + (scatter[0, 0] * log_determinant + np.vdot(precision, scatter)) / 2
        own, slopes = point[self._first :], (slopes[self._places] - thresholds / THRESHOLD_VARIANCE) @ self._sums
        gradient[self._first :] = np.where(self._is_gap, slopes * np.exp(own.clip(None, 99)) + 1, slopes)
        log_prior = own[self._is_gap].sum() - thresholds @ thresholds / (2 * THRESHOLD_VARIANCE)
        return self._on_scatter(point, scatter, gradient) + entropy + log_prior

    def settle(self) -> None:
        self._sites[:] = self._latest

    def start(self) -> np.ndarray:
        return self._with_thresholds(super().start())

    def scatter(self, point: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        return self._with_thresholds(super().scatter(point, spread, rng))

    def _with_thresholds(self, point: np.ndarray) -> np.ndarray:
        """Add the thresholds that give each level its share of the rows."""
        (mean,), (covariance,) = self.moments(0, super().records(point[None]))
        for k, scores in zip(self._columns, self._scores, strict=True):
            own = np.nan_to_num(mean[k]) + np.nan_to_num(np.sqrt(covariance[k, k]), nan=1.0) * scores
            point = np.concatenate([point, own[:1], np.log(np.diff(own))])
        return point

    def rough_curvatures(self, point: np.ndarray) -> list[np.ndarray]:
        """Each variable's thresholds count as those of a multinomial."""
        blocks, n = super().rough_curvatures(point), self.target.sample.n
        for scores in self._scores:
            size, heights = len(scores), np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)
            moves = heights[:, None] * np.tril(np.ones((size, size))) * np.append(1.0, np.diff(scores))
            shares = np.diff(moves, axis=0, prepend=0.0, append=0.0)
            blocks.append(n * shares.T / np.diff(ndtr(scores), prepend=0.0, append=1.0) @ shares + np.eye(size))
        return [scipy.linalg.block_diag(*blocks)]

    @property
    def transforms(self) -> np.ndarray:
        return np.append(super().transforms, np.zeros(len(self._places), dtype=int))[: self.size]


def _cells(table: np.ndarray, ordinal: list[int]) -> Cells:
    """From a table with each ordinal cell's lower cut."""
    table, repeats = np.unique(np.nan_to_num(table, nan=math.inf), axis=0, return_counts=True)
    spare = -len(table) % LANES
    table = np.vstack([np.where(np.isinf(table), math.nan, table), np.full((spare, table.shape[1]), math.nan)])
    values = np.ascontiguousarray(table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))
    lower = np.full(values.shape, -1, dtype=np.int32)
    lower[:, ordinal] = np.nan_to_num(values[:, ordinal], nan=-1)
    return Cells(values, lower, np.append(repeats, np.zeros(spare)).reshape(-1, LANES))
