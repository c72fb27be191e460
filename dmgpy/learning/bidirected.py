"""The sampler of covariance graphs: its starts, its groups of close variables, and runs of sweeps."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmgpy.chain.matrices import cholesky, inverse
from dmgpy.covariance.matrices import standardized
from dmgpy.errors import InputError
from dmgpy.learning.constraints import Constraints
from dmgpy.learning.factors import Factors, fitted_loadings, scatter_root
from dmgpy.learning.imputation import Imputation
from dmgpy.learning.inputs import Standardized, collinear
from dmgpy.learning.sweep import Space, run_sweeps, workspace
from dmgpy.tables import counted

REFRESH = 10
"""Sweeps between fresh inversions of V, which clear the rounding of the updates."""
FACTOR_RUN = 2
"""Sweeps between draws of the factors, which cost about as much as a sweep."""
CLOSE = 0.6
"""The mean size of correlation from which variables form a group that is joined or dropped as a whole."""
MOST_DENSE, MOST_PAIRS_EACH = 500, 10
"""With more variables than the first, the plainly correlated pairs may number this many for each variable."""


@dataclass
class State:
    """The graph and its matrix V, with the completed rows if values are missing or ranked, and any factors."""

    joined: np.ndarray
    matrix: np.ndarray
    rows: Imputation | None
    factors: Factors | None = None

    @property
    def covariance(self) -> np.ndarray:
        return self.matrix + self.factors.loadings @ self.factors.loadings.T if self.factors else self.matrix


@dataclass(frozen=True)
class GraphSampler:
    """A chain over the graphs that have the `required` edges and any of the free ones.

    `loadings` has a column for each common factor. Chains start from it, and their draws are rotated to it.
    """

    sample: Standardized
    required: np.ndarray
    space: Space
    loadings: np.ndarray

    @classmethod
    def of(cls, sample: Standardized, constraints: Constraints, n_factors: int = 0) -> "GraphSampler":
        free, size = ~constraints.required & ~constraints.forbidden, len(sample.names)
        loadings = fitted_loadings(sample.correlation, n_factors)
        correlation = residual_correlation(sample, loadings)
        correlated = np.abs(correlation) > chance_correlation(sample)
        n_pairs = np.count_nonzero(constraints.required | free & correlated) // 2
        if size > MOST_DENSE and n_pairs > MOST_PAIRS_EACH * size:
            cause = (
                f"a graph of over {MOST_DENSE} columns must be sparse, with {MOST_PAIRS_EACH} plainly correlated pairs "
                f"a column at most, and these {size:,} have {n_pairs:,} beside {counted(n_factors, 'common factor')}"
            )
            raise InputError(cause, "Drop columns with --ignore")
        groups = _close_groups(correlation)
        starts = np.cumsum([0, *map(len, groups)], dtype=np.int64)
        members = np.array([member for group in groups for member in group], np.int64)
        return cls(sample, constraints.required, Space(free, int(free.sum()) // 2, starts, members), loadings)

    @property
    def n_factors(self) -> int:
        return self.loadings.shape[1]

    @property
    def sweeps_per_imputation(self) -> int:
        """Enough that ranks take about as long as the sweeps, if that is no more than `REFRESH`."""
        sample = self.sample
        return int(np.clip(sample.n * len(sample.ranked) // len(sample.names) ** 2, 1, REFRESH))

    def start(self, rng: np.random.Generator) -> State:
        """The pairs whose correlation passes a random threshold, with V settled on that graph.

        From the empty graph, two halves of a close group can each become a clique and never join.
        """
        sample, size = self.sample, len(self.required)
        correlation, threshold = residual_correlation(sample, self.loadings), chance_correlation(sample)
        joined = self.required | self.space.free & (np.abs(correlation) > rng.uniform(0.7, 1.3) * threshold)
        edges, sd = correlation * joined, np.sqrt(1 - (self.loadings**2).sum(axis=1))
        matrix = (np.eye(size) + 0.9 * edges / max(1.0, -np.linalg.eigvalsh(edges)[0])) * np.outer(sd, sd)
        rows = Imputation(sample) if sample.n_missing or sample.ranked else None
        state = State(joined, matrix, rows, Factors.at(self.loadings) if self.n_factors else None)
        held = self.space._replace(free=np.zeros_like(joined))
        replace(self, space=held).sweep(state, rng, REFRESH)
        return state

    def sweep(self, state: State, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Take sweeps, in place, and return their mean.

        That has each edge's probability below the diagonal, the covariances on and above it, and then the loadings.
        """
        size, freedom = len(self.required), self.sample.effective_n - 1
        sums, loadings, work = np.zeros((2, size, size)), np.zeros(self.loadings.shape), workspace(size)
        run = self.sweeps_per_imputation if state.rows else FACTOR_RUN if state.factors else REFRESH
        for done in range(0, n_sweeps, run):
            count, before = min(run, n_sweeps - done), state.matrix.copy()
            try:
                scatter = self.scatter(state, rng)
                precision = inverse(cholesky(state.matrix))
                if state.factors:
                    root = scatter_root(scatter, freedom) if state.rows else self._root
                    weighted = state.factors.redraw(root, freedom, precision, rng) @ precision
                    crossed, aligned = weighted.T @ weighted, state.factors.aligned(self.loadings)
                    loadings += count * aligned
                    sums[1] += count * aligned @ aligned.T
                else:
                    crossed = precision @ scatter @ precision
            except np.linalg.LinAlgError:
                raise self._collinear(before) from None
            arrays = state.joined, state.matrix, precision, crossed, sums
            if run_sweeps(rng, count, float(freedom), self.space, *arrays, *work) >= 0:
                raise self._collinear(before)
        probability, matrix = (sums + sums.mT) / (2 * n_sweeps)
        return np.hstack([np.tril(probability + self.required, -1) + np.triu(matrix), loadings / n_sweeps])

    def scatter(self, state: State, rng: np.random.Generator) -> np.ndarray:
        """The data's scatter, with any missing or ranked values drawn afresh. The state follows a change of units."""
        if state.rows is None:
            return self.sample.scatter
        scatter, sd = state.rows.redraw(state.covariance, rng)
        state.matrix /= np.outer(sd, sd)
        if state.factors:
            state.factors.loadings /= sd[:, None]
        return scatter * ((self.sample.effective_n - 1) / (self.sample.n - 1))

    @cached_property
    def _root(self) -> np.ndarray:
        return scatter_root(self.sample.scatter, self.sample.effective_n - 1)

    def _collinear(self, matrix: np.ndarray) -> InputError:
        weights = np.abs(np.linalg.eigh(matrix)[1][:, 0])
        return collinear([self.sample.names[i] for i in np.flatnonzero(weights > 0.05 * weights.max())])


def chance_correlation(sample: Standardized) -> float:
    """About the largest correlation that chance gives a variable."""
    return math.sqrt(2 * math.log(len(sample.names)) / sample.effective_n)


def residual_correlation(sample: Standardized, loadings: np.ndarray) -> np.ndarray:
    return standardized(sample.correlation - loadings @ loadings.T)[0]


def _close_groups(correlation: np.ndarray) -> list[list[int]]:
    """The clusters of average linkage on |correlation|, of up to 20 variables, that form above `CLOSE`."""
    closeness, groups = np.abs(correlation), []
    clusters = [[i] for i in range(len(closeness))]
    np.fill_diagonal(closeness, -np.inf)
    while closeness.max() > CLOSE:
        i, j = divmod(int(closeness.argmax()), len(closeness))
        merged = np.average(closeness[[i, j]], axis=0, weights=[len(clusters[i]), len(clusters[j])])
        closeness[i] = closeness[:, i] = merged
        closeness[j] = closeness[:, j] = -np.inf
        clusters[i] = clusters[i] + clusters[j]
        if len(clusters[i]) <= 20:
            groups.append(clusters[i])
    return groups
