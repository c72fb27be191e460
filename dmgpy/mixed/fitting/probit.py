"""The density of data with ordinal columns, whose underlying values are integrated out by expectation propagation.

A row's likelihood is the probability that a Gaussian falls in a box. Expectation propagation (Minka, 2001) puts a
Gaussian site exp(-t y^2 / 2 + s y) in place of each side, and matches moments a cell at a time. At its fixed point
Fisher's identity holds again, so the gradient is the shared density's on the scatter that the sites imply.
"""

import math
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.engine.target import Target
from dmgpy.mixed.fitting.missing import ObservedDensity, row_precision
from dmgpy.mixed.kernels.density import THRESHOLD_VARIANCE
from dmgpy.mixed.kernels.rows import add_row, padded, set_row
from dmgpy.mixed.problem import Problem
from dmgpy.mixed.sample import normal_scores

MOST_SWEEPS = 30
TOLERANCE = 0.01
"""Sweeps end when none moves a cell's mean by this many of its standard deviations given the other cells."""


class Cells(NamedTuple):
    """The distinct rows, and how often each occurs. An ordinal cell lies between the cuts `lower` and `lower + 1`;
    any other has a `lower` of -1 and a value, which is NaN if missing. Column 0 is a 1, as in a scatter."""

    values: np.ndarray
    lower: np.ndarray
    count: np.ndarray


class ProbitDensity(ObservedDensity):
    """A point is one of `Density` for the underlying variables, and then each ordinal variable's first threshold and
    the logs of the gaps between its others. A record ends with the thresholds."""

    def __init__(self, problem: Problem) -> None:
        specification, sample = problem.specification, problem.sample
        super().__init__(Target(Problem(replace(specification, ordinal={}), sample, problem.prior)))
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
        table = np.column_stack([np.ones(sample.n), self.table])
        ordinal = np.array(self._columns) + 1
        table[:, ordinal] = codes + [0, *accumulate(count + 2 for count in counts[:-1])]
        table, repeats = np.unique(np.nan_to_num(table, nan=math.inf), axis=0, return_counts=True)
        table[np.isinf(table)] = math.nan
        lower = np.full(table.shape, -1, dtype=np.int32)
        lower[:, ordinal] = np.nan_to_num(table[:, ordinal], nan=-1)
        self._cells, size = Cells(np.ascontiguousarray(table), lower, repeats.astype(float)), table.shape[1]
        self._sites, self._latest = np.zeros((2, len(table), size, 2))
        self._buffers = padded(size + 1, size), padded(size + 2, size), padded(size, size), np.zeros((size, 2))
        self.effort = 50 + table.size * (0.1 + size**2 / 8000)

    def _thresholds(self, points: np.ndarray) -> np.ndarray:
        own = points[..., self._first :]
        return np.where(self._is_gap, np.exp(own.clip(None, 99)), own) @ self._sums.T

    def records(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([super().records(points), self._thresholds(points)])

    def _evaluate(self, point: np.ndarray, mean: np.ndarray, covariance: np.ndarray, gradient: np.ndarray) -> float:
        prior, state, sums, pulls = self._buffers
        size, thresholds, slopes = len(mean) + 1, self._thresholds(point), np.zeros(len(self._cuts))
        precision = np.empty((size, size))
        if math.isnan(log_determinant := row_precision(mean, covariance, precision)):
            return -math.inf
        self._cuts[self._places], prior[1:size, 1:size], prior[size, :size] = thresholds, covariance, [1, *mean]
        sums[:], self._latest[:] = 0.0, self._sites
        loglik = propagate(*self._cells, self._cuts, prior, self._latest, state, pulls, sums, slopes)
        if not math.isfinite(loglik):
            return -math.inf
        scatter = sums[:, :size].copy()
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
        (mean,), (covariance,) = self.moments(super().records(point[None]))
        for k, scores in zip(self._columns, self._scores, strict=True):
            own = np.nan_to_num(mean[k]) + np.nan_to_num(np.sqrt(covariance[k, k]), nan=1.0) * scores
            point = np.concatenate([point, own[:1], np.log(np.diff(own))])
        return point

    def rough_curvature(self, point: np.ndarray) -> np.ndarray:
        """Each variable's thresholds count as those of a multinomial."""
        from scipy.special import ndtr

        blocks, n = [super().rough_curvature(point)], self.target.sample.n
        for scores in self._scores:
            size, heights = len(scores), np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)
            moves = heights[:, None] * np.tril(np.ones((size, size))) * np.append(1.0, np.diff(scores))
            shares = np.diff(moves, axis=0, prepend=0.0, append=0.0)
            blocks.append(n * shares.T / np.diff(ndtr(scores), prepend=0.0, append=1.0) @ shares + np.eye(size))
        return scipy.linalg.block_diag(*blocks)

    @property
    def transforms(self) -> np.ndarray:  # type: ignore[override]
        return np.append(super().transforms, np.zeros(len(self._places), dtype=int))[: self.size]


