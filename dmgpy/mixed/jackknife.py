"""The infinitesimal jackknife: the sampling variance of a posterior mean, from the draws alone.

With l_i the log density of row or cluster i, each row's times its weight, a quantity g has (Giordano and Broderick,
2023)

    I_i = Cov(g, l_i) over the draws,        variance = sum_i (I_i - mean I)^2 N / (N - 1).

Each square is taken as the product of two halves of the draws' estimates, which Monte Carlo noise does not raise.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from dmgpy.errors import InputError
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.design import cluster_totals, effective_count, small_sample_factor
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batches_of
from dmgpy.sampling.estimates import evenly_spaced, mean_error

FEWEST_DRAWS = 20
LEAST_DRAWS, MOST_DRAWS, EFFORT = 400, 2000, 300_000
"""Draws are thinned until the densities and their products take so much effort, in rough microseconds."""
UNITS, LEAST_UNITS_IN_A_BLOCK = 3000, 500
"""Past so many rows or clusters, a sample of them stands for all. It has every unusual one."""
INFLUENTIAL_SHIFT = 14
"""Over sqrt(n), the posterior standard deviations by which a Gaussian row 4.5 out moves a variance: 4.5^2 / sqrt(2)."""
CENTRE_COLUMNS, NOISE_COLUMNS = 400, 40
"""The parameters that stand for all, in the median squared ratio and in its Monte Carlo noise."""
_CELLS_AT_ONCE = 1_500_000


class InfluentialRow(NamedTuple):
    """Leaving out the row at `place` would move `parameter` by about `shift` posterior standard deviations."""

    place: str
    parameter: str
    shift: float


class _Sample(NamedTuple):
    """Some `rows` of a block, each with its unit's number among all the blocks' and the inverse of its chance."""

    block: Observations
    rows: np.ndarray
    units: np.ndarray
    weights: np.ndarray


class Jackknife:
    """The rows' or clusters' log densities under some of a problem's `draws`."""

    def __init__(self, problem: Problem, draws: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, (self._samples, self._weights) = problem, _sample_units(problem, rng)
        densities = [sample.block.unit_densities(sample.rows) for sample in self._samples]
        effort = sum(part.effort + part.cubes / 2000 + part.rows.size / 500 for part, _, _ in densities)
        effort += len(self._weights) * (1 / 15 + draws.shape[1] / 10_000)
        count = min(len(draws), int(np.clip(EFFORT / effort, LEAST_DRAWS, MOST_DRAWS))) // 2 * 2
        self.chosen = evenly_spaced(np.arange(len(draws)), count)
        """The positions of the draws in use."""
        self._logs = np.zeros((len(self._weights), count), dtype=np.float32)
        self._mean_weights = np.ones(len(self._weights))
        for sample, (part, members, counts) in zip(self._samples, densities, strict=True):
            self._mean_weights[sample.units] = min(sample.block.moments.weight, 1.0)
            units, weights, total = sample.units[members], sample.weights[members], np.zeros(count)
            factor = math.sqrt(small_sample_factor(sample.block.clusters))
            for at, tile in part.by_row(draws[self.chosen], rng):
                present, logs = units[at], factor * counts[at, None] * (tile - tile[:, :1])
                total += weights[at] @ logs
                if problem.is_clustered:
                    present, logs = cluster_totals(present, logs)
                self._logs[present] += logs
            present, sizes = cluster_totals(units, counts)
            mean = (total / (weights @ counts)).astype(np.float32)
            for unit, size in zip(present.tolist(), sizes.tolist(), strict=True):
                self._logs[unit] -= size * mean
        self._centre, self._noise = self._centre_and_noise(draws[self.chosen])

    def ratios(self, values: np.ndarray) -> np.ndarray:
        """For each column of `values`, which has the `chosen` draws, the sampling standard deviation of its posterior
        mean over its posterior one. It is 1 for a constant.

        Each parameter adds Monte Carlo noise to every ratio, and as no interval is narrowed, noise would widen them on
        average. So a squared ratio's excess x over the parameters' median is shrunk to x (1 - noise^2 / x^2), or to 0.
        """
        return self._shrunk(self._squares(values, self._weights))

    def ratios_with_errors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`ratios`, and the Monte Carlo errors of the sampling standard deviations, on the same scale.

        A squared ratio S is the mean over the draws of t = g sum_i I_i l_i, with I_i from the other half of them. Its
        product with all the draws' variance errs as the mean of 2 t - u S g^2, where u is the share of them not chosen.
        That has the variance which the other parameters add twice over.
        """
        squares, errors = np.full(values.shape[1], np.nan), np.zeros(values.shape[1])
        half, unused = len(self.chosen) // 2, 1 - len(self.chosen) / (self.chosen[-1] + 1)
        for columns, (first, second) in self._halves(values):
            if values.shape[1] > len(self.chosen):
                sums = [self._gram @ second, self._gram.T @ first]
            else:
                weights = self._weights[:, None].astype(np.float32)
                early, late = self._influences(self._logs, first, second)
                sums = [self._logs[:, :half].T @ (weights * late), self._logs[:, half:].T @ (weights * early)]
            terms = [g * (part - part.mean(axis=0)) for g, part in zip((first, second), sums, strict=True)]
            squares[columns] = terms[0].sum(axis=0)
            shares = half * (2 * np.vstack(terms) - half * unused * squares[columns] * np.vstack([first, second]) ** 2)
            errors[columns] = np.sqrt((mean_error(shares) ** 2 - self._noise**2).clip(self._noise**2))
        ratios = self._shrunk(squares)
        return ratios, np.sqrt(ratios**2 + errors) - ratios

    def stretches(self, values: np.ndarray, ratios: np.ndarray, level: float) -> np.ndarray:
        """The factors that make the columns' intervals robust: their `ratios`, allowing for Student's quantile.

        None is under 1, as a sampling variance lacks the uncertainty that a prior leaves. But the posterior of a group
        whose mean weight is k < 1 is too wide by 1 / sqrt(k). With S the squared ratio, and S' that with each such
        I_i^2 divided by k, the prior's share is 1 - S', and the least factor is the root of S plus that.
        """
        least = np.ones(len(ratios))
        if (self._mean_weights < 0.999).any():
            prior = (1 - self._squares(values, self._weights / self._mean_weights)).clip(0)
            least = np.fmin(np.sqrt(ratios**2 + prior), 1.0)
        return np.maximum(t_ratio(self._problem, level) * ratios, least)

    def _squares(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each column, the sum of the units' I_i^2 times their `weights`; or NaN, for a constant."""
        squares = np.full(values.shape[1], np.nan)
        for columns, (first, second) in self._halves(values):
            if values.shape[1] > len(self.chosen) and weights is self._weights:
                squares[columns] = np.einsum("dk,dk->k", first, self._gram @ second)
            else:
                squares[columns] = weights @ np.multiply(*self._influences(self._logs, first, second))
        return squares

    def _centre_and_noise(self, draws: np.ndarray) -> tuple[float, float]:
        """The parameters' median squared ratio; and the root mean square of their `_squares` once they are out of step
        with the rows' densities, where those are noise alone. Some parameters stand for all."""
        varying = np.flatnonzero((draws != draws[0]).any(axis=0))
        squares = self._squares(draws[:, evenly_spaced(varying, min(CENTRE_COLUMNS, len(draws)))], self._weights)
        shifted = np.roll(draws[:, evenly_spaced(varying, NOISE_COLUMNS)], len(draws) // 4, axis=0)
        noise = self._squares(shifted, self._weights)
        if np.isnan(squares).all() or np.isnan(noise).all():
            return 1.0, 0.0
        return float(np.nanmedian(squares)), math.sqrt(np.nanmean(noise**2))

    def _shrunk(self, squares: np.ndarray) -> np.ndarray:
        """Ratios from their `squares`, as `ratios` describes."""
        excess = squares - self._centre
        shrunk = self._centre + excess * (1 - self._noise**2 / (excess**2).clip(1e-200)).clip(0)
        return np.where(np.isnan(squares), 1.0, np.sqrt(shrunk.clip(0)))

    def influential_rows(self, values: np.ndarray, names: list[str]) -> list[InfluentialRow]:
        """Those that move a column of `values` by more than its posterior standard deviation, and by more than a
        Gaussian row of its weight, 4.5 standard deviations out, moves a variance. A block's rows are set against its
        parameters and the definitions. The most influential come first."""
        if self._problem.is_clustered:
            return []
        found, block_of = [], {p.name: p.block for p in self._problem.specification.parameters}
        for block, rows, units, _ in self._samples:
            near = np.flatnonzero([block_of.get(name, block.block.name) == block.block.name for name in names])
            logs, shifts, moved = self._logs[units], np.zeros(len(rows)), np.zeros(len(rows), dtype=int)
            for columns, halves in self._halves(values[:, near]):
                first, second = self._influences(logs, *halves)
                agreed = np.sign(first) * np.sqrt((first * second).clip(0))
                most = np.abs(agreed).argmax(axis=1)
                largest = agreed[np.arange(len(most)), most]
                is_larger = np.abs(largest) > np.abs(shifts)
                shifts[is_larger], moved[is_larger] = largest[is_larger], near[columns[most[is_larger]]]
            limits = (INFLUENTIAL_SHIFT * block.row_weights[rows] / math.sqrt(block.moments.total_weight)).clip(1)
            for k in np.flatnonzero(np.abs(shifts) > limits):
                found.append(InfluentialRow(str(block.place(rows[k])), names[moved[k]], -float(shifts[k])))
        return sorted(found, key=lambda row: -abs(row.shift))

    @cached_property
    def _gram(self) -> np.ndarray:
        """sum_i l_i l_i' between the halves of the draws, by which very many quantities cost the same for any number of
        units."""
        half = len(self.chosen) // 2
        parts = zip(batches_of(self._logs), batches_of(self._weights.astype(np.float32)), strict=True)
        return sum((logs[:, :half].T * weights @ logs[:, half:] for logs, weights in parts), np.zeros((half, half)))

    def _halves(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """A few of the columns that vary at a time, with each half of the draws' weights in their covariances."""
        with np.errstate(all="ignore"):
            sd = (values - values[0]).std(axis=0)
        varying = np.flatnonzero((sd > 1e-12 * np.abs(values[0])) & np.isfinite(sd))
        step = int(np.clip(_CELLS_AT_ONCE // len(self._logs), 1, 500))
        for first in range(0, len(varying), step):
            columns = varying[first : first + step]
            halves = np.vsplit(values[:, columns] / sd[columns], 2)
            yield columns, [((g - g.mean(axis=0)) / (len(g) - 1)).astype(np.float32) for g in halves]

    @staticmethod
    def _influences(logs: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each half's I_i, in posterior standard deviations."""
        return logs[:, : len(first)] @ first, logs[:, len(first) :] @ second


def jackknife_of(problem: Problem, draws: np.ndarray, seed: int) -> Jackknife | None:
    """None where the data have no rows or the draws are too few, unless the design makes it necessary."""
    if problem.has_rows and len(draws) >= FEWEST_DRAWS:
        return Jackknife(problem, draws, np.random.default_rng([seed, 10]))
    if problem.design:
        cause = f"intervals cannot allow for {problem.design} from {len(draws)} draws"
        raise InputError(cause, f"Keep at least {FEWEST_DRAWS}")
    return None


def _sample_units(problem: Problem, rng: np.random.Generator) -> tuple[list[_Sample], np.ndarray]:
    """Each block's rows in use, and each unit's weight. A unit's chance is in proportion to its rows' leverage, and
    every block has an equal share."""
    blocks = problem.observations
    wanted = max(UNITS, LEAST_UNITS_IN_A_BLOCK * len(blocks))
    codes = [block.units() for block in blocks]
    chances = np.zeros(max(int(part.max()) for part in codes) + 1)
    if np.count_nonzero(sum(np.bincount(part, minlength=len(chances)) for part in codes)) <= wanted:
        chances[np.concatenate(codes)] = 1.0
    else:
        for block, part in zip(blocks, codes, strict=True):
            leverages = block.leverages()
            chances += np.bincount(part, _chances(leverages, wanted / len(blocks)), len(chances))
    is_kept = rng.random(len(chances)) < chances
    numbers, weights, samples = np.cumsum(is_kept) - 1, 1 / chances[is_kept].clip(max=1), []
    for block, part in zip(blocks, codes, strict=True):
        rows = np.flatnonzero(is_kept[part])
        samples.append(_Sample(block, rows, numbers[part[rows]], weights[numbers[part[rows]]]))
    return samples, weights


def _chances(leverages: np.ndarray, total: float) -> np.ndarray:
    """Half of the `total` is spread evenly, so that a few gross outliers cannot take it all."""
    return total / 2 * (leverages / leverages.sum() + 1 / len(leverages))


def degrees_of_freedom(problem: Problem) -> float:
    """Of a robust standard error: one less than the effective number of clusters or weighted rows, in the block that
    has fewest. That is Satterthwaite's, if each one's variance is the sum of its rows' squared weights."""
    if not problem.design:
        return math.inf
    counts = [effective_count(np.bincount(block.units(), block.row_weights**2)) for block in problem.observations]
    return max(min(counts) - 1, 1.0)


def t_ratio(problem: Problem, level: float) -> float:
    """How much wider Student's interval is than the normal one."""
    return float(stdtrit(degrees_of_freedom(problem), (1 + level) / 2) / ndtri((1 + level) / 2))
