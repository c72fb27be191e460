"""Averages over chains of covariance graphs, with their errors, and how long the chains run.

A draw has m^2 numbers and only means are wanted, so a chain keeps the means of batches of sweeps and no draws.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmgpy.errors import InputError
from dmgpy.learning.bidirected import GraphSampler, State
from dmgpy.sampling.chains import MOST_VALUES
from dmgpy.sampling.diagnostics import batch_error

BATCHES, KEPT = 20, 16
"""A chain's first stage has this many batches, and the last so many follow the burn-in."""
DEFAULT_ERROR, ENOUGH_WORK = 0.02, 1.2e9
"""The default target, and the `_work` of a chain after which a few edges may miss it."""
MOST_WORK, ALWAYS_ALLOWED = 2e10, 800
"""The cap on each chain of an automatic run: this much `_work`, or this many sweeps if that is more."""
RANK_WORK = 20
"""The `_work` of redrawing what underlies one rank."""

Chain = tuple[State, np.random.Generator]


@dataclass(frozen=True)
class Averages:
    """Posterior means on the standardised data, with their Monte Carlo errors, from `sweeps` sweeps of each chain."""

    probability: np.ndarray
    probability_mcse: np.ndarray
    covariance: np.ndarray
    covariance_mcse: np.ndarray
    loadings: np.ndarray
    sweeps: int
    precise: bool = True


def check_memory(n_chains: int, size: int) -> None:
    if n_chains > (most := MOST_VALUES // (KEPT * size**2)):
        raise InputError(f"{n_chains} chains on {size:,} variables would take too much memory", f"Give {most} at most")


def average(
    sampler: GraphSampler,
    sweeps: int | None,
    error: float | None,
    n_chains: int,
    seed: int,
    executor: Executor,
    progress: Callable[[str, float, float], None],
) -> Averages:
    """Run chains for `sweeps` sweeps or, without that, in stages until no edge's error exceeds `error`.

    Of thousands of pairs, a few always lag far behind. So by default, a long run may leave one pair in a hundred over
    the target, up to one for every two variables. An `error` that is given holds for all.

    At every stage the first fifth is burn-in. When a chain has doubled in length, its batches merge in pairs.
    """
    size = len(sampler.required)
    batch = math.ceil(sweeps / BATCHES) if sweeps else int(np.clip(4e7 / _work(np.zeros(size)) / BATCHES, 10, 200))
    chains = list(executor.map(partial(_start, sampler), np.random.default_rng(seed).spawn(n_chains)))
    kept: list[np.ndarray] = []
    done, goal = 0, BATCHES
    while True:
        while done < goal:
            progress(f"sampling {n_chains} x {goal * batch:,} sweeps", done, goal)
            chains, means = map(list, zip(*executor.map(partial(_advance, sampler, batch), chains), strict=True))
            kept, done = [*kept, np.array(means)][-(goal * KEPT // BATCHES) :], done + 1
        found = _averages(kept, done * batch)
        if done == 2 * BATCHES:
            kept = [(kept.pop(0) + kept.pop(0)) / 2 for _ in range(KEPT)]
            done, batch = BATCHES, 2 * batch
        goal = done + BATCHES // 2
        work = goal * batch * _work(found.probability.sum(axis=1), sampler.sample.n_missing, sampler.n_factors)
        work += goal * batch * RANK_WORK * sampler.sample.n * len(sampler.sample.ranked) / sampler.sweeps_per_imputation
        spared = min(math.comb(size, 2) // 100, size // 2) if error is None and work > ENOUGH_WORK else 0
        precise = np.count_nonzero(found.probability_mcse > (error or DEFAULT_ERROR)) // 2 <= spared
        if sweeps or precise or (work > MOST_WORK and goal * batch > ALWAYS_ALLOWED):
            return replace(found, precise=bool(precise))


def prior_probability(sampler: GraphSampler, seed: int) -> tuple[float, float]:
    """A free edge's prior probability, and its error, by sampling with no data.

    It is far below the 1/2 that the counts' weights suggest, since sparse matrices are more often positive definite.
    """
    size, rng = len(sampler.required), np.random.default_rng(seed)
    if not sampler.space.n_free:
        return math.nan, math.nan
    no_data = replace(sampler.sample, n=1, rows=None, ranked=[], kappa=0.0)
    no_groups = sampler.space._replace(starts=sampler.space.starts[:1])
    prior = replace(sampler, sample=no_data, space=no_groups, loadings=sampler.loadings[:, :0])
    state = State(sampler.required.copy(), np.eye(size), None)
    batch, free = int(np.clip(1e5 / size**2, 20, 200)), np.tril(sampler.space.free)
    means = np.array([prior.sweep(state, rng, batch)[free].mean() for _ in range(BATCHES)])[-KEPT:]
    return float(means.mean()), float(batch_error(means))


def _start(sampler: GraphSampler, rng: np.random.Generator) -> Chain:
    return sampler.start(rng), rng


def _advance(sampler: GraphSampler, n_sweeps: int, chain: Chain) -> tuple[Chain, np.ndarray]:
    return chain, sampler.sweep(*chain, n_sweeps)


def _work(degrees: np.ndarray, n_missing: int = 0, n_factors: int = 0) -> float:
    """A sweep's cost in about nanoseconds, but counted: the same seed must give the same run."""
    size = len(degrees)
    imputing = 5e4 + size**3 + size * n_missing * (4 + size / 8) / 8 if n_missing else 0
    factoring = 5e4 + size**3 / 15 + n_factors * (2e4 + size**3 / 100) if n_factors else 0
    sweeping = 400 * size + 20 * size**2 + size**3 / 5 + (6 + size / 8) * float(degrees @ degrees)
    return sweeping + imputing + factoring


def _averages(batches: list[np.ndarray], sweeps: int) -> Averages:
    """Each batch has a matrix for each chain. Errors are taken row by row, which spares copies of them all."""
    means = np.mean(sum(batches), axis=0) / len(batches)
    errors = np.array([_errors(np.stack([batch[:, row] for batch in batches], axis=1)) for row in range(len(means))])
    (means, loadings), errors = np.hsplit(means, [len(means)]), errors[:, : len(means)]
    return Averages(_lower(means), _lower(errors), _upper(means), _upper(errors), loadings, sweeps)


def _errors(draws: np.ndarray) -> np.ndarray:
    """By batch means or, where whole chains differ by far more than those allow, by the chains' means."""
    within = batch_error(draws.reshape(-1, draws.shape[2]))
    between = batch_error(draws.mean(axis=1))
    return np.where(between > 2.2 * within, between, within)


def _lower(matrix: np.ndarray) -> np.ndarray:
    return np.tril(matrix, -1) + np.tril(matrix, -1).T


def _upper(matrix: np.ndarray) -> np.ndarray:
    return np.triu(matrix) + np.triu(matrix, 1).T
