"""Models of the same data, side by side."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from dmgpy.arguments import checked
from dmgpy.errors import InputError, Unavailable, listing
from dmgpy.mixed.evidence.conditioning import common_covariates, problem_to_score, source_columns, variables_of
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
# A printed column's heading, the columns of `Comparison.table` with its figure and its error, and its decimals.
_EVIDENCE: list[tuple[str, str, str | None, int]] = [
    ("log marginal likelihood", "log_marginal_likelihood", "standard_error", 3),
    ("log Bayes factor", "log_bayes_factor", "log_bayes_factor_mcse", 2),
    ("weaker prior", "log_bayes_factor_weaker", "log_bayes_factor_weaker_mcse", 2),
    ("stronger prior", "log_bayes_factor_stronger", "log_bayes_factor_stronger_mcse", 2),
    ("probability", "probability", "probability_mcse", 3),
]
_PREDICTION = [
    ("elpd LOO", "elpd_loo", "elpd_loo_se", 2),
    ("MC error", "elpd_loo_mcse", None, 2),
    ("difference", "elpd_diff", "elpd_diff_se", 2),
    ("parameters", "p_loo", None, 1),
    ("elpd WAIC", "elpd_waic", "elpd_waic_se", 2),
    ("MC error", "elpd_waic_mcse", None, 2),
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
            "Columns": listing(dict.fromkeys(map(specification.written_name, self.outcomes)), 100),
            "Given": f"{listing(self.given, 100)}: every figure is conditional on these" if self.given else "",
            "Skipped": listing([name for name in specification.skipped if name not in self.given], 100),
            "Prior": each if len(set(priors)) > 1 else priors[0],
        }

    def tables(self, in_full: bool = False) -> list[Table]:
        tables = [Table(note, [], []) for note in self.notes]
        if self.table["elpd_loo"].notna().any():
            units = f"{self.problems[0].unit}s"
            tables.insert(
                0, self._table(f"Prediction of {units} left out, with standard errors over {units}", _PREDICTION)
            )
        if self.reference is not None:
            tables.insert(0, self._table(f"Evidence, relative to {self.reference}, with Monte Carlo errors", _EVIDENCE))
        return tables

    def _table(self, title: str, columns: list[tuple[str, str, str | None, int]]) -> Table:
        def cell(row: dict, key: str, error: str | None, decimals: int) -> str:
            text = "none" if math.isnan(row[key]) else f"{row[key]:.{decimals}f}"
            return f"{text} ({row[error]:.{decimals}f})" if error and row[error] > 0 else text

        models = zip(self.table.index, self.table.to_dict("records"), strict=True)
        rows = [[name, *(cell(row, *column[1:]) for column in columns)] for name, row in models]
        return Table(f"{title} in brackets", ["", *(column[0] for column in columns)], rows)

    def to_dict(self) -> dict[str, Any]:
        models = [
            {"domain": name, **row, "reasons": self.reasons[k], "prior": self.problems[k].prior.description}
            | {"seed": self.seeds[k]}
            for k, (name, row) in enumerate(zip(self.table.index, self.table.to_dict("records"), strict=True))
        ]
        content = {"command": "compare", "n": self.problems[0].n, "variables": self.problems[0].specification.observed}
        content |= {"outcomes": self.outcomes, "given": self.given, "reference": self.reference}
        return plain(content | {"models": models, "warnings": self.warnings})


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
    runs, notes = list(posteriors), []
    for k, (name, problem, run) in enumerate(zip(names, problems, posteriors, strict=True)):
        if problem is not run.problem:
            runs[k] = sample_posterior(problem, RunLength(), seeds[k], jobs, scheduler)
        if run.problem.prior.is_retired:
            notes.append(f"{name}: its run has an earlier default prior, so it was sampled again. That run is kept.")
    posteriors = runs
    with workers(jobs, scheduler) as executor:
        evidence = [executor.submit(_evidence, run, given, [seeds[k], 3, k]) for k, run in enumerate(posteriors)]
        validation = [executor.submit(_validation, run, given) for run in posteriors]
        marginals, validations = [task.result() for task in evidence], [task.result() for task in validation]

    reasons = [
        {f"log_marginal_likelihood{suffix}": why for suffix, why in marginal.items() if isinstance(why, str)}
        | ({"elpd_loo": scores} if isinstance(scores, str) else {})
        for marginal, scores in zip(marginals, validations, strict=True)
    ]
    columns, best = _bayes_factors(marginals)
    table = pd.DataFrame(columns | _predictions(validations, orders), index=pd.Index(names, name="model"))
    warnings = [
        f"{name}: {warning}"
        for name, posterior, scores in zip(names, posteriors, validations, strict=True)
        for warning in [
            *posterior.problem.warnings,
            *posterior.run.warnings,
            *([] if isinstance(scores, str) else scores.warnings),
        ]
    ]
    factors = [(table[f"log_bayes_factor{s}"] - 3 * table[f"log_bayes_factor{s}_mcse"]) for s in STRENGTHS]
    if overturned := list(table.index[(factors[1] > 0) | (factors[2] > 0)]):
        warnings.append(f"The prior decides the winner: under a weaker or a stronger one, {listing(overturned)} leads.")
    reference = None if best is None else names[best]
    warnings += [*notes, *_disagreement(table, best)]
    scored = zip(names, validations, orders, strict=True)
    rows = {name: scores.loo.rows[order] for name, scores, order in scored if not isinstance(scores, str)}
    return Comparison(table, reference, reasons, warnings, problems, [run.run.seed for run in posteriors], given, rows)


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


def align(names: Sequence[str], problems: Sequence[Problem]) -> tuple[list[str], list[Problem], list[np.ndarray]]:
    """Refuse models of different data. Returns the columns to condition on, the problems to score, and their rows as
    `match_data` gives them."""
    given = common_covariates(problems)
    if clustered := listing(name for name, problem in zip(names, problems, strict=True) if problem.is_clustered):
        cause = f"Bayes factors and cross-validation take the rows as independent, but {clustered} has clusters"
        raise InputError(cause, "Test nested models with `anova`, which allows for clusters, or leave the clusters out")
    unscored = [*given, *(name for problem in problems for name in problem.specification.covariates.coded_products)]
    _check_same_outcomes_used(names, problems)
    match_data(names, problems, unscored)
    problems = [problem_to_score(problem, given, name) for name, problem in zip(names, problems, strict=True)]
    return given, problems, match_data(names, problems, unscored)


def _check_same_outcomes_used(names: Sequence[str], problems: Sequence[Problem]) -> None:
    """A product with a missing factor takes what it affects out of that row, so all the models must have it."""
    incomplete = [
        {
            tuple(sorted(map(problem.specification.written_name, factors)))
            for block in problem.observations
            for name, factors in block.block.products.items()
            if name in block.incomplete_columns
        }
        for problem in problems
    ]
    for name, products in zip(names, incomplete, strict=True):
        if lacking := sorted(":".join(factors) for factors in set().union(*incomplete) - products):
            cause = f"{name} lacks {lacking[0]}, so it uses outcomes that are left out where that is missing"
            remedy = f"Give it the product with its coefficients fixed at 0, as in `y ~ 0*{lacking[0]}`"
            raise InputError(cause, f"{remedy} or `{lacking[0]} -> y = 0`")


def match_data(names: Sequence[str], problems: Sequence[Problem], given: Sequence[str] = ()) -> list[np.ndarray]:
    """Refuse models that differ in their rows, or in columns other than those `given`. Returns, for each model, the
    positions among its rows of those that all share, in the first's order."""
    outcomes = [set(p.specification.observed) - set(variables_of(p, given)) for p in problems]
    for name, problem, columns in zip(names, problems, outcomes, strict=True):
        both = f"{names[0]} and {name}"
        if problems[0].specification.has_levels != problem.specification.has_levels:
            remedy = "Compare models with the same levels. The intraclass correlations show how much clusters matter"
            raise InputError(f"of {both}, only one has two levels", remedy)
        if len({frozenset(block.name for block in p.specification.blocks) for p in (problems[0], problem)}) > 1:
            raise InputError(f"{both} divide the rows into different groups", "Give every model the same --group")
        if odd := sorted(outcomes[0] ^ columns):
            remedy = "Give every model the same ones: the line `variables A B` adds columns that have no edge"
            raise InputError(f"{both} model different columns: only one has {listing(odd)}", remedy)

    observed = [set(problem.specification.observed) for problem in problems]
    common, named = set.intersection(*observed), list(zip(names, problems, strict=True))
    orders = [_matching_rows(named[0], other, common) for other in named]
    for i, j in combinations(range(len(problems)), 2):
        if (shared := observed[i] & observed[j]) != common:
            _matching_rows(named[i], named[j], shared)
    return orders


def _matching_rows(first: tuple[str, Problem], second: tuple[str, Problem], columns: set[str]) -> np.ndarray:
    """For each of the first's rows that shows any of the `columns`, its position among all the second's rows."""
    both, blocks = f"{first[0]} and {second[0]}", second[1].observations
    offsets = np.cumsum([0, *(block.moments.n for block in blocks)])
    number, positions = {block.block.name: k for k, block in enumerate(blocks)}, []
    for block in first[1].observations:
        k = number[block.block.name]
        ours, theirs = (whole.restricted(whole.block.restricted(columns)) for whole in (block, blocks[k]))
        if ours.moments.n != theirs.moments.n:
            cause = f"{both} are fitted to different rows: {ours.moments.n:,} and {theirs.moments.n:,} of them"
            raise InputError(cause, "Fit every model to the same table")
        positions.append(offsets[k] + blocks[k].rows_showing(theirs.block.observed)[ours.match(theirs, both)])
    if first[1].specification.has_levels:  # whose scores are by cluster: the rows of the level between
        return positions[1] - offsets[1]
    return np.concatenate(positions)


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
