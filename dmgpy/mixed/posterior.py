"""`gibbs`, and the posterior that it returns."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.data import Data
from dmgpy.errors import import_extra
from dmgpy.graphs.given import GraphLike
from dmgpy.mixed.mcmc.saturated_covariates import sampler_for
from dmgpy.mixed.model.statements import Model
from dmgpy.mixed.model_warnings import missed_modes, review
from dmgpy.mixed.observation.conditionals import hidden_draws
from dmgpy.mixed.observation.row_densities import PredictiveLoglik, predictive_loglik
from dmgpy.mixed.power_scaling import conflict_warnings
from dmgpy.mixed.problem import Problem, pose
from dmgpy.sampling.chains import Progress, Run, RunLength, run_chains
from dmgpy.sampling.diagnostics import batch_error, batches_of, check_level, quantiles_of, summarize
from dmgpy.sampling.workers import in_threads, workers


def gibbs(
    model: Model | GraphLike,
    data: Data,
    n_samples: int | None = None,
    burn_in: int = 0,
    step: int = 1,
    *,
    chains: int | None = None,
    ess: float = 1000,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> "Posterior":
    """Sample the posterior of a mixed graph model, given a table or a `CovarianceData`.

    Four chains run until every R-hat is under 1.01 and every bulk effective sample size is over `ess`. Given
    `n_samples`, one chain takes that many steps and keeps steps burn_in + 1, burn_in + 1 + step, ... The draws depend
    on `seed` alone, whatever the number of `jobs` or the Dask `scheduler`.
    """
    length = RunLength(n_samples, burn_in, step, chains, ess)
    return sample_posterior(pose(model, data, ignore), length, seed, jobs, scheduler, progress)


def sample_posterior(
    problem: Problem,
    length: RunLength,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> "Posterior":
    with workers(jobs, scheduler) as executor:
        began, sampler = time.thread_time(), sampler_for(problem, alone=length.n_chains == 1)
        set_up = time.thread_time() - began
        run = run_chains(sampler, length, executor, seed, progress, sampler.cheap_steps, jobs)
    return Posterior(
        problem, replace(run, cpu_seconds=run.cpu_seconds + set_up, mode_warnings=missed_modes(problem, run))
    )


@dataclass(frozen=True)
class _Implied:
    """Each draw's standard deviations of all the variables, and the observed ones' mean covariance with its error."""

    sd: np.ndarray
    covariance: np.ndarray
    mcse: np.ndarray


@dataclass(repr=False)
class Posterior:
    """Draws of a model's parameters, and what follows from them."""

    problem: Problem
    run: Run
    _summaries: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def converged(self) -> bool | None:
        """None for one chain, which cannot show convergence."""
        return self.run.converged

    @property
    def sampling_cpu_seconds(self) -> float:
        return self.run.cpu_seconds

    @cached_property
    def warnings(self) -> list[str]:
        summary = next(iter(self._summaries.values())) if self._summaries else self.summary()
        doubts = review(self.problem, summary, self._implied.covariance)
        return [*self.problem.warnings, *doubts, *conflict_warnings(self.problem, self.run.draws), *self.run.warnings]

    @property
    def values(self) -> np.ndarray:
        """A row for each draw, chain after chain, and a column for each of `problem.columns`."""
        return self.run.draws.reshape(-1, len(self.run.names))

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The draws by parameter name, after a column `chain` if there are several: what `read_mcmc` gives."""
        n_chains, n_draws, _ = self.run.draws.shape
        frame = pd.DataFrame(self.values, columns=list(self.run.names))
        if n_chains > 1:
            frame.insert(0, "chain", np.repeat(np.arange(1, n_chains + 1), n_draws), allow_duplicates=True)
        return frame

    @property
    def standardized_values(self) -> np.ndarray:
        """`values` with every variable scaled to unit variance, draw by draw."""
        standardized = np.empty_like(self.values)

        def fill(parts: tuple[np.ndarray, ...]) -> None:
            out, values, sd = parts
            out[:] = self.problem.specification.standardize(values, sd)

        in_threads(fill, zip(*map(batches_of, (standardized, self.values, self._implied.sd)), strict=True), self._jobs)
        return standardized

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter. `mcse` is the Monte Carlo error of `mean`; `lower` and `upper` bound the central
        interval of probability `level`."""
        check_level(level)
        if level not in self._summaries:
            summary, values = summarize(self.run.diagnostics, self.run.names, level), self.standardized_values
            with np.errstate(invalid="ignore"):
                summary["standardized"] = values.mean(axis=0)
                summary["standardized_mcse"] = batch_error(np.array([own.mean(axis=0) for own in batches_of(values)]))
                bounds = quantiles_of(values, [(1 - level) / 2, (1 + level) / 2], self._jobs)
            summary["standardized_lower"], summary["standardized_upper"] = bounds
            self._summaries[level] = summary
        return self._summaries[level].copy()

    @property
    def implied_covariance(self) -> pd.DataFrame:
        """The posterior mean of the observed variables' covariance; for an ordinal one, of its underlying variable."""
        return self._matrix(self._implied.covariance)

    @property
    def implied_covariance_mcse(self) -> pd.DataFrame:
        return self._matrix(self._implied.mcse)

    def predictive_loglik(self, test: pd.DataFrame) -> PredictiveLoglik:
        """The log of the posterior-mean density of each held-out row. Rows may have gaps."""
        return predictive_loglik(self.problem, self.values, self.problem.code(test), self.rng(1), self._jobs)

    def latent_draws(self) -> Iterator[np.ndarray]:
        """The latents of every training row, a few draws at a time, with the shape (draw, row, latent)."""
        p = len(self.problem.specification.observed)
        blocks = hidden_draws(self.problem, self.values, self.problem.sample.rows("latent values"), self.rng(2))
        return (block[:, :, p:] for block in blocks)

    def rng(self, stream: int) -> np.random.Generator:
        """Random numbers for work after sampling, which the run's seed fixes too."""
        return np.random.default_rng([self.run.seed, stream])

    def to_arviz(self) -> Any:
        """The draws of what is not fixed, as the installed ArviZ holds them."""
        arviz, draws = import_extra("arviz", "arviz"), self.run.draws
        names = [(k, name) for k, name in enumerate(self.run.names) if self.run.diagnostics.varies[k]]
        posterior = {name.replace("/", "∕"): draws[:, :, k] for k, name in names}
        return arviz.from_dict(posterior if arviz.__version__.startswith("0.") else {"posterior": posterior})

    def __repr__(self) -> str:
        return "\n".join([self._brief().to_string(float_format="{:.4g}".format), *self.warnings])

    def _repr_html_(self) -> str:
        notes = pd.DataFrame({"warnings": self.warnings}).to_html(index=False) if self.warnings else ""
        return self._brief().to_html(float_format="{:.4g}".format, na_rep="") + notes

    @property
    def _jobs(self) -> int | None:
        return self.run.diagnostics.jobs

    def _brief(self) -> pd.DataFrame:
        return self.summary()[["mean", "mcse", "sd", "lower", "upper", "standardized", "ess_bulk", "rhat"]]

    def _matrix(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            values, index=self.problem.specification.observed, columns=self.problem.specification.observed
        )

    @cached_property
    def _implied(self) -> _Implied:
        equations, batches = self.problem.equations, batches_of(self.values)
        p, sd = equations.n_observed, np.empty((len(self.values), equations.size))
        total, means, squares = np.zeros((3, p, p))
        with workers(self._jobs) as executor:
            sums = executor.map(equations.summed_covariance, batches)
            for (summed, variances), out in zip(sums, batches_of(sd), strict=True):
                np.sqrt(variances, out=out)
                total += summed[:p, :p]
                own = summed[:p, :p] / len(variances)
                means += own
                squares += own**2
        means, squares = means / len(batches), squares / len(batches)
        mcse = np.sqrt((squares - means**2).clip(0) / (len(batches) - 1 or np.nan))  # `batch_error`, by running sums
        return _Implied(sd, (total + total.T) / (2 * len(self.values)), mcse)
