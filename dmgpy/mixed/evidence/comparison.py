"""Models of the same data, side by side."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from dmgpy.arguments import checked
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.evidence.alignment import align
from dmgpy.mixed.evidence.conditioning import source_columns, variables_of
from dmgpy.mixed.evidence.crossvalidation import CrossValidation, error_of_sum, leave_one_out
from dmgpy.mixed.evidence.marginal import Evidence
from dmgpy.mixed.posterior import Posterior, sample_posterior
from dmgpy.mixed.problem import Problem
from dmgpy.results import Result, plain
from dmgpy.sampling.chains import RunLength, choose_seed
from dmgpy.sampling.estimates import Estimate
from dmgpy.sampling.workers import workers
from dmgpy.tables import Table

STRENGTHS = {"": 1.0, "_weaker": 0.5, "_stronger": 2.0}
"""Each prior's suffix in the table, and its information as a multiple of the given prior's."""
_MISSING = Estimate(math.nan, math.nan)
Figure = TypeVar("Figure")


class _Column(NamedTuple):
    """A printed column, with the keys in `Comparison.table` of its figure and of the error in brackets."""

    heading: str
    key: str
    error: str | None
    decimals: int

    def cell(self, row: Mapping[Any, float]) -> str:
        if math.isnan(row[self.key]):
            return "none"
        text = f"{row[self.key]:.{self.decimals}f}"
        return f"{text} ({row[self.error]:.{self.decimals}f})" if self.error and row[self.error] > 0 else text


_EVIDENCE = [
    _Column("log marginal likelihood", "log_marginal_likelihood", "standard_error", 3),
    _Column("log Bayes factor", "log_bayes_factor", "log_bayes_factor_mcse", 2),
    _Column("weaker prior", "log_bayes_factor_weaker", "log_bayes_factor_weaker_mcse", 2),
    _Column("stronger prior", "log_bayes_factor_stronger", "log_bayes_factor_stronger_mcse", 2),
    _Column("probability", "probability", "probability_mcse", 3),
]
_PREDICTION = [
    _Column("elpd LOO", "elpd_loo", "elpd_loo_se", 2),
    _Column("MC error", "elpd_loo_mcse", None, 2),
    _Column("difference", "elpd_diff", "elpd_diff_se", 2),
    _Column("parameters", "p_loo", None, 1),
    _Column("elpd WAIC", "elpd_waic", "elpd_waic_se", 2),
    _Column("MC error", "elpd_waic_mcse", None, 2),
]


@dataclass(repr=False)
class Comparison(Result):
    """`table` has a row for each model, in the order given, and docs/json.md lists its columns.

    Bayes factors are against `reference`, the model with the highest marginal likelihood. Where a figure is NaN,
    `reasons[row][column]` says why.
    """

    table: pd.DataFrame
    reference: str | None
    reasons: list[dict[str, str]]
    warnings: list[str]
    problems: list[Problem]
    seeds: list[int]
    """Those of the runs."""
    given: list[str]
    """The covariates on which every figure is conditional."""
    row_scores: dict[str, np.ndarray]
    """Each row's LOO, in one order, for the models that have it."""

    def elpd_difference(self, name: str, other: str) -> tuple[float, float]:
        """One model's `elpd_loo` less another's, and its standard error over rows. NaN unless both have one."""
        if name not in self.row_scores or other not in self.row_scores:
            return math.nan, math.nan
        differences = self.row_scores[name] - self.row_scores[other]
        return float(differences.sum()), error_of_sum(differences)

    @property
    def outcomes(self) -> list[str]:
        products = self.problems[0].specification.products
        columns = (column for name, column in source_columns(self.problems[0]).items() if name not in products)
        return list(dict.fromkeys(column for column in columns if column not in self.given))

    @property
    def notes(self) -> list[str]:
        """The reasons, as sentences."""
        titles = {
            "log_marginal_likelihood": "marginal likelihood",
            "log_marginal_likelihood_weaker": "figure under the weaker prior",
            "log_marginal_likelihood_stronger": "figure under the stronger prior",
            "elpd_loo": "LOO or WAIC",
        }
        models: dict[tuple[str, str], list[str]] = {}
        for name, reasons in zip(self.table.index, self.reasons, strict=True):
            for column, reason in reasons.items():
                models.setdefault((titles[column], reason), []).append(name)
        return [f"No {title} for {listing(names)}: {reason}." for (title, reason), names in models.items()]

    def facts(self) -> dict[str, str]:
        specification, priors = self.problems[0].specification, [problem.prior.description for problem in self.problems]
        each = "; ".join(f"{name}: {prior}" for name, prior in zip(self.table.index, priors, strict=True))
        return {
            "Rows": f"{self.problems[0].n:,}",
            "Design": self.problems[0].design_columns,
            "Columns": listing(specification.written_names(self.outcomes), 100),
            "Given": f"{listing(self.given, 100)}: every figure is conditional on these" if self.given else "",
            "Skipped": listing([name for name in specification.skipped if name not in self.given], 100),
            "Prior": each if len(set(priors)) > 1 else priors[0],
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        tables, units = [], f"{self.problems[0].unit}s"
        if self.reference is not None:
            tables.append(self._table(f"Evidence, relative to {self.reference}, with Monte Carlo errors", _EVIDENCE))
        if self.table["elpd_loo"].notna().any():
            title = f"Prediction of {units} left out, with standard errors over {units}"
            tables.append(self._table(title, _PREDICTION))
        return [*tables, *(Table(note, [], []) for note in self.notes)]

    def _table(self, title: str, columns: list[_Column]) -> Table:
        models = zip(self.table.index, self.table.to_dict("records"), strict=True)
        rows = [[name, *(column.cell(row) for column in columns)] for name, row in models]
        return Table(f"{title} in brackets", ["", *(column.heading for column in columns)], rows)

    def to_dict(self) -> dict[str, Any]:
        models = [
            {
                "domain": name,
                **row,
                "reasons": self.reasons[k],
                "prior": self.problems[k].prior.description,
                "seed": self.seeds[k],
            }
            for k, (name, row) in enumerate(zip(self.table.index, self.table.to_dict("records"), strict=True))
        ]
        content = {
            "command": "compare",
            "n": self.problems[0].n,
            "variables": self.problems[0].specification.observed,
            "outcomes": self.outcomes,
            "given": self.given,
            "reference": self.reference,
            "models": models,
            "warnings": self.warnings,
        }
        return plain(content)


@checked
def compare(
    posteriors: Mapping[str, Posterior] | Sequence[Posterior],
    *,
    names: Sequence[str] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Marginal likelihoods, Bayes factors under the given, a weaker and a stronger prior, PSIS-LOO and WAIC.

    All are conditional on the covariates: the predictors that are exogenous in every model that has them. A run under
    an earlier default prior is sampled again, and so is a model that needs the covariates of the others.

    A predictor is exogenous if it has no parent, no tied moment, and no `<->` with a latent or an outcome; an ordinal
    one's latent response never is. Where it has missing values, the figures are those of p(y, x) / p(x) over its
    observed ones. A covariate that must be scored keeps its prior, which is centred on the sample's correlations: at a
    correlation of 0.9, that favours it over a regression by 1.9 in the log Bayes factor. LOO does not recompute the
    default prior's units without each row.

    Parameters
    ----------
    posteriors : dict or list of Posterior
        Models of the same rows and outcomes, in any order. A dict's keys name them.
    names : list of str, optional
        The names of a list's models.
    seed : int, optional
        By default, the runs' seeds fix the result.
    jobs : int, optional
        Threads to use; by default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to work on.

    Returns
    -------
    Comparison
    """
    if isinstance(posteriors, Mapping):
        names, posteriors = [str(name) for name in posteriors], list(posteriors.values())
    names = [f"model {k}" for k in range(1, len(posteriors) + 1)] if names is None else list(names)
    if not posteriors or len(names) != len(posteriors):
        raise InputError(f"there are {len(posteriors)} models and {len(names)} names", "Give one or more, each named")
    given, problems, orders = align(names, [posterior.problem for posterior in posteriors])
    seeds = [posterior.run.seed if seed is None else choose_seed(seed) for posterior in posteriors]
    runs = [
        posterior if problem is posterior.problem else sample_posterior(problem, RunLength(), run_seed, jobs, scheduler)
        for problem, posterior, run_seed in zip(problems, posteriors, seeds, strict=True)
    ]
    with workers(jobs, scheduler) as executor:
        evidence = [executor.submit(_evidence, run, given, [seeds[k], 3, k]) for k, run in enumerate(runs)]
        validation = [executor.submit(_validation, run, given) for run in runs]
        marginals, validations = [task.result() for task in evidence], [task.result() for task in validation]
    columns, best = _bayes_factors(marginals)
    table = pd.DataFrame(columns | _predictions(validations, orders), index=pd.Index(names, name="model"))

    warnings, row_scores = [], {}
    for name, run, scores, order in zip(names, runs, validations, orders, strict=True):
        of_model = [*run.problem.warnings, *run.run.warnings]
        if isinstance(scores, CrossValidation):
            of_model += scores.warnings
            row_scores[name] = scores.loo.rows[order]
        warnings += [f"{name}: {warning}" for warning in of_model]
    warnings += _prior_decides(table)
    for name, posterior in zip(names, posteriors, strict=True):
        if posterior.problem.prior.is_retired:
            warnings.append(f"{name}: its run has an earlier default prior, so it was sampled again. That run is kept.")
    return Comparison(
        table=table,
        reference=None if best is None else names[best],
        reasons=list(map(_reasons, marginals, validations)),
        warnings=[*warnings, *_disagreement(table, best)],
        problems=problems,
        seeds=[run.run.seed for run in runs],
        given=given,
        row_scores=row_scores,
    )


def _reasons(marginals: dict[str, Estimate | str], scores: CrossValidation | str) -> dict[str, str]:
    """Why a model lacks a figure, by its column."""
    figures = {f"log_marginal_likelihood{suffix}": found for suffix, found in marginals.items()}
    return {column: found for column, found in {**figures, "elpd_loo": scores}.items() if isinstance(found, str)}


def _prior_decides(table: pd.DataFrame) -> Iterator[str]:
    """Whether another model leads under the weaker or the stronger prior, by three Monte Carlo errors."""
    weaker, stronger = (
        table[key] > 3 * table[f"{key}_mcse"] for key in ("log_bayes_factor_weaker", "log_bayes_factor_stronger")
    )
    if overturned := listing(table.index[weaker | stronger]):
        yield f"The prior decides the winner: under a weaker or a stronger one, {overturned} leads."


def _disagreement(table: pd.DataFrame, best: int | None) -> Iterator[str]:
    """Whether the Bayes factor and LOO put different models first, each beyond its Monte Carlo error."""
    if best is None or table["elpd_loo"].isna().all():
        return
    likeliest, predictor = table.iloc[best], table.iloc[int(np.nanargmax(table["elpd_loo"]))]
    odds, gain, spread = -predictor["log_bayes_factor"], -likeliest["elpd_diff"], likeliest["elpd_diff_se"]
    error = math.hypot(likeliest["elpd_loo_mcse"], predictor["elpd_loo_mcse"])
    if odds > 3 * predictor["log_bayes_factor_mcse"] and gain > 3 * error:
        yield (
            f"The Bayes factor and LOO disagree: the log Bayes factor favours {likeliest.name} by {odds:.1f}, and LOO "
            f"favours {predictor.name} by {gain:.1f} (standard error {spread:.1f}). The Bayes factor charges more for "
            "a parameter, and depends on the prior. LOO asks only which model predicts new rows better."
        )


def _or_why(compute: Callable[[], Figure]) -> Figure | str:
    try:
        return compute()
    except Unavailable as reason:
        return str(reason)


def _evidence(posterior: Posterior, given: list[str], seed: list[int]) -> dict[str, Estimate | str]:
    evidence, found = Evidence(posterior, np.random.default_rng(seed), variables_of(posterior.problem, given)), {}
    for suffix, strength in STRENGTHS.items():
        found[suffix] = _or_why(partial(evidence.at_strength, strength))
        if isinstance(found[""], str):
            break
    return found


def _validation(posterior: Posterior, given: list[str]) -> CrossValidation | str:
    return _or_why(partial(leave_one_out, posterior, variables_of(posterior.problem, given)))


def _bayes_factors(marginals: list[dict[str, Estimate | str]]) -> tuple[dict[str, Any], int | None]:
    """The columns, and the position of the reference. Probabilities take the models as equally likely beforehand."""

    def under(suffix: str) -> np.ndarray:
        found = [value if isinstance(value := model.get(suffix), Estimate) else _MISSING for model in marginals]
        return np.array([(estimate.value, estimate.standard_error) for estimate in found]).T

    values, errors = under("")
    best = int(np.nanargmax(values)) if np.isfinite(values).any() else None
    columns = {"log_marginal_likelihood": values, "standard_error": errors, "probability": softmax(values)}
    shares, is_best = columns["probability"], np.arange(len(values)) == best
    columns["probability_mcse"] = shares * np.linalg.norm((np.eye(len(shares)) - shares) * errors, axis=1)
    for suffix in STRENGTHS:
        values, errors = under(suffix)
        if suffix:
            columns |= {f"log_marginal_likelihood{suffix}": values, f"standard_error{suffix}": errors}
        columns[f"log_bayes_factor{suffix}"] = values - values[best or 0]
        columns[f"log_bayes_factor{suffix}_mcse"] = np.where(is_best, 0.0, np.hypot(errors, errors[best or 0]))
    return columns, best


def _predictions(validations: list[CrossValidation | str], orders: list[np.ndarray]) -> dict[str, Any]:
    """`elpd_diff` is against the highest `elpd_loo`, with the standard error of the rows' paired differences."""
    found = {k: scores for k, scores in enumerate(validations) if not isinstance(scores, str)}
    keys = [key.format(kind) for kind in ("loo", "waic") for key in ("elpd_{}", "elpd_{}_se", "elpd_{}_mcse", "p_{}")]
    columns = {key: np.full(len(validations), np.nan) for key in [*keys, "elpd_diff", "elpd_diff_se", "pareto_k"]}
    best = max(found, key=lambda k: found[k].loo.total, default=0)
    for k, scores in found.items():
        differences = scores.loo.rows[orders[k]] - found[best].loo.rows[orders[best]]
        figures = scores.figures() | {"elpd_diff": differences.sum(), "elpd_diff_se": error_of_sum(differences)}
        for key, figure in figures.items():
            columns[key][k] = figure
    return columns
