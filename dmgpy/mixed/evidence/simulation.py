"""Draws from the prior, and the data that they would produce."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import Missing
from dmgpy.errors import InputError, listing
from dmgpy.mixed.estimates import parameter_aliases
from dmgpy.mixed.evidence.prior_normalizer import Errors, independent_errors
from dmgpy.mixed.mcmc.sampler import MixedSampler
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.model.prior.districts import InverseWishart
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.results import Result, plain
from dmgpy.sampling.chains import RunLength, choose_seed, run_chains
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.draws import Draws
from dmgpy.sampling.workers import workers
from dmgpy.tables import Table, bounds_header, fixed, number

MOST_VALUES = 20_000_000
CHAINS, THINNING = 4, 5
ROWS_FOR_MOMENTS = 100
"""Simulated under each draw, for the moments of what a product affects."""
RARE = 0.001
"""A column's mean or standard deviation is at odds with the prior if so small a share of the draws lies beyond it."""


@dataclass(frozen=True, repr=False)
class PriorPredictive(Result):
    """`values` has a row for each draw from the prior, and a column for each of `problem.columns`."""

    problem: Problem
    values: np.ndarray
    seed: int
    sampling_warnings: list[str]
    level: float = 0.95

    @property
    def draws(self) -> Draws:
        """The columns answer to the names that a posterior's do."""
        aliases = parameter_aliases(self.problem.specification)
        return Draws.of_chains(self.values[None], list(self.problem.columns), aliases)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One simulated row for each draw: a sample of the prior predictive distribution."""
        return self._simulate(self.values, np.random.default_rng([self.seed, 1]))

    def table(self, draw: int, n: int | None = None) -> pd.DataFrame:
        """A whole table under one draw, counted from 0; by default as long as the data."""
        n = self.problem.n if n is None else n
        if not (0 <= draw < len(self.values) and n > 0):
            raise InputError(
                f"{n} rows of draw {draw} are asked for", f"Give a draw under {len(self.values)}, and rows"
            )
        values = np.broadcast_to(self.values[draw], (n, self.values.shape[1]))
        return self._simulate(values, np.random.default_rng([self.seed, 2, draw]), is_one_sample=True)

    def summary(self, level: float | None = None) -> pd.DataFrame:
        """For each continuous column's mean and standard deviation: the `data`'s, the `lower`, `median` and `upper`
        of those that the draws imply, and the share of draws `below` the data's, with its Monte Carlo error."""
        level = self.level if level is None else level
        check_level(level)
        implied, seen, index = self._moments
        bounds = np.quantile(implied, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        below = (implied < seen).mean(axis=0)
        columns = {"data": seen, **dict(zip(("lower", "median", "upper"), bounds, strict=True)), "below": below}
        return pd.DataFrame(columns | {"below_mcse": np.sqrt(below * (1 - below) / len(implied))}, index=index)

    @cached_property
    def warnings(self) -> list[str]:  # type: ignore[override]
        """Each of the data's moments is allowed three of its standard errors."""
        implied, seen, index = self._moments
        errors = np.concatenate([sample.sd / math.sqrt(sample.n) for sample in self.problem.moments])
        slack = 3 * errors[[self.problem.specification.graph.index[name] for name, _ in index]]
        beyond = np.minimum((implied > seen - slack).mean(axis=0), (implied < seen + slack).mean(axis=0))
        odd = [f"the {what} of {name}" for name, what in index[beyond < RARE]] if len(implied) * RARE >= 1 else []
        warnings = [*self.problem.warnings, *self.sampling_warnings]
        if odd:
            warnings.append(f"The prior all but rules out {listing(odd)} in the data.")
        return warnings

    def facts(self) -> dict[str, str]:
        return self.problem.facts() | {"Draws": f"{len(self.values):,} from the prior, seed {self.seed}"}

    def tables(self, in_full: bool = False) -> list[Table]:
        summary, (lower, upper) = self.summary(), bounds_header(self.level)
        rows = [
            [f"{what} of {name}", *map(number, row[:4]), *map(fixed, row[4:])]
            for (name, what), row in zip(summary.index, summary.to_numpy(), strict=True)
        ]
        header = ["", "data", lower, "median", upper, "share below the data", "MC error"]
        return [Table("What the prior expects", header, rows)] if rows else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "command": "prior",
            "prior": self.problem.prior.description,
            "seed": self.seed,
            "level": self.level,
            "predictive": plain(self.summary().reset_index().to_dict("records")),
            "draws": len(self.values),
            "warnings": self.warnings,
        }

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, pd.MultiIndex]:
        """The draws' and the data's, with their labels."""
        equations, names = self.problem.equations, self.problem.specification.observed
        means = equations.mean(self.values)
        sds = np.sqrt(equations.summed_covariance(self.values)[1])
        for observations in self.problem.observations:
            for name, column in self._simulated_outcomes(observations.block, observations.moments).items():
                k = self.problem.specification.graph.index[name]
                means[:, k], sds[:, k] = column.mean(axis=0), column.std(axis=0, ddof=1)
        implied = np.stack([means, sds], axis=2)[:, : len(names)].reshape(len(self.values), -1)
        index = pd.MultiIndex.from_product([names, ["mean", "sd"]], names=["column", "statistic"])
        seen = {key: value for block in self.problem.observations for key, value in block.sample_statistics().items()}
        kept = index.isin([key for key in seen if key[0] not in self.problem.specification.products])
        return implied[:, kept], np.array([seen[key] for key in index[kept]]), index[kept]

    def _simulated_outcomes(self, block: Block, sample: Moments) -> dict[str, np.ndarray]:
        """The columns that products affect, whose moments have no formula, by row and draw."""
        if not block.products:
            return {}
        values, rng = self._with_factors_at_their_means(block, sample), np.random.default_rng([self.seed, 3])
        rows = np.array([block.simulate(values, rng) for _ in range(ROWS_FOR_MOMENTS)])
        affected = set().union(*(nx.descendants(block.graph.directed, name) for name in block.products))
        return {name: rows[..., k] for k, name in enumerate(block.observed) if name in affected}

    def _with_factors_at_their_means(self, block: Block, sample: Moments) -> np.ndarray:
        """The draws, with intercepts that give the factors of products the data's means. The prior on a product is
        about those, and the wide prior on the means would else multiply into the spread of what it affects."""
        specification, values = self.problem.specification, self.values.copy()
        factors = dict.fromkeys(factor for factors in block.products.values() for factor in factors)
        for name in sorted(factors, key=lambda name: len(nx.ancestors(block.graph.directed, name))):
            k, intercept = block.graph.index[name], specification.position[specification.intercept(name)]
            values[:, intercept] += sample.mean[k] - block.equations.mean(values)[:, k]
        return values

    def _simulate(self, values: np.ndarray, rng: np.random.Generator, is_one_sample: bool = False) -> pd.DataFrame:
        """A row for each draw. Groups get their shares of them, one group after another."""
        blocks, column, tables = self.problem.samples, self.problem.specification.group, []
        ends = np.cumsum([block.moments.n for block in blocks]) * len(values) // self.problem.n
        for block, draws in zip(blocks, np.split(values, ends[:-1]), strict=True):
            if len(draws):
                table = block.simulate(draws, rng, is_one_sample)
                tables.append(table.assign(**{column: block.block.name}) if column else table)
        return pd.concat(tables, ignore_index=True)


