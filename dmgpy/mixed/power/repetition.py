"""One repetition: a simulated table, and the estimates and intervals that a fit to it gives.

The prior and the sampler are those of `gibbs`, but the run is only as long as an interval needs: one chain, or several
if its start finds several modes. It is doubled and thinned until every quantity has enough effective draws; one that is
still short counts as not converged, and its draws are used. A table that cannot be fitted counts as failed, as does in
effect a search for the maximum that does not converge. A quantity with no interval, as on a boundary, counts against
its power and not in its coverage.
"""

from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from dmgpy.errors import InputError
from dmgpy.mixed.fitting import fit_problem
from dmgpy.mixed.mcmc.mode_search import NEGLIGIBLE
from dmgpy.mixed.mcmc.sampler import MixedSampler, State, sampler_for
from dmgpy.mixed.model.orientation import implied_sd, oriented_scales
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.model.standardized import standardize
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.power.design import Design
from dmgpy.mixed.power.missingness import Missingness
from dmgpy.mixed.power.population import Population
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.sampling.mixing import effective_size, split

Method = Literal["gibbs", "ml"]
Meaning = tuple[str, ...]

DRAWS_IN_A_TAIL, EFFECTIVE_SHARE = 20, 0.25
"""A 95% interval is read from 800 draws, of which 200 must be effective for every quantity."""
MOST_THINNING = 64
CHAINS_FOR_MODES = 4


class Outcome(NamedTuple):
    """`figures` has the shape (raw or standardised; estimate, lower or upper; quantity), and is NaN where the fit gives
    none. `failure` says why there is no fit at all."""

    figures: np.ndarray
    converged: bool = True
    failure: str = ""


@dataclass(frozen=True)
class Experiment:
    """What is repeated. A table depends only on the seed, its size and its repetition's number."""

    model: Model
    population: Population
    missingness: Missingness
    method: Method
    level: float
    seed: int

    def table(self, design: Design, repetition: int) -> pd.DataFrame:
        rng, first_rows = np.random.default_rng([self.seed, *design.seed, repetition, 0]), {}
        if design.sizes:
            sizes = design.cluster_sizes
            first_rows = dict.fromkeys(self.population.cluster_columns, np.repeat(np.cumsum(sizes) - sizes, sizes))
        return self.missingness.apply(self.population.simulate(design, rng), rng, first_rows)

    def problem(self, table: pd.DataFrame) -> Problem:
        return build_problem(self.model, table, missing="none")

    def run(self, design: Design, repetitions: range, wanted: list[Meaning]) -> list[Outcome]:
        """Each repetition's figures for the `wanted` quantities."""
        return [self._repeat(design, repetition, wanted) for repetition in repetitions]

    def _repeat(self, design: Design, repetition: int, wanted: list[Meaning]) -> Outcome:
        figures = np.full((2, 3, len(wanted)), np.nan)
        rng = np.random.default_rng([self.seed, *design.seed, repetition, 1])
        try:
            problem = self.problem(self.table(design, repetition))
            with np.errstate(all="ignore"):
                fit = _wald(problem, self.level) if self.method == "ml" else _credible(problem, self.level, rng)
        except InputError as error:
            return Outcome(figures, failure=error.cause)
        except np.linalg.LinAlgError:
            return Outcome(figures, failure="a matrix could not be factorised")
        position = {meaning: k for k, meaning in enumerate(meanings(problem.specification))}
        found = [k for k, meaning in enumerate(wanted) if meaning in position]
        figures[:, :, found] = fit.figures[:, :, [position[wanted[k]] for k in found]]
        return fit._replace(figures=figures)


def meanings(specification: Specification) -> list[Meaning]:
    """What each quantity is in any table: its name or, for a threshold, its variable and the levels that it parts.
    Where a table has a level empty, the later thresholds have other numbers."""
    between = {
        threshold.name: (name, *pair)
        for name, levels in specification.ordinal.items()
        for threshold, pair in zip(specification.threshold_order.by_variable[name], pairwise(levels), strict=True)
    }
    return [between.get(name, (name,)) for name in specification.columns]


def _wald(problem: Problem, level: float) -> Outcome:
    """A search that does not converge gives no estimates."""
    fit, z = fit_problem(problem, "ml", robust=False), NormalDist().inv_cdf((1 + level) / 2)
    pairs = [(fit.estimate, fit.se), (fit.standardized, fit.standardized_se)]
    figures = np.array([[estimate, estimate - z * se, estimate + z * se] for estimate, se in pairs])
    return Outcome(figures if fit.converged else np.full_like(figures, np.nan), fit.converged)


def _credible(problem: Problem, level: float, rng: np.random.Generator) -> Outcome:
    """Posterior means and central intervals. Of N sorted draws, the k-th has on average k / (N + 1) of the posterior
    below it, so bounds placed by that rule lose no coverage for the draws being few."""
    specification, tail = problem.specification, (1 - level) / 2
    n_draws = 8 * round(max(100, DRAWS_IN_A_TAIL / tail / 8))
    draws, converged = _sample(sampler_for(problem), n_draws, rng)
    sd = implied_sd(specification, draws)
    both = np.array(
        [draws.T, standardize(specification, draws, oriented_scales(specification, draws, sd)).T], order="C"
    )
    both.sort()
    k = round(tail * (n_draws + 1))
    mean = both.mean(axis=2)
    figures = np.stack([mean, both[:, :, k - 1], both[:, :, -k]], axis=1)
    return Outcome(np.where(np.isnan(mean[:, None]), np.nan, figures), converged)


def _sample(sampler: MixedSampler, n_draws: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Draws from one chain, or from several if its start finds several modes. Until enough of them are effective, the
    run is doubled and thinned by half."""
    states = [_warm_chain(sampler, rng)]
    if sum(mode.depth < NEGLIGIBLE for mode in states[0].modes) > 1:
        states += [_warm_chain(sampler, rng) for _ in range(CHAINS_FOR_MODES - 1)]
    length, step = n_draws // len(states), 1
    draws = np.array([sampler.advance(state, rng, length, step) for state in states])
    while not (converged := _least_effective_size(draws) > EFFECTIVE_SHARE * n_draws) and step < MOST_THINNING:
        step *= 2
        later = np.array([sampler.advance(state, rng, length // 2, step) for state in states])
        draws = np.concatenate([draws[:, 1::2], later], axis=1)
    return draws.reshape(n_draws, -1), converged


def _warm_chain(sampler: MixedSampler, rng: np.random.Generator) -> State:
    state = sampler.start(rng)
    while not sampler.warm_up(state, rng):
        pass
    return state


def _least_effective_size(draws: np.ndarray) -> float:
    """Over the chains' halves, so that it is small where those disagree. Tails are clipped, as ranks cost more."""
    quantities = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    ordered = np.sort(quantities.reshape(len(quantities), -1))
    low, high = (ordered[:, int(share * ordered.shape[1]), None, None] for share in (0.025, 0.975))
    return float(np.nanmin(effective_size(split(quantities.clip(low, high))), initial=np.inf))
