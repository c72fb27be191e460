"""The sampler of covariance graphs: its starts, its groups of close variables, and runs of sweeps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dmgpy.chain.matrices import cholesky, inverse
from dmgpy.errors import InputError
from dmgpy.learning.constraints import Constraints
from dmgpy.learning.imputation import CompletedRows
from dmgpy.learning.inputs import Standardized, collinear
from dmgpy.learning.sweep import Space, run_sweeps, workspace

REFRESH = 10
"""Sweeps between fresh inversions of V, which clear the rounding of the updates."""
CLOSE = 0.6
"""The mean size of correlation from which variables form a group that is joined or dropped as a whole."""
MOST_DENSE, MOST_PAIRS_EACH = 500, 10
"""With more variables than the first, the plainly correlated pairs may number this many for each variable."""


@dataclass
class State:
    joined: np.ndarray
    matrix: np.ndarray
    rows: CompletedRows | None


@dataclass(frozen=True)
class GraphSampler:
    """A chain over the graphs that have the `required` edges and any of the free ones."""

    sample: Standardized
    required: np.ndarray
    space: Space

    @classmethod
    def of(cls, sample: Standardized, constraints: Constraints) -> "GraphSampler":
        free, size = ~constraints.required & ~constraints.forbidden, len(sample.names)
        n_pairs = np.count_nonzero(constraints.required | free & _correlated(sample)) // 2
        if size > MOST_DENSE and n_pairs > MOST_PAIRS_EACH * size:
            cause = (
                f"a graph of over {MOST_DENSE} columns must be sparse, with {MOST_PAIRS_EACH} plainly correlated pairs "
                f"a column at most, and these {size:,} have {n_pairs:,}"
            )
            raise InputError(cause, "Drop columns with --ignore")
        groups = _close_groups(sample.correlation)
        starts = np.cumsum([0, *map(len, groups)], dtype=np.int64)
        members = np.array([member for group in groups for member in group], np.int64)
        return cls(sample, constraints.required, Space(free, int(free.sum()) // 2, starts, members))

    def start(self, rng: np.random.Generator) -> State:
        """The pairs whose correlation passes a random threshold, with V settled on that graph.

        From the empty graph, two halves of a close group can each become a clique and never join.
        """
        sample, size = self.sample, len(self.required)
        joined = self.required | self.space.free & _correlated(sample, rng.uniform(0.7, 1.3))
        edges = sample.correlation * joined
        matrix = np.eye(size) + 0.9 * edges / max(1.0, -np.linalg.eigvalsh(edges)[0])
        state = State(joined, matrix, None if sample.incomplete is None else CompletedRows(sample.incomplete))
        held = self.space._replace(free=np.zeros_like(joined))
        replace(self, space=held).sweep(state, rng, REFRESH)
        return state

    def sweep(self, state: State, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Take sweeps, in place. Their mean has each edge's probability below the diagonal, and V elsewhere."""
        size, scatter, freedom = len(self.required), self.sample.scatter, self.sample.n - 1.0
        sums, work, run = np.zeros((2, size, size)), workspace(size), 1 if state.rows else REFRESH
        for done in range(0, n_sweeps, run):
            try:
                chol = cholesky(before := state.matrix.copy())
            except np.linalg.LinAlgError:
                raise self._collinear(state.matrix) from None
            precision = inverse(chol)
            if state.rows:
                scatter = state.rows.redraw(chol, precision, rng)
            arrays = state.joined, state.matrix, precision, precision @ scatter @ precision, sums
            if run_sweeps(rng, min(run, n_sweeps - done), freedom, self.space, *arrays, *work) >= 0:
                raise self._collinear(before)
        probability, matrix = (sums + sums.mT) / (2 * n_sweeps)
        return np.tril(probability + self.required, -1) + np.triu(matrix)

    def _collinear(self, matrix: np.ndarray) -> InputError:
        weights = np.abs(np.linalg.eigh(matrix)[1][:, 0])
        return collinear([self.sample.names[i] for i in np.flatnonzero(weights > 0.05 * weights.max())])


def _correlated(sample: Standardized, strictness: float = 1.0) -> np.ndarray:
    """The pairs whose correlation passes a multiple of the largest that chance gives a variable."""
    return np.abs(sample.correlation) > strictness * math.sqrt(2 * math.log(len(sample.names)) / sample.n)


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
