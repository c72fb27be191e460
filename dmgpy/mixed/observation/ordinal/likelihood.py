"""The likelihood of rows with ordinal values: nearly, by expectation propagation, and exactly, by simulation."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dmgpy.mixed.kernels.truncated import LANES
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.observation.ordinal.cavities import Cavities
from dmgpy.mixed.observation.ordinal.propagation import Cells, propagate, simulate

TOLERANCE = 0.005
ROUGH_TOLERANCE = 0.1
"""For `propagate`. An error in the sites is of the second order in the likelihood, and of the first in its gradient."""
SHORTFALL_ROWS, NO_PRECISION = 1000, 1e-8
CORRECTION_DRAWS = 32
SIMULATED_VALUES, LEAST_COPIES = 100_000, 2
"""Under one set of parameters, the values to simulate for each of two estimates; and the least copies of any row."""


class Probit(NamedTuple):
    """The underlying variables' moments and the variances of their errors, and the block's thresholds."""

    mean: np.ndarray
    covariance: np.ndarray
    error_variances: np.ndarray
    thresholds: np.ndarray


class ProbitLikelihood:
    """Of a block's `table`, which has each ordinal value's level, from 0. Densities lack the continuous values' 2 pi.

    Equal rows are worked on once: `distinct` has each row's place among them, and `counts` their numbers or the sums
    of their `weights`. One instance serves one thread.
    """

    def __init__(self, block: Block, table: np.ndarray, weights: np.ndarray | None = None) -> None:
        ordinal, n_thresholds = np.unique(block.equations.thresholds.targets, return_counts=True)
        self._cuts = np.concatenate([[-math.inf, *np.zeros(count), math.inf] for count in n_thresholds])
        self._places = np.flatnonzero(np.isfinite(self._cuts))
        table = table.copy()
        table[:, ordinal] += np.flatnonzero(self._cuts == -math.inf)
        self.cells, self.distinct = _cells(table, ordinal, weights)
        self.counts = np.bincount(self.distinct, weights)
        self.sites, self._latest_sites = np.zeros((2, len(self.cells.counts), table.shape[1], 2, LANES))
        self.tolerance = TOLERANCE

        # The error of a variable with no child or spouse is noise in that variable alone. All the others are shared.
        graph = block.graph
        self._is_noise = np.array([not (graph.children(name) or graph.bidirected[name]) for name in block.observed])
        self._rank = max(1, min(len(block.observed), len(graph.vertices) - self._is_noise.sum()))
        self.effort = 100 + self.cells.values.size * (0.04 + self._rank**2 / 2000)
        """About how many microseconds `evaluate` takes."""

    def evaluate(self, probit: Probit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct row's log density, the expected scatter of a 1 and the variables, and the log-likelihood's
        slopes in the thresholds."""
        scatter, slopes = np.zeros((len(probit.mean) + 1,) * 2), np.zeros(len(self._cuts))
        return self._propagate(probit, scatter, slopes), scatter, slopes[self._places]

    def log_densities(self, probit: Probit) -> np.ndarray:
        """Each distinct row's."""
        return self._propagate(probit, np.empty((0, 0)), np.empty(0))

    def _propagate(self, probit: Probit, scatter: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        noise = np.where(self._is_noise, probit.error_variances, 0.0)
        eigenvalues, vectors = np.linalg.eigh(probit.covariance - np.diag(noise))
        loadings = np.ascontiguousarray((vectors * np.sqrt(eigenvalues.clip(0)))[:, -self._rank :])
        self._cuts[self._places], self._latest_sites[:] = probit.thresholds, self.sites
        self._latest = self._cuts, probit.mean, loadings, noise, self._latest_sites
        logs = np.empty(self.cells.counts.shape)
        propagate(*self.cells, *self._latest, self.tolerance, logs, scatter, slopes)
        return logs.ravel()[: len(self.counts)]

    def shortfall(self, probit: Probit) -> float:
        """Most of what the log-likelihood by propagation lacks. Of very many rows, evenly spaced ones stand for all."""
        self.log_densities(probit)
        rows, counts = np.arange(len(self.counts)), self.counts
        if len(rows) > SHORTFALL_ROWS:
            counts = np.full(SHORTFALL_ROWS, counts.sum() / SHORTFALL_ROWS)
            rows = np.searchsorted(self.counts.cumsum(), counts.cumsum() - counts / 2)
        return float(counts @ self._cavities(rows)[0].shortfalls())

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Those of some distinct rows at the last evaluation: in the means, the covariance's upper triangle and the
        thresholds."""
        cavities, lower = self._cavities(rows)
        of_cuts, (row, column) = np.zeros((len(rows), len(self._cuts))), np.nonzero(lower >= 0)
        of_cuts[row, lower[row, column]], of_cuts[row, lower[row, column] + 1] = cavities.cut_scores()
        return np.hstack([cavities.moment_scores(), of_cuts[:, self._places]])

    def _cavities(self, rows: np.ndarray) -> tuple[Cavities, np.ndarray]:
        """Those of some distinct rows at the last evaluation, and the rows' lower cuts."""
        cuts, mean, loadings, noise, sites = self._latest
        at = rows // LANES, slice(None), rows % LANES
        values, lower, site = self.cells.values[at], self.cells.lower[at], sites[rows // LANES, ..., rows % LANES]
        is_ordinal, precisions = lower >= 0, site[..., 0].clip(NO_PRECISION)
        residuals = np.nan_to_num(np.where(is_ordinal, site[..., 1] / precisions, values) - mean)
        variances = np.where(is_ordinal | np.isnan(values), 1 / precisions - noise, 0.0)
        low, high = (np.where(is_ordinal, cuts[lower + k] - mean, np.nan) for k in (0, 1))
        return Cavities(loadings @ loadings.T + np.diag(noise), residuals, variances, low, high), lower

    def settle(self) -> None:
        """Start later evaluations from the sites of the last."""
        self.sites[:] = self._latest_sites

    def centre_on(self, probits: Iterable[Probit]) -> None:
        """Make ready for many evaluations around these parameters, most of which then take one sweep."""
        self.tolerance = TOLERANCE
        self.log_densities(Probit(*(np.mean(parts, axis=0) for parts in zip(*probits, strict=True))))
        self.settle()
        self.tolerance = ROUGH_TOLERANCE

    def simulate(self, probits: Iterable[Probit], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """By set of parameters and distinct row, the `log_densities`; and two independent and unbiased estimates
        of the ratio of each exact density to those. The commoner a row, the more copies of it are drawn."""
        shares, p = self.counts / self.counts.sum(), self.sites.shape[1]
        copies = np.ceil(shares * SIMULATED_VALUES / p).astype(int).clip(LEAST_COPIES)
        rows = np.repeat(np.arange(len(copies)), copies)
        lanes = np.pad(rows, (0, -len(rows) % LANES)).reshape(-1, LANES)
        values, lower = _gathered(self.cells.values, lanes), _gathered(self.cells.lower, lanes)
        simulated, logs, ratios = np.empty((2, *lanes.shape)), [], []
        for probit in probits:
            logs.append(self.log_densities(probit))
            cuts, mean, loadings, noise, sites = self._latest
            simulate(values, lower, cuts, mean, loadings, noise, _gathered(sites, lanes), rng, simulated)
            each = np.exp(simulated.reshape(2, -1)[:, : len(rows)] - logs[-1][rows])
            ratios.append(np.add.reduceat(each, np.cumsum(copies) - copies, axis=1) / copies)
        return np.array(logs), np.stack(ratios, axis=1)


def correction_draws(draws: np.ndarray) -> np.ndarray:
    """The few that the simulation is spread over. A row's ratio hardly varies from one to another."""
    return draws[np.linspace(0, len(draws) - 1, CORRECTION_DRAWS).astype(int)]


def mean_log_ratios(ratios: np.ndarray, weights: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """From the estimates of `ProbitLikelihood.simulate`, and `weights` that sum to 1 over the draws: the log of each
    row's exact ratio's mean of that `power`, where 0 is the geometric mean; and each estimate's relative deviation.

    To the second order, the log of the estimates' mean falls short by half its squared relative error, and a `power`
    adds (power - 1) / 2 times the exact ratio's relative variance. That is the two estimates' covariance, as they have
    only the draw in common. Both terms are slight, but of one sign in every row.
    """
    means = (ratios.mean(axis=0) * weights).sum(axis=0)
    deviations = ratios / means - 1
    squared_error = ((deviations.mean(axis=0) * weights) ** 2).sum(axis=0)
    variance = (deviations.prod(axis=0) * weights).sum(axis=0)
    return np.log(means) + (squared_error + (power - 1) * variance) / 2, deviations


def _gathered(strips: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """New strips, with the distinct row that `lanes` has for each (strip, lane)."""
    return np.ascontiguousarray(np.moveaxis(strips[lanes // LANES, ..., lanes % LANES], 1, -1))


def _cells(table: np.ndarray, ordinal: np.ndarray, weights: np.ndarray | None) -> tuple[Cells, np.ndarray]:
    """From a table with each ordinal value's lower cut; and each row's place among the cells' rows."""
    table, distinct = np.unique(np.nan_to_num(table, nan=math.inf), axis=0, return_inverse=True)
    repeats = np.bincount(distinct.ravel(), weights)
    spare = -len(table) % LANES
    table = np.vstack([np.where(np.isinf(table), math.nan, table), np.full((spare, table.shape[1]), math.nan)])
    values = np.ascontiguousarray(table.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))
    lower = np.full(values.shape, -1, dtype=np.int32)
    lower[:, ordinal] = np.nan_to_num(values[:, ordinal], nan=-1)
    return Cells(values, lower, np.append(repeats, np.zeros(spare)).reshape(-1, LANES)), distinct.ravel()
