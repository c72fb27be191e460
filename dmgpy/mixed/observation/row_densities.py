"""The density of rows under each draw, with the latents and the missing values integrated out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.gaussian.precision import (
    LEAST_SPARSE,
    Precision,
    SparsePrecision,
    integrate_missing,
    is_sparse,
)
from dmgpy.mixed.observation.ordinal.ghk import ghk_densities
from dmgpy.mixed.observation.patterns import find_patterns, pattern_order
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.sampling.workers import in_threads

IN_CACHE = 60_000
"""Densities to work on at once."""
ORDINAL_VALUES, LEAST_ORDINAL_DRAWS = 40_000_000, 256
"""A budget, over all draws, of the values in rows with ordinal columns; and the draws that they get in any case."""
_ROWS_AT_ONCE, _DRAWS_AT_ONCE, _ENTRIES_AT_ONCE, _DENSITIES_AT_ONCE = 100_000, 500, 2_000_000, 8_000_000


class RowDensities(ABC):
    """Some coded rows, made ready for any draws. They are kept by pattern, and `order` has their positions as given.

    `cubes` counts a draw's work in factorising: k^3 for a matrix of size k, or a twentieth of that where the loops
    run along the draws. `effort` is about the microseconds of a draw's other work, where that is much.
    """

    effort = 0.0

    def __init__(self, block: Block, rows: np.ndarray) -> None:
        missing = np.isnan(rows)
        self.block, self.order = block, pattern_order(missing)
        self.rows, patterns = rows[self.order], find_patterns(missing[self.order])
        self._counts, self._n_missing = (np.diff(firsts).astype(float) for firsts in patterns[:2])
        self.cubes = int(np.sum((rows.shape[1] - self._n_missing) ** 3))
        self._n_entries = math.comb(rows.shape[1] + 2, 2)

    @abstractmethod
    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Slices of the rows, with their log densities by row and draw."""

    def _all_tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Slices of the rows and of the draws, with their log densities."""
        step, done = int(np.clip(_ENTRIES_AT_ONCE // self._n_entries, 1, _DRAWS_AT_ONCE)), 0
        for batch in np.array_split(draws, math.ceil(len(draws) / step)):
            yield from ((part, slice(done, done + len(batch)), logs) for part, logs in self._tiles(batch, rows, rng))
            done += len(batch)

    def by_row(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few rows' positions at a time, and their log densities by row and draw."""
        count = min(len(self.rows), math.ceil(len(self.rows) * len(draws) / _DENSITIES_AT_ONCE))
        for members, rows in zip(np.array_split(self.order, count), np.array_split(self.rows, count), strict=True):
            logs = np.empty((len(rows), len(draws)))
            for part, batch, tile in self._all_tiles(draws, rows, rng):
                logs[part, batch] = tile
            n_parts = min(len(members), math.ceil(logs.size / IN_CACHE))
            yield from zip(np.array_split(members, n_parts), np.array_split(logs, n_parts), strict=True)

    def correction(self, draws: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """If `by_row` is approximate, what each row's log density lacks, on average over the posterior without that
        row; and the Monte Carlo error of their sum."""
        return np.zeros(len(self.rows)), 0.0

    def log_means(
        self, draws: np.ndarray, rng: np.random.Generator, jobs: int | None, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log of each row's mean density; and, to first order, their sum under the `weights` in each of the
        `batches_of` the draws."""
        batches, found = batches_of(draws), np.empty(len(self.rows))
        sizes, shares = np.array([len(batch) for batch in batches]), np.zeros(len(batches))
        for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(self.rows), _ROWS_AT_ONCE)):
            tasks = zip(batches, repeat(self.rows[part]), rng.spawn(len(batches)), strict=False)
            sums = np.array(in_threads(lambda task: self._log_sums(*task), tasks, jobs))
            pooled = _log_sum_exp(sums.T.copy()) - math.log(len(draws))
            ratios = np.exp(sums - pooled) / sizes[:, None]
            shares += ratios @ weights[self.order[part]]
            found[self.order[part]] = pooled + self._shortfall(ratios)
        return found, shares

    def _shortfall(self, ratios: np.ndarray) -> np.ndarray | float:
        """What to add to the log of each row's mean density, given each batch's mean as a ratio to it."""
        return 0.0

    def _log_sums(self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sums = np.full(len(rows), -np.inf)
        for part, _, logs in self._all_tiles(draws, rows, rng):
            sums[part] = np.logaddexp(sums[part], _log_sum_exp(logs))
        return sums


class SimulatedDensities(RowDensities):
    """Of rows with ordinal values. Many rows get evenly spaced draws. Their densities are noisy, so that the log of a
    mean falls short by half its squared relative error, in every row alike."""

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        return ghk_densities(self.block, draws, rows, rng)

    def log_means(
        self, draws: np.ndarray, rng: np.random.Generator, jobs: int | None, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        wanted = max(ORDINAL_VALUES // self.rows.size, LEAST_ORDINAL_DRAWS)
        return super().log_means(draws[:: max(1, len(draws) // wanted)], rng, jobs, weights)

    def _shortfall(self, ratios: np.ndarray) -> np.ndarray | float:
        return batch_error(ratios) ** 2 / 2 if len(ratios) > 1 else 0.0


class GaussianDensities(RowDensities):
    """Of continuous rows, exactly: from the precision or, where most values are missing, from the covariance."""

    def __init__(self, block: Block, moments: Moments, rows: np.ndarray) -> None:
        super().__init__(block, rows)
        p, sparse = rows.shape[1], is_sparse(block, moments)
        self._precision = SparsePrecision(block) if sparse else Precision(block)
        self._n_entries, n_latent = len(self._precision.first), self._precision.size - p - 1
        self._neighbours = self._precision.neighbours() if self._n_missing.any() or n_latent else None
        of_hidden = np.sum(self._n_missing**3 + n_latent**3) / 20
        self._by_covariance = self.cubes + self._counts @ (p - self._n_missing) ** 2 < of_hidden
        self.cubes = int(min(self.cubes, of_hidden if sparse else of_hidden + p**3))

    def _tiles(
        self, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        if self._by_covariance:
            yield from ghk_densities(self.block, draws, rows, rng)
            return
        precision, p, centre = self._precision, rows.shape[1], self.block.equations.mean(draws[:1])[0]
        entries, n_observed = precision.entries(draws, centre), np.searchsorted(precision.first, p + 1)
        i, j = precision.first[:n_observed], precision.second[:n_observed]
        weights = entries[:n_observed] * np.where(i == j, -0.5, -1.0)[:, None]
        # Forming the products x_i x_j costs about as much as 50 draws' dense products.
        by_draw = len(draws) < 50 and p >= LEAST_SPARSE and len(i) > p**2 / 8
        step = max(1, min(IN_CACHE // len(draws), _ENTRIES_AT_ONCE // (p if by_draw else len(i))))
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            x = np.full((len(rows[part]), precision.size), np.nan)
            x[:, 0], x[:, 1 : p + 1] = 1.0, rows[part] - centre[:p]
            known = np.ascontiguousarray((np.where(np.isnan(x), 0.0, x) if self._neighbours else x).T)
            logs = _each_form(known[: p + 1], i, j, weights) if by_draw else (known[i] * known[j]).T @ weights
            if self._neighbours:
                integrate_missing(self._neighbours, entries, x, logs)
            yield part, logs


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Of each row, in place: SciPy's takes ten times as long."""
    peak = logs.max(axis=1)
    logs -= peak[:, None]
    return peak + np.log(np.exp(logs, out=logs) @ np.ones(logs.shape[1]))


def _each_form(x: np.ndarray, i: np.ndarray, j: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_k weights_k x_(i_k) x_(j_k), for each column of x and, one at a time, of `weights`."""
    forms, triangle = np.empty((x.shape[1], weights.shape[1])), np.zeros((len(x), len(x)))
    for d, column in enumerate(weights.T):
        triangle[i, j] = column
        forms[:, d] = np.einsum("vr,vr->r", triangle @ x, x)
    return forms
