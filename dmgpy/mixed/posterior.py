"""`gibbs`, and the posterior that it returns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import Missing
from dmgpy.mixed import estimates, intraclass
from dmgpy.mixed.estimates import covariance_table, parameter_aliases, parameter_tables
from dmgpy.mixed.held_out import PredictiveLoglik, describe_test, score_rows
from dmgpy.mixed.implied_summary import ImpliedSummary, summarize_implied
from dmgpy.mixed.inference_data import inference_data
from dmgpy.mixed.jackknife import InfluentialRow, Jackknife, jackknife_of
from dmgpy.mixed.mcmc.marginal_sampler import MarginalSampler
from dmgpy.mixed.mcmc.sampler import sampler_for
from dmgpy.mixed.model.moments import block_diagonal
from dmgpy.mixed.model.orientation import oriented_scales
from dmgpy.mixed.model.standardized import standardize
from dmgpy.mixed.model_warnings import bound_warnings, estimate_warnings, missed_modes
from dmgpy.mixed.power_scaling import conflict_warnings
from dmgpy.mixed.problem import Problem, build_problem
from dmgpy.mixed.robust import MOST_SHOWN, robust_summary, robust_tables
from dmgpy.results import Result, matrix_dict, plain
from dmgpy.sampling.chains import Progress, Run, RunLength, run_chains
from dmgpy.sampling.clock import Stopwatch
from dmgpy.sampling.diagnostics import batch_error, batches_of, check_level, quantiles_of, summarize
from dmgpy.sampling.draws import Draws
from dmgpy.sampling.workers import in_threads, workers
from dmgpy.tables import VERDICTS, Table, counted

SMALL_MATRIX = 12
MOST_DOUBLES = 20_000_000
LATENTS_AT_ONCE = 4_000_000


@checked
def gibbs(
    model: Any,
    data: object,
    n_samples: int | None = None,
    burn_in: int = 0,
    step: int = 1,
    *,
    chains: int | None = None,
    ess: float = 1000,
    level: float = 0.95,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> "Posterior":
    """Sample the posterior of a structural equation model.

    Parameters
    ----------
    model : Model, str, list of str or networkx graph
        A `Model`, or whatever it takes as its graph.
    data : DataFrame, CovarianceData or dict of CovarianceData
        The rows, as any table with named columns; or their covariance matrix; or each group's, by its name.
    n_samples : int, optional
        Steps in each chain. By default, chains run until every R-hat is under 1.01 and every bulk effective sample
        size is over `ess`.
    burn_in, step : int
        With `n_samples`, the steps kept are burn_in + 1, burn_in + 1 + step, and so on.
    chains : int, optional
        By default 4, or 1 with `n_samples`.
    ess : float, default 1000
        The effective sample size to reach.
    level : float, default 0.95
        The probability of the credible intervals that the result shows.
    seed : int, optional
        The draws depend on it alone, whatever the `jobs` or the `scheduler`.
    ignore : str or list of str, optional
        Columns to leave out.
    missing : str, number, list or dict, optional
        Codes for missing values, for all columns or by column.
    jobs : int, optional
        Threads to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run the chains on.
    progress : callable, optional
        It is called with a `Progress` as the chains advance.

    Returns
    -------
    Posterior
    """
    length = RunLength(n_samples, burn_in, step, chains, ess)
    check_level(level)
    posterior = sample_posterior(build_problem(model, data, ignore, missing), length, seed, jobs, scheduler, progress)
    return replace(posterior, level=level)


def sample_posterior(
    problem: Problem,
    length: RunLength,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> "Posterior":
    with workers(jobs, scheduler) as executor:
        stopwatch, can_augment = Stopwatch(), all(block.can_augment for block in problem.observations)
        sampler = sampler_for(problem, alone=length.n_chains == 1) if can_augment else MarginalSampler(problem)
        set_up = stopwatch.cpu_seconds()
        run = run_chains(sampler, length, executor, seed, progress, sampler.cheap_steps, jobs)
    return Posterior(
        problem, replace(run, cpu_seconds=run.cpu_seconds + set_up, mode_warnings=missed_modes(problem, run))
    )


@dataclass(repr=False)
class Posterior(Result):
    """Draws of a model's parameters, and what follows from them.

    Its tables have credible intervals of probability `level`, and the figures of the `held_out` rows, if any.
    """

    problem: Problem
    run: Run
    level: float = 0.95
    held_out: PredictiveLoglik | None = None
    _summaries: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def converged(self) -> bool | None:
        """None for one chain, which cannot show convergence."""
        return self.run.converged

    @property
    def sampling_cpu_seconds(self) -> float:
        return self.run.cpu_seconds

    @cached_property
    def warnings(self) -> list[str]:  # type: ignore[override]
        problem, run = self.problem, self.run
        covariances = self._implied.covariances
        of_estimates = [*estimate_warnings(problem, self.summary(), covariances, has_draws=True)]
        of_estimates += bound_warnings(problem, self.values, self.scales)
        return [*problem.warnings, *of_estimates, *conflict_warnings(problem, run.draws), *run.warnings]

    @property
    def values(self) -> np.ndarray:
        """A row for each draw, chain after chain, and a column for each of `problem.columns`."""
        return self.run.draws.reshape(-1, len(self.run.names))

    @cached_property
    def draws(self) -> Draws:
        """The draws by parameter name, after a column `chain` if there are several. A column also answers to its
        label, to lavaan's name for it, and to either order of a covariance."""
        return Draws.of_chains(self.run.draws, self.run.names, parameter_aliases(self.problem.specification))

    @cached_property
    def scales(self) -> np.ndarray:
        """By draw and variable, what standardises it: its standard deviation, negative for a reversed latent."""
        return oriented_scales(self.problem.specification, self.values, self._implied.sd)

    @property
    def standardized_values(self) -> np.ndarray:
        """`values` with every variable scaled to unit variance, draw by draw. Very many are kept to 7 digits."""
        standardized = np.empty(self.values.shape, np.float32 if self.values.size > MOST_DOUBLES else float)

        def fill(parts: tuple[np.ndarray, ...]) -> None:
            out, values, sd = parts
            out[:] = standardize(self.problem.specification, values, sd)

        in_threads(fill, zip(*map(batches_of, (standardized, self.values, self.scales)), strict=True), self._jobs)
        return standardized

    @checked
    def summary(self, level: float | None = None) -> pd.DataFrame:
        """A row for each parameter.

        Parameters
        ----------
        level : float, optional
            The probability of the central credible interval from `lower` to `upper`; by default, the posterior's.

        Returns
        -------
        DataFrame
            Its `mcse` is the Monte Carlo error of `mean`, `p_positive` the probability of a positive value, and `lhs`,
            `op` and `rhs` are lavaan's. Where the data have rows, `robust_sd` is the sampling standard deviation of
            `mean`, and `robust_lower` to `robust_upper` an interval that does not rely on Gaussian rows. With
            clusters or weights, `lower` and `upper` are those.
        """
        level = self.level if level is None else level
        check_level(level)
        if level not in self._summaries:
            summary, values = summarize(self.run.diagnostics, self.run.names, level), self.standardized_values
            with np.errstate(invalid="ignore"):
                summary["standardized"] = values.mean(axis=0, dtype=float)
                means = np.array([part.mean(axis=0, dtype=float) for part in batches_of(values)])
                summary["standardized_mcse"] = batch_error(means)
                bounds = quantiles_of(values, [(1 - level) / 2, (1 + level) / 2], self._jobs)
            summary["standardized_lower"], summary["standardized_upper"] = bounds
            specification = self.problem.specification
            shares = np.array([(part > 0).mean(axis=0) for part in batches_of(self.values)])
            positive = np.average(shares, axis=0, weights=[len(part) for part in batches_of(self.values)])
            signed = estimates.is_signed(specification) & (summary["sd"] > 0).to_numpy()
            summary["p_positive"], summary["p_positive_mcse"] = np.where(
                signed, [positive, batch_error(shares)], np.nan
            )
            if self.jackknife:
                summary = robust_summary(self.problem, self.jackknife, self.values, values, summary, level)
            self._summaries[level] = summary.join(estimates.lavaan_names(specification))
        return self._summaries[level].copy()

    @cached_property
    def jackknife(self) -> Jackknife | None:
        """What gives robust intervals. None for a covariance matrix."""
        return jackknife_of(self.problem, self.values, self.run.seed)

    @cached_property
    def influential_rows(self) -> list[InfluentialRow]:
        """The rows that move an estimate much, each with its `place`, that `parameter` and the `shift` without it."""
        if not self.jackknife:
            return []
        names = estimates.shown_names(self.problem)
        values = self.values[self.jackknife.chosen][:, pd.Index(self.run.names).get_indexer(names)]
        return self.jackknife.influential_rows(values, names)

    def robust_tables(self, level: float | None = None, in_full: bool = False) -> list[Table]:
        """The robust intervals beside the posterior's, if they differ beyond noise; and the influential rows."""
        summary, most = self.summary(level).loc[estimates.shown_names(self.problem)], None if in_full else MOST_SHOWN
        return robust_tables(self.problem, summary, level or self.level, self.influential_rows, most)

    @property
    def implied_covariance(self) -> pd.DataFrame:
        """The posterior mean of the observed variables' covariance; for an ordinal one, of its underlying variable."""
        return self._matrix(self._implied.covariances)

    @property
    def implied_covariance_mcse(self) -> pd.DataFrame:
        return self._matrix(self._implied.mcses)

    @property
    def icc(self) -> pd.DataFrame:
        """The intraclass correlation of each column that is at both of two levels."""
        values = intraclass.intraclass_values(self.problem.specification, self._implied.sd)
        return intraclass.summarize_draws(values, self.level)

    def predictive_loglik(self, test: object, *, missing: Missing = None) -> PredictiveLoglik:
        """The log of the posterior-mean density of each held-out row.

        Parameters
        ----------
        test : DataFrame
            Rows with the model's columns. They may have missing values. With two levels, a row's density is that of its
            columns within, given its cluster's columns between and any training rows of that cluster. Under a
            model with weights, the rows count by theirs.
        missing : str, number, list or dict, optional
            Codes for missing values in `test`, besides those of the training rows.

        Returns
        -------
        PredictiveLoglik
        """
        return score_rows(self.problem, self.values, test, missing, self.rng(1), self._jobs)

    def latent_draws(self) -> Iterator[np.ndarray]:
        """The latents of every training row, a few draws at a time, with the shape (draw, row, latent)."""
        blocks, rng = self.problem.samples, self.rng(2)
        if len(blocks) == 1:
            return blocks[0].latent_draws(self.values, rng)
        names = self.problem.specification.written_latents()
        order = np.argsort(np.concatenate([block.row_positions("latent values") for block in blocks]))
        step = max(1, LATENTS_AT_ONCE // (len(order) * (len(names) + len(blocks[0].block.observed))))
        return (
            np.hstack([np.concatenate(list(block.latent_draws(part, rng))) for block in blocks])[:, order]
            for part in np.split(self.values, range(step, len(self.values), step))
        )

    def rng(self, stream: int) -> np.random.Generator:
        """Random numbers for work after sampling, which the run's seed fixes too."""
        return np.random.default_rng([self.run.seed, stream])

    @checked
    def to_arviz(self, draws: int | None = None) -> Any:
        """The draws as the installed ArviZ holds them, with the data, their replications and their log-likelihood.

        Parameters
        ----------
        draws : int, optional
            At most so many of each chain's draws get a log-likelihood and replicated rows; 0 leaves both out. By
            default, as many as fit in 200 MB for each.

        Returns
        -------
        arviz.InferenceData or, with ArviZ 1, xarray.DataTree
        """
        return inference_data(self.problem, self.run, draws, self.rng(9))

    def sections(self, level: float | None = None) -> estimates.Sections:
        """The rows of the table of estimates."""
        return estimates.sections(self.problem, self.summary(level).to_dict("index"), set(self.problem.undetermined))

    def facts(self) -> dict[str, str]:
        run = self.run
        length = f"{counted(run.length.n_chains, 'chain')} of {run.steps:,} steps, {len(self.values):,} draws"
        return self.problem.facts() | {
            "Run": f"{length}, seed {run.seed}: {VERDICTS[run.converged]}",
            "Test": describe_test(self.held_out.to_dict() if self.held_out else None),
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        tables, implied = parameter_tables(self.sections(), self.level), self._implied
        robust = self.robust_tables(in_full=in_full)
        tables += intraclass.intraclass_tables(self.icc, self.level)
        if len(self.problem.specification.observed) > SMALL_MATRIX and not in_full:
            note = "The implied covariance is in the summary file; -v prints it."
            return [*tables[:-1], replace(tables[-1], note=note), *robust]
        title = "Implied covariance: posterior mean"
        units = (np.sqrt(np.outer(part.diagonal(), part.diagonal())) for part in implied.covariances)
        worst = np.max([(mcse / unit).max() for mcse, unit in zip(implied.mcses, units, strict=True)])
        if math.isfinite(worst):
            title += f", with Monte Carlo errors of at most {worst:.1g} as correlations"
        return [*tables, *robust, *(covariance_table(title, part) for part in self._by_block(implied.covariances))]

    def to_dict(self) -> dict[str, Any]:
        problem, run, rows = self.problem, self.run, self.summary().to_dict("index")
        return {
            "command": "gibbs",
            "version": metadata.version("dmgpy"),
            "seed": run.seed,
            "length": asdict(run.length),
            "chains": run.length.n_chains,
            "steps": run.steps,
            "draws": len(self.values),
            "converged": run.converged,
            "doubts": run.mode_warnings,
            "sampling_cpu_seconds": run.cpu_seconds,
            **problem.to_dict(),
            "prior": problem.prior.description,
            "unidentified": problem.unidentified,
            "level": self.level,
            "parameters": plain({name: {"column": column, **rows[name]} for name, column in problem.columns.items()}),
            "influential_rows": [row._asdict() for row in self.influential_rows],
            **intraclass.intraclass_dict(self.icc),
            "implied_covariance": self._matrix_dict(self._implied.covariances),
            "implied_covariance_mcse": self._matrix_dict(self._implied.mcses),
            "predictive_loglik": self.held_out.to_dict() if self.held_out else None,
            "warnings": list(self.warnings),
        }

    @property
    def _jobs(self) -> int | None:
        return self.run.diagnostics.jobs

    def _matrix(self, parts: list[np.ndarray]) -> pd.DataFrame:
        names = self.problem.specification.observed
        return pd.DataFrame(block_diagonal(parts), index=names, columns=names)

    def _by_block(self, parts: list[np.ndarray]) -> list[pd.DataFrame]:
        blocks = self.problem.specification.blocks
        return [pd.DataFrame(part, block.observed, block.observed) for part, block in zip(parts, blocks, strict=True)]

    def _matrix_dict(self, parts: list[np.ndarray]) -> dict[str, dict[str, Any]]:
        """Without the pairs from two blocks, which no row shows."""
        return {name: row for part in self._by_block(parts) for name, row in matrix_dict(part).items()}

    @cached_property
    def _implied(self) -> ImpliedSummary:
        return summarize_implied(self.problem.specification, self.values, self._jobs)
