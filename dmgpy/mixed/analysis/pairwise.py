"""The posterior predictive check of a model with ordinal variables, on each pair of its variables.

A table is reduced to the products of its features: a 0/1 column for each level of an ordinal variable, each continuous
variable, and a 1. Missing cells are filled anew at each draw (Gelman and others, 2005), which keeps the check valid
when whether a cell is missing depends on other cells.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from dmgpy.mixed.analysis.summaries import correlations, spread_draws
from dmgpy.mixed.observation.conditionals import SWEEPS, hidden_draws
from dmgpy.mixed.problem import Problem

_ROWS_AT_ONCE = 5000
_FAR = 8.0


@dataclass(frozen=True)
class PairwiseCheck:
    """By draw and pair, in the order of `np.triu_indices`: the discrepancy of the data and of a replicate, the
    `implied` correlation, and by how much the replicate's own estimate of it `strays`. `correlation` is the data's:
    polychoric, polyserial or Pearson's.

    `distances` has two columns, for the data and the replicate: tr((R^-1 E)^2), with R the implied correlations and E
    the strays. A wrong graph shows in this sooner than in the tables, most of whose cells test only normality.
    """

    observed: np.ndarray
    replicated: np.ndarray
    implied: np.ndarray
    strays: np.ndarray
    correlation: np.ndarray
    distances: np.ndarray


def check_pairs(problem: Problem, values: np.ndarray, rng: np.random.Generator) -> PairwiseCheck:
    pairs, rows = Pairs(problem), problem.sample.rows("a pairwise check")
    (n, p), incomplete = rows.shape, np.isnan(rows).any(axis=1)
    work = (n + SWEEPS * incomplete.sum()) * p + n * pairs.width**2 / 1000 + 16 * pairs.n_corners + 20_000
    draws, complete = spread_draws(values, work), pairs.products(rows[~incomplete])
    filled = (table for block in hidden_draws(problem, draws, rows[incomplete], rng) for table in block)
    figures, distances, average = [], [], np.zeros_like(complete)
    for mean, covariance, cuts in _laws(problem, draws):
        seen = complete + pairs.products(_cut(next(filled)[:, :p], cuts)) if incomplete.any() else complete
        sd, correlation = np.sqrt(covariance.diagonal()), correlations(covariance)
        root, new = np.linalg.cholesky(correlation) * sd[:, None], np.zeros_like(complete)
        for size in np.diff([*range(0, n, _ROWS_AT_ONCE), n]):
            new += pairs.products(_cut((root @ rng.standard_normal((p, size))).T + mean, cuts))
        implied = correlation[pairs.first, pairs.second]
        discrepancies, steps = zip(*(pairs.compare(own, implied) for own in (seen, new)), strict=True)
        figures.append([*discrepancies, implied, steps[1]])
        errors = np.zeros((2, p, p))
        errors[:, pairs.first, pairs.second] = errors[:, pairs.second, pairs.first] = steps
        weighted = np.linalg.solve(correlation, errors)
        distances.append((weighted * weighted.mT).sum(axis=(1, 2)))
        average += seen / len(draws)
    observed, replicated, implied, strays = np.moveaxis(np.array(figures), 1, 0)
    estimate = implied.mean(axis=0)
    for _ in range(40):  # Fisher scoring
        estimate = (estimate + (step := pairs.compare(average, estimate)[1]).clip(-0.2, 0.2)).clip(-0.999, 0.999)
        if np.abs(step).max() < 1e-5:
            break
    return PairwiseCheck(observed, replicated, implied, strays, estimate, np.array(distances))


def _laws(problem: Problem, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]]:
    equations, p = problem.equations, problem.equations.n_observed
    for batch in equations.batches(draws):
        cuts = problem.specification.blocks[0].cuts(batch)
        for d, (mean, covariance) in enumerate(zip(equations.mean(batch), equations.covariance(batch), strict=True)):
            yield mean[:p], covariance[:p, :p], {j: own[d, 1:-1] for j, own in cuts.items()}


def _cut(table: np.ndarray, cuts: dict[int, np.ndarray]) -> np.ndarray:
    for j, thresholds in cuts.items():
        table[:, j] = (table[:, j] > thresholds[:, None]).sum(axis=0)
    return table


class Pairs:
    """The pairs of a model's observed variables."""

    def __init__(self, problem: Problem) -> None:
        self._sample, observed = problem.sample, problem.specification.observed
        self._sizes = np.array([len(problem.sample.levels.get(name, "x")) for name in observed])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.width = int(self._sizes.sum()) + 1
        self._owner = np.repeat(np.arange(len(observed)), self._sizes)
        self._level = np.arange(self.width - 1) - self._starts[self._owner]
        self.first, self.second = np.triu_indices(len(observed), 1)
        shapes = np.column_stack([self._sizes[self.first], self._sizes[self.second]])
        tables = (shapes > 1).all(axis=1)
        self._groups = [np.flatnonzero((shapes == shape).all(axis=1)) for shape in np.unique(shapes[tables], axis=0)]
        self.n_corners = int((shapes[tables] - 1).prod(axis=1).sum())

    def products(self, table: np.ndarray) -> np.ndarray:
        """The sums of products of the features of some complete rows, coded as `Sample.values` is."""
        total, exact = np.zeros((self.width, self.width)), np.flatnonzero(self._sizes == 1)
        for first in range(0, len(table), _ROWS_AT_ONCE):
            columns = table[first : first + _ROWS_AT_ONCE].T
            features = np.ones((self.width, columns.shape[1]), np.float32)
            features[:-1] = columns.astype(np.float32)[self._owner] == self._level[:, None].astype(np.float32)
            features[self._starts[exact]] = (columns[exact] - self._sample.mean[exact, None]) / self._sample.sd[
                exact, None
            ]
            total += features @ features.T
        return total

    def compare(self, products: np.ndarray, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's discrepancy from the correlation rho, and the step from rho toward the pair's own estimate.

        Two ordinal variables have G^2 = 2 sum n_ab log(n_ab / (n pi_ab)), with pi from the bivariate normal at the
        table's own margins. Other pairs have n (z(r) - z(r*))^2, with Fisher's z, r the correlation of their levels'
        numbers, and r* = rho sum_t phi(t) / sd its expectation.
        """
        n, shares = products[-1, -1], products[-1, :-1] / products[-1, -1]
        is_level = self._sizes[self._owner] > 1
        below = np.cumsum(shares * is_level)
        below -= (below - shares * is_level)[self._starts][self._owner]
        thresholds = ndtri(below.clip(1e-15, 1 - 1e-15)).clip(-_FAR, _FAR)

        weights = np.zeros((self.width - 1, len(self._sizes)))
        weights[np.arange(self.width - 1), self._owner] = np.where(is_level, self._level, 1)
        covariance = weights.T @ (products[:-1, :-1] / n - np.outer(shares, shares)) @ weights
        sd = np.sqrt(covariance.diagonal().clip(1e-12))
        reach = np.add.reduceat(np.exp(-(thresholds**2) / 2), self._starts) / np.sqrt(2 * np.pi) / sd
        reach = np.where(self._sizes > 1, reach.clip(1e-3, 1), 1)
        slope = reach[self.first] * reach[self.second]
        seen = (covariance / sd / sd[:, None])[self.first, self.second]
        discrepancy = (
            n * (np.arctanh(seen.clip(-0.9999, 0.9999)) - np.arctanh((slope * rho).clip(-0.9999, 0.9999))) ** 2
        )
        step = seen / slope - rho

        for own in self._groups:
            rows, columns = (
                self._starts[ends[own], None] + np.arange(self._sizes[ends[own[0]]])
                for ends in (self.first, self.second)
            )
            counts = products[rows[:, :, None], columns[:, None]]
            cells, slopes = _cells(thresholds[rows[:, :-1]], thresholds[columns[:, :-1]], rho[own])
            discrepancy[own] = 2 * (counts * np.log(counts.clip(1e-30) / (n * cells))).sum(axis=(1, 2))
            information = n * (slopes**2 / cells).sum(axis=(1, 2))
            step[own] = (counts * slopes / cells).sum(axis=(1, 2)) / information.clip(1.0)
        return discrepancy, step


def _cells(down: np.ndarray, across: np.ndarray, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By pair, the standard bivariate normal's mass in each cell between the thresholds, and its derivative in rho.

    The distribution function is Owen's (1956): (Phi(h) + Phi(k)) / 2 - T(h, a_h) - T(k, a_k) - [h k < 0] / 2.
    """
    h, k = np.where(down == 0, 1e-12, down)[:, :, None], np.where(across == 0, 1e-12, across)[:, None]
    r = rho.clip(-0.99999, 0.99999)[:, None, None]
    root = np.sqrt(1 - r**2)
    below, density = np.zeros((2, len(rho), down.shape[1] + 2, across.shape[1] + 2))
    inner = (ndtr(h) + ndtr(k) - (h * k < 0)) / 2
    below[:, 1:-1, 1:-1] = inner - owens_t(h, (k - r * h) / (h * root)) - owens_t(k, (h - r * k) / (k * root))
    below[:, 1:-1, -1], below[:, -1, 1:-1], below[:, -1, -1] = ndtr(down), ndtr(across), 1
    density[:, 1:-1, 1:-1] = np.exp((2 * r * h * k - h**2 - k**2) / (2 * root**2)) / (2 * np.pi * root)
    cells, slopes = (np.diff(np.diff(own, axis=1), axis=2) for own in (below, density))
    return cells.clip(1e-12), slopes