@bare_kernel
def propagate(
    values: np.ndarray,
    lower: np.ndarray,
    count: np.ndarray,
    cuts: np.ndarray,
    prior: np.ndarray,
    sites: np.ndarray,
    state: np.ndarray,
    pulls: np.ndarray,
    scatter: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """The log-likelihood of the `Cells`, less the continuous ones' 2 pi, under the covariance in `prior`'s first rows
    and the mean in its last. Refines the `sites` (t, s), and adds to the expected `scatter` and the cuts' `slopes`.

    `state` is `prior` given one row, and then a scratch row; `pulls` is scratch.
    """
    size, total = values.shape[1], 0.0
    for r in range(len(values)):
        for i in range(size + 1):
            set_row(state, i, 1.0, prior, i)
        log_mass, log_scales = 0.0, 0.0
        for j in range(1, size):
            if lower[r, j] >= 0:
                log_mass += _multiply(state, j, sites[r, j, 0], sites[r, j, 1])
            elif not math.isnan(values[r, j]):
                variance, gap = state[j, j], values[r, j] - state[size, j]
                log_mass -= 0.5 * (math.log(variance) + gap * gap / variance)
                _update(state, j, 1.0 / variance, gap / variance)
        for sweep in range(MOST_SWEEPS):
            log_scales, largest = 0.0, 0.0
            for j in range(1, size):
                k = lower[r, j]
                if k < 0:
                    continue
                t, s, present = sites[r, j, 0], sites[r, j, 1], state[size, j]
                variance = state[j, j] / (1.0 - t * state[j, j])  # without its own site
                centre, sd = present + variance * (t * present - s), math.sqrt(variance)
                mass, exponent, shift, shrink, below, above = _truncate(
                    (cuts[k] - centre) / sd, (cuts[k + 1] - centre) / sd
                )
                mean = centre + sd * shift
                new_t, new_s = (1.0 / shrink - 1.0) / variance, (mean / shrink - centre) / variance
                sites[r, j, 0], sites[r, j, 1], pulls[j, 0], pulls[j, 1] = new_t, new_s, below / sd, above / sd
                log_mass += _multiply(state, j, new_t - t, new_s - s)
                largest = max(largest, abs(mean - present) / sd)
                if sweep:
                    log_scales += exponent + math.log(mass / math.sqrt(shrink))
                    log_scales += 0.5 * (centre * centre - mean * mean / shrink) / variance
            if sweep and not largest > TOLERANCE:
                break
        total += count[r] * (log_mass + log_scales)
        for j in range(size):
            add_row(scatter, j, count[r], state, j)
            add_row(scatter, j, count[r] * state[size, j], state, size)
            if lower[r, j] >= 0:
                slopes[lower[r, j]] -= count[r] * pulls[j, 0]
                slopes[lower[r, j] + 1] += count[r] * pulls[j, 1]
    return total


@bare_kernel
def _multiply(state: np.ndarray, j: int, t: float, s: float) -> float:
    """Multiply the Gaussian by exp(-t y_j^2 / 2 + s y_j). Returns the log of the product's mass."""
    variance, mean = state[j, j], state[len(state) - 2, j]
    growth = 1.0 + t * variance
    _update(state, j, t / growth, (s - t * mean) / growth)
    return 0.5 * ((s * (2.0 * mean + s * variance) - t * mean * mean) / growth - math.log(growth))


@bare_kernel
def _update(state: np.ndarray, j: int, loss: float, shift: float) -> None:
    """With c the covariances of y_j, take loss c c' from the covariance and add shift c to the mean."""
    size = len(state) - 2
    set_row(state, size + 1, 1.0, state, j)
    for i in range(1, size):
        add_row(state, i, -loss * state[size + 1, i], state, size + 1)
    add_row(state, size, shift, state, size + 1)


@bare_kernel
def _truncate(low: float, high: float) -> tuple[float, float, float, float, float, float]:
    """A standard normal between `low` and `high`: its mass, as a factor and an exponent; its mean and its variance;
    and its density at each end. Past 25, where the mass would underflow, the interval is moved in."""
    flipped = low + high < 0.0
    if flipped:
        low, high = -high, -low
    excess = max(low - 25.0, 0.0)
    low, high = low - excess, high - excess
    mass, near, far, moment = 0.5 * math.erfc(low / math.sqrt(2.0)), math.exp(-0.5 * low * low), 0.0, 0.0
    if high < math.inf:
        mass, far = mass - 0.5 * math.erfc(high / math.sqrt(2.0)), math.exp(-0.5 * high * high)
        moment = high * far
    scale = 1.0 / (mass * math.sqrt(2.0 * math.pi))
    mean = (near - far) * scale
    variance = min(max(1.0 + (low * near - moment) * scale - mean * mean, 1e-5), 1.0)
    exponent, near, far = -excess * (low + 0.5 * excess), near * scale + excess, far * scale
    if flipped:
        return mass, exponent, -mean - excess, variance, far, near
    return mass, exponent, mean + excess, variance, near, far
