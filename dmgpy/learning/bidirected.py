"""Chains over covariance graphs: their starts, their length, and each edge's probability with its error."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from dmgpy.learning.constraints import Constraints
from dmgpy.learning.gaps import CompletedRows
from dmgpy.learning.inputs import Standardized, collinear
from dmgpy.learning.sweep import Space, run_sweeps, workspace
from dmgpy.sampling.chains import Progress, RunLength, run_chains
from dmgpy.sampling.diagnostics import batch_error

BATCHES, DISCARDED = 20, 4
"""A chain is cut into batches of sweeps, whose means are its draws. The first few are burn-in."""
REFRESH = 10
"""Sweeps between fresh inversions of V, which clear the rounding of the updates."""
CLOSE = 0.6
"""The mean size of correlation from which variables form a group that is joined or dropped as a whole."""
MOST_WORK = 1e11
"""The cap on each chain of an automatic run, in the units of `_work`: under half a CPU-minute."""


@dataclass
class State:
    joined: np.ndarray
    matrix: np.ndarray
    rows: CompletedRows | None


@dataclass(frozen=True)
class GraphSampler:
    """A `Sampler` whose step is a batch of `batch` sweeps. Its draw is that batch's mean, flattened from a matrix
    with each edge's probability below the diagonal and V elsewhere."""

    sample: Standardized
    required: np.ndarray
    space: Space
    batch: int = 1

    @classmethod
    def of(cls, sample: Standardized, constraints: Constraints) -> "GraphSampler":
        free, groups = ~constraints.required & ~constraints.forbidden, _close_groups(sample.correlation)
        starts = np.cumsum([0, *map(len, groups)], dtype=np.int64)
        members = np.array([member for group in groups for member in group], np.int64)
        return cls(sample, constraints.required, Space(free, int(free.sum()) // 2, starts, members))

    @cached_property
    def names(self) -> Sequence[str]:
        return [""] * len(self.required) ** 2

    def compile(self) -> None:
        """Nothing: the sampling is not timed."""

    def start(self, rng: np.random.Generator) -> State:
        """The pairs whose correlation passes a random threshold, with V settled on that graph.

        From the empty graph, two halves of a close group can each become a clique and never join.
        """
        sample, size = self.sample, len(self.required)
        threshold = rng.uniform(0.7, 1.3) * math.sqrt(2 * math.log(size) / sample.n)
        joined = self.required | self.space.free & (np.abs(sample.correlation) > threshold)
        edges = sample.correlation * joined
        matrix = np.eye(size) + 0.9 * edges / max(1.0, -np.linalg.eigvalsh(edges)[0])
        state = State(joined, matrix, None if sample.incomplete is None else CompletedRows(sample.incomplete))
        held = self.space._replace(free=np.zeros_like(joined))
        replace(self, space=held).sweep(state, rng, REFRESH)
        return state

    def warm_up(self, state: State, rng: np.random.Generator) -> bool:
        return True

    def advance(self, state: State, rng: np.random.Generator, n_draws: int, step: int) -> np.ndarray:
        return np.array([self.sweep(state, rng, self.batch * step).ravel() for _ in range(n_draws)])

    def sweep(self, state: State, rng: np.random.Generator, n_sweeps: int) -> np.ndarray:
        """Take this many sweeps, in place, and return their mean."""
        size, scatter, freedom = len(self.required), self.sample.scatter, self.sample.n - 1.0
        sums, work, run = np.zeros((2, size, size)), workspace(size), 1 if state.rows else REFRESH
        for done in range(0, n_sweeps, run):
            chol, failed = lapack.dpotrf(state.matrix, lower=True)
            root, _ = lapack.dtrtri(chol, lower=True)
            inverse = root.T @ root
            if state.rows:
                scatter = state.rows.redraw(chol, inverse, rng)
            arrays = state.joined, state.matrix, inverse, inverse @ scatter @ inverse, sums
            before = state.matrix.copy()
            if failed or run_sweeps(rng, min(run, n_sweeps - done), freedom, self.space, *arrays, *work) >= 0:
                weights = np.abs(np.linalg.eigh(before)[1][:, 0])
                raise collinear([self.sample.names[i] for i in np.flatnonzero(weights > 0.05 * weights.max())])
        probability, matrix = (sums + sums.mT) / (2 * n_sweeps)
        return np.tril(probability + self.required, -1) + np.triu(matrix)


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
        groups += [clusters[i]] if len(clusters[i]) <= 20 else []
    return groups


@dataclass(frozen=True)
class Averages:
    """Posterior means on the standardised data, with their Monte Carlo errors, from `sweeps` sweeps of each chain."""

    probability: np.ndarray
    probability_mcse: np.ndarray
    covariance: np.ndarray
    covariance_mcse: np.ndarray
    sweeps: int


def average(
    sampler: GraphSampler,
    sweeps: int | None,
    error: float,
    chains: int,
    seed: int,
    executor: Executor,
    progress: Callable[[str, float, float], None],
) -> Averages:
    """Run chains of `sweeps` sweeps or, without that, longer and longer ones until no edge's error exceeds `error`.

    Each attempt starts afresh, so that the burn-in grows with the run. The cap counts work, not time.
    """
    size = len(sampler.required)
    batch = int(np.clip(2e8 / _work(size, np.zeros(size)) / BATCHES, 10, 200))
    batch = batch if sweeps is None else math.ceil(sweeps / BATCHES)
    while True:

        def report(now: Progress, total: int = batch * BATCHES) -> None:
            progress(f"sampling {chains} x {total:,} sweeps", now.done, now.total)

        length = RunLength(BATCHES, DISCARDED, 1, chains)
        draws = run_chains(replace(sampler, batch=batch), length, executor, seed, report).draws
        means, errors = (values.reshape(size, size) for values in (draws.mean(axis=(0, 1)), _errors(draws)))
        found = Averages(_lower(means), _lower(errors), _upper(means), _upper(errors), batch * BATCHES)
        shortfall = (found.probability_mcse.max() / error) ** 2
        most = int(MOST_WORK / _work(size, found.probability.sum(axis=1), sampler.sample.n_missing) / BATCHES)
        if sweeps is not None or shortfall <= 1 or 2 * batch > most:
            return found
        batch = int(min(batch * max(2, 1.5 * shortfall), most))


def prior_probability(sampler: GraphSampler, seed: int) -> tuple[float, float]:
    """A free edge's prior probability, and its error, by sampling with no data.

    It is far below the 1/2 that the counts' weights suggest, since sparse matrices are more often positive definite.
    """
    size, rng = len(sampler.required), np.random.default_rng(seed)
    if not sampler.space.n_free:
        return math.nan, math.nan
    no_data = replace(sampler.sample, n=1, incomplete=None)
    no_groups = sampler.space._replace(starts=sampler.space.starts[:1])
    prior = replace(sampler, sample=no_data, space=no_groups)
    state = State(sampler.required.copy(), np.eye(size), None)
    batch, free = int(np.clip(1e5 / size**2, 20, 200)), np.tril(sampler.space.free)
    means = np.array([prior.sweep(state, rng, batch)[free].mean() for _ in range(BATCHES)])[DISCARDED:]
    return float(means.mean()), float(batch_error(means))


def _work(size: int, degrees: np.ndarray, n_missing: int = 0) -> float:
    """A sweep's cost, roughly in multiplications."""
    imputing = (4e5 + 8 * size**3 + size * n_missing * (4 + size / 8)) * bool(n_missing)
    return 1e3 * size + 100 * size**2 + 3 * size**3 + 3 * (size + 30) * float(degrees @ degrees) + imputing


def _errors(draws: np.ndarray) -> np.ndarray:
    """By batch means or, where whole chains differ by far more than those allow, by the chains' means."""
    within = batch_error(draws.reshape(-1, draws.shape[2]))
    between = batch_error(draws.mean(axis=1))
    return np.where(between > 2.2 * within, between, within)


def _lower(matrix: np.ndarray) -> np.ndarray:
    return np.tril(matrix, -1) + np.tril(matrix, -1).T


def _upper(matrix: np.ndarray) -> np.ndarray:
    return np.triu(matrix) + np.triu(matrix, 1).T