@checked
def prior_predictive(
    model: Any,
    data: object,
    n_draws: int = 4000,
    *,
    level: float = 0.95,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> PriorPredictive:
    """Draw parameters from the prior, and data from each draw.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame or CovarianceData
        It gives the model its columns and levels, and the default prior its units.
    n_draws : int, default 4000
        Draws to take.
    level : float, default 0.95
        The probability of the intervals that the result shows.
    seed : int, optional
        The result depends on it alone, whatever the `jobs` or the `scheduler`.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.
    jobs : int, optional
        Threads to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on.

    Returns
    -------
    PriorPredictive
    """
    return sample_prior(build_problem(model, data, ignore, missing), n_draws, seed, jobs, scheduler, level)


def sample_prior(
    problem: Problem,
    n_draws: int,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    level: float = 0.95,
) -> PriorPredictive:
    """Draws are exact and independent, but for errors that are joined or tied: those come from thinned chains."""
    prior, seed, most = problem.prior, choose_seed(seed), MOST_VALUES // len(problem.columns)
    prior.require_current("what that prior expects")
    check_level(level)
    if not 1 <= n_draws <= most:
        raise InputError(f"the number of draws is {n_draws}", f"Give from 1 to {most:,}")
    rng, warnings = np.random.default_rng(seed), []
    values, precisions = prior.draw_coefficients(n_draws, rng)
    with workers(jobs, scheduler) as executor:
        for errors in (errors for errors in independent_errors(prior) if errors.leaders):
            first, *others = errors.parameters
            if not others:
                values[first] = _isolated_variances(errors, n_draws, rng)
                continue
            length = RunLength(THINNING * max(math.ceil(n_draws / CHAINS), 250), step=THINNING, chains=CHAINS)
            run = run_chains(MixedSampler(errors.target()), length, executor, int(rng.integers(10**9)))
            draws = run.draws.reshape(-1, len(run.names))
            draws = draws[np.arange(n_draws) * len(draws) // n_draws]
            values |= {p: column / prior.units.of(p) for p, column in zip(errors.parameters, draws.T, strict=False)}
            if np.nanmax(run.diagnostics.rhat) > 1.05:
                warnings.append(
                    f"The chains that drew the errors of {listing(errors.vertices)} from the prior disagree."
                )
    return PriorPredictive(problem, prior.assemble(values, precisions, n_draws, rng), seed, warnings, level)


def _isolated_variances(errors: Errors, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """In standard units. An inverse Wishart of one variable is u / chisq(nu)."""
    (district,), (variance,) = errors.districts, errors.parameters
    if isinstance(district, InverseWishart):
        return district.standard_u(errors.prior.units.scales)[0, 0] / rng.chisquare(district.nu[0], n_draws)
    return errors.prior.variances[variance].draw(n_draws, rng)
