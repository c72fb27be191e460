"""Draws from the prior, and the data that they would produce."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dmgpy.data import Data
from dmgpy.errors import InputError, listing
from dmgpy.graphs.given import GraphLike
from dmgpy.mixed.evidence.prior_normalizer import Part, parts_of
from dmgpy.mixed.kernels.log_density import THRESHOLD_VARIANCE
from dmgpy.mixed.mcmc.sampler import MixedSampler
from dmgpy.mixed.model.implied import BATCH_CELLS
from dmgpy.mixed.model.prior_density import error_block, origins, threshold_columns
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.sampling.chains import RunLength, choose_seed, run_chains
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.workers import workers

MOST_VALUES = 20_000_000
CHAINS, THINNING = 4, 5
RARE = 0.001
"""A column's mean or standard deviation is at odds with the prior if so small a share of the draws lies beyond it."""


@dataclass(frozen=True, repr=False)
class PriorPredictive:
    """`values` has a row for each draw from the prior, and a column for each of `problem.columns`."""

    problem: Problem
    values: np.ndarray
    seed: int
    sampling_warnings: list[str]

    @property
    def draws(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, columns=list(self.problem.columns))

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
        return self._simulate(values, np.random.default_rng([self.seed, 2, draw]))

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """For each continuous column's mean and standard deviation: the `data`'s, the `lower`, `median` and `upper`
        of those that the draws imply, and the share of draws `below` the data's, with its Monte Carlo error."""
        check_level(level)
        implied, seen, index = self._moments
        bounds = np.quantile(implied, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        below = (implied < seen).mean(axis=0)
        columns = {"data": seen, **dict(zip(("lower", "median", "upper"), bounds, strict=True)), "below": below}
        return pd.DataFrame(columns | {"below_mcse": np.sqrt(below * (1 - below) / len(implied))}, index=index)

    @cached_property
    def warnings(self) -> list[str]:
        """The data's moments are allowed three standard errors of their own."""
        (implied, seen, index), sample = self._moments, self.problem.moments[0]
        sd = dict(zip(self.problem.specification.observed, sample.sd, strict=True))
        slack = np.array([3 * sd[name] / math.sqrt(sample.n) for name, _ in index])
        beyond = np.minimum((implied > seen - slack).mean(axis=0), (implied < seen + slack).mean(axis=0))
        odd = [f"the {what} of {name}" for name, what in index[beyond < RARE]] if len(implied) * RARE >= 1 else []
        return self.sampling_warnings + [f"The prior all but rules out {listing(odd)} in the data."] * bool(odd)

    def __repr__(self) -> str:
        return "\n".join([self.summary().to_string(float_format="{:.4g}".format), *self.warnings])

    def _repr_html_(self) -> str:
        notes = pd.DataFrame({"warnings": self.warnings}).to_html(index=False) if self.warnings else ""
        return self.summary().to_html(float_format="{:.4g}".format) + notes

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, pd.MultiIndex]:
        """The draws' and the data's, with their labels."""
        equations, names = self.problem.equations, self.problem.specification.observed
        means = np.concatenate([equations.mean(own) for own in self._batches(self.values)])
        sds = np.sqrt(equations.summed_covariance(self.values)[1])
        implied = np.stack([means, sds], axis=2)[:, : len(names)].reshape(len(self.values), -1)
        index = pd.MultiIndex.from_product([names, ["mean", "sd"]], names=["column", "statistic"])
        seen = {key: value for block in self.problem.observations for key, value in block.sample_statistics().items()}
        kept = index.isin(list(seen))
        return implied[:, kept], np.array([seen[key] for key in index[kept]]), index[kept]

    def _batches(self, values: np.ndarray) -> Iterable[np.ndarray]:
        """Rows need a matrix only for each district, so many draws go at once."""
        cells = values.shape[1] + max(len(district.vertices) for district in self.problem.prior.districts) ** 2
        return np.array_split(values, min(len(values), 1 + len(values) * cells // BATCH_CELLS))

    def _simulate(self, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """Y = F (mu + e). An ordinal cell is the name of its level."""
        problem, equations, blocks = self.problem, self.problem.equations, []
        index = problem.specification.graph.index
        for batch in self._batches(values):
            errors, moved = rng.standard_normal((len(batch), equations.size)), batch.copy()
            for vertices in (district.vertices for district in problem.prior.districts):
                block, at = error_block(problem, vertices, batch), [index[name] for name in vertices]
                root = np.linalg.cholesky(block) if len(at) > 1 else np.sqrt(block)
                errors[:, at] = np.einsum("dij,dj->di", root, errors[:, at]) * [
                    problem.prior.scales[v] for v in vertices
                ]
            moved[:, equations.intercepts.columns] += errors[:, equations.intercepts.targets]
            blocks.append(equations.mean(moved)[:, : equations.n_observed])
        (observations,) = problem.observations
        return observations.simulated(np.concatenate(blocks), values)


def prior_predictive(
    model: Model | GraphLike,
    data: Data,
    n_draws: int = 4000,
    *,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> PriorPredictive:
    """Draw from the prior. The data gives the model its columns and levels, and the default prior its units."""
    return sample_prior(build_problem(model, data, ignore), n_draws, seed, jobs, scheduler)


def sample_prior(
    problem: Problem, n_draws: int, seed: int | None = None, jobs: int | None = None, scheduler: str | None = None
) -> PriorPredictive:
    """Draws are exact and independent, but for errors that are joined or tied: those come from thinned chains."""
    specification, prior, seed = problem.specification, problem.prior, choose_seed(seed)
    most = MOST_VALUES // len(problem.columns)
    if not 1 <= n_draws <= most:
        raise InputError(f"the number of draws is {n_draws}", f"Give from 1 to {most:,}")
    rng, column = np.random.default_rng(seed), {parameter: k for k, parameter in enumerate(specification.parameters)}
    values, warnings = np.zeros((n_draws, threshold_columns(problem).stop)), []
    for tie in specification.ties():
        if gaussian := prior.gaussians.get(tie[0]):
            drawn = rng.normal(gaussian.mean, math.sqrt(gaussian.variance), (n_draws, 1))
        values[:, [column[parameter] for parameter in tie]] = drawn if gaussian else tie[0].value or 0.0

    offsets, cuts = origins(problem, values), threshold_columns(problem)
    centred = [column[parameter] for parameter, gaussian in prior.gaussians.items() if gaussian.centred]
    values[:, centred] += offsets[:, centred]
    levels = [np.sort(rng.standard_normal((n_draws, len(own) - 1))) for own in specification.ordinal.values()]
    values[:, cuts] = offsets[:, cuts] + math.sqrt(THRESHOLD_VARIANCE) * np.hstack([values[:, :0], *levels])

    with workers(jobs, scheduler) as executor:
        for part in (own for own in parts_of(problem) if any(p.value is None for p in own.parameters)):
            at = [column[parameter] for parameter in part.parameters]
            if len(at) == 1:
                values[:, at[0]] = _isolated_variances(part, n_draws, rng)
                continue
            length = RunLength(THINNING * max(math.ceil(n_draws / CHAINS), 250), step=THINNING, chains=CHAINS)
            run = run_chains(MixedSampler(part.prior_alone()), length, executor, int(rng.integers(10**9)))
            draws = run.draws[:, :, : len(at)].reshape(-1, len(at))
            values[:, at] = draws[np.arange(n_draws) * len(draws) // n_draws]
            if np.nanmax(run.diagnostics.rhat[: len(at)]) > 1.05:
                warnings.append(f"The chains that drew the errors of {listing(part.vertices)} from the prior disagree.")
    return PriorPredictive(problem, problem.specification.with_definitions(values), seed, warnings)


def _isolated_variances(part: Part, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """u / chisq(nu), where u is given or else Exponential(mean nu s^2)."""
    (district,) = part.districts
    nu, u = district.a - 2, district.u[0, 0]
    if math.isnan(u):
        u = rng.exponential(nu * part.problem.prior.scales[district.vertices[0]] ** 2, n_draws)
    return u / rng.chisquare(nu, n_draws)
