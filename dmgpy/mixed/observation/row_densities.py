"""The density of rows under each draw, with the latents and the missing cells integrated out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmgpy.mixed.observation.ghk import sequential_densities
from dmgpy.mixed.observation.precision import LEAST_SPARSE, Precision, SparsePrecision, integrate_gaps, is_sparse
from dmgpy.mixed.observation.sample import gap_patterns
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batch_error, batches_of
from dmgpy.sampling.workers import in_threads

IN_CACHE = 60_000
"""Densities to work on at once."""
ORDINAL_CELLS, LEAST_ORDINAL_DRAWS = 40_000_000, 256
"""A budget, over all draws, of the cells of rows with ordinal columns; and the draws that they get in any case."""
_ROWS_AT_ONCE, _DRAWS_AT_ONCE, _ENTRIES_AT_ONCE = 100_000, 500, 2_000_000


@dataclass(frozen=True)
class PredictiveLoglik:
    """The log of each row's posterior-mean density; `mcse` is the Monte Carlo standard error of their sum."""

    rows: np.ndarray
    mcse: float

    @property
    def sum(self) -> float:
        return float(self.rows.sum())

    @property
    def mean(self) -> float:
        return float(self.rows.mean())


def predictive_loglik(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator, jobs: int | None = 1
) -> PredictiveLoglik:
    """`draws` has a row for each draw, chain after chain, and `rows` is coded as `Sample.values` is.

    Many ordinal rows get evenly spaced draws. Their densities are noisy, so that the log of a mean falls short by
    half its squared relative error, in every row alike. That is added back.
    """
    if problem.specification.ordinal:
        draws = draws[:: max(1, len(draws) // max(ORDINAL_CELLS // rows.size, LEAST_ORDINAL_DRAWS))]
    batches, found = batches_of(draws), []
    sizes, shares = np.array([len(batch) for batch in batches]), np.zeros(len(batches))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        densities = Densities(problem, rows[first : first + _ROWS_AT_ONCE])
        tasks = zip(batches, rng.spawn(len(batches)), strict=True)
        sums = np.array(in_threads(partial(_log_sums, densities), tasks, jobs))
        found.append(pooled := _log_sum_exp(sums.T.copy()) - math.log(len(draws)))
        ratios = np.exp(sums - pooled) / sizes[:, None]
        shares += ratios.sum(axis=1)
        if problem.specification.ordinal and len(batches) > 1:
            pooled += batch_error(ratios) ** 2 / 2
    return PredictiveLoglik(np.concatenate(found), float(batch_error(shares)))


def _log_sums(densities: "Densities", task: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
    """The log of each row's densities, summed over a task's draws."""
    sums = np.full(len(densities.rows), -np.inf)
    for members, logs in densities.blocks(*task):
        sums[members] = np.logaddexp(sums[members], _log_sum_exp(logs))
    return sums


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Of each row, in place: SciPy's takes ten times as long."""
    peak = logs.max(axis=1)
    logs -= peak[:, None]
    return peak + np.log(np.exp(logs, out=logs) @ np.ones(logs.shape[1]))


def log_densities(
    problem: Problem, draws: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks (positions of rows, log densities by draw and row), which cover each row's draws in order."""
    return ((members, logs.T) for members, logs in Densities(problem, rows).blocks(draws, rng))


class Densities:
    """Some rows, coded as `Sample.values` is, made ready for any draws.

    `cubes` counts a draw's work in factorising: k^3 for a matrix of size k, or a twentieth of that where the loops
    run along the draws.
    """

    def __init__(self, problem: Problem, rows: np.ndarray) -> None:
        (n, p), has_gaps, sparse = rows.shape, np.isnan(rows).any(), is_sparse(problem)
        patterns = list(gap_patterns(rows)) if has_gaps else [(np.arange(n), np.arange(0))]
        self._problem, self._order = problem, np.concatenate([own for own, _ in patterns])
        self.rows, self._precision = rows[self._order], (SparsePrecision if sparse else Precision)(problem)
        n_latent = self._precision.size - p - 1
        self._neighbours = self._precision.neighbours() if has_gaps or n_latent else None

        counts, gaps = np.array([(len(own), len(missing)) for own, missing in patterns], dtype=float).T
        of_known, of_hidden = np.sum((p - gaps) ** 3), np.sum(gaps**3 + n_latent**3) / 20
        self._in_turn = problem.specification.ordinal or of_known + counts @ (p - gaps) ** 2 < of_hidden
        self.cubes = int(min(of_known, of_hidden + p**3 * (not sparse)))

    def blocks(self, draws: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(positions of rows, log densities by row and draw), which cover each row's draws in order.

        Only ordinal cells use `rng`.
        """
        step = int(np.clip(_ENTRIES_AT_ONCE // len(self._precision.first), 1, _DRAWS_AT_ONCE))
        for batch in np.array_split(draws, math.ceil(len(draws) / step)):
            if self._in_turn:
                blocks = sequential_densities(self._problem, batch, self.rows, rng)
            else:
                blocks = self._gaussian(batch)
            yield from ((self._order[part], logs) for part, logs in blocks)

    def _gaussian(self, draws: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        precision, p, centre = self._precision, self.rows.shape[1], self._problem.equations.mean(draws[:1])[0]
        entries = precision.entries(draws, centre)
        i, j = (own[: np.searchsorted(precision.first, p + 1)] for own in (precision.first, precision.second))
        weights = entries[: len(i)] * np.where(i == j, -0.5, -1.0)[:, None]
        # Forming the products x_i x_j costs about as much as 50 draws' dense products.
        by_draw = len(draws) < 50 and p >= LEAST_SPARSE and len(i) > p**2 / 8
        step = max(1, min(IN_CACHE // len(draws), _ENTRIES_AT_ONCE // (p if by_draw else len(i))))
        for part in (slice(first, first + step) for first in range(0, len(self.rows), step)):
            x = np.full((len(self.rows[part]), precision.size), np.nan)
            x[:, 0], x[:, 1 : p + 1] = 1.0, self.rows[part] - centre[:p]
            known = np.ascontiguousarray((np.where(np.isnan(x), 0.0, x) if self._neighbours else x).T)
            logs = _each_form(known[: p + 1], i, j, weights) if by_draw else (known[i] * known[j]).T @ weights
            if self._neighbours:
                integrate_gaps(self._neighbours, entries, x, logs)
            yield part, logs


def _each_form(x: np.ndarray, i: np.ndarray, j: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_k weights_k x_(i_k) x_(j_k), for each column of x and, one at a time, of `weights`."""
    forms, triangle = np.empty((x.shape[1], weights.shape[1])), np.zeros((len(x), len(x)))
    for d, own in enumerate(weights.T):
        triangle[i, j] = own
        forms[:, d] = np.einsum("vr,vr->r", triangle @ x, x)
    return forms
